"""Sound for a notebook: from a file, or from the simulator."""

import os
import warnings
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.audio import read_header, read_samples
from wakeline.nodes.messages.acoustic import BLADE_COUNTS, sample_scale
from wakeline.pipeline.errors import InputError


class Simulation(NamedTuple):
    """Simulated sound, and what is truly in it."""

    samples: NDArray[np.float32]
    """(frames,), with full scale at 1."""
    rate_hz: int
    truth: list[dict[str, Any]]
    """For each vessel, its `offset_s`, `duration_s`, `shaft_hz`, `blades` and `snr_db`."""


def load(
    path: str | os.PathLike[str], *, offset_s: float = 0.0, duration_s: float | None = None
) -> tuple[NDArray[np.float32], int]:
    """A recording's samples and its rate in Hz, read as `analyze` reads it.

    The samples are (frames,) for one channel and (frames, channels) for more, with full scale at 1. What cannot be read
    of a damaged file is NaN, with a warning.

    Args:
        offset_s: Where in the file's samples to begin.
        duration_s: How much to read. By default, all that follows.

    Example:
        >>> import wakeline
        >>> samples, rate_hz = wakeline.load("recording.flac", offset_s=10, duration_s=20)
        >>> samples.shape, rate_hz
        ((320000,), 16000)
    """
    header = read_header(os.fspath(path))
    length_s = header.frames / header.rate_hz
    if not 0 <= offset_s < length_s:
        raise InputError(f"should lie within its {length_s:g} s, not at {offset_s:g}", place=path, key=["offset_s"])
    if duration_s is not None and not duration_s > 0:
        raise InputError(f"should be above 0, not {duration_s:g}", key=["duration_s"])
    first = int(offset_s * header.rate_hz)
    stop = None
    if duration_s is not None and offset_s + duration_s < length_s:
        stop = first + max(round(duration_s * header.rate_hz), 1)
    faults = [header.damage] if header.damage else []
    blocks = read_samples(header, first, stop, damaged=faults.append)
    samples = np.concatenate([np.multiply(block, sample_scale(block), dtype=np.float32) for block in blocks])
    for fault in faults:
        warnings.warn(f"{path}: {fault}", stacklevel=2)
    return samples[:, 0] if header.channels == 1 else samples, header.rate_hz


def simulate(
    duration_s: float = 60.0,
    rate_hz: int = 32_000,
    *,
    vessels: int = 1,
    shaft_hz: float | None = None,
    blades: int | None = None,
    snr_db: float = 6.0,
    sounds: str | Sequence[str] = (),
    seed: int = 0,
) -> Simulation:
    """A simulated recording and its truth, as `wakeline simulate` writes them.

    Args:
        vessels: How many pass, one after another.
        shaft_hz: Their shaft rate. Random by default.
        blades: Their blade count, from 3 to 7. Random by default.
        snr_db: Their level over the calm sea at their closest, between 1 and 10 kHz.
        sounds: Other sounds of the sea, such as `shrimp`, `rain`, `song` or `echosounder`.
        seed: The same seed gives the same sound.

    Example:
        >>> import wakeline
        >>> samples, rate_hz, truth = wakeline.simulate(30, shaft_hz=2.5, blades=5, sounds=["shrimp"])
        >>> samples.shape, truth[0]["blades"]
        ((960000,), 5)
    """
    from wakeline.replay.simulate.scene import Scene, traffic

    if blades not in (None, *BLADE_COUNTS):
        raise InputError(f"should be from {BLADE_COUNTS[0]} to {BLADE_COUNTS[-1]}, not {blades}", key=["blades"])
    if shaft_hz is not None and not shaft_hz > 0:
        raise InputError(f"should be above 0, not {shaft_hz}", key=["shaft_hz"])
    rng, names = np.random.default_rng(seed), [sounds] if isinstance(sounds, str) else sounds
    passing = traffic(rng, duration_s, vessels, shaft_hz=shaft_hz, blades=blades, snr_db=snr_db)
    scene = Scene(duration_s=duration_s, rate_hz=rate_hz, vessels=passing, sounds=names, seed=seed)
    return Simulation(scene.samples(), rate_hz, scene.truth())
