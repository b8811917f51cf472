"""The part of fusion that makes contacts. It touches no file and no socket."""

import math
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from wakeline.formats.receiving import SET_BACK
from wakeline.formats.sensors import Position
from wakeline.nodes.fusion.continuations import Continuations
from wakeline.nodes.fusion.memory import Contacts
from wakeline.nodes.fusion.sensor_tracks import Reach, point_m
from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.store import Fields
from wakeline.pipeline.messages import Gap, Message, Notice, Record, Watermark
from wakeline.pipeline.node import Settings

MOST_WARNINGS = 20


class SensorPlace(Settings):
    position: Position
    """Latitude and longitude in degrees."""
    reach_m: float = Field(gt=0)
    """The farthest at which the sensor notices a vessel."""


class AssociationSettings(Settings):
    sensors: dict[str, SensorPlace] = Field(default_factory=dict)
    """Each sensor's `position` and `reach_m`. Reports with no position of their own need them to join."""
    gate_m: float = Field(200, gt=0)
    """How far apart two sensors may place one object: their errors, and the length of a ship."""
    gap_s: float = Field(400, gt=0)
    """The silence that ends a track. Slow AIS transponders report every 180 s."""
    memory_s: float = Field(3600, gt=0)
    """How late a report may come and still join its contact, at the least."""
    correlation: float = Field(0.25, ge=0, le=1)
    """How alike one sensor's errors are from window to window. At 0 its windows count as independent."""


class Associator:
    """Hands on every message, and with it the records of the contacts that it changed."""

    def __init__(self, settings: AssociationSettings) -> None:
        self._places = settings.sensors
        self._contacts = Contacts(
            {name: Reach(point_m(*one.position), one.reach_m) for name, one in settings.sensors.items()},
            gate_m=settings.gate_m,
            gap_s=settings.gap_s,
            memory_s=settings.memory_s,
            correlation=settings.correlation,
        )
        self.restore(None)

    def step(self, message: Message) -> list[Message]:
        """Any warning about the message, the message, and then the contacts that have changed."""
        if isinstance(message, Passage | Evidence):
            self._note_time(message)
            if isinstance(message, Passage):
                message = self._continuations.mark(message)
            self._contacts.add(message)
        elif isinstance(message, Watermark | Effort):
            self._contacts.advance(message.sensor, message.time)
        elif isinstance(message, Gap) and message.cause == SET_BACK:
            self._contacts.forget_clocks()
        return [*self._warn(message), message, *map(_as_message, self._contacts.changes())]

    def finish(self) -> list[Record]:
        """End every contact, and give those that have changed."""
        return [*map(_as_message, self._contacts.finish())]

    def save(self) -> dict[str, Any]:
        """All that is remembered."""
        return self._contacts.save() | {
            "unplaced": list(self._unplaced),
            "continuations": self._continuations,
            "latest": self._latest,
            "inherited": self._inherited,
        }

    def restore(self, state: dict[str, Any] | None) -> None:
        """Go on from what `save` gave, or from nothing."""
        self._contacts.restore(state)
        state = state or {}
        self._unplaced: list[str] = list(state.get("unplaced", ()))
        self._continuations: Continuations = state.get("continuations") or Continuations()
        # The end of the latest dated report, and whether all that is remembered is from an earlier run.
        self._latest: float = state.get("latest", -math.inf)
        self._inherited: bool = state.get("inherited", False)

    def begin_anew(self) -> None:
        """A new run starts. What the last one left is kept only if this one goes on from where that one ended."""
        self._inherited, self._unplaced = self._latest > -math.inf, []
        if not self._inherited:
            self.restore(None)

    def _note_time(self, report: Passage | Evidence) -> None:
        end = report.time + report.duration_s if report.clock else -math.inf
        if self._inherited and end <= self._latest:
            self.restore(None)  # the same input again, or another
        self._inherited, self._latest = False, max(self._latest, end)

    def _warn(self, message: Message) -> Iterator[Notice]:
        """Where some sensors have places, one without probably has a misspelt name."""
        name = message.sensor
        unplaced = self._places and isinstance(message, Passage) and name not in self._places
        if unplaced and name not in self._unplaced and len(self._unplaced) < MOST_WARNINGS:
            self._unplaced.append(name)
            text = f"its passages join no contact, since fusion has no sensors.{name}"
            yield Notice(time=message.time, sensor=name, level="warning", place=name, text=text)


def _as_message(contact: Fields) -> Record:
    return Record(time=contact.get("time", 0.0), sensor=" ".join(contact.get("sensors", ())), fields=contact)
