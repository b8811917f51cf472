from collections import deque
from pathlib import Path

import numpy as np
import pytest
from toys import graph

from wakeline.pipeline.ring import LEAST_BYTES, RING_BYTES, Ring
from wakeline.pipeline.run import Run


@pytest.mark.parametrize("seed", range(3))
def test_what_is_put_comes_out_whole_however_late_and_whatever_was_lost_before_it(seed, tmp_path):
    rng, ring, waiting, taken_bytes = np.random.default_rng(seed), Ring(tmp_path / "ring"), deque(), 0
    noise = np.frombuffer(rng.bytes(RING_BYTES), np.uint8)
    for _ in range(300):
        arrays = [noise[rng.integers(1000) :][:size] for size in rng.integers(RING_BYTES // 5, size=rng.integers(4))]
        waiting.append((arrays, *ring.put(arrays)))
        while waiting and rng.random() < 0.55:
            arrays, end, sizes = waiting.popleft()
            if rng.random() < 0.8:
                assert ring.take(end, sizes) == [array.tobytes() for array in arrays if sizes]
                taken_bytes += sum(sizes)
    assert taken_bytes > 10 * RING_BYTES


def test_a_ring_that_lost_batches_have_filled_is_freed_by_the_next_word(tmp_path):
    ring, arrays = Ring(tmp_path / "ring"), [bytes(RING_BYTES // 4)]
    while (held := ring.put(arrays))[1]:
        pass
    ring.take(*held)
    assert ring.put(arrays)[1]


def test_an_empty_ring_takes_whatever_fits_in_it(tmp_path):
    ring = Ring(tmp_path / "ring")
    for size in (RING_BYTES // 2, RING_BYTES - 1, RING_BYTES):
        assert ring.take(*ring.put([bytes(size)])) == [bytes(size)]


@pytest.mark.linux("reads /proc")
def test_a_run_that_has_ended_holds_no_ring():
    def rings():
        maps = Path("/proc/self/maps").read_text()
        return maps.count("/dev/zero") + maps.count(".ring")

    with Run(graph(a={}, m={"inputs": ["a"]})) as run:
        during = rings()
        list(run)
    assert rings() <= during - 2


@pytest.mark.parametrize("size", [LEAST_BYTES - 1, RING_BYTES + 1])
def test_what_is_too_small_or_too_large_is_left_to_the_socket(size, tmp_path):
    assert Ring(tmp_path / "ring").put([bytes(size)]) == (0, [])
