"""`wakeline identify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import App

from wakeline.cli.classifiers import Json, verdict_cells
from wakeline.cli.output import print_json, print_table, progress, say
from wakeline.pipeline.errors import naming

if TYPE_CHECKING:
    from wakeline.nodes.identify.answer import Answer
    from wakeline.nodes.identify.library import Library

app = App(
    name="identify",
    help="Identify batches of feature rows by Mean Shift.\n\nExample: wakeline identify predict fleet.model seen.csv",
)

# More than a person reads; --json has them all.
MOST_OUTLIERS_SHOWN = 8


@app.command(sort_key=0)
def train(
    table: Path, /, *, reference: str, out: Path, method: Literal["default", "paper"] = "default", json: Json = False
) -> None:
    """Make a library from a table of labelled rows.

    Example: wakeline identify train known.csv --reference pilot --out fleet.model

    Parameters
    ----------
    table
        A CSV table with a label column, a column of numbers for each feature, and optionally a batch column.
    reference
        The label of your own craft.
    out
        The library file to write.
    method
        The default, or the paper's signatures.
    """
    from wakeline.nodes.identify.files import read_table
    from wakeline.nodes.identify.library import FEWEST_ROWS, Library

    names, rows, batches, labels = read_table(table, labelled=True)
    with naming(table):
        library = Library.of(names, rows, labels, reference, batches=batches, method=method)
    if rare := sorted(set(labels) - set(library.labels)):
        say(f"These classes have fewer than {FEWEST_ROWS} rows, and are left out: {', '.join(rare)}")
    _save(library, out, json)


@app.command(sort_key=1)
def predict(library: Path, seen: list[Path], /, *, json: Json = False) -> None:
    """Identify each batch of a table, or each passage in recordings.

    Example: wakeline identify predict fleet.model seen.csv

    Parameters
    ----------
    library
        A library from `identify train` or `identify enrol`.
    seen
        CSV tables with the library's features and optionally a batch column, or recordings.
    """
    from wakeline.jobs.enrolment import identify_files
    from wakeline.nodes.identify.library import Library

    with progress("Identifying") as report:
        answers = list(identify_files(Library.load(library), seen, report, say))
    if json:
        print_json((answer.record(batch) | where for batch, where, answer in answers), flush=False)
    elif answers:
        headings = "Batch", "Label", "Candidates", "Reference", "Membership", "Decided by", "Outliers"
        print_table(headings, ((_place(batch, **where), *_cells(answer)) for batch, where, answer in answers))


@app.command(sort_key=2)
def enrol(name: str, audio: list[Path], /, *, library: Path, json: Json = False) -> None:
    """Add a vessel to a library from recordings of it. Several passages, at several speeds, serve best.

    Example: wakeline identify enrol "Pilot boat" monday.flac friday.flac --library fleet.model

    Parameters
    ----------
    name
        The vessel's name. The first one in a library is its reference class.
    audio
        Recordings in which the vessel is the only one, or by far the longest heard.
    library
        The library file. It is made if it is not there.
    """
    from wakeline.jobs.enrolment import enrol_recordings

    with progress("Listening") as report:
        grown = enrol_recordings(library, name, audio, report, say)
    _save(grown, library, json)


def _save(library: "Library", path: Path, json: bool) -> None:
    classes = library.describe()
    library.save(path)
    if library.constant:
        say(f"These features never vary, and are not used: {', '.join(library.constant)}")
    say(f"Wrote {path}: {len(library.rows):,} rows of {len(library.used)} features")
    if json:
        print_json(classes)
        return
    rows = ((one["label"] + " (reference)" * one["reference"], one["rows"], _trait(one)) for one in classes)
    print_table(("Class", "Rows", "Signature" if library.method == "paper" else "Modes"), rows)


def _trait(described: dict[str, Any]) -> object:
    """A class's count of modes or, by the paper's method, its signature."""
    if "modes" in described:
        return described["modes"]
    return None if described["reference"] else ", ".join(described["signature"]) or "not separated"


def _place(batch: str, file: str | None = None, offset_s: float | None = None) -> str:
    if file is None:
        return batch
    return f"{file}, {batch}" if offset_s is None else f"{Path(file).name} at {offset_s:.0f} s"


def _cells(answer: "Answer") -> tuple[object, ...]:
    outliers = ", ".join(map(str, answer.outliers[:MOST_OUTLIERS_SHOWN]))
    return (
        *verdict_cells(answer.label, answer.candidates, answer.unknown),
        {True: "yes", False: "no", None: None}[answer.reference],
        f"{answer.membership:.2f}",
        ", ".join(answer.features) or None,
        outliers + ", ..." * (len(answer.outliers) > MOST_OUTLIERS_SHOWN) or None,
    )
