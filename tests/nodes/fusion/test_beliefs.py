import math
from dataclasses import replace

import pytest
from results import passage
from scenery import evidence, fuse, place

from wakeline.nodes.messages.acoustic import Candidate


def verdict(*reports, **settings):
    (contact,) = fuse(reports, **settings)
    (found,) = contact["classes"]
    return found["label"], {one["label"]: one["p"] for one in found["candidates"]}.get("ferry"), found["disagreement"]


def seen(sensor, p, **fields):
    return evidence(sensor, "T", 0, 30, p=p, position=place(0), **fields)


def test_independent_sensors_multiply():
    assert verdict(seen("radar", 0.8), seen("camera", 0.8)) == ("ferry", pytest.approx(16 / 17, abs=1e-4), {})


def test_overlapping_windows_count_once():
    sliding = [evidence("radar", "T", start_s, 60, p=0.8) for start_s in range(0, 61, 20)]
    assert verdict(*sliding[:3], *sliding[:3], correlation=0)[1] == 0.8
    assert verdict(*sliding, correlation=0)[1] == pytest.approx(16 / 17, abs=1e-4)


def test_a_verdict_that_grows_with_its_track_counts_by_its_last_word():
    growing = [evidence("radar", "T", 0, length_s, p=p) for length_s, p in [(20, 0.3), (40, 0.7), (60, 0.9)]]
    assert verdict(*growing)[:2] == ("ferry", 0.9)


def test_a_long_look_by_one_sensor_does_not_make_a_weak_opinion_certain():
    p = verdict(*(evidence("radar", "T", 20 * n, 20, p=0.6) for n in range(200)))[1]
    assert 0.6 < p < 1.5**4 / (1 + 1.5**4)


def test_disagreement_is_shown_and_leaves_the_label_open():
    label, _, disagreement = verdict(seen("radar", 0.99), seen("camera", 0.1))
    assert (label, disagreement) == (None, {"camera": "tug", "radar": "ferry"})


def test_sensors_that_do_not_know_do_not_add_up_to_an_answer():
    assert verdict(seen("radar", 0.9, label=None), seen("camera", 0.9, label=None))[0] is None


def says(sensor, label, others, **fields):
    return replace(
        seen(sensor, 0.5, **fields), label=label, candidates={label: 1.0} | dict.fromkeys(others.split(), 0.0)
    )


def test_models_with_no_two_labels_in_common_stand_beside_each_other():
    reports = says("radar", "tug", "ferry other"), says("camera", "Ada", "Bea other"), seen("ais", None, label="ADA")
    (contact,) = fuse(reports)
    assert sorted(one["label"] for one in contact["classes"]) == ["Ada", "tug"]
    assert (contact["name"], contact["disagreement"]) == ("ADA", False)


@pytest.mark.parametrize(
    ("image", "label", "disagreement"),
    [
        (says("camera", "tug", "tanker yacht"), None, {"camera": "tug", "radar": "tanker"}),
        (says("camera", "tanker", "tug yacht"), "tanker", {}),
        (says("camera", "yacht", "tanker tug"), "yacht", {}),
        (says("camera", "yacht", "ferry tug"), None, {}),
        (says("radar", "tug", "tanker yacht", kind="imagery"), None, {"radar hrrp": "tanker", "radar imagery": "tug"}),
    ],
)
def test_models_are_compared_on_the_labels_that_they_share(image, label, disagreement):
    (contact,) = fuse([says("radar", "tanker", "ferry tug"), image])
    (found,) = contact["classes"]
    assert (found["label"], found["disagreement"], contact["disagreement"]) == (label, disagreement, bool(disagreement))
    assert {one["label"] for one in found["candidates"]} == {"ferry", "tanker", "tug", "yacht"}


@pytest.mark.parametrize("sensors", [["radar"], ["radar", "camera", "satellite"]])
def test_nothing_is_passed_on_as_certain(sensors):
    (contact,) = fuse([says(sensor, "tug", "ferry") for sensor in sensors])
    assert {one["candidates"][0]["p"] for one in contact["classes"] + contact["evidence"]} == {0.999}


def test_blade_counts_combine_across_hydrophones_but_not_across_channels():
    reading = {"blades": 4, "candidates": [Candidate(shaft_hz=2.0, blades=4, p=0.75)]}

    def p_of_four(**other):
        (contact,) = fuse([passage("P", **reading), passage("Q", **reading, **other)])
        return contact["classes"][0]["candidates"][0]["p"]

    assert p_of_four(channel=1) == 0.8
    assert p_of_four(sensor="buoy") > 0.98


def test_probabilities_that_are_no_numbers_are_left_out():
    assert verdict(seen("radar", 0.8), seen("camera", math.nan, label=None))[:2] == ("ferry", 0.8)
