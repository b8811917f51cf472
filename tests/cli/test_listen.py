import json
import socket
import subprocess

import numpy as np
import pytest
import soundfile
from toys import OWN_GROUP, interrupt
from warm import WAKELINE

from wakeline.nodes.messages.acoustic import Audio
from wakeline.nodes.store import Store
from wakeline.pipeline.system import FORKS
from wakeline.replay.recording import Part
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

NOON = 1714564800
RAW = ["--rate", "16000", "--start", "2024-05-01T12:00:00Z"]


@pytest.fixture(scope="module")
def sound():
    vessel = random_vessel(np.random.default_rng(1), shaft_hz=3.0, blades=4, duration_s=48, snr_db=12, depth=0.4)
    return (Scene(duration_s=48, rate_hz=16_000, vessels=[vessel]).samples() * 2**15).astype(np.int16)


def test_a_pipe_gives_the_passage_with_its_clip_its_waterfall_and_its_vessel(sound, wakeline, tmp_path):
    sound.tofile(tmp_path / "raw")
    (tmp_path / "ais.csv").write_text(f"mmsi,time,lat,lon,sog,cog,name\n211000001,{NOON + 20},54.01,10,8,90,ANNA\n")
    out, ais = tmp_path / "out", ["--ais", tmp_path / "ais.csv", "--position", "54,10"]
    with (tmp_path / "raw").open() as raw:
        done = wakeline("listen", "-", *RAW, *ais, "--json", "--out", out, stdin=raw)
    (passage,) = (record for record in map(json.loads, done.stdout.splitlines()) if record["type"] == "passage")
    assert (passage["sensor"], passage["start"][:16]) == ("stdin", "2024-05-01T12:00")
    assert passage["candidates"][0]["shaft_hz"] == pytest.approx(3.0, rel=0.02)
    assert (passage["ais"]["name"], passage["ais"]["range_m"]) == ("ANNA", 1113)
    assert soundfile.read(out / passage["clip"], dtype="int16")[0].tobytes() in sound.tobytes()
    assert (out / passage["waterfall"]).read_bytes().startswith(b"\x89PNG")


def test_a_passage_is_announced_while_under_way_and_ctrl_c_ends_it(sound, tmp_path):
    words = [*WAKELINE, "listen", "tcp://:0?listen", *RAW, "--timeout", "300", "--out", tmp_path]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **OWN_GROUP) as process:
        try:
            port = int(next(line for line in process.stderr if "listening" in line).split()[-1])
            with socket.create_connection(("127.0.0.1", port)) as sender:
                sender.sendall(sound)
                next(line for line in process.stderr if "under way" in line)
                interrupt(process)
                table = process.communicate()[0].splitlines()
        finally:
            process.kill()
    assert (process.returncode, table[1].split()[1], table[-1]) == (0, "ended", "1 passage.")
    with Store(tmp_path) as store:
        assert [passage["state"] for passage in store.passages()] == ["ended"]
        assert [one["time"] for one in store.effort()] == [NOON]


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["udp://0.0.0.0:5000", "--rate", "48000"], "allow"),
        (["nowhere"], "no feed"),
        ([__file__], "analyze"),
        (["-", "--rate", "9"], "wakeline: --rate: should be"),
    ],
)
def test_a_source_that_cannot_work_gets_one_line(words, cause, wakeline):
    (line,) = wakeline("listen", *words, status=1).stderr.splitlines()
    assert cause in line


def test_a_recorded_feed_replays_by_the_times_of_its_sound_and_into_no_other_store(sound, wakeline, tmp_path):
    sound.tofile(tmp_path / "raw")
    (tmp_path / "sensors.toml").write_text('["*"]\nclock_error_s = [60, 60]\n[pier]\nchannels = [0]')
    live, night, words = tmp_path / "live", tmp_path / "night.mcap", ["--sensors", tmp_path / "sensors.toml"]
    with (tmp_path / "raw").open() as raw:
        assert (
            "no table for this feed"
            in wakeline("listen", "-", *RAW, *words, "--out", live, "--record", night, stdin=raw).stderr
        )
    (line,) = wakeline(
        "replay", night, "--from", "10", "--to", "2024-05-01T11:59:30", "--out", tmp_path / "a"
    ).stdout.splitlines()
    assert "start=2024-05-01T11:59:00" in line and 30 <= float(line.split("duration_s=")[1].split()[0]) <= 35
    assert "another run" in wakeline("replay", night, "--out", live, status=1).stderr


def test_two_runs_in_one_recording_replay_into_one_store_with_no_word_of_a_change(sound, wakeline, tmp_path):
    sound.tofile(tmp_path / "raw")
    for start in (NOON, NOON + 600):
        with (tmp_path / "raw").open() as raw:
            wakeline("listen", "-", "--rate", 16_000, "--start", start, "--record", tmp_path / "n.mcap", stdin=raw)
    assert wakeline("replay", tmp_path / "n.mcap", "--out", tmp_path / "out").stderr == ""
    with Store(tmp_path / "out") as store:
        assert len(list(store.passages())) == 2


@pytest.mark.parametrize("command", ["listen", "replay"])
def test_an_error_before_the_run_is_a_line_of_the_json_log(command, wakeline):
    assert json.loads(wakeline(command, "nowhere", "--log", "json", status=1).stderr)["level"] == "error"


def test_a_piped_recording_rotates_by_its_own_time_and_the_cap_keeps_its_end(sound, wakeline, tmp_path):
    np.tile(sound, 10).tofile(tmp_path / "raw")
    cap = ["--record", tmp_path / "n.mcap", "--record-minutes", 1, "--record-gb", 0.007]
    with (tmp_path / "raw").open() as raw:
        wakeline("listen", "-", *RAW, *cap, stdin=raw)
    parts = [Part.open(path) for path in sorted(tmp_path.glob("n.*.mcap"))]
    kept = [it for part in parts for _, ticks in part.chunks() for tick in ticks for it in tick.messages]
    samples = np.concatenate([audio.samples[:, 0] for audio in kept if isinstance(audio, Audio)])
    assert 5e6 < samples.nbytes < sum(part.path.stat().st_size for part in parts) <= 7e6
    np.testing.assert_array_equal(samples, np.tile(sound, 10)[-len(samples) :])
    assert all(len({(time - NOON) // 60 for time, _ in part.times()}) <= 1 for part in parts)


@pytest.mark.skipif(not FORKS, reason="it limits the size of files, and fresh workers share memory through one")
def test_a_full_disk_under_a_recording_is_a_clear_error_and_what_was_written_plays(sound, wakeline, tmp_path):
    import resource

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (3 << 20, 3 << 20))

    np.tile(sound, 4).tofile(tmp_path / "raw")
    with (tmp_path / "raw").open() as raw:
        words = "listen", "-", *RAW, "--record", tmp_path / "n.mcap"
        error = wakeline(*words, stdin=raw, preexec_fn=small_disk, status=1).stderr.splitlines()[-1]
    assert "n.mcap: the recording cannot be written: File too large. Free some space" in error
    assert max(time for time, _ in Part.open(tmp_path / "n.mcap").times()) >= NOON + 55


def test_a_piped_recording_with_no_start_has_no_clock_and_a_second_one_does_not_replace_it(sound, wakeline, tmp_path):
    for repeats in (1, 2):
        np.tile(sound, repeats).tofile(tmp_path / "raw")
        with (tmp_path / "raw").open() as raw:
            assert "no clock" in wakeline("listen", "-", "--rate", 16_000, "--out", tmp_path / "out", stdin=raw).stderr
    with Store(tmp_path / "out") as store:
        assert [(it["start"], it["offset_s"] < 5) for it in store.passages()] == [(None, True)] * 2
        assert sum(it["duration_s"] for it in store.effort()) == pytest.approx(3 * 48)
