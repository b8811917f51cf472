"""The figures of each node in a workload, and from them the graph's bottleneck and the channels that it can carry."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from wakeline.bench import laps
from wakeline.bench.apart import apart
from wakeline.bench.figures import Fields, rounded, skipped, spread
from wakeline.bench.sizing import size
from wakeline.bench.tapes import Extent, capture
from wakeline.bench.workloads import Workload
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.plan import Plan
from wakeline.pipeline.system.resources import usable_cores

MODES = {"direct": laps.direct, "sockets": laps.behind_sockets}
ROUNDS = 3
# Input that covers less than this, such as a folder of chips with no times, has no pace of its own.
_SHORTEST_S = 2.0


def measure_nodes(workload: Workload, folder: Path, rounds: int, say: Callable[[str], None]) -> Iterator[Fields]:
    """A record for each node in each mode, then one for the graph. The graph writes only to `folder/out`."""
    yield from (skipped(name, why) for name, why in workload.skipped.items())
    if not (graph := workload.graph):
        return
    (folder / "tapes").mkdir()
    (folder / "out").mkdir(exist_ok=True)
    extents, links = apart(partial(capture, graph, workload.measured, folder / "tapes", workload.seconds))
    upstream, found = Plan(graph).upstream, {}
    for name in (name for name in graph.nodes if name in workload.measured):
        say(name)
        subject = laps.Subject(graph.nodes[name], graph, folder / "tapes" / name, folder / "out", workload.seconds)
        heard = [extent for source, extent in extents.items() if source in (name, *upstream[name])]
        for mode, run in MODES.items():
            try:
                timed = apart(partial(run, subject, rounds))
            except InputError as error:
                yield skipped(name, str(error), failed=True)
                break
            if not timed.latencies_s:
                yield skipped(name, "no message reached it. Try more --seconds")
                break
            head = {"type": "node", "node": name, "kind": subject.spec.kind, "mode": mode, "input": workload.input}
            found[name, mode] = head | _figures(timed, heard)
            yield found[name, mode]
        subject.tape.unlink(missing_ok=True)
    if sized := size(graph, {key: found[key] for key in found if key[0] in workload.sized}, links, usable_cores()):
        yield {"type": "graph", "name": Path(graph.name).name, "input": workload.input} | sized


def _figures(timed: laps.Laps, heard: list[Extent]) -> Fields:
    seconds, span_s = float(np.median(timed.seconds)), max(extent.seconds for extent in heard)
    channel_s = sum(extent.channel_s for extent in heard)
    median_s, tail_s = np.percentile(timed.latencies_s, [50, 99])
    return {
        "messages": len(timed.latencies_s),
        "rounds": len(timed.seconds),
        **spread("seconds", timed.seconds),
        "messages_per_s": rounded(len(timed.latencies_s) / seconds),
        "input_s": rounded(span_s) if channel_s or span_s >= _SHORTEST_S else None,
        "times_real_time": rounded(span_s / seconds) if channel_s or span_s >= _SHORTEST_S else None,
        "channels": int(channel_s / seconds) if channel_s else None,
        "input_channels": rounded(channel_s / span_s) if channel_s else None,
        "p50_ms": rounded(1000 * median_s),
        "p99_ms": rounded(1000 * tail_s),
        "peak_mb": round(timed.peak_mb),
        "startup_s": round(timed.startup_s, 3),
    }
