from itertools import pairwise
from pathlib import Path

import pytest
from archives import NOON, RATE, cut, noise, record, write

from wakeline.nodes.ingest.node import AudioFiles
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.conformance import check_source
from wakeline.pipeline.messages import Gap, Notice


@pytest.mark.parametrize("block_s", [None, 0.7])
def test_it_conforms_and_plays_each_stream_in_order(tmp_path, block_s):
    cut(tmp_path, noise(300), [0, 140, 141, 300])
    data = (spoilt := record(tmp_path, noise(10), 400, extension="flac")).read_bytes()
    spoilt.write_bytes(data[:50000] + bytes(999) + data[50999:])
    write(tmp_path / "clip.wav", noise(2, channels=2))
    (tmp_path / "empty.wav").touch()

    output = check_source(AudioFiles, {"paths": [tmp_path], "block_s": block_s})

    blocks = [it for it in output if isinstance(it, Audio) and NOON <= it.time < NOON + 300]
    assert all(b.first == a.first + len(a.samples) for a, b in pairwise(blocks))
    assert all(abs(block.time - NOON - block.first / RATE) < 1e-6 for block in blocks)
    assert [it.cause for it in output if isinstance(it, Gap)] == ["end", "gap", "end", "end"]
    assert [Path(it.place) for it in output if isinstance(it, Notice)] == [tmp_path / "empty.wav", spoilt]
