import numpy as np
import pytest
from narrowband import RATE, rows, tones
from sound import stepped

from wakeline.nodes.lofar.node import Tones
from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.pipeline.conformance import check_node
from wakeline.pipeline.node import Settings


def passage(start_s, duration_s, state="ended"):
    where = {"sensor": "buoy", "channel": 0, "clock": False, "file": "a.wav", "offset_s": start_s}
    return Passage(time=start_s, duration_s=duration_s, id="a", state=state, line_hz=2.5, **where)


def effort(until_s):
    return Effort(time=until_s - 60, sensor="buoy", channel=0, clock=False, duration_s=60)


def test_a_passage_gets_its_own_tones_its_closest_approach_and_its_picture():
    swell = np.exp(-(((np.arange(400 * RATE) / RATE - 250) / 50) ** 2)).astype(np.float32)
    samples = tones(400, {77: 0.5}) + 4 * swell * tones(400, {31.4: 0.2, 412.3: 0.6}, seed=1)
    *_, signed = check_node(Tones, {}, [*rows(samples), passage(150, 60, "open"), passage(150, 200)])
    assert [tone.hz for tone in signed.tones] == pytest.approx([412.3, 31.4], abs=0.15)
    assert signed.closest_s == pytest.approx(100, abs=5)
    picture = signed.pictures["lofar"]
    row, column = np.unravel_index(picture.levels.argmax(), picture.levels.shape)
    assert picture.levels.shape == (20, 500) and row in (8, 9, 10, 11)
    assert np.geomspace(picture.low_hz, picture.high_hz, 501)[column] == pytest.approx(412, rel=0.02)


def test_a_short_clip_has_tones_but_not_the_mains_and_no_closest_approach():
    (signed,) = stepped(Tones(Settings()), [*rows(tones(6, {93: 0.5, 60: 1, 150: 1})), passage(0, 6)])
    assert [round(tone.hz) for tone in signed.tones] == [93]
    assert signed.closest_s is None and signed.pictures["lofar"].levels.shape == (1, 500)


def test_a_passage_with_no_rows_passes_unchanged():
    alone = passage(0, 3)
    assert stepped(Tones(Settings()), [alone]) == [alone]


def test_a_long_passage_keeps_a_bounded_picture_of_all_of_it():
    node, heard = Tones(Settings()), rows(tones(3000, {93: 0.5}, 1000), 1000)
    for minute in range(1, 51):
        stepped(node, [*heard[6 * minute - 6 : 6 * minute], passage(0, 60 * minute, "open"), effort(60 * minute)])
    gram = node.state["buoy"][0]
    assert len(gram.rows) == 60 and len(gram.passages["a"].rows) <= 96 and not node.at_rest()
    (signed,) = stepped(node, [passage(0, 3000)])
    assert signed.pictures["lofar"].levels.max(1).min() > 4 * 10 and node.at_rest()


def test_a_passage_whose_start_moves_earlier_gains_those_rows():
    swell = np.exp(-(((np.arange(300 * RATE) / RATE - 100) / 40) ** 2)).astype(np.float32)
    heard = rows(tones(300, {}) + 4 * swell * tones(300, {412.3: 0.3}, seed=1))
    late, grown, whole = stepped(
        Tones(Settings()), [*heard, passage(200, 80, "open"), passage(200, 100, "open"), passage(20, 280, "open")]
    )
    assert not late.tones and [round(tone.hz) for tone in whole.tones] == [412]
    assert [len(one.pictures["lofar"].levels) for one in (late, grown, whole)] == [8, 10, 28]
