import io
import tempfile

import msgpack
import numpy as np
import pytest
import soundfile
from fuzzing import damaged, fuzz, swapped

from wakeline.formats.audio import check_rate
from wakeline.formats.network import Lost
from wakeline.formats.receiving import Break, Note
from wakeline.formats.times import iso_utc
from wakeline.nodes.ingest.feeds.raw import Bytes
from wakeline.nodes.ingest.feeds.settings import MOST_CHANNELS, FeedSettings
from wakeline.nodes.ingest.feeds.timeline import Timeline
from wakeline.nodes.ingest.feeds.transport import Block, FeedState
from wakeline.nodes.ingest.feeds.zeromq import ZeroMq
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.codec import encode
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap
from wakeline.pipeline.system.streams import Input

NOON = 1714564800
ODD = [None, True, -1, 0, 7, 2**52, 2**64 - 1, 5.9e10, 1e308, np.nan, "", "x", b"", [], {}, "<f4", ">i2", "Gap"]
ODD += [{b"$": "int", "hex": "f" * 5000}, {b"$": "tuple", "items": [[]]}]


def assert_sound(events):
    """The events give blocks as `Audio` promises them, and only times that can be printed."""
    timeline = Timeline(FeedState(), "buoy", 30, NOON)
    for event in events:
        if isinstance(event, Block):
            check_rate(event.rate_hz, "the feed")
            assert event.samples.dtype in ("i2", "i4", "f4") and 0 < event.samples.shape[1] <= MOST_CHANNELS
        if isinstance(event, Block | Break):
            for message in timeline.add(event, None) if isinstance(event, Block) else timeline.end(event):
                assert iso_utc(message.time) and iso_utc(timeline.state.time)


@pytest.mark.parametrize("container", ["WAV", "FLAC", "OGG"])
def test_a_damaged_header_in_a_pipe_is_refused_or_gives_sound(container, sound):
    forms = {
        "WAV": [("WAV", "PCM_16"), ("WAVEX", "PCM_24"), ("RF64", "FLOAT"), ("WAV", "ULAW")],
        "FLAC": [("FLAC", "PCM_16")],
        "OGG": [("OGG", "VORBIS")],
    }
    files = [io.BytesIO() for _ in forms[container]]
    for file, (form, subtype) in zip(files, forms[container], strict=True):
        soundfile.write(file, sound[:400], 8000, subtype, format=form)
    settings = FeedSettings(source="-")

    def parse(data):
        with tempfile.TemporaryFile(buffering=0) as file:
            file.write(data)
            file.seek(0)
            assert_sound(Bytes(Input(file.fileno()), None).events(settings))

    cases = 400 if container == "WAV" else 80
    fuzz(lambda rng: damaged(rng.choice(files).getvalue(), rng, 130), parse, (InputError, Lost), cases)


def test_a_damaged_message_among_good_ones_is_refused_or_gives_sound(sound):
    first, second = (
        Audio(time=NOON + n / 100, sensor="a", samples=sound[:80], rate_hz=8000, first=80 * n, channels=(0, 1))
        for n in range(2)
    )
    headers = [encode(message)[0] for message in (second, second, Gap(time=NOON, sensor="a", cause="end"))]
    feed = ZeroMq(FeedSettings(source="zmq://127.0.0.1:0"))

    def make(rng):
        header = rng.choice(headers)
        return damaged(header, rng) if rng.random() < 0.3 else msgpack.packb(swapped(msgpack.unpackb(header), rng, ODD))

    def parse(header):
        sent = [encode(first), [header, sound[:80].tobytes()], encode(second)]
        feed._last = None
        events = [event for frames in sent for event in feed._events(frames)]
        assert_sound(events)
        if any(isinstance(event, Note) for event in events):
            raise InputError("refused")

    fuzz(make, parse, InputError, 1500)
