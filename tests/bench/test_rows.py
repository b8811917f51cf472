import os
from pkgutil import resolve_name

import pytest

from wakeline.bench.apart import apart
from wakeline.bench.rows import ROWS, Row, timing
from wakeline.pipeline.errors import InputError


def test_the_sides_take_turns_to_go_first_and_a_quick_one_is_repeated(monkeypatch):
    calls = []
    monkeypatch.setattr(timing, "perf_counter", lambda: calls.count("a") / 16 + calls.count("b"))
    seconds = timing.alternate((lambda: calls.append("a"), lambda: calls.append("b")), rounds=3)
    assert "".join(calls) == "a" + "aab" + "baa" + "aab"
    assert seconds == [[1 / 16] * 3, [1] * 3]


@pytest.mark.parametrize(
    ("target", "met"),
    [({"ratio": 3}, True), ({"ratio": 3.1}, False), ({"seconds": 2.1}, True), ({"seconds": 2}, False), ({}, None)],
)
def test_the_median_round_meets_or_misses_the_target(target, met):
    record = timing.judged(Row("", None, "", "", **target), [1, 2, 4], [9, 6, 4])
    assert (record["ratio"], record["ratio_range"], record["met"]) == (3, [1, 9], met)


def test_every_row_has_its_function():
    assert all(callable(resolve_name(f"wakeline.bench.rows.{row.setup}")) for row in ROWS.values())


@pytest.mark.parametrize("name", ["demon-bands", "mecoc-1000", "links-64k"])
def test_a_row_cut_small_gives_figures_and_no_verdict(name):
    record = timing.measure_row(name, rounds=1, scale=0.01)
    assert record["ratio"] == pytest.approx(record["baseline_seconds"] / record["seconds"], rel=0.01)
    assert record["met"] is None


def test_work_apart_gives_its_result_or_its_fault():
    assert apart(os.getpid) != os.getpid()
    with pytest.raises(InputError, match="No such file"):
        apart(lambda: os.chdir("/no/such/folder"))
    with pytest.raises(InputError, match="failed"):
        apart(lambda: os._exit(3))
