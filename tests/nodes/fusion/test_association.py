import math
from itertools import combinations

import pytest
from results import passage
from scenery import evidence, fuse, place, tracks, voyage

from wakeline.nodes.fusion.association import associate
from wakeline.nodes.fusion.sensor_tracks import SensorTrack, as_report


def test_one_contact_gathers_every_sensor_and_keeps_each_source():
    heard = [
        passage("P", 20, 560),
        evidence("pier", "P", 20, 60, kind="identify", label="Ada", details={"by": "width"}),
    ]
    chip = evidence("satellite", "chip", 300, position=place(30), kind="imagery")
    (contact,) = fuse([*voyage("radar", "R", 0, 600, p=0.9), *voyage("ais", "A", 0, 600, north_m=40), *heard, chip])
    sources = {(one["sensor"], one["kind"]): one for one in contact["evidence"]}
    assert sorted(kind for _, kind in sources) == ["ais", "hrrp", "identify", "imagery", "passage"]
    assert sources["pier", "identify"]["details"] == {"by": "width"}
    assert (contact["start"], contact["duration_s"]) == ("2025-06-16T12:00:00.000Z", 600)


def test_another_time_or_place_is_another_object():
    others = [passage("later", 2000, 300), passage("elsewhere", 0, 600, sensor="far")]
    found = fuse([*voyage("radar", "R", 0, 600), *voyage("ais", "A", 0, 600, north_m=900), *others])
    assert tracks(found) == ["A", "R", "elsewhere", "later"]


def test_a_report_that_two_objects_could_own_stays_unassigned():
    found = fuse([*voyage("radar", "R1", 0, 600), *voyage("radar", "R2", 0, 600, north_m=700), passage("P", 0, 600)])
    assert (tracks(found), tracks(found, "unassigned")) == (["R1", "R2"], ["P"])
    (report,) = (one for one in found if one["type"] == "unassigned")
    assert report["could_be"] == sorted(one["id"] for one in found if one["type"] == "contact")


def test_one_radar_track_is_not_given_to_either_of_two_passages():
    found = fuse([passage("P1", 0, 600), passage("P2", 10, 600), evidence("radar", "R", 100, 300)])
    assert (tracks(found), tracks(found, "unassigned")) == (["P1", "P2"], ["R"])


def test_two_objects_that_neither_sensor_can_pair_are_counted_once():
    seen = [*voyage("radar", "R1", 0, 600), *voyage("radar", "R2", 0, 600, north_m=700)]
    found = fuse([*seen, passage("P1", 0, 600), passage("P2", 10, 600)])
    assert (tracks(found), tracks(found, "unassigned")) == (["R1", "R2"], ["P1", "P2"])


def test_timing_tells_apart_two_vessels_that_are_present_at_once():
    for start_s, end_s in [(200, 380), (400, 1000)]:
        seen = [*voyage("radar", "R1", 0, 600), *voyage("radar", "R2", start_s, end_s, north_m=700)]
        assert tracks(fuse([*seen, passage("P1", 0, 600), passage("P2", start_s, end_s - start_s)])) == [
            "P1 R1",
            "P2 R2",
        ]


def test_an_ais_match_settles_between_two_ships_but_not_against_one_without_ais():
    heard = passage("P", 0, 600, findings={"ais": {"status": "matched", "mmsi": 2}})
    ships = [*voyage("ais", "1", 0, 600), *voyage("ais", "2", 0, 600, north_m=700), heard]
    assert tracks(fuse(ships)) == ["1", "2 P"]
    assert tracks(fuse([*ships, *voyage("radar", "dark", 0, 600, north_m=-700)]), "unassigned") == ["P"]


def test_a_passage_that_no_ship_explains_joins_no_ship_of_ais():
    heard = passage("P", 0, 600, findings={"ais": {"status": "none", "mmsi": None}})
    assert tracks(fuse([*voyage("ais", "1", 0, 600), heard])) == ["1", "P"]


def test_the_gate_between_two_positions_follows_a_tracks_own_error():
    def joined(error_m):
        seen = voyage("tracks", "T", 0, 600, north_m=300, kind="track", details={"error_m": error_m})
        return tracks(fuse([*seen, *voyage("ais", "A", 0, 600)]))

    assert (joined(10), joined(150)) == (["A", "T"], ["A T"])


def test_the_closest_approach_gives_each_passage_to_its_own_of_three_tracks_within_reach():
    def passing(name, abeam_s, north_m):
        times = range(0, 901, 15)
        return [evidence("tracks", name, t, position=place(3 * (t - abeam_s), north_m), kind="track") for t in times]

    seen = [*passing("A", 300, 400), *passing("B", 450, -600), *passing("C", 600, 800)]
    heard = [
        passage(f"of{name}", 100, 700, closest_s=at - 100) for name, at in zip("ABC", (310, 440, 615), strict=True)
    ]
    assert tracks(fuse([*seen, *heard])) == ["A ofA", "B ofB", "C ofC"]


def test_an_arrays_bearings_give_each_passage_to_its_own_of_two_tracks_that_pass_at_once():
    def heard(name, north_m):
        points = [
            {"offset_s": t, "bearing_deg": math.degrees(math.atan2(3 * (t - 300), north_m))} for t in range(0, 600, 10)
        ]
        return passage(name, 0, 600, findings={"bearings": points})

    seen = [*voyage("radar", "N", 0, 600, north_m=500), *voyage("radar", "S", 0, 600, north_m=-500)]
    assert tracks(fuse([*seen, heard("ofN", 500), heard("ofS", -500), heard("unseen", 1900)])) == [
        "N ofN",
        "S ofS",
        "unseen",
    ]


def test_a_contact_has_its_motion_and_trail_and_is_dark_where_ais_lacks_it():
    seen = voyage("tracks", "T", 0, 6000, kind="track", details={"speed_kn": 5.8, "course_deg": 90, "dark": True})
    (contact,), (reported,) = fuse(seen), fuse([*seen, *voyage("ais", "7", 0, 6000, details={"mmsi": 7})])
    assert (contact["dark"], contact["speed_kn"], contact["course_deg"], reported["dark"]) == (True, 5.8, 90, False)
    assert len(contact["trail"]) == 101 and contact["trail"][-1][1:] == pytest.approx(contact["position"])


def test_a_moored_ship_owns_no_passage():
    found = fuse(
        [*voyage("ais", "moored", 0, 600, speed=0, north_m=700), *voyage("ais", "A", 0, 600), passage("P", 0, 600)]
    )
    assert tracks(found) == ["A P", "moored"]


def test_neighbouring_hydrophones_and_channels_hear_one_vessel():
    heard = [passage("P0", 0, 600), passage("P1", 5, 590, channel=1), passage("B", 100, 600, sensor="buoy")]
    assert tracks(fuse(heard)) == ["B P0 P1"]


def test_ais_bridges_a_broken_radar_track_and_sound_alone_does_not():
    whole = voyage("radar", "R1", 0, 600)
    broken = [*whole[:10], *voyage("radar", "R2", 0, 600)[11:]]
    assert tracks(fuse([*broken, *voyage("ais", "A", 0, 600)])) == ["A R1 R2"]
    assert tracks(fuse([*broken, passage("P", 0, 600)])) == ["R1", "R2"]


def test_a_vessel_that_arrives_where_another_leaves_is_not_that_one():
    leaving, arriving = voyage("radar", "R", 0, 600), voyage("ais", "A", 600, 1200, speed=-3)
    assert tracks(fuse([*leaving, *arriving])) == ["A", "R"]


def test_a_track_number_that_comes_round_again_is_a_new_object():
    assert tracks(fuse([*voyage("radar", "7", 0, 300), *voyage("radar", "7", 3000, 3300)])) == ["7", "7"]


def test_the_date_line_parts_nothing():
    crossing = [evidence("ais", "A", t, position=(0.0, lon)) for t, lon in [(0, 179.999), (60, -179.999)]]
    assert tracks(fuse([*crossing, evidence("radar", "R", 30, position=(0.0, 180.0))])) == ["A R"]


def test_a_sensor_with_no_place_joins_nothing():
    reports = [passage("P", 0, 600), evidence("radar", "R", 0, 600), evidence("ais", "A", 9, position=(91.0, 181.0))]
    assert tracks(fuse(reports, sensors={})) == ["A", "R"]


def test_two_vessels_that_every_channel_hears_at_once_are_two_contacts():
    found = fuse([passage(f"{name}{n}", 0, 600, channel=n) for name in "PQ" for n in range(3)])
    assert (tracks(found), tracks(found, "unassigned")) == (["P0", "Q0"], ["P1", "P2", "Q1", "Q2"])


def test_the_work_on_an_array_grows_with_the_pairs_of_its_channels():
    def fits(channels):
        reports = [as_report(passage(str(n), 0, 600, channel=n)) for n in range(channels)]
        heard, asked = [SensorTrack("pier", str(n), {"": report}, None) for n, report in enumerate(reports)], []
        (group,) = associate(heard, list(combinations(heard, 2)), lambda *pair: asked.append(pair) or 1.0)
        assert len(group.tracks) == channels
        return len(asked)

    assert fits(40) < 4.5 * fits(20)
