from dataclasses import replace

import matplotlib.image
import pytest
from narrowband import RATE, analysed, closed, detected, sound
from sound import ended, scene, tracked, vessel

from wakeline.jobs.plots import plot_heard, plotted
from wakeline.pipeline.messages import Record
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.transits import Swelling

VIEW_PIXELS = 550


def views(path):
    return matplotlib.image.imread(path).shape[1] // VIEW_PIXELS


def test_a_passage_gets_three_views_or_what_is_left_without_its_file_whatever_the_sensor_is_called(tmp_path):
    voyage = scene(30, vessel(duration_s=30))
    voyage.write(tmp_path / "a.wav")
    (passage,) = ended(tracked(voyage.samples()))
    for file, count in (("a.wav", 3), ("gone.wav", 1)):
        plot_heard(replace(passage, file=str(tmp_path / file), sensor="$\\frac{$ \udcff"), tmp_path / "passage.png")
        assert views(tmp_path / "passage.png") == count


@pytest.mark.parametrize("explain", [False, True])
def test_a_recording_with_no_passage_gets_an_overview_and_its_candidates_show_when_asked_for(tmp_path, explain):
    rain, path = Swelling(sound="weather", loudest_s=100, half_s=20, rise_db=20), tmp_path / "rain.wav"
    Scene(duration_s=200, rate_hz=RATE, sources=[rain]).write(path)
    (rejected,) = closed(detected(analysed(sound(rain, duration_s=200))))
    record = Record(time=0, sensor="buoy", fields=rejected.record())
    output = list(plotted([(record, replace(rejected, file=str(path)))], tmp_path, [path], explain=explain))
    assert output == [record] * explain
    assert [views(picture) for picture in tmp_path.glob("*no_passage*.png")] == [2]
    assert [views(picture) for picture in tmp_path.glob("*rejected*.png")] == [2] * explain
