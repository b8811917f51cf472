import pytest
from results import fill, passage, record

from wakeline.nodes.store import Store
from wakeline.nodes.store.reviews import StaleReviewError


def withdraw(folder, *ids):
    fill(folder, *(record("passage", id=id, state="withdrawn") for id in ids))


def verdicts(store):
    return {one["id"]: one["review"] and one["review"]["verdict"] for one in store.passages()}


@pytest.fixture
def store(tmp_path):
    with Store(fill(tmp_path, passage("old", 100, 100))) as opened:
        opened.review("old", "rejected", note="an echosounder")
        yield opened


@pytest.mark.parametrize("withdrawn_first", [True, False])
@pytest.mark.parametrize("line_hz", [2.0, 2.06, 8.0])
def test_a_review_follows_its_vessel_and_the_old_id_leads_there(store, withdrawn_first, line_hz):
    before = store.passage("old")["review"]
    steps = [lambda: withdraw(store.folder, "old"), lambda: fill(store.folder, passage("new", 0, 200, line_hz=line_hz))]
    for step in steps if withdrawn_first else steps[::-1]:
        step()
    assert (store.passage("old")["id"], store.passage("new")["review"]) == ("new", before)
    assert store.unplaced_reviews() == []


def test_it_follows_through_many_judgements_and_back(store):
    for old, new in [("old", "b"), ("b", "c"), ("c", "old"), ("old", "d")]:
        withdraw(fill(store.folder, passage(new, 90, 120)), old)
        assert verdicts(store) == {new: "rejected"}
    assert {store.passage(id)["id"] for id in ("old", "b", "c")} == {"d"}


@pytest.mark.parametrize(
    "other",
    [
        passage("other", 100, 100, line_hz=3.1),
        passage("other", 100, 100, channel=1),
        passage("other", 100, 100, sensor="buoy"),
        passage("other", 190, 100),
        passage("other", 0, 900, line_hz=None, cues=("tonals",)),
    ],
)
def test_a_review_never_lands_on_another_vessel_and_is_kept(store, other):
    withdraw(fill(store.folder, other), "old")
    assert (verdicts(store), store.passage("old")) == ({"other": None}, None)
    (kept,) = store.unplaced_reviews()
    assert (kept["id"], kept["duration_s"], kept["review"]["note"]) == ("old", 100, "an echosounder")


def test_it_follows_a_vessel_that_is_now_heard_by_its_tones_alone(store):
    withdraw(fill(store.folder, passage("new", 80, 140, line_hz=None, cues=("tonals",))), "old")
    assert verdicts(store) == {"new": "rejected"}


def test_where_two_passages_become_one_neither_review_is_lost(store):
    fill(store.folder, passage("short", 210, 30))
    store.review("short", "confirmed")
    withdraw(fill(store.folder, passage("whole", 100, 140)), "short", "old")
    assert verdicts(store) == {"whole": "rejected"}
    assert [(one["id"], one["successor"]) for one in store.unplaced_reviews()] == [("short", "whole")]


def test_a_save_that_did_not_see_the_stored_review_is_refused(store):
    seen = store.passage("old")["review"]["time"]
    store.review("old", "corrected", blades=5, replaces=seen)
    for stale in (seen, 0):
        with pytest.raises(StaleReviewError):
            store.review("old", None, replaces=stale)
    assert store.passage("old")["review"]["blades"] == 5
