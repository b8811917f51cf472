import numpy as np
import pytest
from narrowband import RATE, rows, tones
from scipy import signal

from wakeline.nodes.lofar.lines import find_lines, risen


def pitches(lines):
    return sorted(round(line.hz) for line in lines)


def test_noise_has_hardly_any_lines():
    noise = rows(tones(600, {}))
    assert sum(len(find_lines(noise[at : at + count])) for count in (1, 3, 12) for at in range(0, 60, count)) < 8


def test_faint_lines_are_followed_through_a_doppler_shift():
    wanted = [611, 905, 1210, 1650]
    assert pitches(find_lines(rows(tones(120, dict.fromkeys(wanted, 0.05), drift=-9e-5)))) == wanted


def test_the_peaks_of_a_rough_spectrum_are_no_lines():
    rng = np.random.default_rng(1)
    echoes = np.r_[1, np.zeros(RATE - 1)] + np.isin(np.arange(RATE), rng.integers(RATE, size=30)) * 0.2
    assert len(find_lines(rows(signal.fftconvolve(tones(120, {}), echoes, "same").astype(np.float32)))) <= 1


def test_a_call_that_is_repeated_is_no_line():
    samples = tones(120, {})
    for start_s in (10, 50, 90):
        samples[start_s * RATE :][: 10 * RATE] = tones(10, {43: 3}, seed=start_s)
    assert not find_lines(rows(samples))


def test_a_steady_line_has_not_risen_though_the_noise_has():
    quiet = rows(tones(60, {180: 0.3}))
    loud = find_lines(rows(3 * tones(60, {180: 0.1, 333: 0.1}, seed=1)))
    assert pitches(loud) == [180, 333]
    assert [line.hz for line in risen(loud, quiet, 4)] == pytest.approx([333], abs=0.2)
