from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from mortal import mortal

from wakeline import Graph, Run
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.tracks.association import marginals
from wakeline.nodes.tracks.node import Tracks, TracksSettings
from wakeline.pipeline.conformance import check_node, scripted
from wakeline.pipeline.messages import Record
from wakeline.replay.simulate.plots import PlotRadar

FINE = {"range_sd_m": 3, "bearing_sd_deg": 0.5}


def scans(harbour, vessels, duration_s=120, seed=0, **radar):
    radar = PlotRadar(harbour.origin, **{"reach_m": 3000, "false_plots": 10} | radar)
    return list(radar.scans(harbour.noon, duration_s, lambda t: harbour.places(*vessels(t)), seed))


def eastward(t):
    return [(-300 + 6 * t, 1000)]


@pytest.mark.parametrize("origin", [(60.0, 5.0), (-17.0, 180.0), (89.99, 0.0)])
def test_a_vessel_among_false_plots_is_one_track_anywhere_on_earth(harbour, origin):
    harbour.origin = origin
    found = harbour.follow(scans(harbour, eastward))
    assert len(harbour.names(found)) == 1 and min(found) < 25
    assert np.hypot(*(found[110][0]["at"] - eastward(110)[0])) < 30
    assert found[110][0]["speed_kn"] == pytest.approx(11.7, abs=2)


def test_a_vessel_keeps_its_track_through_a_turn(harbour):
    def turning(t):  # 20 knots, and 3° a second from the first minute on
        angle = np.radians(3 * np.clip(t - 60, 0, 60))
        along = 10 * (min(t - 60, 0) - max(t - 120, 0))
        return [(along + 191 * np.sin(angle), 1200 + 191 * (1 - np.cos(angle)))]

    found = harbour.follow(scans(harbour, turning, 170))
    assert len(harbour.names(found)) == 1 and found[165][0]["course_deg"] == pytest.approx(270, abs=15)


def test_two_vessels_that_cross_keep_their_names(harbour):
    found = harbour.follow(scans(harbour, lambda t: [(-360 + 6 * t, 1000), (0, 640 + 6 * t)]))
    before, after = ({one["track"]: round(one["course_deg"] / 90) % 4 for one in found[t]} for t in (45, 115))
    assert before == after and sorted(after.values()) == [0, 1]


def test_the_shore_is_no_vessel_even_from_a_radar_that_moves(harbour):
    rng, shore = np.random.default_rng(0), harbour.places(*((x, 800) for x in range(-900, 900, 300)))
    radars = {t: PlotRadar(tuple(harbour.places((5 * t, 0))[0]), reach_m=3000, **FINE) for t in range(0, 120, 2)}
    seen = [
        radar.scan(harbour.noon + t, np.r_[shore, harbour.places((0, -300 - 4 * t))], rng)
        for t, radar in radars.items()
    ]
    found = harbour.follow(seen, radar=FINE)
    assert {len(found[t]) for t in range(40, 118)} == {1} and found[100][0]["course_deg"] == pytest.approx(180, abs=10)


def test_far_buoys_give_fusion_nothing_in_a_quarter_of_an_hour(harbour):
    node, buoys = Tracks(TracksSettings()), [(x, 2500) for x in range(-1500, 1500, 500)]
    assert not [made for scan in scans(harbour, lambda t: buoys, 900, turn_s=3) for made in node.step(scan)]


def test_a_vessel_that_stops_keeps_its_track(harbour):
    found = harbour.follow(scans(harbour, lambda t: [(3 * min(t, 60), 500)], 200, **FINE), radar=FINE)
    assert len(harbour.names(found)) == 1 and found[190][0]["speed_kn"] < 1.5


def test_a_boat_is_held_while_a_ship_hides_it_and_given_up_when_it_has_gone(harbour):
    def vessels(t):
        return [(-120 + 2 * t, 100)] + [(-360 + 6 * t, 300)] * (t < 50 or 72 < t < 100)

    found = harbour.follow(scans(harbour, vessels, 140, turn_s=1, detection=1, **FINE), radar=FINE)
    assert [len(found[t]) for t in (45, 70, 95, 135)] == [2, 2, 2, 1] and len(harbour.names(found)) == 2


def test_a_ship_with_two_echoes_is_one_track_and_a_boat_beside_it_another(harbour):
    found = harbour.follow(
        scans(harbour, lambda t: [(4 * t, 200), (4 * t - 22 * (t > 30), 200)][: 1 + (t > 30)], **FINE), radar=FINE
    )
    beside = harbour.follow(scans(harbour, lambda t: [(4 * t, 200), (4 * t, 178)][: 1 + (t > 30)], **FINE), radar=FINE)
    assert (len(found[110]), len(beside[110])) == (1, 2)


def test_a_busy_sea_is_followed_and_few_tracks_are_false(harbour):
    rng = np.random.default_rng(1)
    starts, velocities = rng.uniform(-6000, 6000, (200, 2)), rng.choice([-1, 1], (200, 2)) * rng.uniform(2, 6, (200, 2))
    found = harbour.follow(scans(harbour, lambda t: starts + t * velocities, 100, reach_m=10_000, false_plots=200))
    apart_m = np.linalg.norm(np.array([one["at"] for one in found[95]])[:, None] - (starts + 95 * velocities), axis=2)
    assert (apart_m.min(axis=0) < 200).sum() >= 190 and len(found[95]) <= 203


def bearings_only(harbour, vessels, **places):
    radars = [PlotRadar(tuple(harbour.places(at)[0]), name, turn_s=2) for name, at in places.items()]
    looks = (radar.scans(harbour.noon, 200, lambda t: harbour.places(*vessels(t)), n) for n, radar in enumerate(radars))
    return [replace(scan, ranges_m=scan.ranges_m * np.nan) for both in zip(*looks, strict=True) for scan in both]


def test_two_arrays_bearings_cross_into_tracks_with_no_ghosts_and_one_arrays_give_none(harbour):
    def vessels(t):
        return eastward(t) + [(900 - 5 * t, 1700)] * (t > 60)

    looks = bearings_only(harbour, vessels, west=(-700, 0), east=(700, 0))
    beams = [
        Record(time=it.time, sensor=it.sensor, fields={"type": "bearings", "beams_deg": it.bearings_deg})
        for it in looks
    ]
    found = harbour.follow(beams, **{look.sensor: {"position": look.position} for look in looks[:2]})
    assert np.abs(np.array([one["at"] for one in found[190]]) - vessels(190)).max() < 80
    assert len(harbour.names(found)) == 2
    assert not harbour.follow(bearings_only(harbour, vessels, west=(-700, 0)))


def test_no_position_depends_on_a_later_plot_and_the_node_conforms(harbour):
    seen = scans(harbour, eastward, 60)
    whole, part = harbour.follow(seen), harbour.follow(seen[:17])
    assert [one["latitude"] for one in whole[40]] == [one["latitude"] for one in part[40]] != []
    evidence = [one for one in check_node(Tracks, {}, seen) if isinstance(one, Evidence)]
    assert set(np.diff([one.time for one in evidence])) == {5}


def test_a_late_scan_is_used_and_a_very_late_one_or_a_flood_is_refused_and_counted(harbour):
    seen = scans(harbour, eastward)
    flood = replace(seen[30], bearings_deg=np.zeros(20_000), ranges_m=np.ones(20_000))
    found = harbour.follow([*seen[:20], seen[21], seen[20], seen[3], seen[4], *seen[22:30], flood, *seen[30:]])
    assert len(harbour.names(found)) == 1
    assert [text[:28] for text in harbour.notices] == [
        "refused a message: its time ",
        "refused a message: a scan ha",
        "refused 2 in all: its time i",
    ]


def test_tracking_goes_on_after_a_scan_with_a_wild_time(harbour):
    seen = scans(harbour, eastward, 160)
    assert len(harbour.follow([*seen[:10], replace(seen[10], time=4e9), *seen[10:]])[155]) == 1


def test_the_probabilities_of_pairs_are_near_those_from_all_assignments():
    odds = np.random.default_rng(0).lognormal(0, 1, (3, 3))
    exact, total = np.zeros((3, 3)), 0.0
    for plots in product([None, 0, 1, 2], repeat=3):
        pairs = [(track, plot) for track, plot in enumerate(plots) if plot is not None]
        if len({plot for _, plot in pairs}) == len(pairs):
            total += (weight := np.prod([odds[pair] for pair in pairs]))
            for pair in pairs:
                exact[pair] += weight
    np.testing.assert_allclose(
        marginals(*np.indices((3, 3)).reshape(2, 9), odds.ravel()), exact.ravel() / total, atol=0.03
    )


def test_kills_change_no_track(harbour, tmp_path):
    def positions(kind):
        nodes = {"plots": {"kind": scripted(seen)}, "tracks": {"kind": kind, "inputs": "plots", "positions": True}}
        return [one.fields for one in Run(Graph({"nodes": nodes}), speed=200, checkpoint_s=0.05) if type(one) is Record]

    seen = scans(harbour, eastward)
    assert positions(mortal(Tracks, tmp_path, 15)) == positions(Tracks) != []
    assert len(list(tmp_path.iterdir())) == 2
