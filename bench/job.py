"""From the names that a user gives to the records of a run."""

import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

from wakeline.bench.figures import Fields, machine
from wakeline.bench.nodes import ROUNDS, measure_nodes
from wakeline.bench.rows import ROWS
from wakeline.bench.rows.timing import measure_row
from wakeline.bench.station import ARRAY_KINDS, Sound
from wakeline.bench.tapes import MOST_BYTES, MOST_MESSAGES
from wakeline.bench.workloads import given, simulated
from wakeline.formats.audio import check_rate
from wakeline.formats.geometry import MOST_ELEMENTS
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, kinds
from wakeline.pipeline.settings import suggest

GROUPS = ("nodes", "rows")


def bench(
    names: Sequence[str],
    sound: Sound,
    *,
    rate_hz: int | None = None,
    paths: Sequence[Path] = (),
    changes: Mapping[str, Any] | None = None,
    rounds: int | None = None,
    scale: float = 1.0,
    say: Callable[[str], None] = lambda name: None,
) -> Iterator[Fields]:
    """The machine's record, then those of the nodes, their graph and the rows. `say` is told each name in turn.

    A name is a graph file, a node, a row, or one of `GROUPS`. With none, both groups are measured. The sound's rate is
    `rate_hz`, or else that of the graph's feed.
    """
    files = [name for name in names if name.lower().endswith(".toml")]
    if len(files) > 1:
        raise InputError(f"{files[1]}: name one graph at a time")
    graph = Graph.load(files[0]) if files else None
    known = {*kinds(), *(graph.nodes if graph else ())}
    names = list(dict.fromkeys(name for name in names if name not in files))
    nodes = [name for name in names if name in known or (paths and name not in (*ROWS, *GROUPS))]
    for name in set(names) - {*nodes, *ROWS, *GROUPS}:
        raise InputError(f"{name}: no node or row is called so. {suggest(name, [*known, *ROWS, *GROUPS])}")
    if not (names or graph or paths):
        names = list(GROUPS)
    rows = [
        name for name, row in ROWS.items() if (name in names and name not in nodes) or ("rows" in names and row.usual)
    ]
    measures_nodes = bool(nodes or graph or paths or "nodes" in names)
    if changes and not measures_nodes:
        raise InputError("--set changes a node's settings, and no node is named")
    stated = (getattr(spec.settings, "rate_hz", None) for spec in (graph.nodes.values() if graph else ()))
    sound = replace(sound, rate_hz=next(filter(None, stated), sound.rate_hz) if rate_hz is None else rate_hz)
    sound = replace(sound, array=sound.array or not set(nodes).isdisjoint(ARRAY_KINDS))
    if measures_nodes and not paths:
        _check(sound)

    yield machine()
    if measures_nodes:
        nodes = [] if "nodes" in names else nodes
        say("")
        with tempfile.TemporaryDirectory(prefix="wakeline-bench-") as scratch:
            folder, changes = Path(scratch), changes or {}
            own = given(nodes, graph, paths, folder, sound, changes) if graph or paths else None
            with nullcontext(own) if own else simulated(nodes, folder, sound, changes) as workload:
                yield from measure_nodes(workload, folder, rounds or ROUNDS, say)
    for name in rows:
        say(name)
        yield measure_row(name, rounds, scale)


def _check(sound: Sound) -> None:
    check_rate(sound.rate_hz, "--rate")
    if sound.array and not 2 <= sound.channels <= MOST_ELEMENTS:
        raise InputError(f"--channels: an array has from 2 to {MOST_ELEMENTS} hydrophones")
    longest_s = min(MOST_BYTES / (2 * sound.rate_hz * sound.channels), (MOST_MESSAGES - 100) * sound.block_s)
    if sound.seconds > longest_s:
        raise InputError(f"{sound} is too much to hold. Give --seconds {int(longest_s)} or less, or fewer --channels")
