import base64
import io

import numpy as np
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from wakeline.console.live import Live
from wakeline.nodes.messages.acoustic import Effort
from wakeline.nodes.store import Writer
from wakeline.pipeline.messages import Gap
from wakeline.replay.season import DAY_S, START

FIRST = f"/api/passages/{0:016x}"


def test_pages_hold_every_passage_once_in_the_order_asked_for(client):
    asked = {"sort": "excess_db", "descending": False, "limit": 30}
    pages = [client.get("/api/passages", params=asked | {"offset": n}).json() for n in (0, 30, 60)]
    items = [item for page in pages for item in page["items"]]
    assert [page["total"] for page in pages] == [70] * 3
    assert len({item["id"] for item in items}) == len(items) == 70
    assert [item["excess_db"] for item in items] == sorted(item["excess_db"] for item in items)


def test_filters_choose_the_same_passages_for_the_list_and_the_totals(client):
    chosen = {"ais": "none", "since": "2026-06-03", "blades": ""}
    items = client.get("/api/passages", params=chosen).json()["items"]
    summary = client.get("/api/summary", params=chosen).json()
    assert items and all(item["ais"]["status"] == "none" and item["start"] >= "2026-06-03" for item in items)
    assert summary["ais"] == {"none": len(items)}
    assert summary["effort_s"] == (8 + 7) * DAY_S
    assert sum(client.get("/api/timeline", params=chosen).json()["passages"]) == len(items)


def test_the_timeline_shows_the_gap_in_effort(client):
    timeline = client.get("/api/timeline").json()
    lanes = {lane["sensor"]: np.array(lane["effort_s"]) for lane in timeline["channels"]}
    day = (np.array(timeline["time"]) - START) // DAY_S
    assert sum(timeline["passages"]) == 70
    assert (lanes["north-mole"] == timeline["step_s"]).all()
    assert (lanes["fairway"] == np.where(day == 4, 0, timeline["step_s"])).all()


@pytest.mark.parametrize("period", [(START + 7, START + 50), (0, 253_402_300_000), (1, 2)])
def test_a_timeline_of_any_period_has_a_bounded_size(client, period):
    timeline = client.get("/api/timeline", params=dict(zip(("since", "until"), period, strict=True))).json()
    assert 0 < len(timeline["time"]) <= 401
    listened_s = max(0, min(period[1], START + 10 * DAY_S) - max(period[0], START))
    assert {lane["sensor"]: sum(lane["effort_s"]) for lane in timeline["channels"]}["north-mole"] == listened_s


def test_a_recording_with_no_clock_has_a_timeline_from_its_start(connect, tmp_path, add_passage):
    effort = Effort(time=0, sensor="tape", channel=0, clock=False, duration_s=300)
    add_passage(tmp_path, "a", effort, time=20, sensor="tape", clock=False)
    timeline = connect(tmp_path).get("/api/timeline").json()
    assert (timeline["clock"], timeline["time"][0], sum(timeline["channels"][0]["present_s"])) == (False, 0, 60)


def test_an_empty_store_answers_every_view(connect, tmp_path):
    Writer(tmp_path).close()
    client = connect(tmp_path)
    assert client.get("/api/summary").json()["passages"] == 0
    assert client.get("/api/timeline").json()["time"] == []
    assert client.get("/api/records/contact").json()["items"] == []
    assert client.get("/api/live").json()["state"] == "none"
    assert client.get("/api/reviews.zip").status_code == 200
    assert "Nothing was listened to" in client.get("/report").text


def test_the_live_view_waits_for_a_store_that_its_run_has_yet_to_make(connect, tmp_path):
    assert connect(tmp_path, Live(run_pid=1)).get("/api/live").json()["passages"] == []
    answer = connect(tmp_path).get("/api/passages")
    assert answer.status_code == 503 and "no result store" in answer.json()["error"]


def test_other_records_come_newest_first_in_pages(client, season, add_passage):
    add_passage(season, "a", *(Gap(time=START + n, sensor="fairway", cause="silent") for n in range(5)))
    page = client.get("/api/records/gap", params={"limit": 2, "offset": 1, "until": START + 4}).json()
    assert (page["total"], [gap["time"] - START for gap in page["items"]]) == (4, [2, 1])


def test_a_passage_has_its_lines_where_its_record_says(client):
    passage = client.get(FIRST).json()
    demon = passage["demon"]
    order = np.argmax(demon["level_db"]) * demon["step_hz"] / passage["shaft_hz"]
    assert order == pytest.approx(round(order), abs=0.05)
    assert len(base64.b64decode(demon["quarter_db"][0])) * demon["step_hz"] == demon["top_hz"]


def test_a_review_is_kept_beside_the_machines_verdict_and_can_be_taken_back(client):
    machine = client.get(FIRST).json()
    client.put(f"{FIRST}/review", json={"verdict": "corrected", "shaft_hz": 9.5, "blades": 7, "vessel": " Ægir "})
    now = client.get(FIRST).json()
    assert now | {"review": None} == machine
    assert [now["review"][key] for key in ("verdict", "shaft_hz", "blades", "vessel")] == ["corrected", 9.5, 7, "Ægir"]
    assert client.delete(f"{FIRST}/review").json()["review"] is None


def test_a_stale_save_is_refused_with_the_stored_review(client):
    theirs = client.put(f"{FIRST}/review", json={"verdict": "corrected", "blades": 7, "replaces": 0}).json()["review"]
    mine = {"verdict": "rejected", "replaces": 0}
    for answer in (client.put(f"{FIRST}/review", json=mine), client.delete(f"{FIRST}/review?replaces=0")):
        assert (answer.status_code, answer.json()["review"]) == (409, theirs)
    assert client.put(f"{FIRST}/review", json=mine | {"replaces": theirs["time"]}).status_code == 200


def test_times_that_name_no_zone_are_in_the_one_asked_for(client):
    asked = {"since": "2026-06-03", "until": "2027-06-03", "timezone": "Asia/Kathmandu"}
    timeline = client.get("/api/timeline", params=asked).json()
    assert timeline["since"] == timeline["time"][0] == START + 2 * DAY_S - 5.75 * 3600
    assert sum(timeline["passages"]) == client.get("/api/summary", params=asked).json()["passages"]


def test_confirming_writes_down_what_was_confirmed_and_naming_does_not(client, season, add_passage):
    add_passage(season, "a/b", shaft_hz=2.0, blades=4, state="open")
    client.put("/api/passages/a%2Fb/review", json={"verdict": "confirmed"})
    add_passage(season, "a/b", shaft_hz=2.0, blades=5)
    passage = client.get("/api/passages/a%2Fb").json()
    assert (passage["blades"], passage["review"]["blades"]) == (5, 4)
    named = client.put(f"{FIRST}/review", json={"verdict": "named", "vessel": "Tern"}).json()["review"]
    assert (named["shaft_hz"], named["blades"]) == (None, None)


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b'{"verdict": "maybe"}', 400, "review.verdict"),
        (b'{"verdict": "corrected"}', 400, "needs a shaft rate"),
        (b'{"verdict": "corrected", "blades": 40}', 400, "review.blades"),
        (b'{"verdict": "corrected", "shaft_hz": NaN}', 400, "review.shaft_hz"),
        (b'{"verdict": "confirmed", "blades": 4}', 400, "only a correction"),
        (b'{"verdict": "named", "vessel": " "}', 400, "name"),
        (b'{"verdict": "named", "vessel": "\\ud800"}', 400, "review.vessel"),
        (b"verdict=confirmed", 400, "JSON object"),
        (b"[" * 20_000, 400, "JSON object"),
        (b" " * 40_000, 413, "at most"),
    ],
    ids=range(10),
)
def test_a_bad_review_is_refused_with_its_cause(client, body, status, cause):
    answer = client.put(f"{FIRST}/review", content=body)
    assert (answer.status_code, client.get(FIRST).json()["review"]) == (status, None)
    assert cause in answer.json()["error"]


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ("sort=time;DROP TABLE passages", "query.sort"),
        ("limit=5000", "query.limit"),
        ("since=01/02/2026", "day first or month first"),
        ("since=2026-06-02&until=2026-06-01", "after its start"),
        ("timezone=Oslo&since=2026-06-01", "not a time zone"),
        ("sensr=a", "Did you mean sensor"),
    ],
)
def test_a_bad_query_is_refused_with_its_cause(client, query, cause):
    answer = client.get(f"/api/passages?{query}")
    assert answer.status_code == 400 and cause in answer.json()["error"]


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["passages", "summary", "timeline", "live", "records/gap"]),
    st.sampled_from(["sensor", "channel", "since", "until", "text", "offset", "after", "blades"]),
    st.text() | st.floats().map(str) | st.integers().map(str),
)
def test_no_query_breaks_the_server(client, view, name, value):
    assert client.get(f"/api/{view}", params={name: value}).status_code in (200, 400)


def test_search_text_is_only_text(client):
    client.put(f"{FIRST}/review", json={"verdict": "named", "vessel": "100% ' OR 1=1 --"})
    assert [client.get("/api/passages", params={"text": text}).json()["total"] for text in ("' OR 1=1 --", "%")] == [
        1,
        1,
    ]


@pytest.mark.parametrize(("recorded_hz", "played_hz"), [(8000, 8000), (384_000, 96_000)])
def test_a_faint_clip_on_an_offset_is_served_loud_at_its_own_pitch(client, season, add_clip, recorded_hz, played_hz):
    add_clip(season, recorded_hz)
    samples, rate_hz = soundfile.read(io.BytesIO(client.get("/api/passages/heard/audio").content))
    assert (rate_hz, np.abs(np.fft.rfft(samples)).argmax()) == (played_hz, 500)
    assert samples.std() == pytest.approx(0.1, rel=0.02)


def test_a_damaged_or_removed_clip_is_reported(client, season, add_clip):
    add_clip(season)
    (season / "clips" / "a.wav").write_bytes(b"not sound")
    assert "cannot be read" in client.get("/api/passages/heard/audio").json()["error"]
    (season / "clips" / "a.wav").unlink()
    assert client.get("/api/passages/heard").json()["audio"] is False
