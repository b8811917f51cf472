"""`format_1.tar.xz` is what release 0.1.0 recorded, in two files, and printed. It is never made again.

It ran the acoustic graph on ten seconds of a simulated vessel, rounded to three levels so that they pack small.
"""

import json
import math
import tarfile
import zlib
from pathlib import Path

import pytest
from fuzzing import damaged, fuzz, swapped
from mcap.data_stream import RecordBuilder
from mcap.records import Metadata

from wakeline.jobs.playback import open_parts, playbacks, start_time
from wakeline.pipeline.conformance import assert_same
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.run import Run
from wakeline.replay.recording import Part, Writer
from wakeline.replay.series import series

ODD = [None, True, -1, 0, 10**400, 1e308, math.nan, "", "x", "a\0.b", "audio", [], [[]], [1], {}, {"a.b": []}]


@pytest.fixture(scope="module")
def format_1(tmp_path_factory):
    folder = tmp_path_factory.mktemp("format_1")
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())
    return folder


def test_a_recording_of_format_1_opens_whole(format_1):
    first, second = parts = open_parts([format_1 / "pier.mcap"])
    assert [(part.facts["format"], part.whole) for part in parts] == [(1, True)] * 2
    *sound, gap, file = (it for part in parts for _, ticks in part.chunks() for tick in ticks for it in tick.messages)
    assert [(audio.time - 1714564800, audio.first) for audio in sound] == [(n, 8000 * n) for n in range(10)]
    assert zlib.crc32(b"".join(audio.samples.tobytes() for audio in sound)) == 3406391718
    assert (gap.cause, file.fields["done"], first.states()) == ("end", 80_000, {})
    assert second.states().keys() == {"demon", "levels", "tracker", "loudness"}


@pytest.mark.parametrize("name", ["pier.mcap", "pier.0002.mcap"])
def test_a_recording_of_format_1_replays_from_its_start_and_from_its_nodes_states(format_1, name, tmp_path):
    (playback,) = playbacks([format_1 / name], tmp_path)
    (passage,) = Run(playback.graph, **playback.options, direct=True)
    printed = json.loads((format_1 / "results.jsonl").read_text())
    # A later release may add fields, and may weigh the evidence otherwise.
    del printed["candidates"], printed["score"]
    assert_same({key: passage.fields[key] for key in printed}, printed, rtol=0.01)


def test_only_what_is_known_to_be_of_a_series_may_be_deleted(format_1, tmp_path):
    first, second = ((format_1 / name).read_bytes() for name in ("pier.mcap", "pier.0002.mcap"))
    files = {"": first, ".0002": second, ".0003": b"notes", ".00002": second, ".2026": first, ".2027": first}
    for number, data in files.items():
        (tmp_path / f"pier{number}.mcap").write_bytes(data)
    known = series(tmp_path / "pier.mcap", certain=True)
    assert [path.name for path in known.values()] == ["pier.mcap", "pier.0002.mcap"]
    assert list(series(tmp_path / "pier.2027.mcap").values()) == [tmp_path / "pier.2027.mcap"]


def metadata(facts):
    Metadata(name="wakeline", metadata={"json": json.dumps(facts)}).write(builder := RecordBuilder())
    return builder.end()


def test_a_damaged_recording_is_refused_or_can_be_read_and_taken_up(format_1, tmp_path):
    part, path = Part.open(format_1 / "pier.mcap"), tmp_path / "a.mcap"
    whole, facts = part.path.read_bytes(), metadata(part.facts)
    assert facts in whole

    def make(rng):
        if rng.random() < 0.5:
            return whole.replace(facts, metadata(swapped(part.facts, rng, ODD)))
        at = rng.choice([0, whole.index(facts) + len(facts)])
        return whole[:at] + damaged(whole[at:], rng, 150)

    def parse(data):
        path.write_bytes(data)
        for playback in playbacks([path], tmp_path, since=start_time([path])):
            for source in (spec for spec in playback.graph.nodes.values() if not spec.inputs):
                list(source.make().read())
        Writer(Part.open(path)).close()

    fuzz(make, parse, InputError, 200)
