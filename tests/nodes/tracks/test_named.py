import numpy as np

from wakeline.nodes.messages.ais import AisReports
from wakeline.nodes.messages.radar import Frames
from wakeline.nodes.messages.tracks import Targets
from wakeline.nodes.tracks.node import Tracks, TracksSettings
from wakeline.pipeline.conformance import check_node
from wakeline.replay.simulate.plots import PlotRadar

ADA = 257000001


def reports(harbour, number, seconds, north_m, *, lost=False):
    """Of a vessel that goes east at 5 m/s: from AIS for an MMSI, and else from a radar."""
    for t in seconds:
        place = (np.nan, np.nan) if lost else harbour.places((5 * t, north_m))[0]
        fields = {"time": harbour.noon + t, "rows": np.array([[harbour.noon + t, number, *place, 9.72, 90]])}
        yield (
            AisReports(sensor="ais", names={ADA: "ADA"}, **fields) if number > 999 else Targets(sensor="arpa", **fields)
        )


def in_order(*streams):
    return sorted((message for stream in streams for message in stream), key=lambda message: message.time)


def test_plots_a_target_and_ais_of_one_ship_are_one_track_and_a_boat_without_ais_is_dark(harbour):
    plots = PlotRadar(harbour.origin).scans(harbour.noon, 150, lambda t: harbour.places((5 * t, 900), (5 * t, -700)))
    messages = in_order(
        plots, reports(harbour, 7, range(20, 150, 3), 920), reports(harbour, ADA, range(40, 150, 10), 870)
    )
    found = harbour.follow(messages)
    ship, boat = sorted(found[145], key=lambda one: -one["at"][1])
    assert (ship["mmsi"], ship["name"], ship["dark"], boat["mmsi"], boat["dark"]) == (ADA, "ADA", False, None, True)
    assert len(harbour.names(found)) == 2 and not any(one["dark"] for one in found[100])
    check_node(Tracks, {}, messages)


def test_a_range_profile_gets_the_name_of_the_one_track_that_it_lies_on(harbour):
    node = Tracks(TracksSettings())
    for message in in_order(*(reports(harbour, n, range(20), north_m) for n, north_m in enumerate([900, 2000, 2050]))):
        list(node.step(message))
    positions = np.r_[harbour.places((90, 920), (100, 2025), (100, 1500)), [[np.nan, np.nan]]]
    fields = {"profiles": np.ones((4, 8), "f4"), "times": np.full(4, harbour.noon + 20.0), "tracks": list("abcd")}
    (named,) = node.step(Frames(time=harbour.noon + 20, sensor="radar", positions=positions, **fields))
    assert named.tracks == ["1-120000", "b", "c", "d"]


def test_a_ship_that_has_gone_does_not_wander_off_along_false_plots(harbour):
    plots = PlotRadar(harbour.origin, reach_m=3000, false_plots=10).scans(harbour.noon, 400, lambda t: harbour.places())
    found = harbour.follow(in_order(plots, reports(harbour, ADA, range(0, 60, 10), 900)))
    assert np.abs(found[390][0]["at"] - (5 * 390, 900)).max() < 100


def test_no_vessel_is_dark_where_no_ais_is_received(harbour):
    assert not harbour.follow(reports(harbour, 7, range(200), 900))[190][0]["dark"]


def test_two_ships_of_ais_side_by_side_stay_two_through_slow_reports(harbour):
    messages = in_order(*(reports(harbour, ADA + n, range(0, 600, 180), 900 + 20 * n) for n in range(2)))
    found = harbour.follow(messages)
    assert [one["mmsi"] for one in found[500]] == [ADA, ADA + 1] and len(harbour.names(found)) == 2


def test_a_lost_target_ends_and_a_number_that_is_used_again_is_a_new_track(harbour):
    messages = in_order(
        reports(harbour, 7, range(0, 30, 3), 900),
        reports(harbour, 7, [30], 900, lost=True),
        reports(harbour, 7, range(36, 60, 3), 900),
        reports(harbour, 7, range(60, 120, 3), -2000),
    )
    found = harbour.follow(messages)
    assert [len(found[t]) for t in (29, 33, 50, 110)] == [1, 0, 1, 1] and len(harbour.names(found)) == 3
