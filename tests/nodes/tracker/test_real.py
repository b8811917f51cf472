"""The headline figures of docs/accuracy.md, on the first minute of every real clip."""

import csv

import numpy as np
import pytest
from scipy import signal
from sound import ended, tracked

from wakeline.formats.audio import read_header, read_samples

pytestmark = pytest.mark.realdata


def clips(real_data):
    for folder in real_data / "audio", real_data / "sea":
        for row in csv.DictReader((folder / "labels.csv").read_text("utf-8").splitlines()):
            if row["kind"] != "uncertain":
                header = read_header(folder / row["file"])
                blocks = read_samples(header, stop=min(60 * header.rate_hz, header.frames))
                samples = np.concatenate(list(blocks))[:, 0].astype(np.float32)
                yield "vessel" in row["kind"], samples[np.isfinite(samples)], header.rate_hz


def in_a_stream(samples, rate_hz, rng):
    """Anywhere on the grid, amid noise that has the clip's own spectrum and is 15 dB down."""
    start = int(rng.uniform(10, 20) * rate_hz)
    # Welch's median spectrum, for which `signal.welch` takes ten times as long.
    power = np.median(signal.spectrogram(samples, window="hann", nperseg=256, noverlap=128)[2], axis=1) / np.log(2)
    taps = signal.firwin2(255, np.linspace(0, 1, len(power)), np.sqrt(power / 2)).astype(np.float32)
    stream = 10 ** (-15 / 20) * signal.oaconvolve(rng.standard_normal(len(samples) + 30 * rate_hz, np.float32), taps)
    stream[start : start + len(samples)] += samples - samples.mean()
    return stream


@pytest.mark.parametrize("streamed", [False, True], ids=["alone", "in a stream"])
def test_real_vessels_are_heard_once_and_other_sounds_hardly_ever(real_data, streamed):
    rng, counts = np.random.default_rng(0), {True: [], False: []}
    for is_vessel, samples, rate_hz in clips(real_data):
        if not (streamed and is_vessel and len(samples) < 10 * rate_hz):
            sound = in_a_stream(samples, rate_hz, rng) if streamed else samples
            counts[is_vessel].append(len(ended(tracked(sound, rate_hz))))
    vessels, others = np.array(counts[True]), np.array(counts[False])
    assert np.mean(vessels > 0) >= 0.88
    assert np.sum(vessels > 1) <= 1
    assert np.mean(others > 0) <= 0.015
