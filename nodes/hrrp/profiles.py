"""From what a radar delivers to magnitudes that depend on neither gain nor place in the range gate."""

from typing import Any, Literal, NamedTuple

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
# The papers' methods take log levels times this, which suits the paper's C on held-out aspects of measured profiles.
ELM_GAIN = 0.6
# Bin sizes that differ by less than this share are one size, rounded two ways.
SAME_BIN = 0.01
# Profiles may be this much coarser than a model's, or their gate this much shorter.
MOST_SHORTFALL = 0.1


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


def centre_bins(weights: NDArray[np.floating]) -> NDArray[np.float64]:
    """(frames,): the centre of each row of `weights` on the circle that the gate makes, from 0 to the count of bins."""
    bins = weights.shape[1]
    turn = 2 * np.pi * np.arange(bins) / bins
    return np.asarray(np.arctan2(weights @ np.sin(turn), weights @ np.cos(turn)) * bins / (2 * np.pi) % bins)


def centred(profiles: Profiles) -> Profiles:
    """Each frame `levelled`, and turned round the gate until its centre of power is in the middle."""
    bins = profiles.shape[1]
    centre = np.rint(centre_bins(np.square(profiles, dtype=np.float64))).astype(np.intp)
    return levelled(np.take_along_axis(profiles, (np.arange(bins) + centre[:, None] - bins // 2) % bins, 1))


def placed(profiles: Profiles, fixed_gate: bool) -> Profiles:
    """`centred` or, for a radar that always puts its target at one place, only `levelled`."""
    return (levelled if fixed_gate else centred)(profiles)


def log_levels(
    profiles: Profiles, floor: float, blur_bins: float = 0, shift_bins: NDArray[np.float64] | None = None
) -> Profiles:
    """The logarithm of `levelled` profiles above a `floor`, less its mean, under a Gaussian blur.

    Each frame is moved outward by its `shift_bins` (frames,), which may be fractions.
    """
    levels = np.log(profiles + np.float32(floor))
    levels -= levels.mean(1, keepdims=True)
    if blur_bins or shift_bins is not None:
        radians_a_bin = 2 * np.pi * np.fft.rfftfreq(profiles.shape[1]).astype(np.float32)
        spectra = np.fft.rfft(levels) * np.exp(-np.square(blur_bins * radians_a_bin) / 2)
        if shift_bins is not None:
            delay = shift_bins.astype(np.float32)[:, None] * radians_a_bin
            spectra *= np.cos(delay) - 1j * np.sin(delay)
        levels = np.fft.irfft(spectra, profiles.shape[1])
    return np.asarray(levels, np.float32)


def contrast(profiles: Profiles) -> NDArray[np.float32]:
    """How unevenly the power of `levelled` profiles lies over stretches of the gate: near 0 for noise alone."""
    stretches = np.array_split(np.square(profiles), FEWEST_BINS, axis=1)
    return np.asarray(np.std([stretch.mean(1) for stretch in stretches], axis=0), np.float32)


class Gate(NamedTuple):
    """The range gate that a model was trained on."""

    bins: int
    bin_m: float | None
    """The size of a bin, where training stated it."""
    fixed: bool
    """Whether profiles are taken where they lie, as the paper takes them. The result then depends on that place."""

    def fitted(self, profiles: Profiles, bin_m: float | None) -> Profiles:
        """`profiles`, whose bins are `bin_m` long, in this gate's bins. What cannot fill them is refused."""
        bins = profiles.shape[1]
        if bin_m is None or self.bin_m is None:
            if bins != self.bins:
                mend = "to have them resampled, give the bin size of both as bin_m"
                raise InputError(f"the profiles have {bins} bins, and the model was trained on {self.bins}; {mend}")
            return profiles
        ratio = self.bin_m / bin_m
        if bins == self.bins and abs(ratio - 1) < SAME_BIN:
            return profiles
        if ratio < 1 - MOST_SHORTFALL or bins < (1 - MOST_SHORTFALL) * ratio * self.bins:
            raise InputError(
                f"the profiles have {bins} bins of {bin_m:.3g} m, and the model was trained on {self.bins} of "
                f"{self.bin_m:.3g} m; coarser bins or a shorter gate need a model of their own"
            )
        # A new bin takes the power of the old ones that it covers. Both gates have the same middle.
        edges = (np.arange(self.bins + 1) - self.bins // 2 - 0.5) * ratio + bins // 2 + 0.5
        # The gate is a circle, so three turns of it hold any edge.
        sums = np.tile(np.square(placed(profiles, self.fixed), dtype=np.float64), 3).cumsum(1)
        whole, part = np.floor(edges).astype(np.intp) + bins - 1, edges % 1
        power = np.diff(sums[:, whole] * (1 - part) + sums[:, whole + 1] * part)
        return np.asarray(np.sqrt(np.maximum(power, 0)), np.float32)
