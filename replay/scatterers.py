"""Ships and aircraft as point scatterers, and what a stepped-frequency radar gets back from them."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.nodes.hrrp.profiles import magnitudes

LIGHT_M_S = 299_792_458.0


@dataclass(frozen=True)
class Sweep:
    """The frequencies that a radar steps through."""

    first_hz: float
    step_hz: float
    steps: int

    @property
    def gate_m(self) -> float:
        """The depth of the range gate."""
        return LIGHT_M_S / (2 * self.step_hz)

    @property
    def bin_m(self) -> float:
        """The size of a range bin."""
        return self.gate_m / self.steps


# Zhao et al.: 34.7 to 35.7 GHz, which gives bins of 15 cm.
PAPER_SWEEP = Sweep(34.7e9, 2e6, 500)
# An X-band coastal radar, with bins of 2.9 m in a gate of 375 m.
HARBOUR_SWEEP = Sweep(9.4e9, 0.4e6, 128)


@dataclass(frozen=True)
class Target:
    """Scatterers in a target's own plane."""

    places_m: NDArray[np.float64]
    """(scatterers, 2): ahead of the centre, and to port."""
    amplitudes: NDArray[np.float64]
    facing_rad: NDArray[np.float64]
    """The aspect from which each one is brightest."""


Part = tuple[float, float, float, float]
"""A structure that reflects: where it begins and ends, as shares of the length from the stern; how far out it lies,
as a share of the half width; and its amplitude."""

# Length and width in metres, and the parts that stand out from the hull.
SHIPS: dict[str, tuple[float, float, list[Part]]] = {
    "cargo": (150, 23, [(0.05, 0.15, 0.8, 3), (0.3, 0.32, 0.3, 3), (0.5, 0.52, 0.3, 3), (0.7, 0.72, 0.3, 3)]),
    "container": (290, 40, [(0.05, 0.25, 1, 1.5), (0.28, 0.33, 1, 4), (0.4, 0.9, 1, 2), (0.5, 0.8, 1, 2)]),
    "ferry": (110, 20, [(0.1, 0.5, 1, 2.5), (0.5, 0.8, 1, 2.5), (0.75, 0.8, 0.8, 4)]),
    "fishing": (45, 9, [(0.05, 0.15, 0.8, 2), (0.6, 0.8, 0.7, 3)]),
    "tanker": (230, 38, [(0.05, 0.15, 0.9, 5), (0.5, 0.53, 0.8, 2), (0.95, 0.98, 0.2, 2)]),
    "tug": (28, 10, [(0.45, 0.7, 0.6, 4)]),
}
# The five kinds of Zhao et al., at the sizes of common types: wings, engines, tail and cockpit.
AIRCRAFT: dict[str, tuple[float, float, list[Part]]] = {
    "bomber": (35, 33, [(0.35, 0.55, 1, 1), (0.55, 0.62, 0.15, 3), (0, 0.1, 0.35, 1.5), (0.88, 0.92, 0, 2)]),
    "drone": (9, 14, [(0.45, 0.55, 1, 1), (0, 0.1, 0.2, 2), (0.85, 0.95, 0, 1.5)]),
    "fighter": (16, 10, [(0.2, 0.45, 1, 1), (0.55, 0.62, 0.2, 3), (0, 0.12, 0.5, 1.5), (0.75, 0.82, 0, 2)]),
    "trainer": (12, 10, [(0.4, 0.55, 1, 1), (0.58, 0.65, 0.2, 2.5), (0, 0.12, 0.4, 1.5), (0.7, 0.82, 0, 2)]),
    "transport": (34, 38, [(0.5, 0.6, 1, 1), (0.62, 0.7, 0.5, 3), (0, 0.12, 0.35, 2), (0.9, 0.95, 0, 2)]),
}
_HULL_SCATTERERS = 24
_PART_SCATTERERS = 6
# A corner reflector loses half its amplitude some 50° off its axis.
_LOBE_SHARPNESS = 2.0
# What a scatterer still returns from behind.
_BACK_LOBE = 0.3
# A ship yaws by about this much between frames, which is what makes its profile flicker.
_YAW_DEG = 1.0


def target(kind: str) -> Target:
    """The scatterers of one of `SHIPS` or `AIRCRAFT`. A kind is always the same."""
    length_m, width_m, parts = (SHIPS | AIRCRAFT)[kind]
    rng = np.random.default_rng(zlib.crc32(kind.encode()))
    hull: Part = (0, 1, 1 if kind in SHIPS else 0.08, 0.7)
    begin, end, out, amplitude = np.repeat([hull, *parts], [_HULL_SCATTERERS] + [_PART_SCATTERERS] * len(parts), 0).T
    ahead_m = (rng.uniform(begin, end) - 0.5) * length_m
    port_m = rng.uniform(-out, out) * width_m / 2
    facing = rng.uniform(-np.pi, np.pi, len(out))
    return Target(np.stack([ahead_m, port_m], 1), amplitude * rng.uniform(0.4, 1, len(out)), facing)


def echoes(
    body: Target, aspects_deg: ArrayLike, sweep: Sweep, rng: np.random.Generator, *, snr_db: float, drift: float = 0.0
) -> NDArray[np.complex64]:
    """Returns (aspects, steps), with 0° from dead ahead.

    `snr_db` is that of one step. The target sits up to `drift` of the gate from the gate's middle.
    """
    aspects = np.radians(np.atleast_1d(np.asarray(aspects_deg, np.float64)))[:, None]
    ranges_m = -(body.places_m[:, 0] * np.cos(aspects) + body.places_m[:, 1] * np.sin(aspects))
    ranges_m += rng.uniform(-drift, drift, aspects.shape) * sweep.gate_m
    lobes = _BACK_LOBE + np.exp(_LOBE_SHARPNESS * (np.cos(aspects - body.facing_rad) - 1))
    phasors = body.amplitudes * lobes * np.exp(-4j * np.pi * sweep.first_hz * ranges_m / LIGHT_M_S)
    turns = np.exp(-2j * np.pi * ranges_m / sweep.gate_m)
    returns = np.empty((len(aspects), sweep.steps), np.complex128)
    for step in range(sweep.steps):
        returns[:, step] = phasors.sum(1)
        phasors *= turns
    noise = rng.standard_normal(returns.shape) + 1j * rng.standard_normal(returns.shape)
    returns += noise * np.sqrt(np.square(body.amplitudes * lobes).sum(1, keepdims=True) / 2) * 10 ** (-snr_db / 20)
    return returns.astype(np.complex64)


def ship_track(
    kind: str,
    track: str,
    times: ArrayLike,
    aspects_deg: ArrayLike,
    rng: np.random.Generator,
    *,
    positions: ArrayLike | None = None,
    snr_db: float = 20.0,
    sweep: Sweep = HARBOUR_SWEEP,
) -> FrameSet:
    """The harbour radar's frames of one of `SHIPS`, one for each of `times`. `positions` is (frames, 2) in degrees."""
    times = np.asarray(times, np.float64)
    aspects = np.broadcast_to(np.asarray(aspects_deg, np.float64), len(times))
    yawed = aspects + _YAW_DEG * rng.standard_normal(len(times))
    return FrameSet(
        magnitudes(echoes(target(kind), yawed, sweep, rng, snr_db=snr_db, drift=0.08), "stepped"),
        labels=np.full(len(times), kind),
        tracks=np.full(len(times), track),
        times=times,
        positions=None if positions is None else np.asarray(positions, np.float64),
        aspects=aspects % 360,
        bin_m=sweep.bin_m,
    )


def ship_training(
    rng: np.random.Generator, kinds: Sequence[str] = tuple(SHIPS), tracks: int = 24, frames: int = 8
) -> FrameSet:
    """Labelled frames of each kind: `tracks` short tracks that together go once round the ship."""
    parts: list[FrameSet] = []
    for kind in kinds:
        for track, aspects in enumerate(np.linspace(0, 360, tracks * frames, endpoint=False).reshape(tracks, frames)):
            times = frames * len(parts) + np.arange(frames)
            parts.append(ship_track(kind, f"{kind}-{track}", times, aspects, rng, snr_db=rng.uniform(15, 25)))
    return FrameSet.joined(parts)


def write_frames(path: Path, parts: Sequence[FrameSet]) -> None:
    """One `.npz` file of all the frames, in order of time, as the `radar` source and `hrrp train` read it."""
    frames = FrameSet.joined(parts)
    frames = frames if frames.times is None else frames[np.argsort(frames.times, kind="stable")]
    arrays: dict[str, Any] = {name: array for name, array in vars(frames).items() if array is not None}
    with path.open("wb") as file:
        np.savez(file, **arrays)
