import socket
import time

import av
import numpy as np
import pytest
from sound import RATE, ended, scene, tracked, vessel

from wakeline.formats.audio import decode_container
from wakeline.formats.receiving import Note
from wakeline.formats.sockets import Datagram
from wakeline.nodes.ingest.feeds.losses import RawReader
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.transport import Block
from wakeline.nodes.messages.acoustic import Audio, sample_scale


def joined(blocks):
    return np.concatenate([it.samples[:, 0] * np.float32(sample_scale(it.samples)) for it in blocks])


def through_a_network(samples, lost, *, rate_hz=RATE, frames=256, burst_s=0.0, pace=1.0, jitter_s=0.001):
    """What the reader makes of datagrams, where `lost` says of each number whether it never comes."""
    parts = (samples[: len(samples) // frames * frames] * 2**15).astype(np.int16).reshape(-1, frames)
    sent = np.arange(1, len(parts) + 1) * frames / rate_hz / pace
    sent = np.ceil(sent / burst_s) * burst_s if burst_s else sent
    arrived = np.maximum.accumulate(sent + np.random.default_rng(0).exponential(jitter_s, len(sent)))
    reader, events = RawReader(FeedSettings(source="udp://:0", rate_hz=rate_hz)), []
    for number in np.flatnonzero(~lost(np.arange(len(parts)))):
        events += reader.add(Datagram(parts[number].tobytes(), ("", 0), 0), arrived[number])
    events += reader.flush()
    return joined(it for it in events if isinstance(it, Block)), [it for it in events if isinstance(it, Note)]


def at_random(share):
    return lambda numbers: np.random.default_rng(1).random(len(numbers)) < share


def every(count):
    return lambda numbers: numbers % count == 7


@pytest.fixture(scope="module")
def ship():
    return scene(100, vessel(3.0, duration_s=100, snr_db=6, depth=0.3)).samples().ravel()


@pytest.mark.parametrize(
    ("lost", "burst_s"), [(at_random(0.02), 0), (at_random(0.05), 0.1), (at_random(0.12), 0), (every(25), 0.1)]
)
def test_one_vessel_stays_one_at_its_true_rate(ship, lost, burst_s):
    samples, notes = through_a_network(ship, lost, burst_s=burst_s)
    assert len(samples) == pytest.approx(len(ship), abs=0.1 * RATE)
    (passage,) = ended(tracked(samples))
    assert passage.line_hz / round(passage.line_hz / 3) == pytest.approx(3, rel=0.003)
    assert [note.trouble for note in notes] == ["loss"]


@pytest.mark.parametrize(
    "sender", [{"jitter_s": 0.03}, {"burst_s": 0.4}, {"pace": 0.9995}, {"pace": 0.97, "jitter_s": 1e-4}, {"pace": 0.5}]
)
def test_jitter_bursts_drift_and_a_slow_sender_are_no_loss(ship, sender):
    samples, notes = through_a_network(ship, at_random(0), **sender)
    assert (len(samples), notes) == (len(ship), [])


def test_a_loss_that_is_over_is_told_so(ship):
    _, notes = through_a_network(ship, lambda numbers: every(20)(numbers) & (numbers < 1200))
    assert [note.level for note in notes if note.trouble == "loss"][-1] == "info"


def test_in_a_hum_each_loss_is_put_back_just_where_it_was():
    hum = 0.3 * np.sin(2 * np.pi * 50 * np.arange(30 * RATE) / RATE) + np.random.default_rng(0).normal(
        0, 1e-3, 30 * RATE
    )
    samples, _ = through_a_network(hum, every(25), burst_s=0.2)
    late = samples[-20 * RATE :]
    assert np.isnan(late).mean() == pytest.approx(0.04, abs=0.002)
    assert np.nanmax(np.abs(np.diff(late))) < 0.02
    phase = np.angle(np.nansum((late * np.exp(-2j * np.pi * 50 * np.arange(len(late)) / RATE)).reshape(20, -1), 1))
    assert np.ptp(np.unwrap(phase)) < 0.05


@pytest.mark.realdata
@pytest.mark.parametrize(("frames", "count"), [(256, 25), (480, 20), (736, 50)])
def test_steady_loss_in_a_real_buzz_invents_no_vessel(frames, count, real_data):
    parts = []
    for path in sorted((real_data / "recorders" / "orcasound_hum").iterdir()):
        with av.open(path) as container:
            parts += [chunk.samples[:, 0] for chunk in decode_container(container)]
    samples, _ = through_a_network(np.concatenate(parts), every(count), rate_hz=48_000, frames=frames, burst_s=0.02)
    assert not ended(tracked(samples, 48_000))


def test_datagrams_that_a_real_sender_leaves_out_are_measured_with_no_gap(ship, listen):
    feed = listen(source="udp://:0", rate_hz=RATE)
    parts = (ship[: 6 * RATE] * 2**15).astype(np.int16).reshape(-1, 320)
    with socket.socket(type=socket.SOCK_DGRAM) as sender:
        sender.connect(("127.0.0.1", feed.port()))
        began = time.monotonic()
        for number in np.flatnonzero(~every(20)(np.arange(len(parts)))):
            time.sleep(max(began + number / 50 - time.monotonic(), 0))
            sender.send(parts[number].tobytes())
    feed.told("of the sound is missing")
    assert (feed.causes, np.isnan(joined(feed.of(Audio))).mean()) == ([], pytest.approx(0.05, abs=0.015))
