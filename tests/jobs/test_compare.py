import json

import pytest
from results import effort, fill, passage, record

from wakeline.jobs.compare import compare
from wakeline.nodes.store import Store


def contact(label, start_s=0):
    evidence = [{"sensor": "radar", "track": "7"}]
    return record(
        "contact",
        start_s,
        id=f"c{start_s or ''}",
        start=None,
        duration_s=9,
        classes=[{"label": label}],
        evidence=evidence,
    )


@pytest.fixture
def stores(tmp_path):
    old = fill(
        tmp_path / "old",
        record("run", start="Monday", models={"blades": "aa"}),
        effort(0, 7200),
        passage("same", 0, 100, shaft_hz=2.0, blades=4),
        passage("reread", 500, 100, shaft_hz=2.0, blades=4),
        passage("slow", 1000, 300, line_hz=1.5),
        passage("fast", 1005, 290, line_hz=9.0),
        passage("whale", 2000, 100),
        passage("another night", 5000, 100),
        contact("tug"),
        contact("tug", 6000),
    )
    new = fill(
        tmp_path / "new",
        record("run", start="Friday", models={"blades": "bb"}),
        effort(0, 3600),
        passage("same, found sooner", -5, 105, shaft_hz=2.01, blades=4),
        passage("reread", 500, 100, shaft_hz=1.6, blades=5),
        passage("fast", 1000, 300, line_hz=9.0),
        passage("slow", 1005, 290, line_hz=1.5),
        passage("faint", 3000, 100),
        contact("ferry"),
    )
    with Store(old) as store:
        store.review("whale", "rejected")
        store.review("reread", "corrected", blades=5)
        store.review("same", "confirmed")
    return old, new


def test_passages_are_paired_by_time_and_comb_within_common_effort(stores):
    with Store(stores[0]) as a, Store(stores[1]) as b:
        found, summary = compare(a, b)
    assert [(one["id"], one["change"], one["changes"]) for one in found] == [
        ("c", "changed", {"labels": [["tug"], ["ferry"]]}),
        ("reread", "changed", {"shaft_hz": [2.0, 1.6], "blades": [4, 5]}),
        ("whale", "only in a", {}),
        ("faint", "only in b", {}),
    ]
    assert summary["passages"] == {"same": 3, "changed": 1, "only in a": 1, "only in b": 1}
    assert summary["outside_common_effort"] == [1, 0]
    assert summary["reviews"] == {"judged": 3, "agree": [1, 3]}
    assert summary["settings"] == {"models.blades": ["aa", "bb"]}


def test_a_passage_that_is_split_in_two_shows(tmp_path):
    whole = fill(tmp_path / "a", effort(0, 900), passage("1", 0, 600))
    halves = fill(tmp_path / "b", effort(0, 900), passage("1", 0, 200), passage("2", 300, 300))
    with Store(whole) as a, Store(halves) as b:
        assert sorted(one["change"] for one in compare(a, b)[0]) == ["changed", "only in b"]


def test_a_replay_differs_from_its_run_only_by_what_was_changed(tmp_path):
    live = {"audio": {"kind": "feed", "rate_hz": 8000}, "alert": {"kind": "alert"}, "x": {"kind": "x", "gain": 1}}
    played = {"audio": {"kind": "recording", "paths": ["night.mcap"]}, "x": {"kind": "x", "gain": 2}}
    a, b = (fill(tmp_path / str(n), record("run", graph={"nodes": nodes})) for n, nodes in enumerate([live, played]))
    with Store(a) as one, Store(b) as other:
        assert compare(one, other)[1]["settings"] == {"graph.nodes.x.gain": [1, 2]}


def test_the_command_prints_for_people_and_for_programs(wakeline, stores, tmp_path):
    text = wakeline("compare", *stores).stdout
    assert "blades 4 → 5" in text
    assert "a agrees with 1 and b with 3" in text
    (line,) = wakeline("compare", stores[0], stores[0], "--json").stdout.splitlines()
    assert json.loads(line)["passages"]["same"] == 6
    assert "no result store here" in wakeline("compare", stores[0], tmp_path, status=1).stderr
