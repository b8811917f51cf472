"""`wakeline blades`."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter
from cyclopts.validators import Number

from wakeline.cli.classifiers import Json, Seed
from wakeline.cli.output import print_json, print_table, progress, say
from wakeline.pipeline.errors import InputError, naming

if TYPE_CHECKING:
    from wakeline.nodes.blades.settings import BladesSettings

app = App(name="blades", help="Read shaft rate and blade count.\n\nExample: wakeline blades predict spectra.csv")

ModelPath = Annotated[Path | None, Parameter(help="A model from `blades train`. By default the one that ships.")]
Method = Annotated[Literal["network", "mecoc"], Parameter(help="The joint network, or the paper's output code.")]
Prior = Annotated[str | None, Parameter(help="How common 3 to 7 blades are: mixed, merchant, even, or five numbers.")]
Labels = Annotated[Path, Parameter(help="A table with the columns id or file, vessel, blades, and shaft_hz or rpm.")]
Data = Annotated[
    Path | None, Parameter(help="A table of spectra, or the folder of recordings: by default the labels'.")
]
Db = Annotated[bool, Parameter(help="The spectra are in decibels, not power.")]


@app.command(sort_key=0)
def predict(
    spectra: Path,
    /,
    *,
    model: ModelPath = None,
    method: Method = "network",
    prior: Prior = None,
    db: Db = False,
    json: Json = False,
) -> None:
    """Read the propeller in each DEMON spectrum of a table.

    Example: wakeline blades predict spectra.csv --prior merchant

    Parameters
    ----------
    spectra
        A table with an id column, then one column of power for each frequency in Hz.
    """
    from wakeline.nodes.blades.model import Model
    from wakeline.nodes.blades.shafts import find_shafts
    from wakeline.nodes.blades.tables import read_spectra

    settings, reader = _settings(method, prior), Model.load(model)
    readings = (
        (name, reader.read(find_shafts(power, step_hz), settings))
        for name, power, step_hz in read_spectra(spectra, db=db)
    )
    if json:
        print_json({"type": "propeller", "id": name, **reading.record()} for name, reading in readings)
        return
    rows = [
        (name, *reading[:3], ", ".join(f"{c.shaft_hz:.2f} Hz × {c.blades} ({c.p:.0%})" for c in reading.candidates[:3]))
        for name, reading in readings
    ]
    print_table(("Id", "Shaft (Hz)", "Blade rate (Hz)", "Blades", "Candidates"), rows)


@app.command(sort_key=1)
def train(
    labels: Labels,
    data: Data = None,
    /,
    *,
    out: Path,
    method: Method = "network",
    db: Db = False,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Tune the shipped model on your labels, and test it on vessels kept out of training.

    Example: wakeline blades train labels.csv recordings --out harbour.model

    Parameters
    ----------
    out
        The model file to write, for `analyze --model`. It holds both methods.
    """
    from wakeline.formats.models import check_replaceable
    from wakeline.jobs.blades import labelled
    from wakeline.nodes.blades.model import Model

    check_replaceable(out)
    settings = _settings(method, None)
    with progress("Reading") as report:
        examples = labelled.gather(labels, data, db=db, skipped=say, progress=report)
    with progress("Training") as report:
        model, readings = labelled.train(examples, settings, seed=seed, progress=report)
    model.save(out)
    say(f"Wrote {out}")
    before = labelled.scores(examples, labelled.judge(Model.load(), examples, settings)) | {"model": "shipped"}
    _print_scores([before, labelled.scores(examples, readings) | {"model": "tuned, cross-validated by vessel"}], json)


@app.command(sort_key=2)
def evaluate(
    labels: Labels,
    data: Data = None,
    /,
    *,
    model: ModelPath = None,
    method: Method = "network",
    prior: Prior = None,
    db: Db = False,
    json: Json = False,
) -> None:
    """Test a model on your labels, leaving out the vessels that it was trained on.

    Example: wakeline blades evaluate labels.csv spectra.csv --model harbour.model
    """
    from wakeline.jobs.blades import labelled
    from wakeline.nodes.blades.model import Model

    settings, reader = _settings(method, prior), Model.load(model)
    with progress("Reading") as report:
        examples = labelled.gather(labels, data, db=db, skipped=say, progress=report)
    with naming(labels):
        new = labelled.unseen(examples, reader)
    if len(new) < len(examples):
        say(f"Left out {len(examples) - len(new)} rows of vessels that the model was trained on")
    _print_scores(
        [labelled.scores(new, labelled.judge(reader, new, settings)) | {"model": str(model or "shipped")}], json
    )


@app.command(sort_key=3)
def rebuild(
    *, out: Path, spectra: Annotated[int | None, Parameter(validator=Number(gte=200, lte=10**6))] = None, seed: Seed = 0
) -> None:
    """Train the model that ships again, from the simulator alone. It takes some minutes and 4 GB of memory.

    Example: wakeline blades rebuild --out nodes/blades/shipped.safetensors

    Parameters
    ----------
    out
        The model file to write.
    spectra
        How many to simulate. By default as many as for the model that ships.
    """
    from wakeline.formats.models import check_replaceable
    from wakeline.jobs.blades import shipped

    check_replaceable(out)
    with progress("Training") as report:
        shipped.rebuild(seed=seed, spectra=spectra or shipped.SPECTRA, progress=report).save(out)
    say(f"Wrote {out}")


@app.command(sort_key=4)
def experiment(
    *, splits: Annotated[int, Parameter(validator=Number(gte=1, lte=100))] = 10, seed: Seed = 0, json: Json = False
) -> None:
    """Repeat the paper's experiment on simulated vessels: MECOC against five rivals.

    Example: wakeline blades experiment

    Parameters
    ----------
    splits
        Random half splits of the 3,725 vessels.
    """
    from wakeline.jobs.blades.experiment import experiment as run

    with progress("Comparing") as report:
        records = run(splits=splits, seed=seed, progress=report)
    if json:
        print_json(records)
        return
    rows = ((r["method"], *_percents([r["accuracy"], r["spread"], *r["recall"]])) for r in records)
    print_table(("Method", "Accuracy", "Spread", *(f"Recall of {count}" for count in range(3, 8))), rows)


@app.command(sort_key=5)
def trials(
    *,
    hours: Annotated[float, Parameter(validator=Number(gte=0, lte=10_000))] = 24,
    scenes: Annotated[int, Parameter(validator=Number(gte=0, lte=10_000))] = 40,
    seed: Seed = 0,
    json: Json = False,
) -> None:
    """Try the whole acoustic chain on simulated sound: false passages, hard scenes, and calibration.

    Example: wakeline blades trials --hours 2 --scenes 10

    Parameters
    ----------
    hours
        Of sea with no vessel in it.
    scenes
        Of each hard kind. Calibration takes ten times as many.
    """
    import numpy as np

    from wakeline.jobs.blades import trials as run

    first, second, third = np.random.default_rng(seed).spawn(3)
    with progress("Trying") as report:
        records = [*run.empty_sea(hours, first, report)] if hours else []
        records += (
            [*run.following(scenes, second, report), *run.calibration(10 * scenes, third, report)] if scenes else []
        )
    if json:
        print_json({"type": "trial", **record} for record in records)
    else:
        rows = ((r["trial"], r["count"], r.get("of"), "; ".join(r.get("which", ()))) for r in records)
        print_table(("Trial", "Count", "Of", ""), rows)


def _settings(method: str, prior: str | None) -> "BladesSettings":
    from wakeline.nodes.blades.settings import BladesSettings
    from wakeline.pipeline.settings import validate

    try:
        return validate(BladesSettings, {"method": method, "prior": prior})
    except InputError as error:
        raise InputError(error.cause, place="--prior") from error


def _percents(shares: Iterable[float | None]) -> list[str | None]:
    return [None if share is None else f"{share:.1%}" for share in shares]


def _print_scores(records: list[dict[str, Any]], json: bool) -> None:
    if json:
        print_json(records)
        return
    last, figures = records[-1], ("shaft", "shaft_and_blades", "stated", "stated_right")
    print_table(
        ("Model", "Shaft", "Shaft and blades", "Stated", "Right when stated"),
        ((record["model"], *_percents(record[figure] for figure in figures)) for record in records),
        title=f"{last['examples']} examples of {last['vessels']} vessels",
    )
    rows = zip(last["blades"], last["confusion"], _percents(last["recall"]), strict=True)
    print_table(
        ("Labelled", *(f"Read as {count}" for count in last["blades"]), "Recall"),
        ((count, *row, recall) for count, row, recall in rows),
        title=f"Blade count of the best candidate ({last['model']})",
    )
