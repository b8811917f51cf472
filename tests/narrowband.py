"""Transits for the tests, and the nodes that hear them."""

from functools import cache

import numpy as np
from sound import blocks, only, stepped

from wakeline.nodes.lofar.node import Lofar, Transits, TransitsSettings
from wakeline.nodes.messages.narrowband import Narrowband
from wakeline.pipeline.node import Settings
from wakeline.replay.simulate.scene import Scene

RATE = 4000


@cache
def sound(*sources, duration_s=600, sounds=(), seed=0, rate_hz=RATE):
    scene = Scene(duration_s=duration_s, rate_hz=rate_hz, sources=sources, sounds=sounds, seed=seed, gain_db=-12)
    return scene.samples()


def tones(duration_s, sizes, rate_hz=RATE, seed=0, drift=0.0):
    """White noise, and for each frequency a tone of that amplitude. They drift by a share a second."""
    time_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    clock = time_s + drift * (time_s - duration_s / 2) ** 2 / 2
    waves = sum(size * np.sin(2 * np.pi * hz * clock) for hz, size in sizes.items())
    return (0.01 * (np.random.default_rng(seed).standard_normal(len(time_s)) + waves)).astype(np.float32)


def analysed(samples, rate_hz=RATE, **options):
    return stepped(Lofar(Settings()), blocks(samples, rate_hz, **options))


def rows(samples, rate_hz=RATE, **options):
    return only(Narrowband, analysed(samples, rate_hz, **options))


def detected(messages, **settings):
    return stepped(Transits(TransitsSettings(**settings)), messages)


def closed(detections):
    return [detection for detection in detections if detection.state in ("ended", "rejected")]
