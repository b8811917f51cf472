"""`wakeline export`."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from wakeline.cli.choice import chosen
from wakeline.cli.output import print_json, print_table, say
from wakeline.formats.sheets import write_rows
from wakeline.jobs import exports
from wakeline.jobs.exports.tables import TABLES
from wakeline.nodes.store import Filter, Store
from wakeline.pipeline.errors import InputError


def export(
    store: Path,
    /,
    *,
    out: Path | None = None,
    format: list[exports.Format] | None = None,
    sensor: str | None = None,
    since: str | None = None,
    until: str | None = None,
    clip_s: Annotated[float, Parameter(validator=validators.Number(gt=0, lte=3600))] = 30,
    json: bool = False,
) -> int:
    """Write a result store as tables, labels or clips.

    Example: `wakeline export results --out tables`, or `wakeline export results --format presence > hours.csv`

    Parameters
    ----------
    store
        The folder that `--out` of a run made.
    out
        The folder to write to. Without it, one table is printed as CSV.
    format
        What to write; may be repeated. With --out, all but clips and reviews; without it, csv, which is the passages.
    sensor
        Only this sensor.
    since
        Only from this time, in UTC unless it names a zone.
    until
        Only up to this time.
    clip_s
        The longest clip to cut from a recording.
    json
        List the files written as JSON lines.
    """
    with Store(store) as results:
        where = chosen(results, sensor, since, until)
        if out is None:
            name, *more = format or ["csv"]
            if more or json or name not in TABLES:
                raise InputError(f"without --out, one table is printed: {', '.join(TABLES)}. Add --out FOLDER")
            write_rows(sys.stdout, *TABLES[name][1](results, where))
            return 0
        missed: list[str] = []
        files = defaultdict(list)
        for name, path in exports.export(
            results, out, format or exports.USUAL, where, clip_s=clip_s, missed=missed.append
        ):
            files[name].append(path)
            if json:
                print_json([{"type": "export", "format": name, "file": str(path)}])
        if "presence" in files and results.count(Filter(clock=False)):
            say("Recordings with no start time are in no hour of presence.csv.")
    if not json:
        rows = ((name, len(paths), paths[0].parent if paths[1:] else paths[0]) for name, paths in files.items())
        print_table(["format", "files", "where"], rows)
    for name in set(format or ()) - files.keys():
        say(f"{name}: there is nothing to write")
    for cause in missed:
        say(f"wakeline: {cause}")
    return 1 if missed else 0
