import numpy as np
import pytest
from narrowband import analysed, rows, tones
from sound import blocks, stepped

from wakeline.nodes.lofar.lines import find_lines, gram_db
from wakeline.nodes.lofar.node import Lofar
from wakeline.pipeline.conformance import assert_same, check_node
from wakeline.pipeline.node import Settings


def test_the_node_conforms_whatever_the_blocks():
    samples = (3000 * np.stack([tones(24, {90: 1}, 44_100, seed) for seed in (0, 1)], 1)).astype(np.int16)
    streams = [blocks(samples, 44_100, size) for size in (220_500, None, 9973)]
    output = check_node(Lofar, {}, *streams)
    assert [(row.time, row.channel, row.duration_s) for row in output[:-1]][3:] == [(10, 1, 10), (20, 0, 4), (20, 1, 4)]


def test_a_fresh_start_on_the_grid_agrees():
    samples = tones(30, {90: 1}, 48_000)
    assert_same(analysed(samples, 48_000, first=480_000), analysed(samples, 48_000)[1:])


def test_a_block_that_does_not_follow_breaks_the_stream():
    first, _, third, end = blocks(tones(30, {}), 4000, 40_000)
    output = stepped(Lofar(Settings()), [first, third, end])
    assert [getattr(message, "cause", message.time) for message in output] == [0, "broken stream", 20, "end"]


@pytest.mark.parametrize("rate_hz", [1000, 2000, 8000, 11_025, 22_050, 48_000, 52_734, 192_000])
def test_tones_are_measured_at_every_rate_beside_dc(rate_hz):
    size = 60 / np.sqrt(rate_hz)
    wanted = [hz for hz in (12.3, 87.65, 411.1, 1900.4) if hz < 0.45 * rate_hz]
    lines = find_lines(rows(tones(10, dict.fromkeys(wanted, size), rate_hz) + np.float32(0.3), rate_hz))
    assert sorted(line.hz for line in lines if line.excess_db > 10) == pytest.approx(wanted, abs=0.12)


@pytest.mark.parametrize("hz", [4100, 5500, 6500, 11_500, 23_000])
def test_a_tone_above_the_band_is_30_db_down(hz):
    inside, outside = (gram_db(rows(tones(10, {pitch: 50}, 48_000), 48_000)).max() for pitch in (500, hz))
    assert outside < inside - 29.5


def test_a_blast_of_50_db_hardly_raises_the_row():
    samples = tones(10, {})
    calm = rows(samples)[0].octaves_db
    samples[9000:11_000] *= 300
    assert rows(samples)[0].octaves_db == pytest.approx(calm, abs=3)


@pytest.mark.parametrize("value", [0, 0.25, np.nan, np.inf, 3e38])
def test_what_is_no_sound_gives_no_row(value):
    samples = tones(40, {})
    samples[40_000:80_000] = samples[90_000] = value
    found = rows(samples)
    assert [row.time for row in found] == [0, 20, 30]
    assert found[1].octaves_db == pytest.approx(found[0].octaves_db, abs=2)
