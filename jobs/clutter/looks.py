"""The looks that the tracker takes at a recording, for training."""

from collections.abc import Iterable, Iterator

from wakeline.nodes.demon.stream import DemonStream
from wakeline.nodes.messages.acoustic import Audio, Envelope
from wakeline.nodes.tracker.channel import PropellerDetector
from wakeline.nodes.tracker.confirm import Judgement
from wakeline.nodes.tracker.measure import Look
from wakeline.nodes.tracker.settings import TrackerSettings
from wakeline.numerics.jit import Floats

# Lax, so that the faintest candidates are met too.
_SETTINGS = TrackerSettings(false_per_day=5, spectra=False, features=False)


def envelopes_of(samples: Floats, rate_hz: int) -> Iterator[Envelope]:
    """Of one channel's samples."""
    audio = Audio(time=0.0, sensor="", samples=samples[:, None], rate_hz=rate_hz, first=0, channels=(0,))
    stream = DemonStream.begin(audio)
    yield from stream.feed(audio)
    yield from stream.end()


def looks_at(envelopes: Iterable[Envelope]) -> list[Look]:
    """Every look at every candidate, when none is ever confirmed or rejected."""
    looks = []

    def undecided(look: Look) -> Judgement:
        looks.append(look)
        return Judgement(0.0, "")

    detector = PropellerDetector(sensor="", number=0)
    for envelope in envelopes:
        list(detector.feed(envelope, _SETTINGS, undecided))
    list(detector.end(_SETTINGS, undecided))
    return looks
