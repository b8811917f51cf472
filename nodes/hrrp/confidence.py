"""How far a method's scores can be trusted at each level of noise, as measured on held-out frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.noise import NoiseMeter, drawn_noise_db, with_noise
from wakeline.nodes.hrrp.profiles import FEWEST_BINS, Profiles, contrast
from wakeline.nodes.hrrp.scores import Scores, Trial
from wakeline.numerics.calibration import SURE_P, Classes, fit_sharpness, softmax

# The top of each band of a `NoiseMeter`'s readings. The first holds 19 in 20 clean frames; past the last is no echo.
BAND_TOPS_DB = (-18.0, -13.0, -8.0, -3.0, 1.0, 5.0)
# The share of held-out frames of known classes that are called unknown. Frames of another day lose two or three times
# as many.
REJECTED_SHARE = 0.02
# For each band, how much of their error the frames of one track share. Noise averages out over a track. The errors of
# clean frames come from the aspect, and do not. Chosen on simulated tracks.
CORRELATIONS = (1.0, 0.8, 0.6, 0.5, 0.4, 0.4)
# Held-out frames are drawn this many times as they are, and as many times under noise.
_DRAWS = 3000
# A band into which fewer draws fall is calibrated on all of them.
_FEWEST_DRAWS = 30
# For each band, the least contrast of an echo, in multiples of that of noise. The meter may put noise in the last two.
_LEAST_CONTRASTS = (0, 0, 0, 0, 1.5, 1.5)
# The weights to try for a method of one expert and of two. Of equals the first is taken.
_MIXES: dict[int, list[Sequence[float]]] = {
    1: [(1.0,)],
    2: [(0.7, 0.3), (0.5, 0.5), (0.3, 0.7), (0.15, 0.85), (0.0, 1.0)],
}


class Readings(NamedTuple):
    """What a model says of each frame."""

    logits: NDArray[np.float64]
    """(frames, classes), calibrated. All zero for a frame of zeros."""
    familiarity: NDArray[np.float64]
    """(frames,): how like the training frames of its best class it is: 1 for a usual frame, and under 0 if unknown."""
    correlation: NDArray[np.float64]
    """(frames,): how much of its error it shares with other frames of its track."""

    def take(self, frames: list[int]) -> "Readings":
        """Some of the frames."""
        return Readings(*(array[frames] for array in self))


class Band(NamedTuple):
    """The calibration at one level of noise."""

    mix: Sequence[float]
    """Each expert's weight."""
    sharpness: float
    """The factor from mixed scores to logits."""
    least_familiarity: float
    """Below this a frame is unknown."""
    usual_familiarity: float
    """The median of the held-out frames."""
    least_contrast: float
    """Below this a frame is noise alone."""
    correlation: float
    """How much of their error the frames of one track share."""

    @classmethod
    def fit(cls, draws: "_Draws", least_contrast: float, correlation: float) -> Self:
        """With the mix and the sharpness that make the truth of the `draws` likeliest."""
        fits = []
        for mix in _MIXES[draws.values.shape[1]]:
            values, familiarity = draws.scores.mixed(mix)
            sharpness = fit_sharpness(values, draws.truth, len(np.unique(draws.frames)))
            true_p = softmax(sharpness * values)[np.arange(len(values)), draws.truth]
            log_loss = -np.log(true_p + 1e-9).mean()
            least, usual = np.quantile(familiarity, [REJECTED_SHARE, 0.5], method="lower").tolist()
            band = cls(mix, sharpness, least, max(usual, least + 1e-6), least_contrast, correlation)
            fits.append((round(log_loss, 2), band))
        return min(fits, key=lambda fit: fit[0])[1]


@dataclass(frozen=True)
class Calibration:
    """What was measured on held-out frames."""

    bands: Sequence[Band]
    """One for each of `BAND_TOPS_DB` and, where training had aspects, as many again for frames that have one."""
    accuracy: float
    sure_p: float = SURE_P
    """The probability above which a label is stated."""

    @classmethod
    def fit(cls, trials: Sequence[Trial], meter: NoiseMeter, rng: np.random.Generator) -> Self:
        """From each trial's held-out frames, as they are and under noise, with their aspects and without."""
        clean = _Draws.joined([_Draws.of(trial, meter, np.arange(len(trial.held_out))) for trial in trials])
        parts = [clean.take(np.arange(max(_DRAWS, len(clean.truth))) % len(clean.truth))]
        for trial in trials:
            rows = rng.integers(len(trial.held_out), size=_DRAWS // len(trials))
            parts.append(_Draws.of(trial, meter, rows, rng))
        draws, bands = _Draws.joined(parts), []
        with_aspects = draws.bands.max() >= len(BAND_TOPS_DB)
        noise_contrast = (FEWEST_BINS / trials[0].held_out.profiles.shape[1]) ** 0.5
        limits = [*zip(_LEAST_CONTRASTS, CORRELATIONS, strict=True)] * (2 if with_aspects else 1)
        for band, (multiple, correlation) in enumerate(limits):
            own = draws.take(draws.bands == band) if np.sum(draws.bands == band) >= _FEWEST_DRAWS else draws
            bands.append(Band.fit(own, multiple * noise_contrast, correlation))
        clean = clean.take(np.unique(clean.frames, return_index=True)[1])
        values, _ = clean.scores.mixed(bands[0].mix)
        accuracy = float(np.mean(values.argmax(1) == clean.truth))
        return cls(bands, accuracy)

    def apply(self, scores: Scores, profiles: Profiles, noise_db: NDArray[np.float64], aspects: Aspects) -> Readings:
        """Each frame's scores, as its band says."""
        frames, _, classes = scores.values.shape
        readings = Readings(np.zeros((frames, classes)), np.zeros(frames), np.zeros(frames))
        band_numbers = _bands(noise_db, aspects)
        for number in np.unique(band_numbers).tolist():
            band, own = self.bands[number], band_numbers == number
            values, familiarity = Scores(scores.values[own], scores.familiarity[own]).mixed(band.mix)
            scaled = (familiarity - band.least_familiarity) / (band.usual_familiarity - band.least_familiarity)
            is_echo = contrast(profiles[own]) >= band.least_contrast
            readings.logits[own] = band.sharpness * values
            readings.familiarity[own] = np.where(is_echo, scaled, -np.inf)
            readings.correlation[own] = band.correlation
        return readings

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> Self:
        """The inverse of `dataclasses.asdict`, after JSON."""
        return cls([Band(*band) for band in facts["bands"]], facts["accuracy"], facts["sure_p"])


class _Draws(NamedTuple):
    """Held-out frames as a trial scored them. Each array has one row a draw."""

    values: NDArray[np.float32]
    familiarity: NDArray[np.float32]
    bands: Classes
    truth: Classes
    frames: Classes

    @classmethod
    def of(cls, trial: Trial, meter: NoiseMeter, rows: Classes, noise: np.random.Generator | None = None) -> Self:
        """These `rows`, under `noise` where that is given: with no aspect, and then with it where they have one."""
        with_aspect = rows[np.isfinite(trial.held_out.aspects[rows])]
        frames = trial.held_out[np.concatenate([rows, with_aspect])]
        profiles, aspects = frames.profiles, frames.aspects.copy()
        aspects[: len(rows)] = np.nan
        if noise:
            profiles = frames.placed(with_noise(profiles, drawn_noise_db(len(frames), 0, noise), noise))
        bands = _bands(meter.noise_db(profiles), aspects)
        scores = trial.scorer.scores(profiles, aspects)
        return cls(*scores, bands, frames.classes, frames.numbers)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    @property
    def scores(self) -> Scores:
        return Scores(self.values, self.familiarity)

    def take(self, which: NDArray[Any]) -> "_Draws":
        return _Draws(*(array[which] for array in self))


def _bands(noise_db: NDArray[np.float64], aspects: Aspects) -> Classes:
    """(frames,): the number of each frame's band in a `Calibration`."""
    return np.asarray(np.searchsorted(BAND_TOPS_DB[:-1], noise_db) + len(BAND_TOPS_DB) * np.isfinite(aspects))
