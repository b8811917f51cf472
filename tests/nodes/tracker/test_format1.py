"""`format1.state.xz` is the state of release 0.2.0's tracker, 25 s into the scene below. Never make it again."""

import lzma
from pathlib import Path

import numpy as np
import pytest
from sound import demodulated, ended, only, scene, stepped

from wakeline.nodes.messages.acoustic import Effort
from wakeline.nodes.tracker.node import Tracker
from wakeline.nodes.tracker.settings import TrackerSettings
from wakeline.pipeline.codec import loads
from wakeline.replay.simulate.propellers import Propeller
from wakeline.replay.simulate.vessels import Vessel

VESSEL = Vessel(propeller=Propeller(2.5, 4, np.array([0.5, 0.3, 0.3, 1], complex)), snr_db=12, depth=0.4)


@pytest.mark.parametrize("until_s", [25, 90])
def test_a_passage_that_the_old_tracker_opened_goes_on_under_its_id(until_s):
    tracker = Tracker(TrackerSettings())
    tracker.state = loads(lzma.decompress(Path(__file__).with_name("format1.state.xz").read_bytes()))
    output = stepped(tracker, demodulated(scene(until_s, VESSEL, rate_hz=8000).samples(), 8000)[5:])
    (passage,) = ended(output)
    assert (passage.id, passage.offset_s, passage.cues) == ("2fa4271a092168af", 0, ("propeller",))
    assert passage.duration_s == pytest.approx(min(until_s, 60), abs=2)
    assert sum(effort.duration_s for effort in only(Effort, output)) == until_s
