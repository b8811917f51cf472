"""A scene as an array of hydrophones hears it: moving vessels with their surface echoes, in noise from the surface."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.arrays import Array, Values
from wakeline.formats.sensors import ANY
from wakeline.numerics.frames import Framing, Spectra
from wakeline.replay.simulate import sea
from wakeline.replay.simulate.noise import Block, Sound
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import vessel_sound

# Sound is made this many hops at a time, of a twentieth of a second or more. A bearing is held for one.
HOPS = 31
# The surface's noise is summed over this many elevations.
NOISE_ELEVATIONS = 48
# An echo from the surface comes from this many times the elevation of its source.
ECHO_ELEVATION = 1.3
# These come from several places, within an arc. Any other sound has one place, or is the recorder's own.
SPREAD, SPREAD_PLACES, SPREAD_DEG = ("waves", "shrimp", "rain", "chorus"), 4, 120
IN_THE_RECORDER = ("hum", "ticks", "whine")
RING_M = 0.8


@dataclass(frozen=True)
class Course:
    """Where a source is heard from, as it runs on a straight line."""

    bearing_deg: float
    """At its closest, which for a vessel is the middle of its passage."""
    turn_deg_s: float = 0.0
    """How fast the bearing then changes."""
    elevation_deg: float = 3.0
    echo: float = 0.7
    """The strength of its echo from the surface, which comes a little later, from a little higher, and inverted."""
    echo_delay_s: float = 0.0004

    def bearing_at(self, since_closest_s: Any) -> Any:
        """In degrees."""
        return (self.bearing_deg + np.degrees(np.arctan(np.radians(self.turn_deg_s) * since_closest_s))) % 360


def random_course(rng: np.random.Generator) -> Course:
    """Of a vessel that passes at 10 to 20 knots, from 1 to 3 km off."""
    return Course(rng.uniform(0, 360), rng.choice([-1, 1]) * rng.uniform(0.1, 0.6), rng.uniform(1, 6))


def ring(hydrophones: int) -> Array:
    """A level ring, `RING_M` across, with the first hydrophone to the north."""
    turns = 2 * np.pi * np.arange(hydrophones) / hydrophones
    places_m = (RING_M / 2 * np.column_stack([np.sin(turns), np.cos(turns)])).round(4) + 0.0
    return Array(tuple((east, north, 0.0) for east, north in places_m.tolist()))


@dataclass(frozen=True, kw_only=True)
class ArrayScene(Scene):
    """An array's sound, as (frames, hydrophones). The `sounds` and `sources` come from places that the seed draws."""

    array: Array
    courses: Sequence[Course] = ()
    """One for each of the `vessels`."""
    own_noise: float = 0.1
    """The share of the calm sea's power that each hydrophone has to itself. The rest comes from the surface, as from
    dipoles, and is correlated between near hydrophones."""

    @property
    def channels(self) -> int:
        return len(self.array.places)

    def truth(self) -> list[dict[str, Any]]:
        """One record a vessel, with its bearing at the middle of its passage."""
        pairs = zip(super().truth(), self.courses, strict=True)
        return [record | {"bearing_deg": round(course.bearing_deg % 360, 1)} for record, course in pairs]

    def write_sensors(self, path: Path) -> None:
        """Save a sensors file that makes any recorder this array."""
        places = "".join(f"    {list(place)},\n" for place in self.array.places)
        path.write_text(f'["{ANY}"]\nelements_m = [\n{places}]\n')

    def _mixed(self) -> Sound:
        rng, framing = np.random.default_rng(self.seed), self._framing
        mixing = _noise_mixing(self.array, framing.hz, self.own_noise)
        seas = [self._pieces(sea.calm(each, self.rate_hz)) for each in rng.spawn(self.channels)]
        heard = [
            self._heard(vessel_sound(vessel, each, self.rate_hz), course, vessel.start_s + vessel.duration_s / 2)
            for vessel, course, each in zip(self.vessels, self.courses, rng.spawn(len(self.vessels)), strict=True)
        ]
        for name, source in [*((name, sea.SOUNDS[name]) for name in self.sounds), *(("", it) for it in self.sources)]:
            heard += [self._heard(source(rng.spawn(1)[0], self.rate_hz), it, 0.0) for it in _places(name, rng)]
        while True:
            spectra = mixing @ framing.spectra(np.hstack([next(each) for each in seas]))
            for each in heard:
                if (arriving := next(each)) is not None:
                    spectra += arriving
            yield framing.sound(spectra).T

    @cached_property
    def _framing(self) -> Framing:
        """Its frames are much longer than the product's, so that they leave nothing of the same kind."""
        hop = 1 << int(np.log2(self.rate_hz * max(0.1, 16 * self.array.aperture_s)))
        return Framing(self.rate_hz, hop, 2 * hop)

    def _pieces(self, sound: Sound) -> Iterator[Block]:
        """(samples, 1), each with a hop of its neighbours on either side."""
        hop, length = self._framing.hop, HOPS * self._framing.hop
        held = np.zeros(0, np.float32)
        for block in chain([np.zeros(hop, np.float32)], sound):
            held = np.concatenate([held, block])
            while len(held) >= length + 2 * hop:
                yield held[: length + 2 * hop, None]
                held = held[length:]

    def _heard(self, sound: Sound, course: Course | None, closest_s: float) -> Iterator[Spectra | None]:
        """(bins, hydrophones, frames) for each piece, or None while the source is silent."""
        framing, hz = self._framing, self._framing.hz
        still = _response(self.array, hz, course, np.zeros(1)) if course and not course.turn_deg_s else None
        for first, piece in zip(count(0, HOPS), self._pieces(sound)):
            if not piece.any():
                yield None
            elif course is None:
                yield framing.spectra(piece)
            elif still is None:
                times_s = (first + np.arange(HOPS + 1)) * framing.hop / self.rate_hz
                yield framing.spectra(piece) * _response(self.array, hz, course, times_s - closest_s)
            else:
                yield framing.spectra(piece) * still


def _places(name: str, rng: np.random.Generator) -> Sequence[Course | None]:
    """Where a sound comes from. None is all channels at once."""
    if name in IN_THE_RECORDER:
        return [None]
    places = SPREAD_PLACES if name in SPREAD else 1
    bearings_deg = rng.uniform(0, 360) + rng.uniform(0, SPREAD_DEG, places)
    return [Course(bearing_deg, elevation_deg=rng.uniform(0, 30)) for bearing_deg in bearings_deg]


def _response(array: Array, hz: Values, course: Course, since_closest_s: Values) -> Spectra:
    """(bins, hydrophones, times): the direct path and the echo, with a mean power of 1."""
    bearings_deg = course.bearing_at(since_closest_s)
    direct = array.steering(hz, bearings_deg, course.elevation_deg)
    echo = array.steering(hz, bearings_deg, ECHO_ELEVATION * course.elevation_deg)
    reflection = (course.echo * np.exp(-2j * np.pi * hz * course.echo_delay_s)).astype(np.complex64)
    both = (direct - reflection[:, None, None] * echo) / np.float32(np.hypot(1, course.echo))
    return np.ascontiguousarray(both.transpose(0, 2, 1))


def _noise_mixing(array: Array, hz: Values, own_noise: float) -> NDArray[np.complex64]:
    """(bins, hydrophones, hydrophones): what turns independent noises into those of a sea surface."""
    from scipy.special import j0

    apart_s = (array.offsets_m[:, None] - array.offsets_m) / array.sound_m_s
    # A regular array has few different spacings, and each is worked out once.
    spacings_s = np.stack([np.hypot(apart_s[..., 0], apart_s[..., 1]), apart_s[..., 2]], -1).round(9)
    different_s, which = np.unique(spacings_s.reshape(-1, 2), axis=0, return_inverse=True)
    level, up = np.multiply.outer(different_s.T, 2 * np.pi * hz)
    # Dipoles all over the surface send as much from each even step in the square of the elevation's sine.
    sines = np.sqrt((np.arange(NOISE_ELEVATIONS) + 0.5) / NOISE_ELEVATIONS)
    coherence = np.sum([j0(level * np.sqrt(1 - sine**2)) * np.exp(1j * up * sine) for sine in sines], 0)
    covariance = coherence.T[:, which.reshape(apart_s.shape[:2])] * (1 - own_noise) / NOISE_ELEVATIONS
    covariance += (own_noise + 1e-6) * np.eye(len(apart_s))
    return np.asarray(np.linalg.cholesky(covariance), np.complex64)
