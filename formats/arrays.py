"""An array's geometry: the delays of a plane wave, and the directions that it can tell apart."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.geometry import Element
from wakeline.formats.sensors import Sensor
from wakeline.pipeline.errors import InputError

Values = NDArray[np.float64]

SOUND_M_S = 1500.0
# An array that is thinner than this share of its length has no extent in that direction.
FLAT = 0.02
# Directions are searched in these steps, from the echoes off the seabed to a ship that is nearly overhead.
BEARING_STEP_DEG, ELEVATION_STEP_DEG, LOWEST_DEG, HIGHEST_DEG = 1.0, 4.0, -32.0, 64.0


@dataclass(frozen=True)
class Array:
    """Hydrophones at `places`: east, north and up in metres."""

    places: tuple[Element, ...]
    sound_m_s: float = SOUND_M_S

    @classmethod
    def of(cls, sensor: Sensor, channels: tuple[int, ...] | None = None) -> "Array":
        """The hydrophones of a recorder that has `elements_m`, or those of some channels, turned to its heading."""
        places = sensor.elements_m or ()
        channels = channels or tuple(range(len(places)))
        if sensor.channels and len(places) != len(channels) and max(channels) < len(places):
            places = tuple(places[channel] for channel in channels)
        if len(places) != len(channels):
            raise InputError(
                f"it has {len(places)} hydrophones, and the sound has {len(channels)} channels", key=["elements_m"]
            )
        sine, cosine = np.sin(np.radians(sensor.heading_deg or 0)), np.cos(np.radians(sensor.heading_deg or 0))
        turned = tuple((float(x * cosine + y * sine), float(y * cosine - x * sine), z) for x, y, z in places)
        return cls(turned, sensor.sound_speed_m_s or SOUND_M_S)

    def only(self, kept: NDArray[np.bool_]) -> "Array":
        """The array of some of the hydrophones."""
        return Array(tuple(place for place, keep in zip(self.places, kept, strict=True) if keep), self.sound_m_s)

    @cached_property
    def offsets_m(self) -> Values:
        """(hydrophones, 3), from their centre."""
        return np.asarray(np.array(self.places) - np.mean(self.places, 0))

    @cached_property
    def aperture_s(self) -> float:
        """The time that sound takes between the two that are farthest apart."""
        return float(np.linalg.norm(self.offsets_m[:, None] - self.offsets_m, axis=2).max()) / self.sound_m_s

    @cached_property
    def level_dimensions(self) -> int:
        """Seen from above: 2 for an area, 1 for a line, which mirrors bearings, and 0 for a point, which gives none."""
        return self._dimensions(self.offsets_m[:, :2])

    @cached_property
    def axis_deg(self) -> float:
        """The bearing along which it is longest."""
        east, north = np.linalg.svd(self.offsets_m[:, :2])[2][0]
        return float(np.degrees(np.arctan2(east, north)) % 180)

    def mirror_deg(self, bearing_deg: float) -> float | None:
        """The other bearing that gives the same delays, where there is one."""
        return (2 * self.axis_deg - bearing_deg) % 360 if self.level_dimensions == 1 else None

    @cached_property
    def bearings_deg(self) -> Values:
        """Those to search. A line is searched on one side."""
        steps = np.arange(0, (BEARING_STEP_DEG, 180 + BEARING_STEP_DEG, 360)[self.level_dimensions], BEARING_STEP_DEG)
        return np.asarray(steps + (self.axis_deg if self.level_dimensions == 1 else 0))

    @cached_property
    def elevations_deg(self) -> Values:
        """Those to search. A straight line cannot tell elevation from bearing, nor a level array up from down."""
        if self._dimensions(self.offsets_m) == self.level_dimensions == 1:
            return np.zeros(1)
        lowest_deg = LOWEST_DEG if self._dimensions(self.offsets_m[:, 2:]) else 0.0
        return np.arange(lowest_deg, HIGHEST_DEG + 1, ELEVATION_STEP_DEG)

    def leads_s(self, bearing_deg: Values | float, elevation_deg: Values | float) -> Values:
        """(..., hydrophones): how much sooner than the centre each hears a plane wave from each direction."""
        bearing, elevation = np.radians(bearing_deg)[..., None], np.radians(elevation_deg)[..., None]
        east, north, up = self.offsets_m.T / self.sound_m_s
        return np.asarray(
            (east * np.sin(bearing) + north * np.cos(bearing)) * np.cos(elevation) + up * np.sin(elevation)
        )

    def steering(self, hz: Values, bearing_deg: Values | float, elevation_deg: Values | float) -> NDArray[np.complex64]:
        """(frequencies, ..., hydrophones): the phase of that wave at each."""
        leads_s = self.leads_s(bearing_deg, elevation_deg).astype(np.float32)
        phase = np.multiply.outer((2 * np.pi * hz).astype(np.float32), leads_s)
        steering = np.empty(phase.shape, np.complex64)
        steering.real, steering.imag = np.cos(phase), np.sin(phase)
        return steering

    def steered(self, sound: NDArray[np.float32], rate_hz: int, bearing_deg: float) -> NDArray[np.float32]:
        """(frames,) from (frames, hydrophones): the delay-and-sum beam, in which sound from there keeps its level."""
        from wakeline.numerics.frames import Framing

        framing = Framing.of(self.aperture_s, rate_hz)
        padded = np.pad(sound, ((framing.hop, framing.hop + -len(sound) % framing.hop), (0, 0)), "edge")
        weights = self.steering(framing.hz, bearing_deg, 0.0).conj() / np.float32(len(self.places))
        return framing.sound(weights[:, None] @ framing.spectra(padded))[0, : len(sound)]

    def _dimensions(self, offsets_m: Values) -> int:
        longest = np.linalg.svd(self.offsets_m, compute_uv=False)[0]
        return int((np.linalg.svd(offsets_m, compute_uv=False) > FLAT * longest).sum())
