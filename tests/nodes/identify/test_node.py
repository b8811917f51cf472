from dataclasses import replace

import numpy as np
import pytest

from wakeline.nodes.identify.library import Library
from wakeline.nodes.identify.node import Identify, IdentifySettings, Table
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.evidence import Features
from wakeline.pipeline.conformance import check_node, check_source
from wakeline.pipeline.messages import Gap, Watermark

NAMES = ("length", "speed")


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    path = tmp_path_factory.mktemp("identify") / "library"
    rows = np.repeat([0, 10], 20)[:, None] + np.random.default_rng(0).standard_normal((40, 2))
    Library.of(NAMES, rows, ["own"] * 20 + ["other"] * 20, "own").save(path)
    return path


def row(time, track="a"):
    values = np.full(2, 10 * (track == "b") + np.sin(time) / 4, np.float32)
    return Features(time=float(time), sensor="s", track=track, names=NAMES, values=values)


def spans(answers):
    return [(one.track, one.time, one.details["rows"], one.label) for one in answers]


def stepped(messages, **settings):
    node = Identify(IdentifySettings(**settings))
    return [made for message in messages for made in node.step(message)]


def test_windows_by_count_never_span_two_tracks(library):
    output = check_node(Identify, {"library": library, "rows": 4}, [row(t, "ab"[t % 2]) for t in range(11)])
    assert spans(output) == [("a", 0, 4, "own"), ("b", 1, 4, "other"), ("b", 9, 1, "other"), ("a", 8, 2, "own")]
    assert [one.details["reference"] for one in output] == [True, False, False, True]


def test_windows_by_time_close_on_event_time(library):
    output = stepped([row(t) for t in (0, 1, 9, 10, 25)], library=library, window_s=10)
    assert spans(output) == [("a", 0, 3, "own"), ("a", 10, 1, "own")]


@pytest.mark.parametrize(
    "ending",
    [
        Gap(time=3, sensor="s", cause="dropped"),
        Watermark(time=1000, sensor="s"),
        Passage(
            time=0,
            sensor="s",
            id="a",
            state="ended",
            channel=0,
            clock=False,
            file=None,
            offset_s=0,
            duration_s=3,
            line_hz=2,
        ),
    ],
)
def test_a_window_is_answered_as_soon_as_its_track_is_over(library, ending):
    assert spans(stepped([row(0), row(1), ending], library=library)) == [("a", 0, 2, "own")]
    assert not stepped([row(0), row(1), replace(ending, sensor="another")], library=library)


def test_rows_that_lack_a_feature_get_one_error(library):
    (notice,) = stepped([replace(row(t), names=("length", "turn")) for t in range(30)], library=library)
    assert notice.level == "error" and "'speed'" in notice.text


def test_the_table_source_conforms(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text(
        "Seen\n\nTime;Speed;Length;Batch;Remarks\n2026-01-01 00:00:05;1,5;2;x;ok\n2026-01-01 00:00:06;;3;y;ok"
    )
    first, second, end = check_source(Table, {"path": path})
    assert (first.names, first.values.tolist(), first.time, first.clock) == (
        ("Speed", "Length"),
        [1.5, 2],
        1767225605,
        True,
    )
    assert (second.track, bool(np.isnan(second.values[0])), end.cause) == ("y", True, "end")
