import socket
import subprocess
import threading
import time

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from toys import IN_USE

from wakeline.formats.receiving import Break
from wakeline.nodes.ingest.feeds.backlog import Backlog
from wakeline.nodes.ingest.feeds.pcm import Pcm
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap, Notice

RAW = {"rate_hz": 8000, "channels": 2}


def level(samples):
    return samples / {"int16": 2**15, "int32": 2**31, "float32": 1}[samples.dtype.name]


@pytest.mark.parametrize("format", ["u8", "s16be", "s24le", "s24be", "s32le", "f32le"])
def test_raw_formats_from_ffmpeg_arrive_whole_through_a_pipe(format, ffmpeg, wav, sound, stdin, listen):
    stdin(ffmpeg("-i", wav, "-f", format, "-", stdout=subprocess.PIPE).stdout.fileno())
    feed = listen(source="-", format=format, start="2024-05-01 12:00:00", **RAW).to_the_end()
    np.testing.assert_allclose(level(feed.samples), level(sound), atol=2**-7 if format == "u8" else 0)
    assert feed.of(Audio)[0].time == 1714564800
    assert [(gap.cause, gap.time) for gap in feed.of(Gap)] == [("end", 1714564802)]


@pytest.mark.parametrize(
    ("format", "codec"), [("flac", "flac"), *(("wav", f"pcm_{it}le") for it in ["s16", "s24", "s32", "f32", "f64"])]
)
def test_a_header_in_the_pipe_gives_the_rate_and_channels(format, codec, ffmpeg, wav, sound, stdin, listen):
    stdin(ffmpeg("-i", wav, "-c:a", codec, "-f", format, "-", stdout=subprocess.PIPE).stdout.fileno())
    feed = listen(source="-").to_the_end()
    np.testing.assert_array_equal(level(feed.samples), level(sound))
    assert feed.of(Audio)[0].rate_hz == 8000


def test_a_pipe_waits_for_a_full_buffer_and_loses_nothing(sound, pipe, listen):
    many = np.tile(sound, (40, 1))

    def write():
        with pipe:
            pipe.write(many.tobytes() + b"x")

    threading.Thread(target=write).start()
    feed = listen(source="-", buffer_s=0.1, **RAW).to_the_end()
    np.testing.assert_array_equal(feed.samples, many)
    assert feed.causes == ["end"]
    assert "1 bytes into a frame" in feed.of(Notice)[-1].text


@pytest.mark.parametrize("header", [False, True])
def test_the_next_worker_goes_on_in_a_pipe_from_the_last_ones_state(header, sound, wav, pipe, listen, tmp_path):
    settings = {"source": "-", "scratch": tmp_path / "spool"} | ({} if header else RAW)
    pipe.write(wav.read_bytes()[: -sound.nbytes] * header + sound.tobytes()[:802])
    first = listen(**settings).until(lambda feed: feed.frames)
    first.node.close()
    first.node._receiver.join()
    with pipe:
        pipe.write(sound.tobytes()[802:4000])
    second = listen(state=first.node.state, **settings).to_the_end()
    np.testing.assert_array_equal(np.concatenate([first.samples, second.samples]), sound[:1000])
    assert (second.causes, second.of(Audio)[0].first) == (["end"], first.frames)


def test_a_pipe_that_cannot_be_taken_up_says_which_can(pipe, listen, tmp_path):
    (tmp_path / "spool").mkdir()
    (tmp_path / "spool" / "0").write_bytes(b"fLaC")
    with pytest.raises(InputError, match=r"flac cannot be taken up part way\. Raw or PCM WAV can"):
        listen(source="-", scratch=tmp_path / "spool").to_the_end()


def test_the_spool_keeps_what_two_checkpoints_need_and_no_more(sound, pipe, listen, tmp_path, monkeypatch):
    monkeypatch.setattr("wakeline.nodes.ingest.feeds.spool.FILE_BYTES", 1000)
    feed = listen(source="-", scratch=tmp_path / "spool", **RAW)
    for frames in (800, 1600, 2400):
        pipe.write(sound[frames - 800 : frames].tobytes())
        feed.until(lambda feed, frames=frames: feed.frames == frames).node.flush()
    assert min(int(path.name) for path in (tmp_path / "spool").iterdir()) == 1600 * 4 // 1000


@pytest.mark.parametrize(
    ("data", "cause"), [(b"", "before any sound"), (bytes(99), "rate"), (b"fLaC" + bytes(99), "flac")]
)
def test_a_pipe_with_nothing_usable_is_a_clear_error(data, cause, tmp_path, stdin, listen):
    (tmp_path / "bytes").write_bytes(data)
    with (tmp_path / "bytes").open() as file:
        stdin(file.fileno())
    with pytest.raises(InputError, match=f"stdin: .*{cause}"):
        listen(source="-").to_the_end()


@given(st.lists(st.integers(1, 3000), min_size=1, max_size=30))
def test_bytes_cut_anywhere_give_the_same_samples(sizes):
    data = np.random.default_rng(0).bytes(sum(sizes))
    pcm, ends = Pcm(FeedSettings(source="-", rate_hz=8000, channels=3)), np.cumsum(sizes)
    blocks = [block for size, end in zip(sizes, ends, strict=True) for block in pcm.add(data[end - size : end])]
    assert b"".join(block.samples.tobytes() for block in blocks + pcm.flush()) == data[: len(data) // 6 * 6]


def test_a_tcp_sender_that_comes_back_leaves_a_gap_of_the_missing_time(ffmpeg, wav, sound, listen):
    feed = listen(source="tcp://:0?listen", **RAW)
    for count in (1, 2):
        ffmpeg("-i", wav, "-t", "0.01", "-f", "s16le", f"tcp://127.0.0.1:{feed.port()}")
        feed.until(lambda feed, count=count: feed.frames == 80 * count and isinstance(feed.heard[-1], Gap))
    np.testing.assert_array_equal(feed.samples, np.tile(sound[:80], (2, 1)))
    (before, after), (noticed, measured, _) = feed.of(Audio), feed.of(Gap)
    assert noticed.time == measured.time == pytest.approx(before.time + 0.01, abs=1e-5)
    assert after.time == pytest.approx(measured.time + measured.duration_s, abs=1e-5)
    assert (after.first, measured.cause) == (0, "disconnected")


def test_a_tcp_server_that_stays_connected_and_silent_is_called_again(sound, listen):
    with socket.create_server(("127.0.0.1", 0)) as server:
        feed = listen(source=f"tcp://127.0.0.1:{server.getsockname()[1]}", timeout_s=0.6, **RAW)
        held = []

        def serve():
            for _ in range(2):
                held.append(server.accept()[0])
                held[-1].sendall(sound[:800].tobytes())

        threading.Thread(target=serve, daemon=True).start()
        feed.until(lambda feed: feed.frames == 1600)
    assert feed.causes[0] == "silent"
    assert [audio.first for audio in feed.of(Audio)].count(0) == 2
    for connection in held:
        connection.close()


def test_udp_from_ffmpeg_arrives_whole(ffmpeg, wav, sound, listen):
    feed = listen(source="udp://:0", **RAW)
    ffmpeg("-i", wav, "-f", "s16le", f"udp://127.0.0.1:{feed.port()}")
    np.testing.assert_array_equal(feed.until(lambda feed: feed.frames == len(sound)).samples, sound)


def test_udp_that_overflows_the_buffer_is_dropped_and_counted(sound, listen):
    feed = listen(source="udp://:0", buffer_s=0.2, **RAW)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", feed.port()))
        for part in np.split(sound, 10):
            sender.send(part.tobytes())
        sender.send(b"odd")
        backlog = feed.node._backlog
        with backlog._changed:
            backlog._changed.wait_for(lambda: any("whole frames" in getattr(e, "text", "") for e in backlog._events))
    feed.told("whole frames").told("not keeping up")
    assert (feed.frames, feed.of(Gap)[0].cause, feed.of(Gap)[0].dropped) == (1600, "dropped", 9)
    assert feed.of(Gap)[0].duration_s == pytest.approx(1.8)


def test_breaks_do_not_pile_up_while_the_graph_is_busy():
    backlog = Backlog(1, 1000)
    for event in [*[Break("bad datagram")] * 100, *[Break("missing", 1.0)] * 2]:
        backlog.put(event)
    assert [event.cause for event in iter(lambda: backlog.get(0), None)] == ["bad datagram", "missing", "missing"]


@pytest.mark.parametrize(("source", "kind"), [("udp://:0", socket.SOCK_DGRAM), ("tcp://:0?listen", socket.SOCK_STREAM)])
@pytest.mark.linux("sends from a second loopback address")
def test_only_allowed_senders_are_heard(source, kind, sound, listen):
    feed = listen(source=source, allow=["127.0.0.2"], **RAW)
    for address, part in (("127.0.0.1", sound[:200]), ("127.0.0.2", sound[200:400])):
        with socket.socket(type=kind) as sender:
            sender.bind((address, 0))
            sender.connect(("127.0.0.1", feed.port()))
            sender.send(part.tobytes())
    feed.told("refused 127.0.0.1").until(lambda feed: feed.frames == 200)
    np.testing.assert_array_equal(feed.samples, sound[200:400])


def test_a_port_in_use_is_a_clear_error(listen):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match=f"cannot listen.*{IN_USE}"):
        listen(source=f"tcp://:{taken.getsockname()[1]}?listen", **RAW).port()


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"source": "udp://0.0.0.0:5000", **RAW}, "allow"),
        ({"source": "tcp://[::]:5000?listen", **RAW}, "allow"),
        ({"source": "udp://:5000"}, "rate"),
        ({"source": "tcp://buoy"}, "HOST:PORT"),
        ({"source": "tcp://127.0..1:5000"}, "no host name"),
        ({"source": "zmq://buoy:5000", "rate_hz": 48000}, "f32le"),
        ({"source": "ftp://buoy/sound"}, "no feed"),
        ({}, "either"),
    ],
)
def test_settings_that_cannot_work_are_refused_with_the_mend(settings, cause):
    with pytest.raises(ValidationError, match=cause):
        FeedSettings(**settings)


def test_only_the_chosen_channels_go_on(sound, tmp_path, stdin, listen):
    sound.tofile(tmp_path / "raw")
    with (tmp_path / "raw").open() as file:
        stdin(file.fileno())
    feed = listen(source="-", use=[1], **RAW).to_the_end()
    np.testing.assert_array_equal(feed.samples, sound[:, 1:])
    assert feed.of(Audio)[0].channels == (1,)


def test_each_outage_is_a_trouble_from_the_last_sound_until_the_next(sound, listen):
    feed = listen(source="udp://:0", timeout_s=0.5, **RAW)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", feed.port()))
        for count in (1, 2, 3):
            feed.until(lambda feed, count=count: feed.troubles.count(("quiet", "warning")) == count)
            sent = time.time()
            sender.send(bytes(3200))
            feed.until(lambda feed, count=count: feed.frames == 800 * count)
            heard = time.time()
    feed.until(lambda feed: len(feed.troubles) == 7)
    assert feed.troubles == [("quiet", "warning"), ("quiet", "info")] * 3 + [("quiet", "warning")]
    assert sent <= [notice for notice in feed.of(Notice) if notice.trouble][-1].time <= heard + 0.1


def test_a_quiet_pipe_is_a_trouble_too(sound, pipe, listen):
    feed = listen(source="-", timeout_s=0.2, **RAW).until(lambda feed: feed.troubles)
    pipe.write(sound[:800].tobytes())
    assert feed.until(lambda feed: feed.frames).troubles == [("quiet", "warning"), ("quiet", "info")]


@pytest.mark.parametrize(("step_s", "cause"), [(-86_400, "clock set back"), (500, "clock set forward")])
def test_a_feed_follows_this_machines_clock_when_it_is_set(step_s, cause, listen, monkeypatch):
    feed, true_time = listen(source="udp://:0", timeout_s=60, **RAW), time.time
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", feed.port()))
        sender.send(bytes(3200))
        feed.until(lambda feed: feed.frames)
        monkeypatch.setattr(time, "time", lambda: true_time() + step_s)
        sent = time.time()
        sender.send(bytes(3200))
    before, after = feed.until(lambda feed: feed.frames == 1600).told("clock was set").of(Audio)
    assert sent - 0.1 <= after.time <= time.time()
    assert (set(feed.causes), feed.of(Gap)[0].time) == ({cause}, pytest.approx(before.time + 0.1, abs=1e-3))


def test_a_live_pipes_opening_burst_is_dated_back_from_its_arrival(sound, pipe, listen):
    feed = listen(source="-", **RAW).until(lambda feed: feed.heard)
    sent = time.time()
    pipe.write(sound[:12_000].tobytes())
    first = feed.until(lambda feed: feed.frames).of(Audio)[0]
    assert first.clock and sent - 1.5 <= first.time <= time.time() - 1.5
