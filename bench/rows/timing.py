"""A row's two sides in alternating rounds, and its record."""

import math
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from time import perf_counter

from wakeline.bench.apart import apart
from wakeline.bench.figures import Fields, skipped, spread
from wakeline.bench.rows import ROWS, Pair, Row, Trial, Work
from wakeline.pipeline.errors import InputError, require

# A quicker call is repeated, so that a round lasts this long.
SHORTEST_ROUND_S = 0.1
# Unless the rounds are given, there are more than the fewest only while a row has taken less than its time.
FEWEST_ROUNDS, MOST_ROUNDS, ROW_S = 2, 7, 4.0


def measure_row(name: str, rounds: int | None = None, scale: float = 1.0) -> Fields:
    """The row's record. Targets are for the whole work, so at another `scale` none is judged."""
    row = ROWS[name]
    try:
        if row.extra:
            require("torch", row.extra)
    except InputError as error:
        return skipped(row.node, str(error), name=name)
    try:
        with tempfile.TemporaryDirectory(prefix="wakeline-bench-") as folder:
            ours, theirs = apart(partial(_timed, row, Path(folder), scale, rounds))
    except InputError as error:
        return skipped(row.node, str(error), failed=True, name=name)
    head = {"type": "row", "node": row.node, "name": name, "work": row.work, "baseline": row.baseline}
    return head | {"input": f"scale {scale:g}"} | judged(row, ours, theirs, whole=scale == 1)


def judged(row: Row, ours: list[float], theirs: list[float], *, whole: bool = True) -> Fields:
    """Each side's seconds, the ratio of speeds round by round, and whether the median meets the target."""
    ratios = [their_s / our_s for our_s, their_s in zip(ours, theirs, strict=True)]
    figures = spread("seconds", ours) | spread("baseline_seconds", theirs) | spread("ratio", ratios)
    met = figures["ratio"] >= row.ratio if row.ratio else figures["seconds"] < row.seconds if row.seconds else None
    targets = {"target_ratio": row.ratio, "target_seconds": row.seconds, "met": met if whole else None}
    return {"rounds": len(ours)} | figures | targets


def alternate(pair: Pair, rounds: int | None) -> list[list[float]]:
    """The seconds of one call of each side, in each round. The sides take turns to go first."""
    seconds: list[list[float]] = [[], []]
    calls, began = [1, 1], perf_counter()
    for done in range(rounds or MOST_ROUNDS):
        if not rounds and done >= FEWEST_ROUNDS and perf_counter() - began > ROW_S:
            break
        for side in (done % 2, 1 - done % 2):
            each_s = _each_s(pair[side], calls[side])
            while not done and each_s * calls[side] < SHORTEST_ROUND_S:
                calls[side] = math.ceil(1.2 * SHORTEST_ROUND_S / max(each_s, 1e-7))
                each_s = _each_s(pair[side], calls[side])
            seconds[side].append(each_s)
    return seconds


def _each_s(work: Work, calls: int) -> float:
    began = perf_counter()
    for _ in range(calls):
        work()
    return (perf_counter() - began) / calls


def _timed(row: Row, folder: Path, scale: float, rounds: int | None) -> list[list[float]]:
    with ExitStack() as stack:
        return alternate(resolve_name(f"wakeline.bench.rows.{row.setup}")(Trial(folder, scale, stack)), rounds)
