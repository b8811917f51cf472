"""`wakeline export`."""

import sys
from collections import defaultdict
from pathlib import Path
from typing import Annotated, get_args

from cyclopts import Parameter, validators

from wakeline.cli.choice import chosen
from wakeline.cli.output import print_json, print_table, say
from wakeline.formats.sheets import csv_lines
from wakeline.formats.times import time_zone
from wakeline.jobs import exports
from wakeline.nodes.store import Filter, Store
from wakeline.nodes.store.tables import TABLES, Step, table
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
    timezone: str | None = None,
    step: Step | None = None,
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
        What to write; may be repeated. With --out, the tables and labels; without it, csv, which is the passages.
    sensor
        Only this sensor.
    since
        Only passages that begin at this time or later. Any date leaves out undated recordings.
    until
        Only passages that begin before this time.
    timezone
        The zone of --since and --until, where they name none. UTC by default. The tables' times are always UTC.
    step
        The time that a row of presence or share covers. By default an hour of presence, and a day of share.
    clip_s
        The longest clip to cut from a recording.
    json
        List the files written as JSON lines.
    """
    with Store(store) as results:
        where = chosen(results, sensor, since, until, time_zone(timezone))
        say_what_is_left_out(results, where)
        if out is None:
            printed, *more = map(exports.table_name, format) if format else ["passages"]
            if more or json or printed not in TABLES:
                known = ", ".join(each for each in get_args(exports.Format) if exports.table_name(each) in TABLES)
                raise InputError(f"without --out, one table is printed: {known}. Add --out FOLDER")
            sys.stdout.writelines(csv_lines(*table(results, printed, where, step)))
            return 0
        missed: list[str] = []
        files = defaultdict(list)
        for name, path in exports.export(results, out, format, where, step=step, clip_s=clip_s, missed=missed.append):
            files[name].append(path)
            if json:
                print_json([{"type": "export", "format": name, "file": str(path)}])
        if "presence" in files and not where.omits_undated and results.count(Filter(clock=False)):
            say("Recordings with no start time are in no row of presence.csv.")
    if not json:
        rows = ((name, len(paths), paths[0].parent if paths[1:] else paths[0]) for name, paths in files.items())
        print_table(["format", "files", "where"], rows)
    for name in set(format or ()) - files.keys():
        say(f"{name}: there is nothing to write")
    for cause in missed:
        say(f"wakeline: {cause}")
    return 1 if missed else 0


def say_what_is_left_out(results: Store, where: Filter) -> None:
    """Tell of the undated recordings that a date omits, and of reviews that fit no passage."""
    if any((undated := results.undated(where)).values()):
        recordings, passages = (f"{count} {things[:-1] if count == 1 else things}" for things, count in undated.items())
        say(f"Left out, since they have no date: {recordings}, with {passages}.")
    if unplaced := results.unplaced_reviews():
        say(f"Reviews that no longer fit a passage: {len(unplaced)}. The console and the report list them.")
