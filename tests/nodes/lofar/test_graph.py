import pytest
import soundfile
from narrowband import RATE, sound
from sound import scene, vessel

from wakeline.jobs.acoustic import Analysis, acoustic_nodes
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Record
from wakeline.pipeline.run import Run
from wakeline.replay.simulate.transits import Transit

SHIP = Transit(closest_s=150, range_m=200, rise_db=26, tones_db=16, echoes=0)


def passages(path, **source):
    with Run(Graph({"nodes": acoustic_nodes({"paths": [path], **source}, Analysis())}), direct=True) as run:
        return [one.fields for one in run if isinstance(one, Record) and one.fields["type"] == "passage"]


def test_a_ship_with_no_beat_is_a_passage_at_a_low_rate(tmp_path):
    soundfile.write(tmp_path / "a.wav", sound(SHIP, duration_s=300), RATE)
    (ship,) = passages(tmp_path / "a.wav")
    assert (ship["cues"], ship["line_hz"], ship["candidates"]) == (["tonals", "level"], None, [])
    assert ship["offset_s"] + ship["closest_s"] == pytest.approx(150, abs=10)
    assert len(ship["tones"]) >= 3 and ship["level_db"] is not None


def test_a_ship_heard_by_every_cue_is_one_passage_whatever_the_blocks(tmp_path):
    scene(300, vessel(start_s=100, duration_s=100, snr_db=15), sources=[SHIP]).write(tmp_path / "a.wav")
    (ship,) = passages(tmp_path / "a.wav", block_s=60)
    assert ship["cues"] == ["propeller", "tonals", "level"] and ship["offset_s"] < 100
    assert passages(tmp_path / "a.wav", block_s=1) == [ship]
