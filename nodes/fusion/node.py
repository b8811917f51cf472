"""The `fusion` node."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from wakeline.formats.sensors import Position
from wakeline.nodes.fusion.memory import Contacts
from wakeline.nodes.fusion.tracks import Reach, point_m
from wakeline.nodes.messages.acoustic import Effort, Passage, Spectrum
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.messages.radar import RangeProfile
from wakeline.nodes.store import Fields, Writer, as_record, is_final
from wakeline.nodes.store.rows import to_json
from wakeline.pipeline.messages import Gap, Message, Notice, Record, Watermark
from wakeline.pipeline.node import Settings, Sink

# Stored and published, but no part of a command's output.
BOOKKEEPING = ("gap", "notice", "level", "file", "run", "settings")
MOST_WARNINGS = 20


class SensorPlace(Settings):
    position: Position
    """Latitude and longitude in degrees."""
    reach_m: float = Field(gt=0)
    """The farthest at which the sensor notices a vessel."""


class FusionSettings(Settings):
    out: Path | None = None
    """The folder of the result store. Without it no file is written."""
    publish: str | None = None
    """Where to bind a PUB socket for watchers: `tcp://127.0.0.1:PORT` or `ipc://PATH`."""
    updates: bool = False
    """Whether the output also has passages and contacts that are under way. The store and watchers always do."""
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

    @field_validator("publish")
    @classmethod
    def _on_this_machine(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"tcp://(127\.0\.0\.1|localhost):\d+|ipc://.+", address):
            raise ValueError("a PUB socket has no authentication, so it must be tcp://127.0.0.1:PORT or ipc://PATH")
        return address


class Fusion(Sink):
    """Gathers evidence into contacts, and stores, publishes and hands on every result."""

    accepts = (Passage, Evidence, Effort, Spectrum, RangeProfile, Record, Gap, Notice, Watermark)
    emits = (Record, Notice)
    settings: FusionSettings

    def __init__(self, settings: FusionSettings) -> None:
        super().__init__(settings)
        self._contacts = Contacts(
            {name: Reach(point_m(*one.position), one.reach_m) for name, one in settings.sensors.items()},
            gate_m=settings.gate_m,
            gap_s=settings.gap_s,
            memory_s=settings.memory_s,
            correlation=settings.correlation,
        )
        self._unplaced: list[str] = []
        self._writer, self._publisher = None, None
        with ExitStack() as stack:
            if settings.out is not None:
                self._writer = stack.enter_context(Writer(settings.out))
            if settings.publish is not None:
                from wakeline.nodes.fusion.publisher import Publisher

                self._publisher = stack.enter_context(closing(Publisher(settings.publish)))
            self._held = stack.pop_all()

    @property
    def state(self) -> dict[str, Any]:
        return self._contacts.save() | {"unplaced": list(self._unplaced)}

    @state.setter
    def state(self, state: dict[str, Any] | None) -> None:
        self._contacts.restore(state)
        self._unplaced = list(state["unplaced"]) if state else []

    def step(self, message: Message) -> list[Message]:
        if isinstance(message, Passage | Evidence):
            self._contacts.add(message)
        elif isinstance(message, Watermark | Effort):
            self._contacts.advance(message.sensor, message.time)
        warnings = list(self._warn(message))
        return [*warnings, *self.report([*warnings, message, *map(_as_message, self._contacts.changes())])]

    def finish(self) -> list[Record]:
        return self.report(map(_as_message, self._contacts.finish()))

    def commit(self, checkpoint: bytes) -> None:
        if self._writer:
            self._writer.commit(checkpoint)

    def committed(self) -> bytes | None:
        return self._writer.committed() if self._writer else None

    def close(self) -> None:
        self._held.close()

    def report(self, messages: Iterable[Message]) -> list[Record]:
        """Store and publish `messages`, and return those that are output."""
        output = []
        for message in messages:
            if self._writer:
                self._writer.add(message)
            fields = as_record(message)
            if self._publisher and (watched := fields or _for_watchers(message)):
                self._publisher.send(watched)
            if fields and fields["type"] not in BOOKKEEPING and (self.settings.updates or is_final(fields)):
                output.append(Record(time=message.time, sensor=message.sensor, fields=json.loads(to_json(fields))))
        return output

    def _warn(self, message: Message) -> Iterator[Notice]:
        """Where some sensors have places, one without is likely a slip in its name."""
        places, name = self.settings.sensors, message.sensor
        unplaced = places and isinstance(message, Passage) and name not in places
        if unplaced and name not in self._unplaced and len(self._unplaced) < MOST_WARNINGS:
            self._unplaced.append(name)
            text = f"its passages join no contact, since fusion has no sensors.{name}"
            yield Notice(time=message.time, sensor=name, level="warning", place=name, text=text)


def _as_message(contact: Fields) -> Record:
    return Record(time=contact.get("time", 0.0), sensor=" ".join(contact.get("sensors", ())), fields=contact)


def _for_watchers(message: Message) -> Fields | None:
    """What is worth seeing as it happens, and not worth keeping."""
    if isinstance(message, Spectrum):
        fields = {name: value for name, value in vars(message).items() if name != "level_db"}
        quarters = np.nan_to_num(4 * message.level_db).clip(0, 255).round().astype(np.uint8)
        return {"type": "spectrum", **fields, "quarter_db": quarters.tobytes()}
    if isinstance(message, RangeProfile):
        return {"type": "profile", **vars(message), "profile": message.profile.tolist()}
    return {"type": "evidence", **vars(message)} if isinstance(message, Evidence) else None
