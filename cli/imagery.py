"""`wakeline imagery`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import App, Parameter
from cyclopts.validators import Number

from wakeline.cli.classifiers import Json, Seed
from wakeline.cli.output import print_json, print_table, progress, say
from wakeline.nodes.imagery.files import find_images, require_libraries
from wakeline.pipeline.errors import InputError

if TYPE_CHECKING:
    from wakeline.nodes.imagery.model import Model

app = App(
    name="imagery",
    help="Match ship images across sensors.\n\nExample: wakeline imagery train chips --out ships.model",
)

Count = Annotated[int, Parameter(validator=Number(gte=1))]


class _Skipped:
    """Says what is left out, and remembers it for the exit status."""

    status = 0

    def __call__(self, error: InputError) -> None:
        self.status = 1
        say(f"wakeline: {error}")


@app.command(sort_key=0)
def train(
    folder: Path,
    /,
    *,
    out: Path,
    attributes: Path | None = None,
    recipe: Literal["frozen", "paper"] = "frozen",
    backbone: str | None = None,
    epochs: Count | None = None,
    seed: Seed = 0,
    json: Json = False,
) -> int:
    """Train a model on labelled chips. After an interruption, the same command goes on where it stopped.

    Example: wakeline imagery train chips --attributes chips/attributes.csv --out ships.model

    Parameters
    ----------
    folder
        Chips laid out as pan/CLASS/NAME and ms/CLASS/NAME.
    out
        The model file to write.
    attributes
        A CSV table with a name column, and a column of 0 and 1 for each attribute. Without it, parts are numbered.
    recipe
        frozen trains on a fixed backbone, in minutes. paper tunes a ResNet for each source, and wants a GPU.
    backbone
        A name on the Hugging Face hub, a folder, or builtin, which is weak and needs no download.
        The default is facebook/dinov2-small, or microsoft/resnet-18 for the paper's recipe.
    epochs
        How long the paper's recipe tunes. The default is its 80.
    """
    from wakeline.formats.models import check_replaceable

    if epochs and recipe != "paper":
        raise InputError("--epochs is for --recipe paper")
    check_replaceable(out)
    require_libraries()
    from wakeline.nodes.imagery import training

    skip = _Skipped()
    with progress("Training") as report:
        model = training.train(
            folder,
            out,
            attributes=attributes,
            recipe=recipe,
            backbone=backbone,
            epochs=epochs or training.PAPER_EPOCHS,
            seed=seed,
            skip=skip,
            report=report,
        )
    say(f"Wrote {out}: {len(model.labels)} classes, {len(model.attributes) or 'no'} named attributes")
    if json:
        print_json([{"type": "model", "file": str(out), "labels": model.labels, "parts": model.part_names}])
    return skip.status


@app.command(sort_key=1)
def match(
    model: Path,
    queries: Path,
    gallery: Path,
    /,
    *,
    top: Count = 5,
    explain: Path | None = None,
    index: Path | None = None,
    json: Json = False,
) -> int:
    """Rank a gallery for each query, with each attribute's share of each distance.

    Example: wakeline imagery match ships.model new/pan archive/ms --explain pictures

    Parameters
    ----------
    model
        A model from `imagery train`.
    queries
        A chip, or a folder of chips.
    gallery
        A folder of chips from the other sensor.
    top
        How many matches to give.
    explain
        A folder in which to save a picture for each query: its matches, the attention maps and the shares.
    index
        A file that keeps the embedded gallery, so that later runs embed only what is new.
    """
    paths = find_images(queries)
    if not paths:
        raise InputError(f"{queries}: no PNG, JPEG or TIFF chips")
    for given in queries, gallery:
        if explain and explain.resolve().is_relative_to(given.resolve()):
            raise InputError(f"{explain}: pictures inside {given} would be read as chips; choose another folder")
    matcher, skip = _load(model), _Skipped()
    from wakeline.nodes.imagery.gallery import Gallery

    with progress("Embedding the gallery") as report:
        known = Gallery.read(matcher, gallery, index=index, skip=skip, report=report)
    rows = []
    with progress("Matching") as report:
        for answer in known.match(paths, top, skip=skip, report=report):
            if explain:
                from wakeline.nodes.imagery.picture import draw_answer

                path = Path(answer.file)
                name = path.name if path == queries else path.relative_to(queries)
                picture = explain / f"{name}.why.png"
                picture.parent.mkdir(parents=True, exist_ok=True)
                draw_answer(matcher, answer, picture)
            if json:
                print_json([answer.record(matcher)])
            else:
                rows += _rows(answer.record(matcher))
    if rows:
        print_table(("Query", "Class", "Match", "Distance", "Largest shares"), rows)
    return skip.status


@app.command(sort_key=2)
def evaluate(
    model: Path,
    folder: Path,
    /,
    *,
    turned: bool = False,
    faithfulness: bool = False,
    seed: Seed = 0,
    json: Json = False,
) -> int:
    """Measure precision at k and mAP, in both directions and for both modules.

    Example: wakeline imagery evaluate ships.model test-chips

    Parameters
    ----------
    model
        A model from `imagery train`.
    folder
        Chips that it was not trained on, laid out as pan/CLASS/NAME and ms/CLASS/NAME.
    turned
        Turn each chip to a random heading first.
    faithfulness
        Also measure how far a distance moves when the region with the largest share is hidden, and a random one.
    """
    matcher, skip = _load(model), _Skipped()
    from wakeline.nodes.imagery import evaluation

    with progress("Evaluating") as report:
        records = list(
            evaluation.evaluate(
                matcher, folder, turned=turned, faithfulness=faithfulness, seed=seed, skip=skip, report=report
            )
        )
    if json:
        print_json(records)
        return skip.status
    rows = (
        (
            _direction(r),
            r["module"],
            *(_figure(r["precision"].get(str(k))) for k in evaluation.RANKS),
            _figure(r["map"]),
        )
        for r in records
        if r["type"] == "retrieval"
    )
    print_table(("Direction", "Module", *(f"P@{k}" for k in evaluation.RANKS), "mAP"), rows)
    if faithfulness:
        moves = (
            (_direction(r), r["hidden_as"], _figure(r["largest"]), _figure(r["random"]), _figure(r["ratio"], 1))
            for r in records
            if r["type"] == "faithfulness"
        )
        headings = ("Direction", "Hidden as", "Largest share", "Random region", "Ratio")
        print_table(headings, moves, title="Mean change of the distance when a region is hidden")
    return skip.status


@app.command(sort_key=3)
def simulate(out: Path, /, *, each: Count = 20, seed: Seed = 0) -> None:
    """Draw ships of five classes with known attributes, to try the other commands on.

    Example: wakeline imagery simulate chips

    Parameters
    ----------
    out
        A new or empty folder, which gets pan/, ms/ and attributes.csv.
    each
        How many ships of each class.
    """
    require_libraries()
    from wakeline.replay.ships import write_ships

    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out}: this folder is not empty")
    write_ships(out, each, seed)
    say(f"Wrote {out}")


def _load(path: Path) -> "Model":
    require_libraries()
    from wakeline.nodes.imagery.model import Model

    return Model.load(path)


def _rows(record: dict[str, Any]) -> list[tuple[str, ...]]:
    rows: list[tuple[str, ...]] = []
    for one in record["matches"]:
        largest = [*one["attributes"].items()][:3]
        shares = ", ".join(f"{name} {share / (one['distance'] or 1):.0%}" for name, share in largest)
        query = ("", "") if rows else (record["file"], record["label"] or "unknown")
        rows.append((*query, one["file"], f"{one['distance']:.4f}", shares))
    return rows


def _direction(record: dict[str, Any]) -> str:
    return f"{record['query']} to {record['gallery']}"


def _figure(value: float | None, digits: int = 3) -> str | None:
    return None if value is None else f"{value:.{digits}f}"
