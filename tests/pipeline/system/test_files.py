import sys
import threading

import pytest

from wakeline.jobs.exports.names import Names
from wakeline.nodes.clips.shelf import Shelf, file_name
from wakeline.nodes.store import Store, Writer
from wakeline.pipeline.disk import write_whole
from wakeline.pipeline.messages import Record
from wakeline.pipeline.system.files import is_device_name, try_lock, unfit_names
from wakeline.pipeline.system.terminal import command_words

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows minds that a file is open")


@pytest.mark.parametrize("name", ["CON", "aux", "nul.1", "COM1", "lpt² .x", "a:b", "what?", 'a"b|c<d>*', "end. "])
def test_no_name_that_windows_forbids_is_given_to_a_file(tmp_path, name):
    for given in (f"{Names(tmp_path).stem(name)}.txt", file_name(name, ".wav")):
        assert not is_device_name(given) and not set(given) & set('<>:"/\\|?*')
        (tmp_path / given).touch()
        assert given in [path.name for path in tmp_path.iterdir()]


@pytest.mark.parametrize(("system", "unfit"), [("linux", ""), ("darwin", "Mic mic"), ("win32", "Mic mic aux")])
def test_names_that_cannot_each_have_a_checkpoint_are_found(monkeypatch, system, unfit):
    monkeypatch.setattr(sys, "platform", system)
    assert unfit_names(["Mic", "mic", "aux", "audio"]) == unfit.split()


def test_a_lock_lasts_until_its_file_is_closed(tmp_path):
    with (tmp_path / "lock").open("ab") as second:
        with (tmp_path / "lock").open("ab") as first:
            assert try_lock(first.fileno()) and not try_lock(second.fileno())
        assert try_lock(second.fileno())


def test_a_store_opens_in_a_folder_whose_name_means_something_in_an_address(tmp_path):
    Writer(folder := tmp_path / "50% #1 & Åsa 海").close()
    Store(folder).close()
    assert [path.name for path in tmp_path.iterdir()] == [folder.name]


def test_a_file_that_a_reader_holds_for_a_moment_is_replaced(tmp_path):
    (path := tmp_path / "status").write_bytes(b"old")
    threading.Timer(0.1, path.open("rb").close).start()
    write_whole(path, [b"new"])
    assert path.read_bytes() == b"new"


@on_windows
def test_a_clip_that_a_player_holds_is_removed_later(tmp_path):
    shelf, names = Shelf(tmp_path, 20), [file_name(name, ".wav") for name in "abcd"]
    shelf.put(names[0], bytes(10))
    with (tmp_path / names[0]).open("rb"):
        assert shelf.put(names[1], bytes(10)) and shelf.put(names[2], bytes(10))
    shelf.put(names[3], bytes(10))
    assert sorted(path.name for path in tmp_path.iterdir()) == names[2:]


@on_windows
def test_lines_wait_while_a_spreadsheet_keeps_writers_out(tmp_path):
    import _winapi

    def commit(writer, id):
        writer.add(Record(time=0.0, sensor="pier", fields={"type": "note", "id": id}))
        writer.commit()

    with Writer(tmp_path) as writer:
        commit(writer, "a")
        lines, share_reading = tmp_path / "results.jsonl", 1
        handle = _winapi.CreateFile(str(lines), _winapi.GENERIC_READ, share_reading, 0, _winapi.OPEN_EXISTING, 0, 0)
        commit(writer, "b")
        commit(writer, "c")
        assert len(lines.read_bytes().splitlines()) == 1
        _winapi.CloseHandle(handle)
    assert [
        line.count(id) for line, id in zip(lines.read_bytes().splitlines(), (b'"a"', b'"b"', b'"c"'), strict=True)
    ] == [1] * 3


def test_on_windows_the_command_expands_wildcards(tmp_path, monkeypatch):
    for name in ("b[1].wav", "a.wav", "c.txt"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["wakeline", "*.wav", "b[1].*", "*.flac", "--files", "*.txt"])
    monkeypatch.setattr(sys, "platform", "win32")
    assert command_words(["--files"]) == ["a.wav", "b[1].wav", "b[1].wav", "*.flac", "--files", "*.txt"]
