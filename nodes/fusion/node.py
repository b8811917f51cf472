"""The `fusion` node."""

import re
from collections.abc import Iterator
from pathlib import Path

from pydantic import field_validator

from wakeline.nodes.messages.acoustic import Effort, Passage, Spectrum
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.store import Writer, as_record
from wakeline.pipeline.messages import Gap, Message, Notice, Record, Watermark
from wakeline.pipeline.node import Settings, Sink


class FusionSettings(Settings):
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

    accepts = (Passage, Evidence, Effort, Spectrum, Record, Gap, Notice, Watermark)
    emits = (Record,)
    settings: FusionSettings

    def __init__(self, settings: FusionSettings) -> None:
        super().__init__(settings)
        self._writer = None if settings.out is None else Writer(settings.out)
        self._publisher = None
        if settings.publish is not None:
            from wakeline.nodes.fusion.publisher import Publisher

            self._publisher = Publisher(settings.publish)

    def step(self, message: Message) -> list[Record]:
        return list(self._report(message))

    def commit(self, checkpoint: bytes) -> None:
        if self._writer:
            self._writer.commit(checkpoint)

    def committed(self) -> bytes | None:
        return self._writer.committed() if self._writer else None

    def close(self) -> None:
        for held in (self._writer, self._publisher):
            if held:
                held.close()

    def _report(self, message: Message) -> Iterator[Record]:
        if self._writer:
            self._writer.add(message)
        fields = as_record(message)
        if self._publisher and isinstance(message, Spectrum):
            self._publisher.send({"type": "spectrum", **vars(message), "level_db": message.level_db.tolist()})
        if fields is None:
            return
        if self._publisher:
            self._publisher.send(fields)
        quiet = fields["type"] in ("gap", "notice", "level", "file", "run")
        if not quiet and (self.settings.updates or fields.get("state") != "open"):
            yield Record(time=message.time, sensor=message.sensor, fields=fields)
