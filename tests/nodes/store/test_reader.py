import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import NOON, effort, fill, level, passage

from wakeline.nodes.messages.acoustic import Picture, Tone
from wakeline.nodes.store import DATABASE, Filter, Store, Writer, database
from wakeline.nodes.store.presence import presence
from wakeline.pipeline.errors import InputError


@pytest.fixture
def store(tmp_path):
    matched = {"level_db": 120.0, "ais": {"status": "matched", "mmsi": 257000001, "name": "100% O'NEIL"}}
    fill(
        tmp_path,
        passage("a", 3000, 1200, blades=4, findings=matched),
        passage("b", 3300, 100, findings={"level_db": 130.0, "ais": {"status": "none"}}),
        passage("c", 9000, 60, channel=1, line_hz=None, cues=("tonals", "level"), tones=[Tone(hz=61.5, excess_db=9)]),
        effort(0, 5400),
        level(0, 100.0),
        level(60, 110.0),
        level(120, None),
    )
    with Store(tmp_path) as opened:
        yield opened


def ids(passages):
    return "".join(one["id"] for one in passages)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        (Filter(), "abc"),
        (Filter(channel=0), "ab"),
        (Filter(since=NOON + 3300), "bc"),
        (Filter(until=NOON + 3100), "a"),
        (Filter(ais="none"), "b"),
        (Filter(ais="unknown"), "c"),
        (Filter(cue="level"), "c"),
        (Filter(text="mmsi 257000001"), "a"),
        (Filter(text="pier · ch 1"), "c"),
        (Filter(blades=4, sensor="pier"), "a"),
        (Filter(text="% o'n"), "a"),
        (Filter(text="_"), ""),
        (Filter(review="none"), "ac"),
        (Filter(review="standing"), "ac"),
        (Filter(review="rejected"), "b"),
    ],
)
def test_filters_choose_and_count_the_same_passages(store, where, expected):
    store.review("b", "rejected")
    assert ids(store.passages(where)) == expected
    assert store.count(where) == store.totals(where)["passages"] == len(expected)


@pytest.mark.parametrize("text", ["ærø", "ÆRØ", "Ærøfærgen"])
def test_text_is_found_in_any_letter_case_of_any_alphabet(store, text):
    store.review("b", "named", vessel="ÆrøFÆRGEN")
    assert ids(store.passages(Filter(text=text))) == "b"


def test_periods_that_follow_each_other_share_no_effort_and_no_level(store):
    periods = Filter(until=NOON + 60), Filter(since=NOON + 60, until=NOON + 5400), Filter(since=NOON + 5400)
    stretches = [[(one["time"] - NOON, one["duration_s"]) for one in store.effort(where)] for where in periods]
    assert stretches == [[(0, 60)], [(60, 5340)], []]
    assert [[one["time"] - NOON for one in store.levels(where)] for where in periods] == [[0], [60, 120], []]


def test_pages_are_sorted_with_unknown_values_last(store):
    assert ids(store.passages(sort="level_db")) == "abc"
    assert ids(store.passages(sort="level_db", descending=True)) == "bac"
    assert ids(store.passages(sort="level_db", descending=True, limit=1, offset=1)) == "a"
    with pytest.raises(InputError, match="cannot be sorted by"):
        list(store.passages(sort="1; DROP TABLE passages"))


def test_sorting_by_vessel_takes_names_from_reviews(store):
    store.review("c", "named", vessel="ada")
    store.review("b", "named", vessel="Bris")
    assert ids(store.passages(sort="vessel")) == "acb"
    store.review("a", "named", vessel="Tern")
    assert ids(store.passages(sort="vessel")) == "cba"


def test_a_passage_knows_its_neighbours_in_a_list_that_it_has_left(store):
    store.review("b", "confirmed")
    assert store.neighbours("b", Filter(review="none"), descending=True) == {"offset": 1, "previous": "c", "next": "a"}
    assert store.neighbours("a", Filter(review="none")) == {"offset": 0, "previous": None, "next": "c"}


def test_tables_are_pandas_with_times_and_numbers_of_their_own_types(store):
    passages = store.table().set_index("id")
    assert passages.start["a"].timestamp() == NOON + 3000 and passages.blades.sum() == 4
    assert (passages.cues["c"], passages.tones_hz["c"], np.isnan(passages.line_hz["c"])) == (
        "tonals level",
        "61.5",
        True,
    )
    assert store.table("presence", Filter(channel=0)).present_s.tolist() == [600, 600]
    assert store.table("levels").broadband_db.max() == 110 and store.table("contacts").empty
    with pytest.raises(InputError, match="choose from passages, presence"):
        store.table("vessels")


def test_totals_count_by_ais_and_blades(store):
    totals = store.totals()
    assert totals["ais"] == {"matched": 1, "none": 1, "unknown": 1}
    assert totals["blades"] == {"4": 1, "unknown": 2}
    assert (totals["since"], totals["until"], totals["duration_s"]) == (NOON + 3000, NOON + 9060, 1360)


def test_presence_counts_overlapping_passages_once_and_rejected_ones_never(store):
    hours = store.presence(Filter(channel=0))[0]
    assert np.array_equal([hours.time - NOON, hours.effort_s], [[0, 3600], [3600, 1800]])
    assert np.array_equal([hours.present_s, hours.passages], [[600, 600], [2, 0]])
    store.review("a", "rejected")
    assert store.presence(Filter(channel=0))[0].present_s.tolist() == [100, 0]


def test_presence_keeps_within_the_times_asked_for(store):
    (steps,) = store.presence(Filter(channel=0, since=NOON + 3290, until=NOON + 3310), 10)
    assert np.array_equal([steps.time - NOON, steps.present_s, steps.passages], [[3290, 3300], [10, 10], [0, 1]])


spans = st.lists(st.tuples(st.integers(0, 50), st.integers(1, 25)).map(lambda s: (s[0], sum(s))), max_size=6)


@given(spans.filter(bool), spans)
def test_presence_equals_a_count_of_seconds(listened, heard):
    (found,) = presence(*([("s", 0, *span) for span in side] for side in (listened, heard)), 10)
    on, loud = ({s for span in side for s in range(*span)} for side in (listened, heard))
    steps = [set(range(int(start), int(start) + 10)) for start in found.time]
    assert found.effort_s.tolist() == [len(step & on) for step in steps]
    assert found.present_s.tolist() == [len(step & on & loud) for step in steps]
    assert (found.effort_s.sum(), found.passages.sum()) == (len(on), len(heard))


def test_levels_are_averaged_as_power(store):
    assert [minute["broadband_db"] for minute in store.levels()] == [100, 110, None]
    (hour,) = store.levels(step_s=3600)
    assert hour["broadband_db"] == pytest.approx(107.40, abs=0.01)


def test_levels_are_averaged_within_one_channel_step_and_unit(tmp_path):
    minutes = [level(60 * n, 100.0 + n) for n in range(5)]
    minutes[1].fields["unit"], minutes[4].fields["channel"] = "relative", 1
    with Store(fill(tmp_path, *minutes)) as opened:
        steps = [
            (one["channel"], one["time"] - NOON, round(one["broadband_db"], 1)) for one in opened.levels(step_s=120)
        ]
        assert steps == [(0, 0, 100), (0, 0, 101), (0, 120, 102.5), (1, 240, 104)]
        assert len(list(opened.levels(Filter(channel=0, since=NOON + 120), 120))) == 1


def test_arrays_come_back_as_they_went_in(tmp_path):
    spectrum, waterfall = np.arange(9, dtype=np.float32), np.arange(12, dtype=np.uint8).reshape(3, 4).T
    pictures = {"lofar": Picture(levels=waterfall, low_hz=np.float32(10), high_hz=500.0)}
    heard = passage(
        "a", spectrum=spectrum, waterfall=waterfall, step_hz=0.25, pictures=pictures, looks=spectrum.reshape(3, 3)
    )
    with Store(fill(tmp_path, heard)) as opened:
        arrays = opened.arrays("a")
        assert opened.arrays("nothing") is None
    assert np.array_equal(arrays["spectrum"], spectrum)
    assert np.array_equal(arrays["waterfall"], waterfall)
    assert (arrays["step_hz"], arrays["features"]) == (0.25, None)
    assert np.array_equal(arrays["looks"], spectrum.reshape(3, 3))
    lofar = arrays["pictures"]["lofar"]
    assert np.array_equal(lofar.levels, waterfall) and (lofar.low_hz, lofar.high_hz) == (10, 500)


def test_a_review_is_written_during_a_run_and_outlives_updates_of_its_passage(store):
    with Writer(store.folder) as writer:
        writer.add(passage("a", blades=5))
        store.review("a", "corrected", blades=6, vessel="Ada")
        writer.commit()
    found = store.passage("a")
    assert (found["blades"], found["review"]["blades"], found["review"]["vessel"]) == (5, 6, "Ada")
    store.review("a", None)
    assert store.passage("a")["review"] is None
    for id, verdict, cause in [("z", "confirmed", "no passage 'z'"), ("a", "fine", "not a verdict")]:
        with pytest.raises(InputError, match=cause):
            store.review(id, verdict)


def run_sql(folder, script):
    with closing(sqlite3.connect(folder / DATABASE)) as db:
        db.executescript(script)


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda folder: None, "no result store here"),
        (lambda folder: (folder / DATABASE).write_text("words " * 100), "not a Wakeline result store"),
        (lambda folder: run_sql(folder, "CREATE TABLE other (x)"), "not a Wakeline result store"),
        (lambda folder: run_sql(fill(folder), "PRAGMA user_version = 99"), "format 99 needs a newer Wakeline"),
    ],
)
def test_what_is_no_store_of_ours_is_refused_by_name(tmp_path, spoil, cause):
    spoil(tmp_path)
    with pytest.raises(InputError, match=cause):
        Store(tmp_path)


@pytest.mark.parametrize("later", [[], ["CREATE TABLE later (x)"]])
@pytest.mark.parametrize("writable", [True, False])
def test_a_store_of_format_1_opens_in_this_release_and_later_ones(tmp_path, monkeypatch, later, writable):
    run_sql(tmp_path, Path(__file__).with_name("format_1.sql").read_text())
    monkeypatch.setattr(database, "MIGRATIONS", [*database.MIGRATIONS, *later])
    monkeypatch.setattr(database.os, "access", lambda *_: writable)
    before = (tmp_path / DATABASE).read_bytes()
    with Store(tmp_path) as old:
        assert next(old.query("PRAGMA user_version"))[0] == len(database.MIGRATIONS)
        (found,) = old.passages(Filter(ais="matched", text="MMSI 257000001"))
        assert (found["start"], found["blades"], found["review"]["blades"]) == ("2025-06-16T12:01:00.000Z", 4, 5)
        assert old.arrays("p1")["waterfall"].tolist() == [[0, 1], [2, 3]]
        assert old.presence()[0].present_s.tolist() == [120]
        assert [one["broadband_db"] for one in old.levels()] == [101.5]
        assert old.counts() == {"contact": 1, "gap": 1}
        assert old.runs()[0]["versions"] == {"wakeline": "0.1.0"}
    if writable:
        with Writer(tmp_path) as writer:
            assert writer.committed() == b"here"
            writer.add(passage("p2"))
            writer.commit()
    else:
        assert (tmp_path / DATABASE).read_bytes() == before
