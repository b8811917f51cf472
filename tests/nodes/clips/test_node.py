from dataclasses import replace

import numpy as np
import pytest
import soundfile
from PIL import Image

from wakeline.nodes.clips.node import Clips, ClipsSettings
from wakeline.nodes.clips.picture import LEFT, TOP, WIDTH
from wakeline.nodes.messages.acoustic import Audio, Passage
from wakeline.pipeline.codec import dumps
from wakeline.pipeline.conformance import check_node

RATE = 8000
SOUND = np.random.default_rng(0).integers(-9000, 9000, (60 * RATE, 2), np.int16)
WATERFALL = np.zeros((20, 4000), np.uint8)
WATERFALL[:, 1001] = 60


def audio(start_s, end_s, block_s=1.0, sound=SOUND, origin_s=0):
    step, channels = round(block_s * RATE), tuple(range(sound.shape[1]))
    return [
        Audio(
            time=at / RATE,
            sensor="pier",
            samples=sound[at : at + step],
            rate_hz=RATE,
            first=at - origin_s * RATE,
            channels=channels,
        )
        for at in range(start_s * RATE, end_s * RATE, step)
    ]


def passage(start_s, end_s, state="open", score=10.0, **fields):
    defaults = {"id": "pier/../1", "channel": 1, "file": None, "offset_s": start_s, "line_hz": 2.0, "clock": False}
    return Passage(
        time=start_s, sensor="pier", duration_s=end_s - start_s, state=state, score=score, **defaults | fields
    )


def run(folder, messages, **settings):
    node = Clips(ClipsSettings(folder=folder / "clips", **settings))
    return [made for message in messages for made in node.step(message)]


def clip(folder, ended):
    return soundfile.read(folder / ended.findings["clip"], dtype="int16")[0]


def crossing(block_s=1.0):
    ended = passage(4, 50, "ended", 20, waterfall=WATERFALL, waterfall_hz=200.0, findings={"level_db": 1})
    return [
        *audio(0, 20, block_s),
        passage(4, 20),
        *audio(20, 36, block_s),
        passage(4, 32, score=20),
        *audio(36, 60, block_s),
        passage(4, 48, score=21),
        ended,
    ]


def test_it_conforms():
    check_node(Clips, lambda folder: {"folder": folder / "clips"}, crossing(), crossing(0.25))


@pytest.mark.parametrize("block_s", [0.1, 4])
def test_the_clip_is_from_when_the_passage_was_clearest(block_s, tmp_path):
    ended = run(tmp_path, crossing(block_s))[-1]
    np.testing.assert_array_equal(clip(tmp_path, ended), SOUND[22 * RATE : 32 * RATE, 1])
    assert ended.findings["level_db"] == 1
    assert sorted(f"clips/{path.name}" for path in (tmp_path / "clips").iterdir()) == [
        ended.findings["waterfall"],
        ended.findings["clip"],
    ]


def test_a_line_one_column_wide_shows_at_its_frequency(tmp_path):
    picture = np.array(Image.open(tmp_path / run(tmp_path, crossing())[-1].findings["waterfall"]))
    assert np.flatnonzero(picture[TOP + 50, LEFT : LEFT + WIDTH]).tolist() == [WIDTH // 4]


def test_a_passage_that_is_first_told_at_its_end_has_a_clip(tmp_path):
    (ended,) = run(tmp_path, [*audio(0, 5), passage(0, 5, "ended")])
    np.testing.assert_array_equal(clip(tmp_path, ended), SOUND[: 5 * RATE, 1])


def test_with_no_room_for_the_past_the_clip_follows_and_stops_at_a_gap(tmp_path):
    messages = [*audio(0, 20), passage(4, 20), *audio(20, 23), *audio(30, 40, origin_s=30), passage(4, 23, "ended")]
    np.testing.assert_array_equal(
        clip(tmp_path, run(tmp_path, messages, memory_mb=0.1)[-1]), SOUND[20 * RATE : 23 * RATE, 1]
    )


def test_a_thousand_passages_at_once_stay_within_memory_and_take_turns(tmp_path):
    sound = np.broadcast_to(SOUND[:, :1], (len(SOUND), 1000))
    node = Clips(ClipsSettings(folder=tmp_path, clip_s=1, memory_mb=0.5))
    for block in audio(0, 7, sound=sound):
        list(node.step(block))
        for channel in range(1000):
            list(node.step(passage(0, block.time + 1, id=str(channel), channel=channel, score=1)))
        assert len(dumps(node.state)) < 500_000
    assert len(list(tmp_path.iterdir())) == 3 * 15


def test_the_oldest_files_go_at_the_cap_also_after_a_restart_and_others_stay(tmp_path):
    (tmp_path / "clips").mkdir()
    (tmp_path / "clips" / "mine.wav").write_bytes(bytes(10**6))
    ended = [run(tmp_path, [*audio(0, 5), passage(0, 5, "ended", id=str(n))], disk_mb=0.2)[0] for n in range(4)]
    assert len(list((tmp_path / "clips").iterdir())) == 3
    assert (tmp_path / ended[-1].findings["clip"]).exists() and (tmp_path / "clips" / "mine.wav").exists()


def test_with_no_audio_input_the_clip_is_cut_from_the_file(tmp_path):
    soundfile.write(tmp_path / "a.flac", SOUND, RATE)
    ended = passage(10, 50, "ended", file=str(tmp_path / "a.flac"))
    found, gone = run(tmp_path, [ended, replace(ended, file=str(tmp_path / "gone.wav"))])
    np.testing.assert_array_equal(clip(tmp_path, found), SOUND[25 * RATE : 35 * RATE, 1])
    assert gone.findings["clip"] is None


def test_a_passage_with_no_propeller_at_a_low_rate_gets_its_closest_approach_and_no_waterfall(tmp_path):
    soundfile.write(tmp_path / "a.wav", SOUND, 1000)
    heard = {"cues": ("tonals",), "line_hz": None, "closest_s": 300.0, "file": str(tmp_path / "a.wav")}
    (found,) = run(tmp_path, [passage(10, 400, "ended", **heard)])
    samples, rate_hz = soundfile.read(tmp_path / found.findings["clip"], dtype="int16")
    np.testing.assert_array_equal(samples, SOUND[305_000:315_000, 1])
    assert (rate_hz, found.findings["waterfall"]) == (1000, None)
