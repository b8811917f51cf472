from dataclasses import replace

import numpy as np
import pytest
from narrowband import RATE, analysed, closed, detected, rows, sound, tones
from sound import stepped

from wakeline.nodes.lofar.node import Transits, TransitsSettings
from wakeline.pipeline.conformance import assert_same, check_node
from wakeline.pipeline.messages import Gap
from wakeline.replay.simulate.transits import Swelling, Transit, random_swelling, random_transit

SHIP = Transit(closest_s=300, range_m=400, rise_db=26, tones_db=16, echoes=0)
NOON = 1.7e9


def verdicts(samples, **settings):
    return closed(detected(analysed(samples), **settings))


def test_a_ship_is_one_detection_announced_by_its_closest_approach():
    output = check_node(Transits, {}, analysed(sound(SHIP)))
    (ship,) = closed(output)
    assert (ship.state, ship.cues) == ("ended", ("tonals", "level"))
    assert ship.offset_s + ship.closest_s == pytest.approx(300, abs=15)
    first = next(detection for detection in output if detection.state == "confirmed")
    assert output[0].state == "tentative" and first.offset_s + first.duration_s < 330
    assert {detection.id for detection in output} == {ship.id}


def test_a_ship_with_no_tones_is_known_by_its_u_shapes():
    (ship,) = verdicts(sound(replace(SHIP, tones_db=-40, echoes=0.7)))
    assert (ship.state, ship.cues) == ("ended", ("level",))


def test_two_ships_in_a_row_are_two():
    found = verdicts(sound(*(replace(SHIP, range_m=200, closest_s=at) for at in (300, 700)), duration_s=900))
    assert [ship.state for ship in found] == ["ended", "ended"]
    assert [ship.offset_s + ship.closest_s for ship in found] == pytest.approx([300, 700], abs=20)


@pytest.mark.parametrize("part", [slice(0, 280 * RATE), slice(300 * RATE, None)], ids=["coming", "going"])
def test_half_a_transit_is_enough_and_has_no_closest_approach(part):
    (ship,) = verdicts(sound(SHIP)[part])
    assert (ship.state, ship.closest_s) == ("ended", None)


@pytest.mark.parametrize(
    ("clutter", "seed", "reason"),
    [("weather", 0, "no tones"), ("machinery", 0, "all at once"), ("flow", 0, "")],
)
def test_clutter_is_rejected_with_a_reason(clutter, seed, reason):
    swelling = Swelling(sound=clutter, loudest_s=300, half_s=80, rise_db=20)
    found = verdicts(sound(swelling, sounds=("hum",) * (clutter == "weather"), seed=seed))
    assert found and all(one.state == "rejected" and reason in one.reason for one in found)


def test_the_harmonics_of_one_hum_count_as_one_line():
    swell = np.exp(-((np.linspace(-2.5, 2.5, 600 * RATE)) ** 2)).astype(np.float32)
    hum = tones(600, {101.5 * order: 0.3 for order in range(1, 7)}, seed=1)
    (fish,) = verdicts(tones(600, {}) + 5 * swell * hum)
    assert fish.state == "rejected" and "one voice" in fish.reason


def test_fewer_false_passages_ask_for_more_tones():
    swell = np.exp(-((np.linspace(-2.5, 2.5, 600 * RATE)) ** 2)).astype(np.float32)
    samples = tones(600, {}) + 5 * swell * tones(600, {37: 0.2, 410: 0.2, 1530: 0.2, 943: 0.2}, seed=1)
    assert [verdicts(samples, false_per_day=allowed)[0].state for allowed in (0.2, 1e-6)] == ["ended", "rejected"]


def test_a_sound_that_stays_becomes_the_background():
    samples = tones(1500, {})
    samples[100 * RATE :] *= 4
    node = Transits(TransitsSettings())
    (step,) = closed(stepped(node, rows(samples)))
    assert step.state == "rejected" and node.at_rest()


def test_a_fresh_node_agrees_once_both_are_at_rest():
    early = rows(np.r_[sound(SHIP), sound(duration_s=720, seed=1), sound(SHIP, seed=2)])
    steady, fresh = Transits(TransitsSettings()), Transits(TransitsSettings())
    stepped(steady, early[:66]), stepped(fresh, early[36:66])
    assert not steady.at_rest()
    stepped(steady, early[66:130]), stepped(fresh, early[66:130])
    assert steady.at_rest() and fresh.at_rest()
    later = stepped(steady, early[130:])
    assert later
    assert_same(stepped(fresh, early[130:]), later)


@pytest.mark.parametrize("clock", [True, False])
def test_a_duty_cycle_is_bridged_only_by_a_clock(clock):
    messages = []
    for start_s in (0, 140, 280, 420):
        heard = rows(sound(SHIP)[start_s * RATE :][: 40 * RATE])
        messages += [replace(row, time=NOON + start_s + row.time, clock=clock) for row in heard]
        messages.append(Gap(time=NOON + start_s + 40, sensor="buoy", cause="end"))
    found = [one for one in closed(detected(messages)) if one.state == "ended"]
    assert (NOON + 280 in [one.time for one in found]) == clock
    assert all(one.duration_s <= 40 for one in found)


@pytest.mark.parametrize("seed", range(3))
def test_a_loud_random_ship_is_heard_and_random_clutter_is_not(seed):
    rng = np.random.default_rng(seed)
    ship, clutter = random_transit(rng, 300, rise_db=25, range_m=500), random_swelling(rng, 300)
    heard = [verdicts(sound(source, duration_s=420, seed=seed)) for source in (ship, clutter)]
    assert [sum(one.state == "ended" for one in found) for found in heard] == [1, 0]
