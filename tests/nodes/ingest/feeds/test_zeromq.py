from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import zmq

from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.codec import encode
from wakeline.pipeline.messages import Gap, Watermark


@pytest.fixture
def sender():
    context = zmq.Context()

    def bind(kind):
        socket = context.socket(kind)
        return socket, socket.bind_to_random_port("tcp://127.0.0.1")

    yield bind
    context.destroy(linger=0)


def test_bare_samples_in_messages_of_any_length_arrive_whole(sender, sound, listen):
    socket, port = sender(zmq.PUSH)
    feed = listen(source=f"zmq+pull://127.0.0.1:{port}", rate_hz=8000, channels=2, format="f32le")
    feed.until(lambda feed: feed.of(Watermark))
    floats = (sound / 2**15).astype(np.float32)
    for part in np.split(floats.ravel(), [1, 4, 4, 1001, 20_000]):
        socket.send(part.tobytes())
    np.testing.assert_array_equal(feed.until(lambda feed: feed.frames == len(sound)).samples, floats)


def test_our_messages_keep_their_times_and_a_lost_one_is_a_gap_and_bad_ones_are_refused(sender, sound, listen):
    socket, port = sender(zmq.XPUB)
    feed = listen(source=f"zmq://127.0.0.1:{port}", sensor="pier").until(lambda feed: feed.of(Watermark))
    socket.recv()
    first, _, third = (
        Audio(time=100.0 + 2 * n, sensor="x", samples=sound, rate_hz=8000, first=n * 16_000, channels=(4, 7))
        for n in range(3)
    )
    wrong = [{"channels": (0,)}, {"rate_hz": 0}, {"samples": sound.astype(float)}, {"first": "1"}, {"offset_s": None}]
    for frames in [encode(first), [b"junk"], *(encode(replace(first, **fields)) for fields in wrong), encode(third)]:
        socket.send_multipart(frames)
    feed.told("refused").until(lambda feed: len(feed.of(Audio)) == 2)
    assert [(it.time, it.first, it.channels, it.sensor) for it in feed.of(Audio)] == [
        (100, 0, (4, 7), "pier"),
        (104, 0, (4, 7), "pier"),
    ]
    assert [(gap.cause, gap.time, gap.duration_s) for gap in feed.of(Gap)] == [("dropped", 102, 2)]


def test_the_sender_in_the_manual_is_heard(listen):
    page = (Path(__file__).parents[4] / "docs" / "formats.md").read_text()
    *opening, sending = page.split("```python")[1].split("```")[0].replace(":5555", ":*").splitlines()
    exec("\n".join(opening), names := {})
    with names["socket"] as socket:
        feed = listen(source=socket.last_endpoint.decode().replace("tcp", "zmq+pull"))
        feed.until(lambda feed: feed.of(Watermark))
        exec(sending, names)
        assert feed.until(lambda feed: feed.frames).samples.shape == (48_000, 1)


def test_a_publisher_of_bare_samples_is_said_to_have_unknown_losses(sender, sound, listen):
    socket, port = sender(zmq.XPUB)
    feed = listen(source=f"zmq://127.0.0.1:{port}", rate_hz=8000, channels=2, format="s16le")
    feed.until(lambda feed: feed.of(Watermark))
    socket.recv()
    socket.send(sound.tobytes())
    assert feed.told("losses cannot be known").frames == len(sound)
