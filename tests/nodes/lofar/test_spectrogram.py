import numpy as np
import pytest

from wakeline.nodes.lofar.spectrogram import spectrogram


def test_every_short_ping_shows_at_its_time_and_pitch():
    samples = np.random.default_rng(0).standard_normal(10 * 48_000)
    for second in range(10):
        samples[second * 48_000 + 24_500 :][:96] += 30 * np.sin(2 * np.pi * 12_000 / 48_000 * np.arange(96))
    picture = spectrogram(samples, 48_000)
    seconds = np.array_split(picture.levels[:, 12_000 * picture.levels.shape[1] // int(picture.high_hz)], 10)
    assert all(second.max() > np.median(second) + 4 * 12 for second in seconds)


@pytest.mark.parametrize("samples", [np.zeros(0), np.zeros(9000, np.int16), np.full(100, np.nan)])
def test_no_sound_gives_a_blank_picture(samples):
    assert not spectrogram(samples, 8000).levels.any()
