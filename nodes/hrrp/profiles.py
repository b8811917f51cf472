"""From what a radar delivers to magnitudes that depend on neither gain nor place in the range gate."""

from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.errors import InputError

Profiles = NDArray[np.float32]
Form = Literal["profile", "db", "stepped"]
"""Magnitudes or complex profiles; power in decibels; or complex returns against stepped frequency."""

# Fewer bins show no structure, and more are a whole sweep, not a gate around one target.
FEWEST_BINS = 16
MOST_BINS = 4096
# For `log_levels`, in root mean squares. Averaged profiles want the lowest, and speckled ones a higher one.
FLOORS = (0.02, 0.3, 1.5)


def magnitudes(values: NDArray[Any], form: Form = "profile") -> Profiles:
    """(frames, bins) of magnitude against range, each frame's peak at 1. A frame with a bad value becomes NaN."""
    if values.dtype.kind not in "iufc" or values.ndim != 2 or not len(values):
        raise InputError(f"profiles must be numbers, one row a frame; these are {values.dtype}, shaped {values.shape}")
    if not FEWEST_BINS <= values.shape[1] <= MOST_BINS:
        raise InputError(f"profiles have {values.shape[1]} bins, and must have {FEWEST_BINS} to {MOST_BINS}")
    complex_values = values.dtype.kind == "c"
    if form == "stepped" and not complex_values:
        raise InputError("stepped-frequency returns must be complex, and these are real")
    if form == "db" and complex_values:
        raise InputError("decibels must be real, and these are complex")
    values = values.astype(np.result_type(values, np.float32), copy=False)
    with np.errstate(invalid="ignore", over="ignore"):
        if form == "stepped":
            values = np.fft.fftshift(np.fft.ifft(values * np.hamming(values.shape[1])), axes=1)
        elif form == "db":
            values = 10 ** ((values - values.max(1, keepdims=True)) / 20)
        elif not complex_values and (values < 0).any():
            raise InputError("magnitudes cannot be negative. If these are decibels, set the form to db")
        sizes = np.abs(values)
        peaks = sizes.max(1, keepdims=True)
        scaled: Profiles = (sizes / np.where(peaks == 0, 1, peaks)).astype(np.float32)
    scaled[~np.isfinite(peaks[:, 0])] = np.nan
    return scaled


def levelled(profiles: Profiles) -> Profiles:
    """Each frame at unit mean power. One that is all zeros stays so."""
    scale = np.sqrt(np.square(profiles, dtype=np.float64).mean(1, keepdims=True))
    result: Profiles = (profiles / np.where(scale > 0, scale, 1)).astype(np.float32)
    return result


def centred(profiles: Profiles) -> Profiles:
    """Each frame `levelled`, and turned round the gate until its centre of power is in the middle."""
    bins = profiles.shape[1]
    power = np.square(profiles, dtype=np.float64)
    turn = 2 * np.pi * np.arange(bins) / bins
    centre = np.rint(np.arctan2(power @ np.sin(turn), power @ np.cos(turn)) * bins / (2 * np.pi)).astype(np.intp)
    return levelled(np.take_along_axis(profiles, (np.arange(bins) + centre[:, None] - bins // 2) % bins, 1))


def log_levels(profiles: Profiles, floor: float, blur_bins: float) -> Profiles:
    """The logarithm of `centred` profiles above a `floor`, less its mean, under a Gaussian blur."""
    levels = np.log(profiles + np.float32(floor))
    levels -= levels.mean(1, keepdims=True)
    if blur_bins:
        bins = profiles.shape[1]
        response = np.exp(-2 * (np.pi * blur_bins * np.fft.rfftfreq(bins)) ** 2).astype(np.float32)
        levels = np.fft.irfft(np.fft.rfft(levels) * response, bins)
    return np.asarray(levels, np.float32)


def contrast(profiles: Profiles) -> NDArray[np.float32]:
    """How unevenly the power of `centred` profiles lies over stretches of the gate: near 0 for noise alone."""
    stretches = np.array_split(np.square(profiles), FEWEST_BINS, axis=1)
    return np.asarray(np.std([stretch.mean(1) for stretch in stretches], axis=0), np.float32)
