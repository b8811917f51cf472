import json
import time
from importlib.metadata import EntryPoint

import pytest
from hypothesis import given
from hypothesis import strategies as st
from mcap.opcode import Opcode
from mcap.reader import NonSeekingReader, make_reader
from toys import Ledger, expected, graph, kill, stored, values

from wakeline.jobs.playback import playbacks
from wakeline.pipeline.conformance import check_source
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import kinds
from wakeline.pipeline.messages import Gap, Notice
from wakeline.pipeline.run import Run
from wakeline.replay import recording
from wakeline.replay.node import Recorder, Recording, RecordingSettings, with_recorder
from wakeline.replay.recording import Part
from wakeline.replay.series import series
from wakeline.replay.walk import walk


def station(every=3, a=None, **more):
    return graph(
        a={"count": 300, "channels": 2, "load_bytes": 100, **(a or {})},
        b={"count": 10, "step_s": 7.0, "sensor": "b"},
        early={"inputs": ["b"]},
        first={"inputs": ["a"], "shards": 2},
        last={"inputs": ["first", "early"], "every": every},
        **more,
    )


def record(folder, recorded=None, *nodes, **options):
    return values(Run(with_recorder(recorded or station(), folder / "n.mcap", nodes, **options)))


def play(paths, through=None, run=None, **options):
    output = []
    for each in playbacks(paths, paths[0].parent / "out", graph=through or station(), **options):
        output += [*each.notices, *Run(each.graph, **each.options, **(run or {"direct": True}))]
    return output


def notes(output):
    return [message.text for message in output if isinstance(message, Notice)]


@pytest.fixture(scope="module")
def night(tmp_path_factory):
    """Five files of a minute each, and what the run gave."""
    folder = tmp_path_factory.mktemp("night")
    return folder / "n.mcap", record(folder, minutes=1)


@pytest.mark.parametrize("run", [{"direct": True}, {"direct": False}, {"speed": 2000}], ids=str)
def test_a_replay_equals_the_recorded_run(night, run):
    base, live = night
    assert len(series(base)) == 5
    assert values(play([base], run=run)) == live == expected(station())


def test_a_replay_of_live_sources_merges_as_they_did(tmp_path):
    live = {"count": 200, "live": True, "pause_s": 0.0002}
    racing = graph(a=live, b=live, m={"inputs": ["a", "b"]})
    assert record(tmp_path, racing) == values(play([tmp_path / "n.mcap"], racing))


def test_each_rotated_file_replays_exactly_by_itself(night):
    base, live = night
    for number in (2, 3, 4):
        alone = [m for m in play([series(base)[number]]) if m.sensor != "last"]
        # What the end of the file closes comes after what the run had.
        own = values(alone)[:15]
        assert own == live[live.index(own[0]) :][:15]
    tail = values(play([series(base)[5]]))
    assert tail == live[-len(tail) :]


def test_a_replay_runs_from_a_time_to_a_time(night):
    base, live = night
    output = [message for message in play([base], since=130.0, until=200.0) if message.time > 0]
    assert values(output) == live[live.index(values(output)[0]) :][: len(output)]
    assert 130 <= output[0].time + 60 < 136
    assert 194 <= output[-1].time + 60 < 200
    with pytest.raises(InputError, match="nothing was recorded in that time"):
        play([base], since=400.0)


def test_a_paced_replay_is_not_early(night):
    began = time.monotonic()
    play([night[0]], run={"direct": True, "speed": 1000})
    assert time.monotonic() - began >= 0.299


def test_a_recording_plays_through_other_settings_or_into_one_node(night):
    base, _ = night
    other = expected(station(every=5))
    assert values(play([base], station(every=5))) == values(play([base], changes={"last.every": 5})) == other
    assert values(play([base], node="first")) == values(Run(station(), outputs=["first"], direct=True))


def test_chosen_edges_stand_in_for_all_that_is_upstream(tmp_path):
    live = record(tmp_path, None, "first", "early", minutes=2)
    (playback,) = playbacks([tmp_path / "n.mcap"], tmp_path, graph=station())
    assert list(playback.graph.nodes) == ["early", "first", "last"]
    assert values(play([tmp_path / "n.mcap"])) == live


def test_the_recording_source_conforms(night):
    node = Recording(RecordingSettings(paths=[night[0]], topic="b"))
    assert sum(len(tick.messages) for tick in node.read()) == 9
    check_source(Recording, {"paths": list(series(night[0]).values()), "topic": "a"})


def test_the_library_reads_the_files(night):
    with night[0].open("rb") as file:
        topics = [channel.topic for _, channel, _ in make_reader(file, validate_crcs=True).iter_messages()]
        file.seek(0)
        facts = json.loads(next(NonSeekingReader(file).iter_metadata()).metadata["json"])
    assert (topics.count("a"), topics.count("b")) == (60, 9)
    assert facts["graph"]["nodes"]["last"]["every"] == 3
    assert {"wakeline", "numpy"} <= facts["versions"].keys()


@pytest.fixture
def chunky(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_CHUNK_BYTES", 2000)
    return tmp_path / "n.mcap", record(tmp_path)


@pytest.mark.parametrize("zeros", [0, 5000])
def test_a_cut_off_recording_plays_all_that_is_whole_and_says_so(chunky, zeros):
    path, live = chunky
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2] + bytes(zeros))
    output = play([path])
    assert "cut off" in notes(output)[0]
    assert values(output)[:40] == live[:40]


def test_damage_within_a_file_is_a_gap_and_an_error(chunky):
    path, _ = chunky
    data = bytearray(path.read_bytes())
    data[[offset for offset, _ in Part.open(path).chunks()][20] + 100] ^= 1
    path.write_bytes(data)
    output = play([path], node="a")
    assert "is damaged" in notes(output)[0]
    assert [message.cause for message in output if isinstance(message, Gap)] == ["damage"]
    assert 280 < len(values(output)) < 300
    assert values(output)[-1] == (1, 299)


@pytest.mark.parametrize("cut_off", [False, True])
def test_no_flipped_bit_in_a_chunks_opcode_or_length_loses_anything(chunky, cut_off):
    path, _ = chunky
    whole = path.read_bytes()[: -100 * cut_off or None]
    path.write_bytes(whole)
    chunks = [(offset, len(ticks)) for offset, ticks in Part.open(path).chunks()]
    for bit in range(72):
        data = bytearray(whole)
        data[chunks[20][0] + bit // 8] ^= 1 << bit % 8
        path.write_bytes(data)
        assert [(offset, len(ticks)) for offset, ticks in Part.open(path).chunks()] == chunks
    assert "head of a chunk is damaged" in notes(play([path]))[cut_off]


@pytest.mark.parametrize("cut_off", [False, True])
@pytest.mark.parametrize("byte", [0, 2, 7, 255])
def test_play_goes_on_after_a_stretch_that_was_overwritten(chunky, cut_off, byte):
    path, _ = chunky
    data, at = bytearray(path.read_bytes()), [offset for offset, _ in Part.open(path).chunks()][20]
    data[at : at + 500] = bytes([byte]) * 500
    path.write_bytes(data[: -20 * cut_off or None])
    output = play([path], node="a")
    assert any("is damaged, and is left out" in text for text in notes(output))
    assert 280 < len(values(output)) < 300 and values(output)[-1] == (1, 299)


def test_no_flipped_opcode_hides_a_nodes_state(night, tmp_path):
    part, path = Part.open(series(night[0])[2]), tmp_path / "n.mcap"
    with part.path.open("rb") as file:
        offset = next(record.offset for record in walk(file) if record.opcode == Opcode.ATTACHMENT)
    for opcode in range(20):
        data = bytearray(part.path.read_bytes())
        data[offset] = opcode
        path.write_bytes(data)
        try:
            assert Part.open(path).states() == part.states()
        except InputError as error:
            assert "states in it are damaged" in str(error)


def test_a_file_that_would_fill_the_cap_is_split_and_nothing_is_missing_between(tmp_path):
    live = record(tmp_path, gb=1.2e-4)
    assert len(series(tmp_path / "n.mcap")) == 2
    assert values(play([tmp_path / "n.mcap"])) == live
    late = [message for message in play([tmp_path / "n.mcap"], since=250.0) if message.time > 0]
    assert values(late) == live[live.index(values(late)[0]) :][: len(late)]
    assert "holds no states" in notes(play([series(tmp_path / "n.mcap")[2]]))[0]


@given(st.data())
def test_no_changed_byte_gives_more_than_an_input_error(night, data):
    whole = bytearray(series(night[0])[2].read_bytes())
    whole[data.draw(st.integers(0, 3000))] ^= data.draw(st.integers(1, 255))
    path = night[0].with_name("changed.mcap")
    path.write_bytes(whole)
    try:
        output = play([path])
    except InputError as error:
        assert "failed" not in str(error)
    else:
        assert values(output) or notes(output)


def test_the_oldest_files_go_to_keep_within_the_cap(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_CHUNK_BYTES", 2000)
    live = record(tmp_path, minutes=1, gb=5e-5)
    files = series(tmp_path / "n.mcap")
    assert 1 not in files
    assert sum(path.stat().st_size for path in files.values()) <= 5e4 + 3000
    tail = values(play([tmp_path / "n.mcap"]))
    assert tail == live[-len(tail) :]


def test_another_recording_whose_name_has_a_number_is_neither_played_nor_deleted_nor_replaced(tmp_path, monkeypatch):
    monkeypatch.setattr(recording, "_CHUNK_BYTES", 2000)
    other = tmp_path / "n.0003.mcap"
    own = values(Run(with_recorder(station(every=5), other)))
    live = record(tmp_path, minutes=1, gb=5e-5)
    tail = values(play([tmp_path / "n.mcap"]))
    assert tail == live[-len(tail) :]
    assert values(play([other], station(every=5))) == own


@pytest.mark.parametrize("limits", [{"minutes": 1}, {"gb": 1.2e-4}])
def test_a_recorder_that_is_killed_loses_and_doubles_nothing(limits, tmp_path, monkeypatch):
    def stay_until_killed(_):
        while not (tmp_path / "killed").exists():
            time.sleep(0.01)
        return ()

    monkeypatch.setattr(Recorder, "finish", stay_until_killed)
    slow = with_recorder(station(a={"pause_s": 0.002}), tmp_path / "n.mcap", **limits)
    with Run(slow, checkpoint_s=0.1) as run:
        for count, _ in enumerate(run):
            if count % 15 == 5:
                kill(run.status()["nodes"][-1 - count % 2]["pid"])
                if count % 2 == 0:
                    (tmp_path / "killed").touch()
    assert run.status()["nodes"][-1]["restarts"]
    assert values(play([tmp_path / "n.mcap"])) == expected(station())
    if "minutes" in limits:
        tail = values(play([series(tmp_path / "n.mcap")[5]]))
        assert tail == expected(station())[-len(tail) :]


def test_a_live_run_goes_on_with_its_recording_and_a_file_run_never_adds_to_one(tmp_path):
    live = graph(a={"count": 5, "live": True}, m={"inputs": ["a"]})
    both = record(tmp_path, live, minutes=1e6) + record(tmp_path, live, minutes=1e6)
    assert values(play([tmp_path / "n.mcap"], live)) == both
    with pytest.raises(InputError, match="there is a recording of this name already"):
        record(tmp_path)


def test_a_name_that_replay_would_take_for_audio_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"Name it night\.mcap"):
        with_recorder(station(), tmp_path / "night.wav")


def test_a_graph_of_ones_own_keeps_its_sinks(night, tmp_path):
    base, live = night
    play([base], station(sink={"kind": Ledger, "inputs": ["last"], "path": tmp_path / "db"}))
    assert stored(tmp_path / "db") == [value for _, value in live]


def test_a_replay_uses_the_model_of_the_run_though_it_was_replaced(tmp_path, monkeypatch):
    monkeypatch.setitem(kinds(), "toys:Mix", EntryPoint("toys:Mix", "toys:Mix", "wakeline.nodes"))
    (tmp_path / "model").write_text("old")
    record(tmp_path, graph(a={}, m={"inputs": ["a"], "model": tmp_path / "model"}))
    (tmp_path / "model").write_text("new")
    (playback,) = playbacks([tmp_path / "n.mcap"], tmp_path)
    assert (playback.graph.nodes["m"].settings.model.read_text(), playback.notices) == ("old", [])
    (playback,) = playbacks([tmp_path / "n.mcap"], tmp_path, changes={"m.model": tmp_path / "model"})
    assert notes(playback.notices) == ["m.model is not the model of the recorded run"]


def test_a_recorded_kind_that_is_not_installed_is_never_imported(night, tmp_path):
    with pytest.raises(InputError, match="the kind toys:Mix is not installed here"):
        list(playbacks([night[0]], tmp_path))
