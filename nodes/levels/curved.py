"""The levels of a recorder whose calibration is a curve, for which each second needs its whole spectrum."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.sensors import Sensor
from wakeline.nodes.levels.meter import band_shares, power_window
from wakeline.nodes.messages.acoustic import sample_scale
from wakeline.numerics.decades import from_db
from wakeline.numerics.jit import Floats


class CurvedMeter:
    """As `Meter`, in the same windows, but in µPa².

    Broadband covers what the curve does, and a band that it does not wholly cover has no power. A channel that the
    curve lacks stays re full scale.
    """

    def __init__(self, rate_hz: int, channels: tuple[int, ...], sensor: Sensor) -> None:
        self.step, self._window = rate_hz, power_window(rate_hz)
        hz = np.arange(rate_hz // 2 + 1.0)
        shares = np.column_stack([np.ones(len(hz)), band_shares(hz)]) * 2 / np.sum(self._window**2, dtype=float)
        self._weights = np.zeros((len(channels), *shares.shape), np.float32)
        for weights, channel in zip(self._weights, channels, strict=True):
            full_scale_db = sensor.full_scale(channel, hz)
            gain = np.ones(len(hz)) if full_scale_db is None else from_db(full_scale_db)
            covered = np.isnan(gain) @ shares == 0
            covered[0] = True
            weights[:] = shares * np.nan_to_num(gain)[:, None] * covered

    def new_memory(self, channels: int) -> NDArray[np.float64]:
        """The last half second of each channel."""
        return np.full((channels, self.step // 2), np.nan)

    def measure(self, sound: NDArray[Any], first: int, memory: NDArray[np.float64]) -> Floats:
        """(channels, seconds, 3) of whole seconds (channels, frames). Updates `memory`."""
        seconds, half = sound.shape[1] // self.step, memory.shape[1]
        sound = np.concatenate([memory, sound * np.float32(sample_scale(sound))], 1, dtype=np.float32)
        memory[:] = sound[:, -half:]
        with np.errstate(all="ignore"):
            early, own = (
                self._power(part.reshape(len(sound), seconds, -1)) for part in (sound[:, :-half], sound[:, half:])
            )
            power = np.where(np.isfinite(early), (early + own) / 2, own)
            power[~(own[..., 0] > 0) | ~np.isfinite(power).all(2)] = np.nan
        return np.asarray(power)

    def _power(self, frames: Floats) -> Floats:
        centred = frames - frames[..., :1]  # so that a constant second is exactly silent
        spectra = np.fft.rfft((centred - centred.mean(2, keepdims=True)) * self._window, norm="ortho")
        return np.asarray(np.einsum("csf,cfb->csb", spectra.real**2 + spectra.imag**2, self._weights), np.float32)
