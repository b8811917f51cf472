from results import NOON, passage
from scenery import fuse, voyage

from wakeline.jobs.demo.score import judge


def truth(start_s, **fields):
    usual = {"class": "ferry", "shaft_hz": 2.0, "blades": 4, "identity": None, "mmsi": None}
    return {"time": NOON + start_s, "duration_s": 600, **usual, **fields}


def test_answers_are_marked_right_wrong_or_open():
    found = fuse([*voyage("radar", "1", 0, 600, p=0.1), passage("P", 0, 600, shaft_hz=2.02)])
    (row,), totals = judge([truth(0)], found, {"passage", "hrrp"})
    assert row["marks"] == {"class": "wrong", "shaft_hz": "right", "blades": "open"}
    assert (totals["whole"], totals["class"]) == (1, {"right": 0, "open": 0, "wrong": 1})


def test_a_vessel_that_is_split_missed_or_merged_is_not_whole():
    split = [*voyage("radar", "1", 0, 600, north_m=5000), passage("P", 0, 600)]
    merged = [*voyage("radar", "2", 3000, 3600), passage("Q", 3200, 600)]
    truths = [truth(0), truth(1500), truth(3000), truth(3200)]
    rows, totals = judge(truths, fuse([*split, *merged]), {"passage", "hrrp"})
    assert (totals["whole"], totals["extra_contacts"], rows[1]["contact"]) == (0, 1, None)
