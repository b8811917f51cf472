"""`wakeline clutter`."""

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from cyclopts.validators import Number

from wakeline.cli.classifiers import Json, Seed
from wakeline.cli.output import print_json, print_table, progress, say

app = App(
    name="clutter",
    help="Teach the tracker what is no vessel.\n\nExample: wakeline clutter train results --out station.model",
)


@app.command(sort_key=0)
def train(results: list[Path], /, *, out: Path, json: Json = False) -> None:
    """Learn from the passages that were confirmed and rejected in the console.

    Example: wakeline clutter train results --out station.model

    Parameters
    ----------
    results
        One or more result stores.
    out
        The model file to write, for `--clutter-model`.
    """
    from wakeline.formats.models import check_replaceable
    from wakeline.jobs.clutter.reviews import reviews_in, scores, teach

    check_replaceable(out)
    reviews = reviews_in(results)
    teach(reviews).save(out)
    say(f"Wrote {out}")
    if json:
        print_json(scores(reviews))
    else:
        rows = (
            [it["model"], f"{it['vessels_kept']} of {it['vessels']}", f"{it['removed']} of {it['rejected']}"]
            for it in scores(reviews)
        )
        print_table(("Model", "Vessels kept", "False passages removed"), rows)


@app.command(sort_key=1)
def rebuild(
    *, out: Path, seed: Seed = 0, batches: Annotated[int | None, Parameter(validator=Number(gte=1))] = None
) -> None:
    """Train the classifier that ships again, from simulation alone. It takes about half an hour.

    Example: wakeline clutter rebuild --out rebuilt.model

    Parameters
    ----------
    out
        The model file to write.
    batches
        How many batches of 32 recordings to simulate. By default as many as for the one that ships.
    """
    from wakeline.formats.models import check_replaceable
    from wakeline.jobs.clutter import simulated

    check_replaceable(out)
    with progress("Simulating") as report:
        simulated.rebuild(seed, batches or simulated.BATCHES, report).save(out)
    say(f"Wrote {out}")
