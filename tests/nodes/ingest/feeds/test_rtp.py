import socket
import struct

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.formats.receiving import Break, Note
from wakeline.formats.sockets import Datagram
from wakeline.nodes.ingest.feeds.rtp import RtpReader, is_rtp
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.transport import Block
from wakeline.nodes.messages.acoustic import sample_scale

RAW = {"rate_hz": 8000, "channels": 2}


def packets(sound, frames=160, number=65_500, timestamp=2**32 - 900, kind=96, source=7):
    """As L16. Both counters wrap."""
    return [
        struct.pack(">BBHII", 0x80, kind, (number + n) % 2**16, (timestamp + n * frames) % 2**32, source)
        + part.astype(">i2").tobytes()
        for n, part in enumerate(np.split(sound, len(sound) // frames))
    ]


def read(sent, **settings):
    reader = RtpReader(FeedSettings(source="rtp://:0", **settings))
    events = [event for data in sent for event in reader.add(Datagram(data, ("", 0), 0), 0.0)]
    return [*events, *reader.flush()]


def joined(blocks):
    return np.concatenate([it.samples * sample_scale(it.samples) for it in blocks if hasattr(it, "samples")])


@pytest.mark.parametrize("scheme", ["rtp", "udp"])
@pytest.mark.parametrize("codec", ["pcm_s16be", "pcm_s24be"])
def test_rtp_from_ffmpeg_arrives_whole_and_without_its_headers(scheme, codec, ffmpeg, wav, sound, listen):
    feed = listen(source=f"{scheme}://:0", **RAW)
    target = f"rtp://127.0.0.1:{feed.port()}?localaddr=127.0.0.1&rtcpport={feed.port()}"
    ffmpeg("-i", wav, "-c:a", codec, "-rtpflags", "skip_rtcp", "-f", "rtp", target)
    feed.until(lambda feed: feed.frames >= len(sound))
    np.testing.assert_array_equal(joined(feed.heard), sound / 2**15)


def test_lost_packets_are_missing_samples_and_their_share_is_told(sound, listen):
    feed = listen(source="udp://:0", **RAW)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", feed.port()))
        for number, packet in enumerate(packets(sound)):
            if number % 20 != 1:
                sender.send(packet)
    feed.told("5.0% of the sound is missing")
    expected = (sound / 2**15).reshape(100, 160, 2)
    expected[1::20] = np.nan
    np.testing.assert_array_equal(joined(feed.heard), expected.reshape(-1, 2))
    assert (feed.causes, feed.troubles) == ([], [("loss", "warning")])


@given(st.integers(0, 10**6))
def test_packets_that_are_swapped_doubled_or_lost_leave_each_sample_in_its_place(sound, seed):
    rng, sent = np.random.default_rng(seed), packets(sound)
    lost = set(rng.choice(range(4, 99), 5))
    copies = [n for n in range(100) if n not in lost for _ in range(rng.choice([1, 1, 1, 2]))]
    order = sorted(copies, key=lambda n: n + rng.uniform(0, 3) * (n > 3))
    expected = (sound / 2**15).reshape(100, 160, 2)
    expected[list(lost)] = np.nan
    np.testing.assert_array_equal(joined(read([sent[n] for n in order], **RAW)), expected.reshape(-1, 2))


def test_a_long_loss_is_a_gap_of_its_length_and_a_new_source_a_new_stream(sound):
    sent = packets(sound)
    events = read([*sent[:10], *sent[85:], *packets(sound, number=3, source=8)], **RAW)
    assert [it for it in events if isinstance(it, Break)] == [Break("missing", 1.5), Break("new stream")]
    assert len(joined(events)) == 125 * 160


def test_contributors_extensions_padding_and_control_packets_are_no_sound(sound):
    more = b"CSRC" + b"\xbe\xde\0\1abcd"
    sent = [b"\xb1" + data[1:12] + more + data[12:] + b"\0\0\0\4" for data in packets(sound)]
    sent.insert(5, b"\x80\xc8" + bytes(26))
    np.testing.assert_array_equal(joined(read(sent, **RAW)), sound / 2**15)


def test_a_static_payload_type_says_its_own_layout(sound):
    block = next(it for it in read(packets(sound, kind=10)) if isinstance(it, Block))
    assert (block.rate_hz, block.samples.shape[1]) == (44_100, 2)


@pytest.mark.parametrize(
    ("kind", "settings", "cause"),
    [(0, RAW, "not L16 or L24"), (96, {"channels": 2}, "--rate"), (96, {"rate_hz": 8000}, "--channels")],
)
def test_packets_of_unknown_layout_give_the_mend_and_no_sound(kind, settings, cause, sound):
    events = read(packets(sound, kind=kind), **settings)
    assert events and all(isinstance(event, Note) and cause in event.text for event in events)


@given(st.integers(0, 10**6), st.sampled_from(["u1", "<i2", ">i2"]))
def test_near_silence_that_looks_like_a_header_is_not_taken_for_rtp(seed, sample_type):
    level = {"u1": 128, "<i2": 130, ">i2": -32_000}[sample_type]
    samples = np.random.default_rng(seed).integers(level, level + 2, (8, 200)).astype(sample_type)
    assert not any(is_rtp([row.tobytes() for row in samples[:count]]) for count in range(1, 9))
