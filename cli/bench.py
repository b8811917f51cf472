"""`wakeline bench`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter
from cyclopts.validators import Number

from wakeline.cli.output import plain, print_json, print_table, say
from wakeline.pipeline.errors import InputError

Fields = dict[str, Any]
# With this much else running, timings are not the machine's own.
_BUSY_LOAD = 0.5


def bench(
    *names: str,
    inputs: Annotated[list[Path] | None, Parameter(name="--input")] = None,
    changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
    seconds: Annotated[float, Parameter(validator=Number(gte=1, lte=1e9))] = 120,
    rate: int | None = None,
    channels: Annotated[int, Parameter(validator=Number(gte=1, lte=1024))] = 8,
    array: bool = False,
    block: Annotated[float, Parameter(validator=Number(gte=0.01, lte=60))] = 0.02,
    rounds: Annotated[int | None, Parameter(validator=Number(gte=1, lte=1000))] = None,
    scale: Annotated[float, Parameter(validator=Number(gte=0.001, lte=10))] = 1,
    out: Path | None = None,
    against: Path | None = None,
    show: Annotated[bool, Parameter(name="--list")] = False,
    json: bool = False,
) -> int:
    """Measure nodes and graphs on this machine, and Wakeline beside its baselines. All of it takes some minutes.

    Example: wakeline bench demon tracker --rate 96000

    Example: wakeline bench station.toml --out before.jsonl

    Parameters
    ----------
    names
        Kinds of node; a graph file, and any of its nodes; rows; or `nodes` or `rows` for all of those.
    inputs
        A recording or audio files, in place of simulated input. May be repeated.
    changes
        NODE.SETTING=VALUE, to change a setting. May be repeated.
    seconds
        How much input.
    rate
        The simulated sound's rate in Hz. By default that of the graph's feed, or 48000.
    channels
        How many channels to simulate.
    array
        Make those channels one array, with its beams.
    block
        The seconds of simulated sound in a message.
    rounds
        How often to time each. By default 3 for a node, and 2 to 7 for a row.
    scale
        The share of each row's work to do. Targets are judged only at 1.
    out
        Save the figures in this file.
    against
        Compare with figures saved earlier.
    show
        List the names, and measure nothing.
    json
        Print JSON lines.
    """
    if show:
        _list(json)
        return 0
    from wakeline.bench import figures, job
    from wakeline.bench.station import Sound
    from wakeline.cli.replay import parse_change

    saved = figures.read_saved(against) if against else None
    if out and out.exists() and out.stat().st_size:
        figures.read_saved(out)  # only figures are replaced
    elif out and not out.absolute().parent.is_dir():
        raise InputError(f"{out.parent}: no such folder")
    sound = Sound(seconds=seconds, channels=channels, block_s=block, array=array)
    options: Fields = {"paths": inputs or (), "changes": dict(map(parse_change, changes or ())), "rounds": rounds}
    records: list[Fields] = []
    try:
        for record in job.bench(names, sound, rate_hz=rate, scale=scale, say=_measuring, **options):
            records.append(record if saved is None else figures.compared(record, saved))
            if record["type"] == "machine" and record["load"] > _BUSY_LOAD:
                say(f"The load is {record['load']:g}. Figures are true only where nothing else runs.")
            if json:
                print_json(records[-1:])
    finally:
        if len(records) > 1 and out:
            figures.write_saved(out, records)
        if not json:
            _print(records, compared=saved is not None)
    return int(any(each["failed"] or each["name"] in names for each in records if each["type"] == "skipped"))


def _measuring(name: str) -> None:
    say(f"Measuring {name}" if name else "Preparing the input")


def _list(json: bool) -> None:
    from wakeline.bench.rows import ROWS
    from wakeline.pipeline.graph import kinds

    names = [{"type": "kind", "node": kind, "name": kind, "what": "A kind of node"} for kind in kinds()]
    for name, row in ROWS.items():
        what = f"{row.work}, against {row.baseline}{'' if row.usual else ' (only when named)'}"
        names.append({"type": "comparison", "node": row.node or "", "name": name, "what": what})
    if json:
        print_json(names)
    else:
        print_table(("Name", "What"), ((each["name"], each["what"]) for each in names))


def _print(records: list[Fields], *, compared: bool) -> None:
    nodes, graphs, rows, skipped = ([r for r in records if r["type"] == t] for t in ("node", "graph", "row", "skipped"))
    more = ["Against saved"] if compared else []
    if nodes:
        headings = ["Node", "Mode", "Msg/s", "Spread", "x real", "p50 ms", "p99 ms", "MB", "Start s", *more]
        print_table(
            headings, ([*_node(each), *_change(each)] for each in nodes), title=f"Nodes, on {nodes[0]['input']}"
        )
    for graph in graphs:
        print(plain(" ".join([*_graph(graph), *(f"Against saved: {text}." for text in _change(graph))])), end="\n\n")
    if rows:
        title = "Beside the baselines" + ("" if rows[0]["input"] == "scale 1" else f", at {rows[0]['input']}")
        headings = ["Work", "Time", "Baseline", "Time", "Speed", "Range", "Target", "", *more]
        print_table(headings, ([*_row(each), *_change(each)] for each in rows), title=title)
    for each in skipped:
        print(plain(f"{each['name']} {'failed' if each['failed'] else 'was not measured'}: {each['why']}"))


def _node(record: Fields) -> list[str | None]:
    least, most = record["seconds_range"]
    spread = f"{(most - least) / record['seconds']:.0%}" if record["rounds"] > 1 else None
    figures = [_number(record[key]) for key in ("times_real_time", "p50_ms", "p99_ms", "peak_mb")]
    speed = _number(record["messages_per_s"])
    return [record["node"], record["mode"], speed, spread, *figures, f"{record['startup_s']:.2f}"]


def _graph(record: Fields) -> Iterator[str]:
    yield f"The bottleneck of {record['name']} is {record['node']}."
    yield f"The graph runs at {_number(record['times_real_time'])} times real time."
    if record["channels"] is not None:
        limit = f"the process {record['channels_limit']}" if record["channels_limit"] else "the number of cores"
        yield f"On {record['cores']} cores it carries about {_number(record['channels'])} channels, limited by {limit}."


def _row(record: Fields) -> list[str | None]:
    ratio, seconds = record["target_ratio"], record["target_seconds"]
    return [
        record["work"],
        _time(record["seconds"]),
        record["baseline"],
        _time(record["baseline_seconds"]),
        f"{_number(record['ratio'])}x",
        " to ".join(f"{_number(each)}" for each in record["ratio_range"]) if record["rounds"] > 1 else None,
        f"{ratio:g}x" if ratio else f"under {seconds:g} s" if seconds else None,
        {True: "met", False: "missed", None: None}[record["met"]],
    ]


def _change(record: Fields) -> list[str]:
    if "change" not in record:
        return []
    return [f"{record['speedup']:.2f}x, {record['change']}" if record["speedup"] else record["change"]]


def _number(value: float | None) -> str | None:
    """Three significant digits, with no exponent."""
    return None if value is None else f"{float(f'{value:.3g}'):,.10f}".rstrip("0").rstrip(".")


def _time(seconds: float) -> str:
    return f"{_number(seconds)} s" if seconds >= 0.1 else f"{_number(1000 * seconds)} ms"
