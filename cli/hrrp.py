"""`wakeline hrrp`."""

from pathlib import Path
from statistics import fmean
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter
from cyclopts.validators import Number

from wakeline.cli.classifiers import Json, Seed, verdict_cells
from wakeline.cli.output import print_json, print_table, progress, say
from wakeline.pipeline.errors import InputError, naming, require

if TYPE_CHECKING:
    from wakeline.nodes.hrrp.frames import FrameSet

app = App(
    name="hrrp",
    help="Classify radar range profiles.\n\nExample: wakeline hrrp train frames.npz --out ships.model",
)

Method = Annotated[
    Literal["hybrid", "kernel", "elm", "delm", "dcdelm"],
    Parameter(help="hybrid is the most accurate, kernel trains in seconds, and the others are the paper's."),
]
Form = Annotated[
    Literal["profile", "db", "stepped"],
    Parameter(help="What the frames hold: magnitudes or complex profiles, decibels, or stepped-frequency returns."),
]
BinM = Annotated[
    float | None,
    Parameter(validator=Number(gt=0), help="The size of a range bin in metres, for files that have no bin_m."),
]
Labels = Annotated[
    Path | None, Parameter(help="A CSV table with the columns track and label, for frames that have no labels.")
]


@app.command(sort_key=0)
def train(
    frames: list[Path],
    /,
    *,
    out: Path,
    labels: Labels = None,
    method: Method = "hybrid",
    fixed_gate: bool = False,
    form: Form = "profile",
    bin_m: BinM = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Train a model on labelled frames.

    Example: wakeline hrrp train night.mcap --labels tracks.csv --out ships.model

    Parameters
    ----------
    frames
        Files of frames: .npz, .npy, .mat, .csv, or a recording of a radar source.
    out
        The model file to write.
    fixed_gate
        Do not centre the profiles. Only for a radar that always puts its target at the same place in the gate.
    """
    from wakeline.formats.models import check_replaceable

    check_replaceable(out)
    known = _read(frames, form, labels, bin_m)
    from wakeline.nodes.hrrp.model import ProfileModel

    with naming(_place(frames)), progress("Training") as report:
        model = ProfileModel.train(known, method, fixed_gate=fixed_gate, seed=seed, report=report)
    model.save(out)
    accuracy = model.calibration.accuracy
    say(f"Wrote {out}: {len(model.labels)} classes from {len(known):,} frames; {accuracy:.1%} of held-out ones right")
    if json:
        facts = {"file": str(out), "method": method, "labels": model.labels, "frames": len(known)}
        print_json([{"type": "model", **facts, "held_out_accuracy": accuracy}])


@app.command(sort_key=1)
def predict(
    model: Path,
    frames: Path,
    /,
    *,
    tracks: bool = False,
    form: Form = "profile",
    bin_m: BinM = None,
    json: Json = False,
) -> None:
    """Classify each frame. Noise and a class that was not trained are unknown, and a doubtful frame has no label.

    Example: wakeline hrrp predict ships.model frames.npz

    Parameters
    ----------
    model
        A model from `hrrp train`.
    frames
        A file of frames: .npz, .npy, .mat, .csv, or a recording of a radar source.
    tracks
        Give one answer a track, from all of its frames.
    """
    seen = _read([frames], form, bin_m=bin_m)
    from wakeline.nodes.hrrp.model import ProfileModel

    classifier = ProfileModel.load(model)
    with naming(frames):
        answers = classifier.predict_tracks(seen) if tracks else dict(enumerate(classifier.predict(seen)))
    what = "track" if tracks else "frame"
    if json:
        print_json(({"type": what, what: name, **answer.record()} for name, answer in answers.items()), flush=False)
        return
    rows = ((name, *verdict_cells(*answer)) for name, answer in answers.items())
    print_table((what.title(), "Label", "Candidates"), rows)


@app.command(sort_key=2)
def evaluate(
    first: Annotated[Path, Parameter(name="MODEL|FRAMES")],
    test: Path | None = None,
    /,
    *,
    labels: Labels = None,
    method: Method = "hybrid",
    open_set: bool = False,
    form: Form = "profile",
    bin_m: BinM = None,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Test a model on labelled frames. Given frames instead of a model, train on four fifths of their tracks first.

    Example: wakeline hrrp evaluate night.mcap --labels tracks.csv

    Parameters
    ----------
    first
        A model, or labelled frames to train on.
    test
        Labelled frames to test on.
    open_set
        Leave each class out of training in turn, and measure how often it is called unknown.
    """
    from wakeline.jobs.radar import holds_frames

    given = _read([first], form, labels, bin_m) if holds_frames(first) else None
    tested = _read([test], form, labels, bin_m) if test else None
    if given is None and (tested is None or open_set):
        raise InputError(f"{first}: a model is tested on labelled frames, and --open-set needs frames to train on")
    from wakeline.nodes.hrrp import evaluation
    from wakeline.nodes.hrrp.model import ProfileModel

    model = ProfileModel.load(first) if given is None else None
    with naming(_place([first, test] if given and test else [test or first])), progress("Training") as report:
        if given and not tested:
            if given.tracks is None:
                say("These frames have no tracks, so they are split singly. Near copies make the result too good.")
            given, tested = evaluation.split_by_track(given)
        assert tested
        if given and open_set:
            records = list(evaluation.open_set(given, tested, method, seed, report))
        else:
            model = ProfileModel.train(given, method, seed=seed, report=report) if given else model
            assert model
            records = [evaluation.evaluate(model, tested)]
    if json:
        print_json(records)
    elif open_set:
        rows = [(one["left_out"], one["unknown"], one["by_top_p"]) for one in records]
        rows.append(("Mean", fmean(row[1] for row in rows), fmean(row[2] for row in rows)))
        shown = ((name, f"{ours:.1%}", f"{theirs:.1%}") for name, ours, theirs in rows)
        print_table(("Left out", "Called unknown", "By top probability"), shown, title="At 5% of known frames rejected")
    else:
        _print_evaluation(records[0])


@app.command(sort_key=3)
def experiment(
    train: Path | None = None,
    test: Path | None = None,
    /,
    *,
    runs: Annotated[int, Parameter(validator=Number(gte=1, lte=1000))] = 10,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Repeat the paper's comparison of DCDELM, DELM and a stacked autoencoder, with 16 training profiles a class.

    Example: wakeline hrrp experiment

    Parameters
    ----------
    train
        Labelled frames to draw from, instead of the paper's five aircraft, which are simulated.
    test
        Labelled frames to test on.
    runs
        How many runs to average.
    """
    require("torch", "radar")
    if (train is None) != (test is None):
        raise InputError("give frames to train on and frames to test on, or neither")
    measured = (_read([train], "profile"), _read([test], "profile")) if train and test else None
    from wakeline.jobs.hrrp_experiment import compare

    with naming(train or "the experiment"), progress("Comparing") as report:
        records = compare(measured, runs, seed, report)
    if json:
        print_json(records)
        return
    rows = ((r["method"], f"{r['accuracy']:.1%} ± {r['standard_error']:.1%}", f"{r['train_s']:.3f}") for r in records)
    print_table(("Method", "Accuracy", "Training (s)"), rows, title=f"Means of {runs} runs")


@app.command(sort_key=4)
def simulate(out: Path, /, *, seed: Seed = 0, force: bool = False) -> None:
    """Write labelled tracks of six kinds of simulated ship, to try the other commands on.

    Example: wakeline hrrp simulate frames.npz

    Parameters
    ----------
    out
        The .npz file to write.
    force
        Replace a file that is already there.
    """
    import numpy as np

    from wakeline.replay.scatterers import ship_training, write_frames

    if out.suffix.lower() != ".npz":
        raise InputError(f"{out}: the name must end in .npz")
    if out.exists() and not force:
        raise InputError(f"{out}: this file is already there; add --force to replace it")
    write_frames(out, [ship_training(np.random.default_rng(seed))])
    say(f"Wrote {out}")


def _read(paths: list[Path], form: Form, labels: Path | None = None, bin_m: float | None = None) -> "FrameSet":
    from wakeline.jobs.radar import gather_frames

    return gather_frames(paths, form, labels, bin_m)


def _place(paths: list[Path]) -> str:
    return ", ".join(map(str, paths))


def _print_evaluation(record: dict[str, Any]) -> None:
    classes = record["classes"]
    rows = (
        (label, one["frames"], f"{one['recall']:.1%}", f"{one['unknown']:.1%}", *one["guesses"].values())
        for label, one in classes.items()
    )
    print_table(("Class", "Frames", "Recall", "Unknown", *next(iter(classes.values()))["guesses"]), rows)
    print(f"{record['accuracy']:.1%} of {record['frames']:,} frames right, and {record['unknown']:.1%} called unknown.")
    print(f"The best candidate's probability is off by {record['calibration_error']:.1%} on average.")
    if record["tracks"]:
        print(f"{record['track_accuracy']:.1%} of {record['tracks']:,} tracks were given the right label.")
