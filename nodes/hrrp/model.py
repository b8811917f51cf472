"""A trained classifier of range profiles: a method, and what it knows of its own limits."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.models import load_model, prefixed, save_model, under
from wakeline.nodes.hrrp import format1
from wakeline.nodes.hrrp.aspect import Aspects, trained_sectors, was_trained
from wakeline.nodes.hrrp.confidence import BAND_TOPS_DB, Calibration, Readings
from wakeline.nodes.hrrp.frames import FrameSet
from wakeline.nodes.hrrp.kernel import ShiftKernel
from wakeline.nodes.hrrp.methods import Hybrid, Machine, fit_method
from wakeline.nodes.hrrp.noise import NoiseMeter
from wakeline.nodes.hrrp.profiles import Gate, Profiles, placed
from wakeline.nodes.hrrp.scores import Method, Scorer, TrainingSet
from wakeline.nodes.hrrp.tracks import Classification, Gathered
from wakeline.numerics.calibration import Classes, softmax
from wakeline.numerics.grouping import members_by
from wakeline.numerics.threads import blocks, in_threads
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress, quiet

KIND = "hrrp"
VERSION = 2
# With fewer, a class cannot be both learned and held out.
FEWEST_FRAMES = 4
MOST_CLASSES = 200
# The frames that one thread takes at a time.
BATCH_FRAMES = 512


@dataclass(frozen=True)
class ProfileModel:
    """Classifies magnitudes (frames, bins), whatever their gain and their place in the range gate."""

    method: Method
    labels: list[str]
    gate: Gate
    calibration: Calibration
    scorer: Scorer
    meter: NoiseMeter | None
    """None in a model of format 1."""
    sectors: NDArray[np.bool_] | None
    """The `trained_sectors`, where training had aspects."""

    @classmethod
    def train(
        cls,
        frames: FrameSet,
        method: Method = "hybrid",
        *,
        fixed_gate: bool = False,
        seed: int = 0,
        report: Progress = quiet,
    ) -> "ProfileModel":
        """Learn from labelled frames. Those of one track or, with no tracks, look-alikes are held out together."""
        labels, classes = _classes(frames)
        training, rng = TrainingSet.of(frames, classes, fixed_gate), np.random.default_rng(seed)
        scorer, trials = fit_method(method, training, seed, report)
        meter = NoiseMeter.fit(training.profiles, rng)
        sectors = trained_sectors(training.aspects, classes) if np.isfinite(training.aspects).any() else None
        gate = Gate(frames.profiles.shape[1], frames.bin_m, fixed_gate)
        return cls(method, labels, gate, Calibration.fit(trials, meter, rng), scorer, meter, sectors)

    def read(self, frames: FrameSet | Profiles) -> Readings:
        """Score each frame. Bare profiles are taken to have the model's bin size, and no known aspect."""
        frames = frames if isinstance(frames, FrameSet) else FrameSet(frames)
        _refuse(~np.isfinite(frames.profiles).all(1), "has a value that is missing or infinite")
        aspects = np.full(len(frames), np.nan) if frames.aspects is None or self.sectors is None else frames.aspects

        def read_block(block: slice) -> Readings:
            return self._read(self.gate.fitted(frames.profiles[block], frames.bin_m), aspects[block])

        readings = in_threads(read_block, blocks(len(frames), BATCH_FRAMES))
        return Readings(*map(np.concatenate, zip(*readings, strict=True)))

    def _read(self, profiles: Profiles, aspects: Aspects) -> Readings:
        profiles = placed(profiles, self.gate.fixed)
        noise_db = self.meter.noise_db(profiles) if self.meter else np.full(len(profiles), -np.inf)
        readings = self.calibration.apply(self.scorer.scores(profiles, aspects), profiles, noise_db, aspects)
        empty = ~profiles.any(1)
        readings.logits[empty] = 0
        readings.familiarity[empty | (noise_db > BAND_TOPS_DB[-1])] = -np.inf
        if self.sectors is not None:
            readings.familiarity[~was_trained(self.sectors, aspects, readings.logits.argmax(1))] = -np.inf
        return readings

    def predict(self, frames: FrameSet | Profiles) -> list[Classification]:
        """Each frame's class, from that frame alone."""
        logits, familiarity, _ = self.read(frames)
        each = zip(softmax(logits), (familiarity < 0).tolist(), strict=True)
        return [Classification.of(self.labels, p, unknown, self.calibration.sure_p) for p, unknown in each]

    def predict_tracks(self, frames: FrameSet) -> dict[str, Classification]:
        """Each track's class from all of its frames, in order of first appearance."""
        if frames.tracks is None:
            raise InputError("the frames have no track ids")
        return self.classify_tracks(self.read(frames), frames.tracks)

    def classify_tracks(self, readings: Readings, tracks: NDArray[np.str_]) -> dict[str, Classification]:
        """The same from the frames' `readings`, and the track of each."""
        members = members_by(tracks.tolist())
        return {track: self.classify(Gathered.of(*readings.take(own))) for track, own in members.items()}

    def classify(self, gathered: Gathered) -> Classification:
        """What some frames of one track say together."""
        return Classification.of(self.labels, gathered.probabilities, gathered.unknown, self.calibration.sure_p)

    def save(self, path: Path) -> None:
        """Write the model file."""
        facts: dict[str, Any] = {"method": self.method, "labels": self.labels, "scorer": self.scorer.facts}
        facts |= {"bins": self.gate.bins, "bin_m": self.gate.bin_m, "fixed_gate": self.gate.fixed}
        arrays = self.scorer.arrays | prefixed("meter", self.meter._asdict() if self.meter else {})
        arrays |= {} if self.sectors is None else {"sectors": self.sectors}
        save_model(path, KIND, VERSION, arrays, facts | {"calibration": asdict(self.calibration)})

    @classmethod
    def load(cls, path: Path) -> "ProfileModel":
        """The model in a file."""
        arrays, facts = load_model(path, KIND, VERSION)
        facts = facts if "bands" in facts["calibration"] else format1.upgraded(facts)
        kinds: dict[str, type[Hybrid | ShiftKernel | Machine]] = {"hybrid": Hybrid, "kernel": ShiftKernel}
        kind = format1.Format1Scorer if "format1" in facts["scorer"] else kinds.get(facts["method"], Machine)
        meter = under("meter", arrays)
        return cls(
            facts["method"],
            facts["labels"],
            Gate(facts["bins"], facts["bin_m"], facts["fixed_gate"]),
            Calibration.from_facts(facts["calibration"]),
            kind(arrays, facts["scorer"]),
            NoiseMeter(**meter) if meter else None,
            arrays.get("sectors"),
        )


def _classes(frames: FrameSet) -> tuple[list[str], Classes]:
    _refuse(~np.isfinite(frames.profiles).all(1), "has a value that is missing or infinite")
    _refuse(~frames.profiles.any(1), "is all zeros")
    labels, classes, counts = np.unique(frames.truth, return_inverse=True, return_counts=True)
    if not 2 <= len(labels) <= MOST_CLASSES:
        raise InputError(f"training needs 2 to {MOST_CLASSES} classes, and the frames have {len(labels)}")
    if counts.min() < FEWEST_FRAMES:
        raise InputError(f"class {labels[counts.argmin()]} has {counts.min()} of the {FEWEST_FRAMES} frames it needs")
    return labels.tolist(), classes


def _refuse(bad: NDArray[np.bool_] | np.bool_, cause: str) -> None:
    if bad.any():
        more = f" ({bad.sum()} frames in all)" * int(bad.sum() > 1)
        raise InputError(f"frame {bad.argmax()}, counted from 0, {cause}{more}")
