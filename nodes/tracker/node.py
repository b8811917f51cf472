"""The `tracker` node."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import field, replace
from typing import TYPE_CHECKING

from wakeline.nodes.messages.acoustic import ENVELOPE_S, Detection, Effort, Envelope, Passage, Spectrum
from wakeline.nodes.messages.bearings import BEAM_MARK
from wakeline.nodes.messages.evidence import Features
from wakeline.nodes.tracker.builder import PassageBuilder
from wakeline.nodes.tracker.effort import Account, notices
from wakeline.nodes.tracker.settings import HISTORY_S, TrackerSettings
from wakeline.pipeline.messages import Data, Gap, Message, Notice
from wakeline.pipeline.node import Node

if TYPE_CHECKING:
    from wakeline.nodes.tracker.channel import PropellerDetector

# An array has up to six beams beside its hydrophone. With this share each, they add a quarter to its false passages.
BEAM_SHARE = 1 / 24


class TrackerState(Data):
    """By sensor, and then by channel."""

    streams: "dict[str, dict[int, tuple[PropellerDetector, Account]]]" = field(default_factory=dict)
    builders: dict[str, dict[int, PassageBuilder]] = field(default_factory=dict)
    early: dict[str, dict[int, list[Detection]]] = field(default_factory=dict)
    """Other detectors are ahead by as much as a block is long, which must not bear on the passages."""


class Tracker(Node):
    """Finds the combs of propellers in each channel's envelopes, and makes passages of these and other detections."""

    accepts = (Envelope, Detection, Gap)
    emits = (Passage, Detection, Effort, Spectrum, Features, Notice)
    by_channel = True
    incidental = ("details",)
    preload = ("wakeline.numerics.jit",)
    settings: TrackerSettings
    state: TrackerState

    def __init__(self, settings: TrackerSettings) -> None:
        from wakeline.nodes.tracker import format1  # noqa: F401  (an old state is read by its classes' names)
        from wakeline.nodes.tracker.channel import PropellerDetector
        from wakeline.nodes.tracker.classifier import Classifier

        super().__init__(settings)
        self.state = TrackerState()
        self.classify = Classifier.load(settings.model)
        self._detector = PropellerDetector
        self._of_beams = settings.model_copy(update={"false_per_day": BEAM_SHARE * settings.false_per_day})

    @classmethod
    def memory_s(cls, settings: TrackerSettings) -> float:
        return HISTORY_S + 3 * ENVELOPE_S  # with the segment and the envelope under way

    def at_rest(self) -> bool:
        self._upgrade()
        parts = (part for channels in self.state.streams.values() for pair in channels.values() for part in pair)
        return not (self.state.builders or self.state.early) and all(part.at_rest() for part in parts)

    def step(self, message: Envelope | Detection | Gap) -> Iterator[Message]:
        self._upgrade()
        if isinstance(message, Gap):
            yield from self._end(message.sensor, whole_recording=message.cause == "end")
        elif isinstance(message, Detection) and message.sent_s:
            self.state.early.setdefault(message.sensor, {}).setdefault(message.channel, []).append(message)
        elif isinstance(message, Detection):
            yield from self._build([message], message.sensor, message.channel)
        else:
            yield from self._hear(message)

    def finish(self) -> Iterator[Message]:
        self._upgrade()
        for sensor in list(self.state.streams):
            yield from self._end(sensor, whole_recording=False)
        for channels in self.state.builders.values():
            for builder in channels.values():
                yield from map(self._cut_off, builder.finish(self.settings.stationary_s))
        self.state = TrackerState()

    def _upgrade(self) -> None:
        """Take over a state of format 1."""
        if isinstance(old := self.state, dict):
            self.state = TrackerState()
            for sensor, channels in old.items():
                self.state.streams[sensor] = {
                    number: (channel.upgraded(), replace(account, clock=channel.clock))
                    for number, (channel, account) in channels.items()
                }

    def _settings_for(self, sensor: str) -> TrackerSettings:
        return self._of_beams if BEAM_MARK in sensor else self.settings

    def _hear(self, envelope: Envelope) -> Iterator[Message]:
        sensor, number = envelope.sensor, envelope.channel
        channels = self.state.streams.setdefault(sensor, {})
        if number not in channels:
            account = Account(start=envelope.places[0], clock=envelope.clock)
            channels[number] = self._detector(sensor=sensor, number=number), account
        channel, account = channels[number]
        yield from self._catch_up(sensor, number, envelope.places[0].stream_s + ENVELOPE_S)
        accounted = list(account.add(envelope))
        heard = channel.feed(envelope, self._settings_for(sensor), self.classify) if len(envelope.modulation) else ()
        yield from self._build(heard, sensor, number)
        yield from accounted

    def _end(self, sensor: str, *, whole_recording: bool) -> Iterator[Message]:
        channels = self.state.streams.get(sensor, {})
        for number, (channel, account) in channels.items():
            yield from map(self._cut_off, self._catch_up(sensor, number, math.inf))
            yield from map(
                self._cut_off, self._build(channel.end(self._settings_for(sensor), self.classify), sensor, number)
            )
            yield from account.effort(sensor, number)
        yield from notices(sensor, {number: account for number, (_, account) in channels.items()}, whole_recording)
        self.state.streams.pop(sensor, None)

    def _catch_up(self, sensor: str, channel: int, stream_s: float) -> Iterator[Message]:
        """Take in what other detectors had sent by this far into the stream."""
        early = self.state.early.get(sensor, {})
        waiting = early.pop(channel, [])
        if later := [detection for detection in waiting if detection.sent_s > stream_s]:
            early[channel] = later
        if not early:
            self.state.early.pop(sensor, None)
        if due := waiting[: len(waiting) - len(later)]:
            yield from self._build(due, sensor, channel)

    def _cut_off(self, message: Message) -> Message:
        return replace(message, hold_s=self.settings.hold_s) if isinstance(message, Passage) else message

    def _build(self, messages: Iterable[Message], sensor: str, channel: int) -> Iterator[Message]:
        """A detector's output, with passages in place of its detections."""
        builders = self.state.builders.setdefault(sensor, {})
        builder = builders.setdefault(channel, PassageBuilder())
        if stream := self.state.streams.get(sensor, {}).get(channel):
            builder.listened_until = stream[1].until
        for message in messages:
            if isinstance(message, Detection):
                yield from builder.add(message, self.settings.stationary_s)
                if message.state == "rejected" and self.settings.explain:
                    yield message
            elif isinstance(message, Features):
                yield replace(message, track=builder.passage_id(message.track))
            else:
                yield message
        yield from builder.settle(builder.listened_until, self.settings.stationary_s)
        if not builder.drafts and not builder.tentative:
            del builders[channel]
        if not builders:
            del self.state.builders[sensor]
