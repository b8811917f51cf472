"""DEMON spectra and propellers for a notebook, by the code that the nodes run."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wakeline.axes import axes_or_new
from wakeline.jobs.archive.arrays import array_blocks
from wakeline.nodes.blades.grid import EvenGrid
from wakeline.nodes.blades.model import Model, Reading, features_at
from wakeline.nodes.blades.settings import BladesSettings
from wakeline.nodes.blades.shafts import FASTEST_HZ, SLOWEST_HZ, Shafts, find_shafts
from wakeline.nodes.demon.node import Demon
from wakeline.nodes.messages.acoustic import Envelope
from wakeline.nodes.tracker.segments import SEGMENT_S, demon_spectra
from wakeline.numerics.feature_names import FEATURE_NAMES
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message
from wakeline.pipeline.node import Settings
from wakeline.pipeline.settings import validate

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True)
class DemonSpectrum:
    """The spectrum of a sound's envelope, in which a propeller shows as a comb of lines."""

    hz: NDArray[np.floating]
    """(bins,): the modulation frequency, in even steps from 0."""
    power: NDArray[np.floating]
    """(bins,): the mean power, on a relative scale. It is zero below the lowest frequency that is measured."""
    waterfall: NDArray[np.floating]
    """(rows, bins): the spectrum of each ten seconds, in dB above its floor."""

    def plot(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the spectrum in dB over its median, and return the axes."""
        ax = axes_or_new(ax)
        measured = self.power > 0
        ax.plot(self.hz[measured], 10 * np.log10(self.power[measured] / np.median(self.power[measured])), linewidth=0.8)
        ax.set(xlim=(0, self._top_hz()), xlabel="Modulation frequency (Hz)", ylabel="Power (dB over the median)")
        return ax

    def plot_waterfall(self, ax: "Axes | None" = None) -> "Axes":
        """Draw the waterfall, with time running down, and return the axes."""
        ax = axes_or_new(ax)
        half_hz, darkest_db = self.hz[1] / 2, max(float(np.percentile(self.waterfall, 99.9)), 10)
        extent = (-half_hz, self.hz[-1] + half_hz, SEGMENT_S * len(self.waterfall), 0)
        ax.imshow(self.waterfall, aspect="auto", cmap="Greys", extent=extent, vmin=2, vmax=darkest_db)
        ax.set(xlim=(0, self._top_hz()), xlabel="Modulation frequency (Hz)", ylabel="Time (s)")
        return ax

    def _top_hz(self) -> float:
        """Room for a few harmonics of the strongest line."""
        return float(np.clip(5 * self.hz[self.waterfall.mean(0).argmax()], 50, self.hz[-1]))


def demon_spectrum(samples: ArrayLike, rate_hz: float, *, channel: int | None = None) -> DemonSpectrum:
    """The DEMON spectrum and waterfall of a recording of 3 s or more, at a rate of 8 kHz or more.

    The carrier bands are whitened and their outliers limited, as in `analyze`. Changes of speed are not taken out.

    Args:
        samples: (frames,), or (frames, channels) with a `channel`.

    Example:
        >>> import wakeline
        >>> spectrum = wakeline.demon_spectrum(*wakeline.load("recording.flac"))
        >>> spectrum.hz[spectrum.power.argmax()].round(1).item()
        2.5
        >>> spectrum.plot().get_xlabel()
        'Modulation frequency (Hz)'
    """
    demon = Demon(Settings())
    envelopes: list[Message] = []
    for block in array_blocks(samples, rate_hz):
        if channel not in block.channels and (channel is not None or len(block.channels) > 1):
            raise InputError(f"choose one from 0 to {block.channels[-1]}", key=["channel"])
        envelopes += demon.step(replace(block, samples=block.samples[:, [channel or 0]], channels=(0,)))
    envelopes += demon.finish()
    return DemonSpectrum(*demon_spectra([each for each in envelopes if isinstance(each, Envelope)]))


def count_blades(
    hz: ArrayLike,
    power: ArrayLike,
    *,
    prior: str | Sequence[float] | None = None,
    method: Literal["network", "mecoc"] = "network",
    model: str | os.PathLike[str] | None = None,
) -> Reading:
    """The shaft rate and the blade count in a DEMON spectrum, from `demon_spectrum` or from any other tool.

    The result has `shaft_hz`, `blade_hz` and `blades`, each None unless the spectrum supports it, and `candidates`,
    the likeliest first, each with `shaft_hz`, `blades` and `p`. The options are those of `wakeline blades predict`.

    Args:
        hz: (bins,), rising in steps of at most 1 Hz to at least 8 Hz.
        power: (bins,), not in decibels. Zero or NaN is a missing value.

    Example:
        >>> import wakeline
        >>> spectrum = wakeline.demon_spectrum(*wakeline.load("recording.flac"))
        >>> reading = wakeline.count_blades(spectrum.hz, spectrum.power)
        >>> round(reading.shaft_hz, 1), reading.blades
        (2.5, 4)
    """
    settings = validate(BladesSettings, {"prior": prior, "method": method})
    return Model.load(None if model is None else Path(model)).read(_shafts(hz, power), settings)


def harmonic_features(hz: ArrayLike, power: ArrayLike, shaft_hz: float | None = None) -> dict[str, float]:
    """The 33 features of Dai et al. (2015), by name and in order, for a spectrum as `count_blades` takes it.

    They are the amplitudes of 15 shaft harmonics as shares of the largest, their widths as shares of the shaft rate,
    two variances, and the harmonics' prominence in dB. The variances need a run of spectra, so here they are NaN, as is
    a harmonic beyond the spectrum. By default the shaft rate is that of the likeliest candidate.

    Example:
        >>> import wakeline
        >>> spectrum = wakeline.demon_spectrum(*wakeline.load("recording.flac"))
        >>> features = wakeline.harmonic_features(spectrum.hz, spectrum.power)
        >>> len(features), features["amplitude_1"]
        (33, 1.0)
    """
    shafts = _shafts(hz, power)
    if shaft_hz is None:
        if not (candidates := Model.load().read(shafts, BladesSettings()).candidates):
            raise InputError("the spectrum has no line, so give the shaft rate", key=["shaft_hz"])
        shaft_hz = candidates[0].shaft_hz
    elif not SLOWEST_HZ <= shaft_hz <= FASTEST_HZ:
        raise InputError(f"should be from {SLOWEST_HZ:g} to {FASTEST_HZ:g} Hz, not {shaft_hz:g}", key=["shaft_hz"])
    return dict(zip(FEATURE_NAMES, features_at(shafts, shaft_hz, None).tolist(), strict=True))


def _shafts(hz: ArrayLike, power: ArrayLike) -> Shafts:
    hz, power = np.asarray(hz, float), np.asarray(power, float)
    if hz.ndim != 1 or hz.shape != power.shape or len(hz) < 2:
        raise InputError(f"hz and power should both be (bins,), not {hz.shape} and {power.shape}")
    if not (np.isfinite(hz).all() and (np.diff(hz) > 0).all()):
        raise InputError("should rise from bin to bin", key=["hz"])
    if (power < 0).any() or np.isinf(power).any():
        raise InputError("cannot be negative or infinite. For decibels, give 10 ** (db / 10)", key=["power"])
    grid = EvenGrid.for_bins(hz)
    return find_shafts(grid.resampled(np.nan_to_num(power)), grid.step_hz)
