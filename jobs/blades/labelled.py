"""Training and judging on a user's own labels, always split by vessel."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from wakeline.jobs.blades.shipped import fit_mecoc, simulated_examples, simulated_features
from wakeline.jobs.enrolment import hear
from wakeline.nodes.blades import network
from wakeline.nodes.blades.model import VARIANCES, Model, Reading, features_at
from wakeline.nodes.blades.settings import BladesSettings
from wakeline.nodes.blades.shafts import Shafts, find_shafts
from wakeline.nodes.blades.tables import Label, read_labels, read_spectra
from wakeline.nodes.messages.acoustic import BLADE_COUNTS
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.progress import Progress

FOLDS = 5
# Simulated spectra are mixed in, so that the counts which the labels lack are not forgotten.
REHEARSED_SPECTRA, REHEARSED_ROWS, OWN_SHARE = 3000, 500, 0.25
# Each labelled spectrum is seen about this often, within limits on the steps, at an eighth of the network's first rate.
PASSES, STEPS, RATE = 12, (100, 5000), 5e-4
# The fleet's own shares are mixed with this many vessels of the old prior.
PRIOR_VESSELS = 20
# MECOC's training time grows with the square of its rows.
MOST_MECOC_ROWS = 3000
# A shaft rate this near its label is right: labels read from spectra are no more exact.
NEAR = 0.04


class Example(NamedTuple):
    """A label and what was heard."""

    label: Label
    shafts: Shafts
    variances: list[float] | None


def gather(
    labels: Path, data: Path | None, *, db: bool, skipped: Callable[[str], None], progress: Progress
) -> list[Example]:
    """The labelled spectra of the table `data`, or the longest passage of each labelled recording in the folder."""
    rows, data = read_labels(labels), data or labels.parent
    spectra = {}
    if not data.is_dir():
        wanted = {label.name for label in rows}
        for name, power, step_hz in read_spectra(data, db=db):
            if name in spectra:
                raise InputError(f"{data}: two spectra have the id {name}")
            if name in wanted:
                spectra[name] = find_shafts(power, step_hz)
    examples = []
    for done, label in enumerate(rows):
        progress(done, len(rows))
        place = f"{labels}, line {label.line}"
        if not data.is_dir():
            if label.name not in spectra:
                raise InputError(f"{place}: {data} has no spectrum with the id {label.name}")
            examples.append(Example(label, spectra[label.name], None))
        elif not (data / label.name).is_file():
            raise InputError(
                f"{place}: there is no recording {data / label.name}; name its folder, or the spectra table"
            )
        elif heard := [one.passage for one in hear([data / label.name])]:
            passage = max(heard, key=lambda passage: (passage.duration_s, passage.score))
            assert passage.spectrum is not None and passage.features is not None
            shafts = find_shafts(passage.spectrum, passage.step_hz, line_hz=passage.line_hz)
            examples.append(Example(label, shafts, passage.features[VARIANCES].tolist()))
        else:
            skipped(f"{place}: no vessel was heard in {label.name}, so it is left out")
    if not examples:
        raise InputError(f"{labels}: no vessel was heard in any of these recordings")
    return examples


def train(
    examples: Sequence[Example], settings: BladesSettings, *, seed: int, progress: Progress
) -> tuple[Model, list[Reading]]:
    """A model tuned on all examples, and each example's reading from a model that never saw its vessel."""
    rng, base = np.random.default_rng(seed), Model.load(settings.model)
    vessels = sorted({example.label.vessel for example in examples})
    if len(vessels) < 2:
        raise InputError("the labels name one vessel, and at least two are needed to test on one not trained on")
    fold_of = dict(zip(vessels, rng.permutation(len(vessels)) % FOLDS, strict=True))
    folds = [fold_of[example.label.vessel] for example in examples]
    counts = np.resize(BLADE_COUNTS, REHEARSED_ROWS)
    rehearsal = simulated_examples(rng, REHEARSED_SPECTRA), simulated_features(rng, counts), counts
    readings: dict[int, Reading] = {}
    for fold in sorted(set(folds)):
        progress(fold, FOLDS + 1)
        known = [example for example, own in zip(examples, folds, strict=True) if own != fold]
        model = _tuned(base, known, rehearsal, rng)
        readings |= {i: judge(model, [examples[i]], settings)[0] for i, own in enumerate(folds) if own == fold}
    return _tuned(base, examples, rehearsal, rng), [readings[i] for i in range(len(examples))]


def unseen(examples: Sequence[Example], model: Model) -> list[Example]:
    """The examples of vessels that `model` was not trained on, which alone can test it."""
    new = [example for example in examples if example.label.vessel not in model.vessels]
    if not new:
        raise InputError("the model was trained on all these vessels; `blades train` tests it on them fairly")
    return new


def judge(model: Model, examples: Sequence[Example], settings: BladesSettings) -> list[Reading]:
    """The model's reading on each."""
    return [model.read(example.shafts, settings, example.variances) for example in examples]


def scores(examples: Sequence[Example], readings: Sequence[Reading]) -> dict[str, Any]:
    """The record of an evaluation. `confusion` has a row for each true count and a column for each best candidate's."""
    confusion = np.zeros((len(BLADE_COUNTS), len(BLADE_COUNTS)), int)
    shafts, both, stated = [], [], []
    for (label, _, _), reading in zip(examples, readings, strict=True):
        best = reading.candidates[0] if reading.candidates else None
        shaft = best is not None and (label.shaft_hz is None or abs(best.shaft_hz / label.shaft_hz - 1) < NEAR)
        if label.shaft_hz:
            shafts.append(shaft)
        if label.blades:
            both.append(shaft and best is not None and best.blades == label.blades)
            stated += both[-1:] if reading.blades else []
            if best:
                confusion[BLADE_COUNTS.index(label.blades), BLADE_COUNTS.index(best.blades)] += 1
    totals = [sum(example.label.blades == count for example in examples) for count in BLADE_COUNTS]
    return {
        "type": "evaluation",
        "examples": len(examples),
        "vessels": len({example.label.vessel for example in examples}),
        "shaft": _share(sum(shafts), len(shafts)),
        "shaft_and_blades": _share(sum(both), len(both)),
        "stated": _share(len(stated), len(both)),
        "stated_right": _share(sum(stated), len(stated)),
        "blades": list(BLADE_COUNTS),
        "confusion": confusion.tolist(),
        "recall": [_share(right, total) for right, total in zip(confusion.diagonal().tolist(), totals, strict=True)],
    }


def _share(part: int, whole: int) -> float | None:
    return round(part / whole, 3) if whole else None


def _tuned(base: Model, examples: Sequence[Example], rehearsal: tuple[Any, ...], rng: np.random.Generator) -> Model:
    simulated, rows, counts = rehearsal
    fleet = {(example.label.vessel, example.label.blades) for example in examples}
    shares = np.array([sum(blades == count for _, blades in fleet) for count in BLADE_COUNTS])
    shares = shares + PRIOR_VESSELS * np.array(base.prior)
    prior = tuple(round(share, 4) for share in (shares / shares.sum()).tolist())

    own = [network.example(shafts, label.shaft_hz, label.blades, prior) for label, shafts, _ in examples]
    repeats = max(round(OWN_SHARE / (1 - OWN_SHARE) * len(simulated.inputs) / len(own)), 1)
    mixed = network.together([simulated, *own * repeats])
    steps = int(np.clip(PASSES * len(mixed.inputs) / repeats / network.BATCH, *STEPS))
    layers = network.train(base.layers, mixed, rng, steps=steps, rate=RATE)

    whole = [example for example in examples if example.label.shaft_hz and example.label.blades]
    whole = [whole[i] for i in rng.permutation(len(whole))[:MOST_MECOC_ROWS]]
    rows = np.array([*rows, *(features_at(seen, label.shaft_hz or 0, variances) for label, seen, variances in whole)])
    counts = np.array([*counts, *(example.label.blades for example in whole)])
    vessels = tuple(sorted({*base.vessels, *(example.label.vessel for example in examples)}))
    return Model(layers, *fit_mecoc(rows, counts, rng), prior, vessels)
