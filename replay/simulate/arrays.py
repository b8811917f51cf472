"""A scene as an array of hydrophones hears it: moving vessels with their surface echoes, in noise from the surface."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.replay.simulate import sea
from wakeline.replay.simulate.noise import BLOCK_S, Sound
from wakeline.replay.simulate.scene import GAIN
from wakeline.replay.simulate.vessels import Vessel, vessel_sound

SOUND_M_S = 1500.0
# A vessel's bearing is held for a frame of about this length.
FRAME_S = 0.25
# The surface's noise is summed over this many elevations.
NOISE_ELEVATIONS = 48


@dataclass(frozen=True, kw_only=True)
class Steered:
    """A vessel, and where it is heard from."""

    vessel: Vessel
    bearing_deg: float
    """At the middle of its passage."""
    turn_deg_s: float = 0.0
    elevation_deg: float = 3.0
    echo: float = 0.7
    """The strength of its echo from the surface, which comes a little later, from a little higher, and inverted."""
    echo_delay_s: float = 0.0004

    def bearing_at(self, time_s: Any) -> Any:
        """In degrees."""
        return (self.bearing_deg + self.turn_deg_s * (time_s - self.vessel.start_s - self.vessel.duration_s / 2)) % 360


def array_scene(
    elements_m: ArrayLike,
    vessels: Sequence[Steered],
    duration_s: float,
    *,
    rate_hz: int = 32_000,
    own_noise: float = 0.1,
    seed: int = 0,
) -> NDArray[np.float32]:
    """(frames, hydrophones), with full scale at 1.

    Args:
        elements_m: (hydrophones, 3): east, north and up.
        own_noise: The share of the sea's power that each hydrophone has to itself. The rest comes from the surface, as
            from dipoles, and is correlated between near hydrophones.
    """
    places_m, frames = np.asarray(elements_m, float), round(duration_s * rate_hz)
    rngs = iter(np.random.default_rng(seed).spawn(len(places_m) + len(vessels)))
    hop = round(FRAME_S * rate_hz / 2)
    hz = np.linspace(0, rate_hz / 2, hop + 1)

    def spectra_of(sound: Sound) -> NDArray[np.complex64]:
        """(frames, bins)"""
        samples = np.concatenate([next(sound) for _ in range(int(duration_s // BLOCK_S) + 1)])[:frames]
        padded = np.pad(samples, (hop, 2 * hop - frames % hop))
        windowed = np.lib.stride_tricks.sliding_window_view(padded, 2 * hop)[::hop] * _window(hop)
        return np.asarray(np.fft.rfft(windowed, norm="ortho"), np.complex64)

    mixing = _noise_mixing(places_m, hz, own_noise)
    seas = np.stack([spectra_of(sea.calm(next(rngs), rate_hz)) for _ in places_m], 0).transpose(2, 0, 1)
    heard = (mixing @ np.ascontiguousarray(seas)).transpose(1, 2, 0).copy()
    for each in vessels:
        source = spectra_of(vessel_sound(each.vessel, next(rngs), rate_hz)) / np.float32(np.hypot(1, each.echo))
        bearings_deg = each.bearing_at(np.arange(len(source)) * hop / rate_hz)
        direct_s, echo_s = (_leads_s(places_m, bearings_deg, each.elevation_deg * up) for up in (1, 1.3))
        for channel, direct, echo in zip(heard, direct_s.T, echo_s.T - each.echo_delay_s, strict=True):
            channel += source * (_phases(direct, hz) - np.float32(each.echo) * _phases(echo, hz))
    early, late = np.split(np.fft.irfft(heard, norm="ortho") * _window(hop), 2, axis=2)
    sound = (late[:, :-1] + early[:, 1:]).reshape(len(places_m), -1)[:, :frames]
    return np.ascontiguousarray(np.clip(sound.T * np.float32(GAIN), -1, 1), np.float32)


def _window(hop: int) -> NDArray[np.float32]:
    return np.sin(np.pi * (np.arange(2 * hop) + 0.5) / (2 * hop)).astype(np.float32)


def _leads_s(places_m: NDArray[np.float64], bearing_deg: Any, elevation_deg: Any) -> NDArray[np.float64]:
    """(directions, hydrophones)"""
    bearing, elevation = np.broadcast_arrays(np.radians(bearing_deg), np.radians(elevation_deg))
    toward = np.column_stack(
        [np.sin(bearing) * np.cos(elevation), np.cos(bearing) * np.cos(elevation), np.sin(elevation)]
    )
    return np.asarray(toward @ places_m.T / SOUND_M_S)


def _phases(leads_s: NDArray[np.float64], hz: NDArray[np.float64]) -> NDArray[np.complex64]:
    angle = np.multiply.outer((2 * np.pi * leads_s).astype(np.float32), hz.astype(np.float32))
    return np.asarray(np.cos(angle) + 1j * np.sin(angle), np.complex64)


def _noise_mixing(places_m: NDArray[np.float64], hz: NDArray[np.float64], own_noise: float) -> NDArray[np.complex64]:
    """(bins, hydrophones, hydrophones): what turns independent noises into those of a sea surface."""
    from scipy.special import j0

    apart_m = places_m[:, None] - places_m
    level_m, up_m = np.hypot(apart_m[..., 0], apart_m[..., 1]), apart_m[..., 2]
    wavenumber = (2 * np.pi * hz / SOUND_M_S)[:, None, None]
    # Dipoles all over the surface send as much from each even step in the square of the elevation's sine.
    sines = np.sqrt((np.arange(NOISE_ELEVATIONS) + 0.5) / NOISE_ELEVATIONS)
    coherence = sum(
        j0(wavenumber * level_m * np.sqrt(1 - sine**2)) * np.exp(1j * wavenumber * up_m * sine) for sine in sines
    )
    covariance = (1 - own_noise) * coherence / NOISE_ELEVATIONS + (own_noise + 1e-6) * np.eye(len(places_m))
    return np.asarray(np.linalg.cholesky(covariance), np.complex64)
