"""Sound for the acoustic tests, and the nodes that turn it into passages."""

import numpy as np

from wakeline.nodes.demon.node import Demon
from wakeline.nodes.messages.acoustic import Audio, Envelope, Passage
from wakeline.nodes.tracker.node import Tracker
from wakeline.nodes.tracker.settings import TrackerSettings
from wakeline.pipeline.messages import Gap
from wakeline.pipeline.node import Settings
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

RATE = 16_000


def vessel(shaft_hz=2.5, blades=4, seed=0, **given):
    return random_vessel(np.random.default_rng(seed), shaft_hz=shaft_hz, blades=blades, **given)


def scene(duration_s, *vessels, rate_hz=RATE, **given):
    return Scene(duration_s=duration_s, vessels=vessels, rate_hz=rate_hz, **given)


def blocks(samples, rate_hz=RATE, size=None, first=0):
    """A recording as messages, from sample `first`."""
    samples = samples.reshape(len(samples), -1)
    size, channels = size or len(samples), tuple(range(samples.shape[1]))
    audio = [
        Audio(
            time=at / rate_hz,
            offset_s=at / rate_hz,
            sensor="buoy",
            file="a.wav",
            samples=samples[at : at + size],
            rate_hz=rate_hz,
            first=at,
            channels=channels,
        )
        for at in range(first, len(samples), size)
    ]
    return [*audio, Gap(time=len(samples) / rate_hz, sensor="buoy", cause="end")]


def stepped(node, messages):
    return [out for message in messages if isinstance(message, node.accepts) for out in node.step(message)]


def demodulated(samples, rate_hz=RATE, **options):
    return stepped(Demon(Settings()), blocks(samples, rate_hz, **options))


def envelopes(samples, rate_hz=RATE, **options):
    return only(Envelope, demodulated(samples, rate_hz, **options))


def tracked(samples, rate_hz=RATE, **settings):
    tracker = Tracker(TrackerSettings(**{"spectra": False, "features": False, **settings}))
    return stepped(tracker, demodulated(samples, rate_hz))


def only(kind, messages):
    return [message for message in messages if isinstance(message, kind)]


def ended(messages):
    return [passage for passage in only(Passage, messages) if passage.state == "ended"]
