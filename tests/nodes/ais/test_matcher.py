from contextlib import closing

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyais import encode_dict

from wakeline.nodes.ais import geometry
from wakeline.nodes.ais.matcher import AisMatch, AisMatchSettings
from wakeline.nodes.ais.nmea import Nmea
from wakeline.nodes.ais.reports import Batch
from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.nodes.messages.ais import AisReports
from wakeline.nodes.messages.evidence import Evidence
from wakeline.pipeline.codec import dumps
from wakeline.pipeline.conformance import check_node
from wakeline.pipeline.messages import Notice, Record

NOON = 1714564800
SENSORS = {"pier": {"position": (54, 10), "reach_m": 5000}}


def passage(start_s, end_s, **fields):
    defaults = {"id": str(start_s), "state": "ended", "sensor": "pier", "clock": True, "channel": 0, "file": None}
    return Passage(time=NOON + start_s, duration_s=end_s - start_s, offset_s=0, **defaults | {"line_hz": 2} | fields)


def effort(start_s, end_s, step_s=200):
    return [
        Effort(time=NOON + at, sensor="pier", channel=0, clock=True, duration_s=step_s)
        for at in range(start_s, end_s, step_s)
    ]


def of(kind, messages):
    return [message for message in messages if isinstance(message, kind)]


@pytest.fixture
def run(traffic, tmp_path):
    def run(*messages):
        node = AisMatch(AisMatchSettings(sensors=SENSORS, logs=[traffic.csv(tmp_path / "ais.csv")]))
        made = [*(each for message in messages for each in node.step(message)), *node.finish()]
        node.close()
        return made

    return run


@pytest.mark.parametrize("every_s", [10, 540])
def test_a_passage_gets_its_vessel_with_the_closest_approach_between_reports(every_s, traffic, run):
    traffic.sail(211000001, 0, 800, 12, every_s).sail(211000002, 0, -4000).sail(211000003, 0, 100, speed_kn=0.1)
    found = run(passage(-300, 300))[0].findings["ais"]
    assert (found["status"], found["mmsi"], found["name"]) == ("matched", 211000001, "SHIP 1")
    assert (found["range_m"], found["speed_kn"], found["closest"]) == (
        pytest.approx(800, abs=2),
        12,
        "2024-05-01T12:00:00.000Z",
    )
    assert [(each["mmsi"], each["p"]) for each in found["candidates"]] == [(211000001, 0.962), (211000002, 0.038)]


def test_no_vessel_no_coverage_two_vessels_and_no_clock_are_different_answers(traffic, run):
    traffic.sail(211000001, 0, 40_000).sail(211000002, 20_000, 1000).sail(211000003, 20_000, -1200)
    traffic.sail(211000004, 40_000, 500_000)
    passages = [passage(at, at + 300) for at in (0, 10_000, 20_000, 40_000)]
    found = [it.findings["ais"] for it in run(*passages, passage(0, 9, clock=False), passage(0, 9, sensor="other"))]
    assert [it["status"] for it in found] == ["none", "no coverage", "ambiguous", "no coverage", "unknown", "unknown"]
    assert {it["mmsi"] for it in found} == {None}


def test_a_stationary_passage_may_be_a_vessel_that_lies_still(traffic, run):
    traffic.sail(211000001, 0, 300, speed_kn=0)
    assert [it.findings["ais"]["mmsi"] for it in run(passage(0, 900), passage(0, 900, stationary=True))] == [
        None,
        211000001,
    ]


def test_one_vessel_is_not_two_passages_at_once_on_one_channel(traffic, run):
    traffic.sail(211000001, 0, 800)
    made = run(passage(-300, 100, state="open"), passage(-50, 200), passage(-40, 200, channel=1), passage(-300, 300))
    assert [it.findings["ais"]["status"] for it in made] == ["matched", "none", "matched", "matched"]


def test_a_vessel_that_was_closer_outside_the_passage_is_not_named_unless_nobody_listened_then(traffic, run):
    traffic.sail(211000001, 0, 800)
    for heard, status in ((effort(-400, 800), "ambiguous"), (effort(200, 800), "matched")):
        assert of(Passage, run(*heard, passage(200, 500)))[0].findings["ais"]["status"] == status


def test_a_boat_without_ais_is_neither_the_ship_that_leaves_nor_the_one_that_comes(traffic, run):
    traffic.sail(211000001, 0, 800).sail(211000002, 1250, 800)
    made = run(*effort(-400, 1000), passage(-200, 200), passage(80, 320, state="open"), passage(80, 360))
    assert [it.findings["ais"]["status"] for it in of(Passage, made)] == ["matched", "none", "none"]


def status(made):
    return of(Passage, made)[-1].findings["ais"]["status"]


@pytest.mark.parametrize(
    ("abeam_s", "north_m", "speed_kn", "expected"),
    [
        (0, 500, 10, "matched"),
        (0, 2000, 10, "matched"),
        (0, 4500, 10, "none"),
        (400, 4000, 10, "none"),
        (0, 900, 1.5, "none"),
    ],
)
def test_a_ship_whose_range_barely_changes_explains_no_passage(abeam_s, north_m, speed_kn, expected, traffic, run):
    traffic.sail(211000001, abeam_s, north_m, speed_kn)
    assert status(run(*effort(-400, 400), passage(-90, 90))) == expected


@pytest.mark.parametrize(("since", "until", "stationary"), [(-90, 400, False), (-400, 100, False), (-400, 400, True)])
def test_a_steady_ship_may_be_a_passage_that_is_stationary_or_cut_by_the_listening(
    since, until, stationary, traffic, run
):
    traffic.sail(211000001, 0, 4500)
    assert status(run(*effort(since, until, 10), passage(-90, 90, stationary=stationary))) == "matched"


def test_a_ship_that_gets_under_way_may_be_heard_though_its_range_barely_changes(traffic, run):
    traffic.sail(211000001, 0, 4500)
    traffic.reports = [(*report[:4], 10.0 * (report[0] > NOON - 120), 90.0) for report in traffic.reports]
    assert status(run(*effort(-400, 400), passage(-90, 90))) == "matched"


def test_the_closest_approach_in_the_sound_tells_two_ships_apart_with_no_propeller(traffic, run):
    traffic.sail(211000001, -200, 800).sail(211000002, 200, -800)
    heard = [passage(-500, 500, line_hz=None, cues=("tonals",), closest_s=at) for at in (None, 320, 690)]
    found = [of(Passage, run(*effort(-800, 800), each))[0].findings["ais"] for each in heard]
    assert [it["mmsi"] for it in found] == [None, 211000001, 211000002]


def test_the_listening_after_a_passage_counts_before_its_effort_has_come(traffic, run):
    traffic.sail(211000001, 0, 4500)
    assert status(run(*effort(-400, 0), passage(-90, 90, quiet_s=50))) == "none"


def on_bearings(abeam_s, north_m, turned_deg=0.0, mirror=False):
    """The passage of a vessel that goes east at ten knots, as an array hears it."""
    offsets_s = np.arange(0, 601, 30)
    true_deg = np.degrees(np.arctan2(5.144 * (offsets_s - 300), north_m)) + turned_deg
    points = [
        {
            "offset_s": at,
            "bearing_deg": (180 - deg if mirror else deg) % 360,
            "mirror_deg": deg % 360 if mirror else None,
        }
        for at, deg in zip(offsets_s.tolist(), true_deg.tolist(), strict=True)
    ]
    return passage(
        abeam_s - 300, abeam_s + 300, id=f"{abeam_s} {north_m}", findings={"bearings": points, "bearing_sd_deg": 1}
    )


def test_bearings_tell_two_ships_in_reach_apart_and_from_a_boat_without_ais(traffic, run):
    traffic.sail(211000001, 0, 800).sail(211000002, 0, -2000)
    found = [it.findings["ais"] for it in run(on_bearings(0, 800), on_bearings(0, -2000), on_bearings(0, 3000))]
    assert [it["mmsi"] or it["status"] for it in found] == [211000001, 211000002, "none"]
    assert found[1]["bearings"][10] == {"offset_s": 300, "bearing_deg": pytest.approx(180, abs=0.2)}
    assert run(on_bearings(0, -2000, mirror=True))[0].findings["ais"]["mmsi"] == 211000002


@pytest.mark.parametrize(("turned_deg", "said"), [(0, []), (40, ["need -40°"])])
def test_an_array_that_is_steadily_turned_is_reported_and_its_lone_ships_are_matched(turned_deg, said, traffic, run):
    for number in range(3):
        traffic.sail(211000001 + number, 9000 * number, 800)
    made = run(*(on_bearings(9000 * number, 800, turned_deg) for number in range(3)))
    assert {it.findings["ais"]["status"] for it in of(Passage, made)} == {"matched"}
    assert [it.text[-9:] for it in of(Notice, made)] == said


PARTICULARS = {"ship_type": 70, "length_m": 120, "beam_m": 20, "draught_m": 7.5, "imo": 9074729}
SIZES = {"to_bow": 100, "to_stern": 20, "to_port": 12, "to_starboard": 8, "ship_type": 70}


def particulars(*messages, logs=()):
    with closing(AisMatch(AisMatchSettings(sensors=SENSORS, logs=logs))) as node:
        *_, heard = (each for message in (*messages, passage(-90, 90)) for each in node.step(message))
    return {field: heard.findings["ais"][field] for field in PARTICULARS}


@pytest.mark.parametrize(
    ("fields", "unknown"),
    [({"type": 5, "draught": 7.5, "imo": 9074729}, ()), ({"type": 24, "partno": 1}, ("draught_m", "imo"))],
)
def test_a_passage_gets_its_ships_particulars_from_a_log_and_live(fields, unknown, traffic, tmp_path):
    static = encode_dict({"mmsi": 211000001, **SIZES, **fields})
    lines = [*traffic.sail(211000001, 0, 500).sentences(), *((NOON, each) for each in static)]
    (tmp_path / "log").write_text("".join(f"{time} {each}\n" for time, each in lines))
    nmea = Nmea(batch := Batch())
    for time, each in lines:
        nmea.add(each.encode(), time)
    live = AisReports(time=NOON, sensor="ais", rows=batch.take()[0], particulars=batch.take_particulars())
    assert particulars(logs=[tmp_path / "log"]) == particulars(live) == PARTICULARS | dict.fromkeys(unknown)


@pytest.mark.parametrize(
    ("header", "cells"),
    [
        ("VesselType,Length,Width,Draft,IMO", "70.0,120,20,{},IMO9074729"),
        ("Ship type,Length,Width,Draught,IMO", "Cargo,120,20,{},9074729"),
    ],
)
def test_an_export_gives_the_particulars_with_the_draught_of_that_voyage(header, cells, traffic, tmp_path):
    traffic.sail(211000001, -86_400, 500).sail(211000001, 0, 500).sail(211000001, 86_400, 500)
    rows = [
        f"{time},{mmsi},{lat},{lon},{cells.format(7.5 if abs(time - NOON) < 9000 else 4)}"
        for time, mmsi, lat, lon, *_ in traffic.reports
    ]
    (tmp_path / "a.csv").write_text("\n".join([f"time,mmsi,lat,lon,{header}", *rows]))
    assert particulars(logs=[tmp_path / "a.csv"]) == PARTICULARS


def busy_day(traffic):
    """One vessel is heard, one is masked by it, one is missed, and one passes while nobody listens."""
    traffic.sail(211000001, 0, 500).sail(211000002, 100, 4000).sail(211000003, 7000, 3000).sail(211000004, 15_000, 300)
    return [*effort(-2000, 600), passage(-400, 400), *effort(600, 12_000), *effort(18_000, 19_000)]


def test_vessels_within_reach_that_were_not_heard_are_listed_once(traffic, run):
    made = run(*busy_day(traffic))
    unheard = [record.fields for record in of(Record, made)]
    assert [(it["type"], it["mmsi"], it["masked"]) for it in unheard] == [
        ("unheard", 211000002, True),
        ("unheard", 211000003, False),
    ]
    # 4,000 m at ten knots, on each side of the closest point.
    assert [unheard[1][key][11:19] for key in ("start", "closest", "end")] == ["13:43:42", "13:56:40", "14:09:38"]
    evidence = [it for it in of(Evidence, made) if it.track == "211000003"]
    assert (len(evidence), evidence[0].label, set(np.diff([it.time for it in evidence]))) == (26, "SHIP 3", {60})


def test_live_reports_give_what_the_log_gives_and_it_conforms(traffic, run, tmp_path):
    heard = busy_day(traffic)
    logged = check_node(AisMatch, {"sensors": SENSORS, "logs": [traffic.csv(tmp_path / "log.csv")]}, heard)
    reports = [
        AisReports(time=row[0], sensor="ais", rows=row[None], names={int(row[1]): f"SHIP {row[1] % 10:.0f}"})
        for row in traffic.rows()
    ]
    in_order = sorted(reports + heard, key=lambda message: message.time + getattr(message, "duration_s", 0))
    live = check_node(AisMatch, {"sensors": SENSORS}, in_order)
    assert of(Passage, live)[0].findings == of(Passage, logged)[0].findings
    assert [it.fields for it in of(Record, live)] == [it.fields for it in of(Record, logged)]


def test_state_stays_bounded_over_days_of_live_traffic(traffic):
    node, sizes = AisMatch(AisMatchSettings(sensors=SENSORS)), []
    for hour in range(48):
        traffic.reports.clear()
        rows, at = traffic.sail(211000000 + hour, hour * 3600, 900, span_s=1500).rows(), hour * 3600
        reports = AisReports(time=rows[-1, 0], sensor="ais", rows=rows, names={211000000 + hour: "A"})
        for message in [reports, passage(at, at + 100), *effort(at - 1800, at + 1800, 600)]:
            list(node.step(message))
        sizes.append(len(dumps(node.state)))
    assert max(sizes[24:]) <= max(sizes[:24]) + 16


def test_a_log_with_nothing_usable_is_an_error_and_the_others_still_count(traffic, tmp_path):
    traffic.sail(211000001, 0, 500).csv(tmp_path / "good.csv")
    (tmp_path / "other.csv").write_text("a,b\n1,2\n")
    notice, matched = AisMatch(AisMatchSettings(sensors=SENSORS, logs=[tmp_path])).step(passage(0, 100))
    assert (type(notice), notice.level, notice.place) == (Notice, "error", str(tmp_path / "other.csv"))
    assert matched.findings["ais"]["status"] == "matched"


@given(st.floats(-75, 75), st.floats(-180, 180), st.floats(0, 360), st.floats(200, 9000))
def test_the_closest_approach_equals_the_least_range_along_the_leg(latitude, longitude, bearing, miss_m):
    across = np.exp(1j * np.radians(bearing))
    metres = miss_m * across + 1j * across * np.linspace(-1000, 2000, 301)
    east = (longitude + metres.real / 111_320 / np.cos(np.radians(latitude)) + 180) % 360 - 180
    rows = np.column_stack(
        [np.arange(301.0), np.ones(301), latitude + metres.imag / 111_320, east, np.full((301, 2), np.nan)]
    )
    (found,) = geometry.approaches(rows[[0, -1]], (latitude, longitude), 0, 300, 10_000)
    assert found.range_m == pytest.approx(np.abs(geometry.offsets_m(rows, (latitude, longitude))).min(), abs=2)
    assert (found.range_m, found.speed_kn) == pytest.approx((miss_m, 19.44), rel=0.01)


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [({"timezone": "Oslo"}, "not a time zone"), ({"time_format": "%d/%m/%Y %H:%m"}, "a field twice")],
)
def test_a_mistaken_zone_or_time_format_is_named_before_the_run(wrong, cause):
    with pytest.raises(ValueError, match=cause):
        AisMatchSettings(sensors={"*": {"position": (54, 10)}}, **wrong)
