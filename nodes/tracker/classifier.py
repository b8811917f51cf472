"""The classifier of candidates: a few small networks that were trained on simulation, and a station's own reviews."""

from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.models import load_model, save_model
from wakeline.nodes.tracker.confirm import SUREST, Judgement
from wakeline.nodes.tracker.measure import Look
from wakeline.nodes.tracker.spectra import MAINS_HZ
from wakeline.numerics.jit import Floats
from wakeline.pipeline.errors import InputError

KIND, VERSION = "clutter", 1
SHIPPED = Path(__file__).with_name("shipped.safetensors")
# What a candidate may be. The networks have an output for each.
CLASSES = ("vessel", "noise", "clicks", "pings", "calls", "fish", "tones", "hum", "recorder")
# A feature counts for no more than this many standard deviations, so that one strange value cannot decide.
FURTHEST = 4.0
# Looks at one source differ by about this much, as a mean square of the standardised features. Looks at two real
# vessels differ by about 0.7, and one pair in a hundred by less than 0.25.
ALIKE = 0.17
REVIEWED = "like a rejected passage"

# The frames of MP3, and of AAC at low rates. Those of the commonest codecs are cut out of the spectra.
CODEC_HZ = np.array([48_000 / 1152, 44_100 / 1152, 32_000 / 1152, 32_000 / 1024, 24_000 / 1024, 22_050 / 1024, 15.625])
CODEC_WITHIN_HZ = 0.012
# No boat comes and goes within this time, however like one a call may sound.
BRIEFEST_S = 6.0
# A comb faster than this that no other band shows is likelier a beat between tones, whatever the networks say.
# The real vessels that were this fast had a breadth of 7 or more.
BEAT_HZ, BROAD_SIGMA, BEAT_ODDS = 15.0, 5.0, -2.0
# A generator runs within this much of the mains. It can pulse noise just as a propeller does, so no simulation tells
# the two apart, and a comb with that spacing needs these ln odds more.
GENERATOR_HZ, GENERATOR_ODDS = 2.5, 4.0


@dataclass(frozen=True)
class Classifier:
    """Call it with a `Look`. It changes nothing."""

    mean: Floats
    scale: Floats
    """(features,) both: what standardises a look's vector."""
    layers: list[Floats]
    """Each (networks, inputs + 1, outputs): weights, then a row of biases."""
    reviewed: Floats
    """(reviews, features): standardised looks at passages that a person has judged."""
    corrections: Floats
    """(reviews,): what each adds to the ln odds of a look that is like it."""

    def __call__(self, look: Look) -> Judgement:
        if reason := _ruled_out(look):
            return Judgement(-SUREST, reason)
        rows = self.standardised(look.vector()[None])
        (untaught,), (likeliest,) = self.by_networks(rows)
        log_odds = untaught + self._correction(rows)[0]
        if log_odds > BEAT_ODDS and look.lines.spacing_hz > BEAT_HZ and look.breadth < BROAD_SIGMA:
            return Judgement(BEAT_ODDS, "tones")
        if np.abs(MAINS_HZ[:, 0] - look.lines.spacing_hz).min() < GENERATOR_HZ:
            return Judgement(float(log_odds) - GENERATOR_ODDS, "hum")
        return Judgement(float(log_odds), REVIEWED if untaught > 0 > log_odds else CLASSES[likeliest])

    def log_odds(self, vectors: Floats) -> Floats:
        """(looks,): that each of `vectors` (looks, features) is a vessel."""
        rows = self.standardised(vectors)
        return self.by_networks(rows)[0] + self._correction(rows)

    def _correction(self, rows: Floats) -> Floats:
        """(looks,): what the reviews add to the ln odds."""
        if not len(self.reviewed):
            return np.zeros(len(rows), np.float32)
        likeness = _likeness(rows, self.reviewed)
        # The nearest review says how much is corrected, so that many distant ones do not add up to a near one.
        mean = likeness @ self.corrections / (likeness.sum(1) + 1e-9)
        return np.asarray(likeness.max(1) * mean, np.float32)

    def standardised(self, vectors: Floats) -> Floats:
        """(looks, features)"""
        return np.clip((vectors - self.mean) / self.scale, -FURTHEST, FURTHEST)

    def by_networks(self, rows: Floats) -> tuple[Floats, NDArray[np.int64]]:
        """For standardised `rows`: the mean ln odds of a vessel, and the likeliest other of `CLASSES`."""
        for depth, layer in enumerate(self.layers):
            rows = (np.maximum(rows, 0) if depth else rows) @ layer[:, :-1] + layer[:, -1:]
        vessel, others = rows[..., 0], rows[..., 1:]
        log_odds = (vessel - np.logaddexp.reduce(others, -1)).mean(0)
        return np.clip(log_odds, -SUREST, SUREST), 1 + others.mean(0).argmax(-1)

    def taught(self, vectors: Floats, vessel: NDArray[np.bool_]) -> "Classifier":
        """A copy that is sure of these looks, and of those like them, and otherwise judges as the networks do.

        It keeps each look, with what the networks' ln odds lack there. So it needs no simulation beside the reviews,
        and can learn from rejections alone.
        """
        rows = self.standardised(vectors)
        lacking = np.where(vessel, SUREST, -SUREST) - self.by_networks(rows)[0]
        return replace(self, reviewed=rows, corrections=lacking.astype(np.float32))

    def save(self, path: Path) -> None:
        """Write it as a model file."""
        arrays = {name: value for name, value in vars(self).items() if name != "layers"}
        layers = {f"layer {depth}": layer for depth, layer in enumerate(self.layers)}
        save_model(path, KIND, VERSION, arrays | layers, {"depth": len(layers), "classes": CLASSES})

    @classmethod
    def load(cls, path: Path | None = None) -> "Classifier":
        """A saved one, or the one that ships."""
        if path is None:
            return _shipped()
        arrays, facts = load_model(path, KIND, VERSION)
        if path != SHIPPED and arrays["mean"].shape != _shipped().mean.shape:
            raise InputError("this model is for the measurements of another release. Train it again", place=path)
        layers = [arrays.pop(f"layer {depth}") for depth in range(facts["depth"])]
        return cls(layers=layers, **arrays)


@cache
def _shipped() -> Classifier:
    return Classifier.load(SHIPPED)


def _ruled_out(look: Look) -> str | None:
    """What it is, where that is plain without the networks."""
    frames = np.maximum(np.rint(look.exact_hz / CODEC_HZ), 1)
    if np.abs(look.exact_hz - frames * CODEC_HZ).min() < CODEC_WITHIN_HZ:
        return "codec"
    if all(look.edges) and look.end_s - look.start_s < BRIEFEST_S:
        return "calls"
    return "hum" if look.cut_from_hum else None


def _likeness(rows: Floats, others: Floats) -> Floats:
    """(rows, others), from 1 for the same look to 0."""
    squares = (rows**2).sum(1)[:, None] + (others**2).sum(1) - 2 * rows @ others.T
    return np.asarray(np.exp(-((squares / (rows.shape[1] * ALIKE)) ** 2) / 2), np.float32)
