"""Figures with their spread, the machine that gave them, and how they stand to a saved run's."""

import json
import platform
import statistics
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.identity import versions
from wakeline.pipeline.system.resources import load, usable_cores

Fields = dict[str, Any]
Saved = Mapping[tuple[str, ...], Fields]
FORMAT = 1
# A run of everything writes some tens of kilobytes.
LARGEST_SAVED_BYTES = 1 << 24
# Runs of the same code differ by about this, even where the rounds within each agree.
NOISE = 0.05
# The figure by which two runs are compared, and whether more of it is faster.
_COMPARED = {"node": ("seconds", False), "row": ("seconds", False), "graph": ("times_real_time", True)}


def rounded(value: float) -> float:
    """Four significant digits, which is more than any timing holds."""
    return float(f"{value:.4g}")


def spread(name: str, values: Sequence[float]) -> Fields:
    """The median as `name`, and the least and the greatest as `name_range`."""
    return {name: rounded(statistics.median(values)), f"{name}_range": [rounded(min(values)), rounded(max(values))]}


def skipped(node: str | None, why: str, *, failed: bool = False, name: str | None = None) -> Fields:
    """The record of something that has no figures."""
    return {"type": "skipped", "node": node, "name": name or node, "why": why, "failed": failed}


def machine() -> Fields:
    """The record that opens a saved run."""
    return {
        "type": "machine",
        "node": None,
        "format": FORMAT,
        "start": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        "platform": platform.platform(),
        "cores": usable_cores(),
        "load": round(load(), 2),
        "versions": versions(),
    }


def write_saved(path: Path, records: Iterable[Fields]) -> None:
    """JSON lines, as `--json` prints them."""
    path.write_text("".join(json.dumps(record) + "\n" for record in records))


def read_saved(path: Path) -> Saved:
    """The records that `--out` or `--json` wrote, by what they measure."""
    with path.open("rb") as file:
        lines = file.read(LARGEST_SAVED_BYTES).splitlines()
    saved = {}
    for number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            if record["type"] == "machine" and record["format"] != FORMAT:
                raise InputError(f"{path}: it is of format {record['format']}; this Wakeline reads format {FORMAT}")
            if record["type"] in _COMPARED and not 0 < _range(record)[0] <= _range(record)[1] < float("inf"):
                raise ValueError
            saved[_key(record)] = record
        except (ValueError, TypeError, LookupError, RecursionError, OverflowError):
            raise InputError(f"{path}, line {number}: not a record that `wakeline bench --out` wrote") from None
    if _key({"type": "machine"}) not in saved:
        raise InputError(f"{path}: not a file that `wakeline bench --out` wrote")
    return saved


def compared(record: Fields, saved: Saved) -> Fields:
    """`record` with its `speedup` over the saved one, and a `change` that allows for the spread of both."""
    if record["type"] not in _COMPARED:
        return record
    before = saved.get(_key(record))
    if before is None or before.get("input") != record["input"]:
        return record | {"speedup": None, "change": "new" if before is None else "other input"}
    figure, rising = _COMPARED[record["type"]]
    (low, high), (old_low, old_high) = _range(record), _range(before)
    speedup = (record[figure] / before[figure]) ** (1 if rising else -1)
    clear = (low > old_high or high < old_low) and abs(speedup - 1) > NOISE
    return record | {
        "speedup": rounded(speedup),
        "change": ("faster" if speedup > 1 else "slower") if clear else "same",
    }


def _key(record: Fields) -> tuple[str, ...]:
    return tuple(str(record.get(key)) for key in ("type", "name", "node", "mode"))


def _range(record: Fields) -> tuple[float, float]:
    figure = _COMPARED[record["type"]][0]
    values = [record[figure], *record[f"{figure}_range"]]
    return min(values), max(values)
