"""A ship of known source level on a straight pass, heard directly and by its echo from the surface."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]

SOUND_M_S, KNOT_M_S = 1500.0, 1852 / 3600
# The paths change little in one frame, which is still long against the echo's delay.
FRAME_S = 0.5


@dataclass(frozen=True, kw_only=True)
class ShipPass:
    """A monopole that passes a hydrophone."""

    source_db: Callable[[Values], Values]
    """Its spectral density at each frequency, in dB re 1 µPa² m²/Hz."""
    closest_s: float
    range_m: float
    speed_kn: float
    source_depth_m: float
    hydrophone_depth_m: float
    wave_height_m: float = 0.0
    """The surface's standard deviation. A rough one scatters high frequencies, so their echo is no longer coherent."""

    def received(self, rng: np.random.Generator, duration_s: float, rate_hz: int) -> Values:
        """(frames,) in µPa."""
        length = 2 * round(FRAME_S * rate_hz / 2)
        hz = np.maximum(np.fft.rfftfreq(length, 1 / rate_hz), 1)
        amplitude = 10 ** (self.source_db(hz) / 20) * np.sqrt(rate_hz / 2)
        window, sound = np.sin(np.pi * np.arange(length) / length), np.zeros(round(duration_s * rate_hz) + 2 * length)
        for start in range(0, len(sound) - length, length // 2):
            gain = self._gain(hz, start / rate_hz - self.closest_s)
            frame = np.fft.irfft(np.fft.rfft(rng.standard_normal(length)) * amplitude * gain)
            sound[start : start + length] += frame * window
        return sound[length // 2 :][: round(duration_s * rate_hz)]

    def _gain(self, hz: Values, since_closest_s: float) -> Values:
        """The pressure received, over that at 1 m."""
        level_m = np.hypot(self.range_m, since_closest_s * self.speed_kn * KNOT_M_S)
        direct_m, echo_m = (np.hypot(level_m, self.hydrophone_depth_m + side * self.source_depth_m) for side in (-1, 1))
        wavenumber, sine = 2 * np.pi * hz / SOUND_M_S, (self.hydrophone_depth_m + self.source_depth_m) / echo_m
        coherence = np.exp(-2 * (wavenumber * self.wave_height_m * sine) ** 2)
        interference = 2 * coherence * np.cos(wavenumber * (echo_m - direct_m)) / (direct_m * echo_m)
        power = direct_m**-2 + echo_m**-2 - interference
        return np.asarray(np.sqrt(power) * 10 ** (-_absorption_db_km(hz / 1000) * direct_m / 20_000))


def _absorption_db_km(khz: Values) -> Values:
    """Ainslie and McColm (1998), for sea water of 10 °C, 35 parts a thousand and pH 8, near the surface."""
    boric_khz, magnesium_khz = 0.78 * np.exp(10 / 26), 42 * np.exp(10 / 17)
    boric = 0.106 * boric_khz * khz**2 / (khz**2 + boric_khz**2)
    magnesium = 0.52 * (1 + 10 / 43) * magnesium_khz * khz**2 / (khz**2 + magnesium_khz**2)
    return np.asarray(boric + magnesium + 4.9e-4 * khz**2 * np.exp(-10 / 27))
