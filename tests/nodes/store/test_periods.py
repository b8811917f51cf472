from collections import Counter
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from results import NOON, effort, fill, level, passage

from wakeline.nodes.store import Filter, Store

spans = st.tuples(st.integers(0, 200), st.integers(1, 90))


def figures(store, since, until):
    where = Filter(since=None if since is None else NOON + since, until=None if until is None else NOON + until)
    steps, totals = store.presence(where, 50), store.totals(where.vessels())
    assert totals["passages"] == sum(one.passages.sum() for one in steps)
    return Counter(
        listed=len(list(store.passages(where))),
        passages=totals["passages"],
        continuations=totals["continuations"],
        minutes=len(list(store.levels(where))),
        effort_s=round(sum(one["duration_s"] for one in store.effort(where))),
        present_s=round(sum(one.present_s.sum() for one in steps)),
    )


@given(
    st.lists(st.tuples(spans, st.booleans(), st.booleans()), max_size=8),
    st.lists(spans, max_size=4),
    st.sets(st.integers(0, 250), min_size=1, max_size=3),
)
def test_the_figures_of_adjoining_periods_add_up_to_those_of_the_whole(tmp_path_factory, heard, listened, cuts):
    passages = [
        passage(str(n), *span, findings={"continues": "0"} if continues and n else {})
        for n, (span, continues, _) in enumerate(heard)
    ]
    minutes = [level(60 * n, 100.0) for n in range(4)]
    folder = fill(tmp_path_factory.mktemp("periods"), *passages, *minutes, *(effort(*span) for span in listened))
    edges = [None, *sorted(cuts), None]
    with Store(folder) as store:
        for n, (*_, rejected) in enumerate(heard):
            if rejected:
                store.review(str(n), "rejected")
        parts = [figures(store, *period) for period in pairwise(edges)]
        assert sum(parts, Counter()) == figures(store, None, None)


def test_a_passage_across_an_edge_counts_where_it_begins_and_its_time_is_cut(tmp_path):
    with Store(fill(tmp_path, passage("a", 80, 50), effort(0, 200))) as store:
        before, after = figures(store, None, 100), figures(store, 100, None)
    assert [(one["passages"], one["present_s"]) for one in (before, after)] == [(1, 20), (0, 30)]


@pytest.mark.parametrize("period", [{"until": NOON + 999}, {"since": 0}])
def test_any_date_leaves_out_undated_recordings_and_says_how_many(tmp_path, period):
    tape = effort(-NOON, 100, "tape")
    tape.clock = False
    with Store(fill(tmp_path, passage("a"), passage("b", time=5, clock=False, sensor="tape"), tape)) as store:
        totals = store.totals(Filter(**period))
        assert (totals["passages"], totals["undated"]) == (1, {"recordings": 1, "passages": 1})
        assert store.effort(Filter(**period)) == [] and store.totals()["passages"] == 2


def test_a_continuation_counts_once_unless_its_first_part_was_rejected(tmp_path):
    parts = passage("a", 0, 60), passage("b", 80, 60, findings={"continues": "a"})
    with Store(fill(tmp_path, *parts, effort(0, 60), effort(80, 60))) as store:
        assert figures(store, None, None) == Counter(listed=2, passages=1, continuations=1, effort_s=120, present_s=120)
        store.review("a", "rejected")
        assert figures(store, None, None) == Counter(listed=2, passages=1, effort_s=120, present_s=60)
