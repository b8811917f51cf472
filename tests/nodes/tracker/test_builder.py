from dataclasses import replace

import numpy as np
from sound import demodulated, ended, only, scene, stepped, vessel

from wakeline.nodes.messages.acoustic import Detection, Passage, Tone
from wakeline.nodes.messages.evidence import Features
from wakeline.nodes.tracker.builder import LONGEST_WAIT_S
from wakeline.nodes.tracker.node import Tracker
from wakeline.nodes.tracker.settings import TrackerSettings


def heard(id, state, start_s, end_s, line_hz=None, **given):
    where = {"sensor": "buoy", "channel": 0, "clock": False, "file": "a.wav", "time": start_s, "offset_s": start_s}
    cues = ("propeller",) if line_hz else ("tonals", "level")
    return Detection(id=id, state=state, duration_s=end_s - start_s, line_hz=line_hz, cues=cues, **(where | given))


def built(*messages, **settings):
    return stepped(Tracker(TrackerSettings(**settings)), messages)


def spans(messages):
    return [(passage.id, passage.offset_s, passage.offset_s + passage.duration_s) for passage in ended(messages)]


def test_two_detectors_give_one_passage_with_what_each_knows():
    tones, rows = [Tone(hz=87.0, excess_db=14.0)], np.full((10, 4), 9, np.uint8)
    output = built(
        heard("comb", "confirmed", 100, 130, 2.5),
        heard("swell", "confirmed", 0, 200),
        heard("comb", "ended", 100, 200, 2.5, waterfall=rows),
        heard("swell", "ended", 0, 400, tones=tones, closest_s=160.0),
    )
    assert spans(output) == [("comb", 0, 400)]
    assert {passage.id for passage in output} == {"comb"}
    passage = output[-1]
    assert (passage.cues, passage.line_hz) == (("propeller", "tonals", "level"), 2.5)
    assert (passage.tones, passage.closest_s) == (tones, 160)
    assert passage.waterfall[:, 0].tolist() == 10 * [0] + 10 * [9] + 20 * [0]


def test_a_vessel_with_no_propeller_beat_has_no_comb():
    (passage,) = built(heard("swell", "ended", 0, 400))
    assert (passage.record()["line_hz"], passage.record()["cues"], passage.spectrum) == (
        None,
        ["tonals", "level"],
        None,
    )


def test_a_passage_waits_for_the_verdict_on_a_tentative_detection():
    before = heard("swell", "tentative", 0, 150), heard("comb", "ended", 100, 130, 2.5)
    assert not ended(built(*before))
    assert spans(built(*before, heard("swell", "ended", 0, 400))) == [("comb", 0, 400)]
    assert spans(built(*before, heard("swell", "rejected", 0, 400))) == [("comb", 100, 130)]
    assert spans(built(*before, heard("swell", "tentative", 0, 131 + LONGEST_WAIT_S))) == [("comb", 100, 130)]


def test_unrelated_combs_within_one_swell_are_two_vessels_and_one_comb_heard_twice_is_one():
    def count(second_hz):
        combs = heard("a", "ended", 50, 100, 2.5), heard("b", "ended", 250, 300, second_hz)
        return len(ended(built(heard("swell", "confirmed", 0, 400), *combs, heard("swell", "ended", 0, 400))))

    assert (count(3.4), count(10.0)) == (2, 1)


def test_one_long_comb_does_not_swallow_every_transit():
    swells = heard("a", "ended", 100, 400), heard("b", "ended", 900, 1200)
    output = built(heard("comb", "confirmed", 0, 1500, 2.5), *swells, heard("comb", "ended", 0, 1500, 2.5))
    assert spans(output) == [("b", 900, 1200), ("comb", 0, 1500)]


def test_channels_are_kept_apart_and_the_end_of_a_run_ends_every_passage():
    tracker, swell = Tracker(TrackerSettings()), heard("a", "confirmed", 0, 100)
    stepped(tracker, [swell, replace(swell, id="b", channel=1)])
    assert spans(tracker.finish()) == [("a", 0, 100), ("b", 0, 100)]


def test_rejected_candidates_are_results_only_on_request():
    rain = heard("swell", "rejected", 0, 400, reason="no tones")
    assert not built(rain)
    assert [message.record()["reason"] for message in built(rain, explain=True)] == ["no tones"]


def test_features_carry_the_id_of_the_passage_that_their_comb_joined():
    output = built(heard("swell", "confirmed", 0, 20), *demodulated(scene(40, vessel(duration_s=40)).samples()))
    assert {passage.id for passage in only(Passage, output)} == {it.track for it in only(Features, output)} == {"swell"}
