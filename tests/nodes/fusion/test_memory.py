from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from results import NOON, passage
from scenery import SENSORS, evidence, fuse, latest, place, tracks, voyage

from wakeline.nodes.fusion import memory
from wakeline.nodes.fusion.node import Fusion, FusionSettings
from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.messages import Watermark

starts, lengths = st.integers(0, 40).map(lambda n: 25 * n), st.integers(0, 30).map(lambda n: 20 * n)
names = st.sampled_from("123")


@st.composite
def visits(draw):
    start_s, length_s, name = draw(starts), draw(lengths), draw(names)
    p, north_m = draw(st.sampled_from([None, 0.2, 0.9])), draw(st.sampled_from([0, 90, 700, 5000]))
    sensor = draw(st.sampled_from(["pier", "buoy", "far", "radar", "ais", "camera"]))
    if sensor in ("pier", "buoy", "far"):
        heard = passage(f"{sensor}{name}{start_s}", start_s, length_s, sensor=sensor, channel=draw(st.integers(0, 1)))
        named = evidence(sensor, heard.id, start_s, 30, p=p, kind="identify")
        return [replace(heard, state="open", duration_s=length_s / 2), heard, named]
    if draw(st.booleans()):
        return [evidence(sensor, name, start_s + t, 40, p=p, details={"t": t}) for t in range(0, 100, 10)]
    return voyage(sensor, name, start_s, start_s + length_s, north_m=north_m, p=p, every_s=70, details={"n": north_m})


scenes = st.lists(visits(), max_size=8).map(lambda found: [message for visit in found for message in visit])


def ends(message):
    return message.time + message.duration_s


@settings(max_examples=100)
@given(scenes, st.randoms(use_true_random=True))
def test_contacts_do_not_depend_on_arrival_order_or_on_repeats(scene, random):
    shuffled = random.sample(scene * 2, 2 * len(scene))
    assert fuse(shuffled) == fuse(sorted(scene, key=ends)) == fuse(scene[::-1], updates=True)


@given(scenes)
def test_every_track_is_listed_and_no_contact_holds_two_vessels_of_ais(scene):
    found = fuse(scene)
    listed = {(one["sensor"], one["track"]) for contact in found for one in contact["evidence"]}
    assert listed == {(message.sensor, getattr(message, "track", None) or message.id) for message in scene}
    assert all(len({one["track"] for one in contact["evidence"] if one["kind"] == "ais"}) <= 1 for contact in found)


@given(scenes, st.randoms(use_true_random=True))
def test_a_restart_from_saved_state_changes_no_output(scene, random):
    def outputs(restarts):
        node, found = Fusion(FusionSettings(sensors=SENSORS, updates=True)), []
        for message in scene:
            found += node.step(message)
            if restarts and random.random() < 0.3:
                saved, node = dumps(node.state), Fusion(node.settings)
                node.state = loads(saved)
        return [one.fields for one in [*found, *node.finish()]]

    assert outputs(restarts=True) == outputs(restarts=False)


def test_a_silent_sensor_holds_nothing_up_and_its_late_report_revises_the_contact():
    node = Fusion(FusionSettings(sensors=SENSORS))

    def feed(messages, until_s):
        marks = [Watermark(time=NOON + t, sensor="radar") for t in range(until_s - 500, until_s, 10)]
        return [out for message in [*messages, *marks] for out in node.step(message)]

    (first,) = feed(voyage("radar", "R", 0, 600), 1100)
    assert first.fields["state"] == "ended"
    (revised,) = latest(feed([passage("P", 10, 580)], 1700))
    assert (revised["id"], tracks([revised])) == (first.fields["id"], ["P R"])
    outputs = feed(voyage("radar", "R2", 0, 600, north_m=700), 2300)
    assert (tracks(latest(outputs)), tracks(latest(outputs), "unassigned")) == (["R", "R2"], ["P"])


def test_a_sensor_that_reports_in_late_bursts_does_not_end_a_contact_early():
    seen, reported = voyage("radar", "R", 0, 1800), voyage("ais", "A", 0, 1800)
    node = Fusion(FusionSettings())
    bursts = [*seen[:25], *reported[:20], *seen[25:45], *reported[20:40], *seen[45:], *reported[40:]]
    assert not [out for message in bursts for out in node.step(message)]
    assert tracks(latest(node.finish())) == ["A R"]


def busy_harbour(hours):
    """Vessels that overlap without end, a ship that stays moored, and a dredger that never stops."""
    for t in range(0, hours * 3600, 1800):
        yield from voyage("radar", str(t % 9000), t, t + 2100, speed=1, north_m=t % 3600 / 3, every_s=350, p=0.9)
        yield passage(f"P{t}", t, 2100)
        yield from (evidence("ais", "moored", t + s, position=place(0, -1500)) for s in range(0, 1800, 360))
        yield passage("dredger", 0, t, sensor="far", state="open", stationary=True)


def test_state_stops_growing_and_forgetting_changes_no_contact(monkeypatch):
    scene = sorted(busy_harbour(72), key=ends)
    monkeypatch.setattr(memory, "KEPT_TRACKS", 0)
    monkeypatch.setattr(memory, "REFRESH_S", 900)
    monkeypatch.setattr(memory, "SLOWEST_REFRESH_S", 1800)
    node, outputs, sizes = Fusion(FusionSettings(sensors=SENSORS, gap_s=2000)), [], []
    for number, message in enumerate(scene):
        outputs += node.step(message)
        if number % 20 == 0:
            sizes.append(len(dumps(node.state)))
    third = len(sizes) // 3
    assert max(sizes[-third:]) < 1.05 * max(sizes[:third])
    monkeypatch.setattr(memory, "REFRESH_S", 1e9)
    monkeypatch.setattr(memory, "SLOWEST_REFRESH_S", 1e9)
    assert latest([*outputs, *node.finish()]) == fuse(scene, gap_s=2000, memory_s=1e9)


@pytest.mark.parametrize("sensor", ["camera", "radar"])
def test_one_report_with_a_wild_time_spoils_no_other(sensor):
    seen = voyage("radar", "R", 0, 600)
    node = Fusion(FusionSettings(sensors=SENSORS))
    later = [Watermark(time=NOON + t, sensor="radar") for t in range(600, 1200, 10)]
    messages = [*seen[:9], evidence(sensor, "wild", 2e9), *seen[9:], passage("P", 0, 600), *later]
    assert tracks(latest([out for message in messages for out in node.step(message)])) == ["P R", "wild"]


def test_a_flood_of_tracks_at_one_moment_is_reported_and_let_go(monkeypatch):
    monkeypatch.setattr(memory, "MOST_TRAILS", 50)
    monkeypatch.setattr(memory, "KEPT_TRACKS", 10)
    node = Fusion(FusionSettings())
    outputs = [out for n in range(300) for out in node.step(evidence("camera", str(n), 0))]
    assert len(node.state["trails"]) <= 50
    assert len(latest([*outputs, *node.finish()])) == 300
