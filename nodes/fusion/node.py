"""The `fusion` node: an `Associator`, whose messages go to a store's `Writer`, to a `Publisher` and to the output."""

import json
import re
from collections.abc import Iterable
from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from pydantic import field_validator

from wakeline.nodes.fusion.associator import AssociationSettings, Associator
from wakeline.nodes.messages.acoustic import Detection, Effort, Passage, Spectrum
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.messages.radar import RangeProfile
from wakeline.nodes.messages.soundscape import MinuteSpectrum
from wakeline.nodes.store import Writer, as_record, is_final
from wakeline.nodes.store.rows import to_json
from wakeline.pipeline.messages import Gap, Message, Notice, Record, Watermark
from wakeline.pipeline.node import Sink

# Stored and published, but no part of a command's output.
BOOKKEEPING = ("gap", "notice", "level", "file", "run", "settings")
# Only published.
FOR_WATCHERS = ("bearings",)


class FusionSettings(AssociationSettings):
    out: Path | None = None
    """The folder of the result store. Without it no file is written."""
    publish: str | None = None
    """Where to bind a PUB socket for watchers: `tcp://127.0.0.1:PORT` or `ipc://PATH`."""
    updates: bool = False
    """Whether the output also has passages and contacts that are under way. The store and watchers always do."""

    @field_validator("publish")
    @classmethod
    def _on_this_machine(cls, address: str | None) -> str | None:
        if address is not None and not re.fullmatch(r"tcp://(127\.0\.0\.1|localhost):\d+|ipc://.+", address):
            raise ValueError("a PUB socket has no authentication, so it must be tcp://127.0.0.1:PORT or ipc://PATH")
        return address


class Fusion(Sink):
    """Gathers evidence into contacts, and stores, publishes and hands on every result."""

    accepts = (
        Passage,
        Detection,
        Evidence,
        Effort,
        Spectrum,
        MinuteSpectrum,
        RangeProfile,
        Record,
        Gap,
        Notice,
        Watermark,
    )
    emits = (Record, Notice)
    lasting = True
    settings: FusionSettings

    def __init__(self, settings: FusionSettings) -> None:
        super().__init__(settings)
        self._associator = Associator(settings)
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
        return self._associator.save()

    @state.setter
    def state(self, state: dict[str, Any] | None) -> None:
        self._associator.restore(state)

    def begin(self, *, carried_on: bool) -> None:
        if not carried_on:
            self._associator.begin_anew()

    def step(self, message: Message) -> list[Message]:
        made = self._associator.step(message)
        warnings = [each for each in made if isinstance(each, Notice) and each is not message]
        return [*warnings, *self._report(made)]

    def finish(self) -> list[Record]:
        if self._writer:
            self._writer.end_open()
        return self._report(self._associator.finish())

    @classmethod
    def memory_s(cls, settings: FusionSettings) -> float:
        return settings.memory_s if settings.sensors else 0.0

    def commit(self, checkpoint: bytes) -> None:
        if self._writer:
            self._writer.commit(checkpoint)

    def committed(self) -> bytes | None:
        return self._writer.committed() if self._writer else None

    def close(self) -> None:
        self._held.close()

    def _report(self, messages: Iterable[Message]) -> list[Record]:
        """Store and publish `messages`, and return those that are output."""
        output = []
        for message in filter(self.is_new, messages):
            if self._publisher:
                self._publisher.add(message)
            fields = as_record(message)
            if fields and fields["type"] in FOR_WATCHERS:
                continue
            if self._writer:
                self._writer.add(message)
            if fields and fields["type"] not in BOOKKEEPING and (self.settings.updates or is_final(fields)):
                output.append(Record(time=message.time, sensor=message.sensor, fields=json.loads(to_json(fields))))
        return output
