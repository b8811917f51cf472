"""The `lofar`, `transits` and `tones` nodes. Only the first takes sound, and it remembers next to nothing."""

import math
from collections.abc import Iterator
from typing import TYPE_CHECKING

from pydantic import Field

from wakeline.nodes.messages.acoustic import Audio, Detection, Effort, Passage
from wakeline.nodes.messages.narrowband import HISTORY_S, ROW_S, Narrowband
from wakeline.pipeline.messages import Gap, Message
from wakeline.pipeline.node import Node, Settings

if TYPE_CHECKING:
    from wakeline.nodes.lofar.gram import Gram
    from wakeline.nodes.lofar.stream import LofarStream
    from wakeline.nodes.lofar.transit import TransitWatch

# The evidence that a transit needs, in plain lines: at one false passage a day, and more for each tenth of that.
LEAST_WORTH, WORTH_A_DECADE = 1.7, 0.5


class Lofar(Node):
    """Makes each channel's narrowband spectrum, from 10 Hz to 2 kHz, every ten seconds."""

    accepts = (Audio, Gap)
    emits = (Narrowband, Gap)
    by_channel = True
    preload = ("wakeline.numerics.jit",)
    settings: Settings
    state: "dict[str, LofarStream]"

    def __init__(self, settings: Settings) -> None:
        from wakeline.nodes.lofar.stream import LofarStream

        super().__init__(settings)
        self.state = {}
        self._stream = LofarStream

    @classmethod
    def memory_s(cls, settings: Settings) -> float:
        return ROW_S

    def step(self, message: Audio | Gap) -> Iterator[Message]:
        stream = self.state.get(message.sensor)
        if isinstance(message, Gap):
            yield from self.state.pop(message.sensor).end() if stream else ()
            yield message
        elif len(message.samples):
            if stream and not stream.continues_with(message):
                yield from self.step(Gap(time=message.time, sensor=message.sensor, cause="broken stream"))
            if message.sensor not in self.state:
                self.state[message.sensor] = self._stream.begin(message)
            yield from self.state[message.sensor].feed(message)

    def finish(self) -> Iterator[Message]:
        streams, self.state = self.state, {}
        return (row for stream in streams.values() for row in stream.end())


class TransitsSettings(Settings):
    false_per_day: float = Field(default=0.2, ge=1e-6, le=100)
    """As for `tracker`, with which it shares the allowance. Fewer asks for more tones."""


class Transits(Node):
    """Detects vessels that pass with no propeller beat: a swell of level that brings tones, or draws U shapes.

    List it before `demon` among the inputs of `tracker`.
    """

    accepts = (Narrowband, Gap)
    emits = (Detection,)
    by_channel = True
    preload = ("wakeline.numerics.jit",)
    settings: TransitsSettings
    state: "dict[str, dict[int, TransitWatch]]"

    def __init__(self, settings: TransitsSettings) -> None:
        from wakeline.nodes.lofar.transit import TransitWatch

        super().__init__(settings)
        self.state = {}
        self._watch = TransitWatch
        self._least = LEAST_WORTH - WORTH_A_DECADE * math.log10(min(settings.false_per_day, 1))

    @classmethod
    def memory_s(cls, settings: TransitsSettings) -> float:
        return HISTORY_S

    def at_rest(self) -> bool:
        return all(watch.at_rest() for watches in self.state.values() for watch in watches.values())

    def step(self, message: Narrowband | Gap) -> Iterator[Message]:
        if isinstance(message, Gap):
            yield from self._end(message.sensor)
        else:
            watches = self.state.setdefault(message.sensor, {})
            yield from watches.setdefault(message.channel, self._watch()).feed(message, self._least)

    def finish(self) -> Iterator[Message]:
        for sensor in list(self.state):
            yield from self._end(sensor)

    def _end(self, sensor: str) -> Iterator[Detection]:
        for channel, watch in sorted(self.state.pop(sensor, {}).items()):
            yield from watch.end(self._least)
            # Only a clock can tell that the next recording is the same sea, a few minutes on.
            if watch.rows[-1].clock:
                self.state.setdefault(sensor, {})[channel] = watch


class Tones(Node):
    """Adds to each passage its strongest tones, its closest approach and its LOFAR gram. List `lofar` first."""

    accepts = (Narrowband, Passage, Effort, Gap)
    emits = (Passage,)
    by_channel = True
    preload = ("wakeline.numerics.jit",)
    settings: Settings
    state: "dict[str, dict[int, Gram]]"

    def __init__(self, settings: Settings) -> None:
        from wakeline.nodes.lofar.gram import Gram

        super().__init__(settings)
        self.state = {}
        self._gram = Gram

    @classmethod
    def memory_s(cls, settings: Settings) -> float:
        return HISTORY_S + 60  # the tracker's effort comes by the minute

    def at_rest(self) -> bool:
        return not any(gram.passages for grams in self.state.values() for gram in grams.values())

    def step(self, message: Narrowband | Passage | Effort | Gap) -> Iterator[Message]:
        grams = self.state.get(message.sensor, {})
        if isinstance(message, Narrowband):
            if not grams:
                self._forget_ended()
            self.state.setdefault(message.sensor, {}).setdefault(message.channel, self._gram()).add(message)
        elif isinstance(message, Passage):
            yield grams[message.channel].sign(message) if message.channel in grams else message
        elif isinstance(message, Gap):
            for gram in grams.values():
                gram.ended = True
        elif message.channel in grams:
            # By the tracker's progress, not the rows' own, which are ahead of it by as much as a block is long.
            grams[message.channel].forget(message.time + message.duration_s - HISTORY_S)

    def _forget_ended(self) -> None:
        self.state = {
            sensor: grams for sensor, grams in self.state.items() if not all(gram.ended for gram in grams.values())
        }
