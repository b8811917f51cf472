import numpy as np
import pytest
from sound import RATE, ended, envelopes, only, scene, tracked, vessel

from wakeline.formats.audio import read_header, read_samples
from wakeline.jobs.blades.trials import is_of, passages_in
from wakeline.nodes.messages.acoustic import Detection, Place
from wakeline.nodes.tracker.search import HISTORY, search, threshold
from wakeline.nodes.tracker.segments import Segment, encode, whiten
from wakeline.replay.simulate.sea import SOUNDS


def heard(path):
    header = read_header(path)
    return ended(tracked(np.concatenate(list(read_samples(header))), header.rate_hz))


@pytest.mark.parametrize("sound", SOUNDS)
@pytest.mark.parametrize("seed", [0, 1])
def test_the_sea_s_other_sounds_are_no_vessel(sound, seed):
    assert not passages_in(scene(50, sounds=[sound], seed=seed, rate_hz=32_000))


@pytest.mark.parametrize("sound", SOUNDS)
def test_a_vessel_is_still_found_beside_them(sound):
    passing = vessel(3.3, 5, duration_s=40)
    (passage,) = passages_in(scene(40, passing, sounds=[sound], seed=2, rate_hz=32_000))
    assert is_of(passage, passing)


def test_loud_echoing_clicks_leave_no_line_at_the_limiter_s_own_pace():
    assert not passages_in(scene(120, sounds=["clicks", "shrimp", "waves"], seed=4009414232, rate_hz=32_000))


@pytest.mark.parametrize(("sound", "reason"), [("clicks", "clicks"), ("tones", "tones"), ("sonar", "pings")])
def test_a_rejected_candidate_is_told_on_request_with_what_it_is(sound, reason):
    rejected = only(Detection, tracked(scene(30, sounds=[sound], rate_hz=32_000).samples(), 32_000, explain=True))
    strongest = max(rejected, key=lambda detection: detection.score)
    assert (strongest.state, strongest.reason) == ("rejected", reason)
    assert strongest.p < 0.5


def test_a_clipping_recorder_changes_no_verdict():
    clipped = scene(30, vessel(duration_s=30), gain_db=38)
    assert np.mean(np.abs(clipped.samples()) == 1) > 0.1
    assert [passage.blades for passage in passages_in(clipped)] == [4]


@pytest.mark.parametrize(("suffix", "rate_hz"), [(".mp4", 48_000), (".ts", 44_100), (".mp3", 44_100), (".mp4", 32_000)])
def test_a_codec_s_frames_are_no_vessel(tmp_path, suffix, rate_hz):
    path = tmp_path / f"sea{suffix}"
    scene(40, sounds=["shrimp"], rate_hz=rate_hz).write(path)
    assert not heard(path)


def test_a_few_seconds_of_pulsing_is_no_vessel():
    call = vessel(9, 3, start_s=18, duration_s=4, snr_db=10, depth=0.8, approach_db=0)
    assert not passages_in(scene(60, call))


def test_noise_passes_the_threshold_no_more_often_than_the_user_allows():
    """An hour, at a rate high enough to count. Too seldom would be a fault too: range thrown away."""
    rng, (envelope,), segments, scores = np.random.default_rng(0), envelopes(scene(5).samples()), [], []
    for _ in range(360):
        envelope.modulation = (25 * rng.standard_normal((12, 6000), np.float32)).astype(np.int8)
        place = Place(stream_s=0, time=0, file=None, offset_s=0)
        segments = [
            *segments[1 - HISTORY :],
            Segment(place=place, duration_s=10, weight=1, codes=encode(whiten([envelope])[0])),
        ]
        scores.append(search(segments, 0).score)
        assert search(segments, scores[-1] - 0.01).score == scores[-1]  # the quick bound passes over nothing
    allowed = 40  # the propeller's half
    assert allowed / 8 < np.sum(np.array(scores) > threshold(2 * 24 * allowed)) <= allowed


@pytest.mark.parametrize("fill", [0, np.nan])
@pytest.mark.parametrize(("period_s", "share"), [(1, 0.2), (0.4, 0.05), (0.1, 0.25), (0.5, 0.6), (0.021, 0.1)])
def test_regular_dropouts_are_no_vessel(fill, period_s, share):
    samples = scene(40).samples()
    samples[np.arange(len(samples)) / RATE / period_s % 1 < share] = fill
    assert not ended(tracked(samples))


def test_a_calibration_tone_is_no_vessel():
    tone = np.sin(2 * np.pi * 1190 * np.arange(30 * RATE) / RATE)
    assert not ended(tracked((30_000 * tone).astype(np.int16)))


@pytest.mark.realdata
def test_real_hum_and_codec_lines_are_no_passage(real_data):
    paths = sorted((real_data / "recorders/orcasound_hum").glob("*.ts"))
    assert paths
    for passage in (passage for path in paths for passage in heard(path)):
        multiples = passage.line_hz / np.array([46.875, 50, 60])
        assert np.abs(multiples / np.maximum(np.rint(multiples), 1) - 1).min() > 0.02


@pytest.mark.realdata
@pytest.mark.parametrize("word", ["_wind_", "_rain_", "spermwhale", "HWsong"])
def test_real_weather_and_whales_are_no_passage(real_data, word):
    paths = sorted((real_data / "audio").glob(f"*{word}*"))
    assert paths
    assert not any(heard(path) for path in paths)


@pytest.mark.realdata
@pytest.mark.parametrize(("frames", "every"), [(256, 25), (128, 20), (480, 20), (736, 50)])
def test_steady_loss_in_a_real_buzz_is_no_passage(real_data, frames, every):
    paths = sorted((real_data / "recorders/orcasound_hum").glob("*.ts"))
    samples = np.concatenate([block[:, 0] for path in paths for block in read_samples(read_header(path))])
    packets = samples[: len(samples) // frames * frames].astype(np.float32).reshape(-1, frames)
    packets[7::every] = np.nan
    assert not ended(tracked(packets.ravel(), 48_000))
