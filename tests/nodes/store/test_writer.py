import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import results
from hypothesis import given
from hypothesis import strategies as st
from results import NOON, effort, fill, passage, record

from wakeline.nodes.store import LINES, Store, Writer
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap, Notice

# Goes on from its checkpoint, one passage a commit, until it is killed or the disk is full.
STATION = """
import sys
from results import passage
from wakeline.nodes.store import Writer
from wakeline.pipeline.errors import InputError
try:
    with Writer(sys.argv[1]) as writer:
        for n in range(int(writer.committed() or 0), int(sys.argv[2])):
            writer.add(passage(str(n), n, file="x" * 3000))
            writer.commit(b"%d" % (n + 1))
            print(n, flush=True)
except InputError as error:
    sys.exit(str(error))
"""


def station(folder, until, **options):
    command = [sys.executable, "-c", STATION, folder, str(until)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=Path(results.__file__).parent, text=True, **pipes, **options)


def lines(folder):
    return [json.loads(line) for line in (folder / LINES).read_text().splitlines()]


def assert_holds(folder, count):
    with Store(folder) as store:
        assert [one["id"] for one in store.passages()] == [str(n) for n in range(count)]
    assert [one["id"] for one in lines(folder)] == [str(n) for n in range(count)]


def test_results_and_position_are_stored_together_or_not_at_all(tmp_path):
    with Writer(tmp_path) as first:
        assert first.committed() is None
        first.add(passage("0"))
        first.commit(b"one")
        first.add(passage("1"))
    with Writer(tmp_path) as second:
        assert second.committed() == b"one"
    assert_holds(tmp_path, 1)


def test_killed_writers_lose_and_double_nothing(tmp_path):
    for commits in (1, 7, 3):
        with station(tmp_path, 10**6) as process:
            last = [int(process.stdout.readline()) for _ in range(commits)][-1]
            process.kill()
        with Store(tmp_path) as store:
            stored = store.count()
        assert stored > last
    with station(tmp_path, stored + 2) as process:
        assert process.communicate()[1] == ""
    assert_holds(tmp_path, stored + 2)


@pytest.mark.parametrize("left", [lambda x: b"", lambda x: x[:30], lambda x: x, lambda x: bytes(len(x))])
def test_lines_are_made_whole_whatever_a_power_cut_left_of_the_last_commit(tmp_path, left):
    fill(tmp_path, passage("0"))
    before = (tmp_path / LINES).read_bytes()
    cut = Writer(tmp_path)
    cut.add(passage("1", 1))
    cut.add(passage("2", 2))
    cut.commit()
    cut._held.close()  # as a crash does: the files are let go, and nothing is tidied
    (tmp_path / LINES).write_bytes(before + left((tmp_path / LINES).read_bytes()[len(before) :]))
    fill(tmp_path, passage("3", 3))
    assert_holds(tmp_path, 4)


def test_commits_wait_for_the_disk(tmp_path):
    with Writer(tmp_path) as open_writer:
        assert open_writer._db.execute("PRAGMA synchronous").fetchone()[0] == 2


def test_lines_that_were_moved_away_are_not_written_again(tmp_path):
    fill(tmp_path, passage("0"))
    (tmp_path / LINES).rename(tmp_path / "old.jsonl")
    fill(tmp_path, passage("1"))
    assert [one["id"] for one in lines(tmp_path)] == ["1"]


@pytest.mark.linux("limits the size of files")
def test_a_full_disk_is_a_clear_stop_and_the_run_goes_on_later(tmp_path):
    import resource

    def small_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (400_000, 400_000))

    with station(tmp_path, 1000, preexec_fn=small_disk) as process:
        done, complaint = process.communicate()
    assert "the disk is full" in complaint
    assert len(complaint.splitlines()) == 1
    count = len(done.split())
    assert 0 < count < 1000
    assert_holds(tmp_path, count)
    with station(tmp_path, count + 3) as process:
        process.communicate()
    assert_holds(tmp_path, count + 3)


def test_a_commit_that_found_no_room_stores_nothing_and_can_be_made_again(tmp_path):
    with Writer(tmp_path) as full:
        full._db.execute("PRAGMA max_page_count = 1")
        full.add(passage("0", file="x" * 100_000))
        with pytest.raises(InputError, match="the disk is full"):
            full.commit(b"on")
        assert (full.committed(), lines(tmp_path)) == (None, [])
        full._db.execute("PRAGMA max_page_count = 100000")
        full.commit(b"on")
    assert_holds(tmp_path, 1)


def test_a_second_run_is_refused_while_the_first_goes_on(tmp_path, monkeypatch):
    monkeypatch.setattr("wakeline.pipeline.disk.LOCK_WAIT_S", 0)
    with Writer(tmp_path), pytest.raises(InputError, match="another run is using this store"):
        Writer(tmp_path)
    Writer(tmp_path).close()


def test_a_file_in_place_of_the_folder_is_named(tmp_path):
    (tmp_path / "taken").touch()
    with pytest.raises(InputError, match="taken: this is a file, and a result store is a folder"):
        Writer(tmp_path / "taken")


def test_storing_the_same_again_changes_nothing(tmp_path):
    messages = [
        passage("0"),
        effort(0, 60),
        record("unheard", id="7", name="Ada"),
        Gap(time=NOON, sensor="pier", cause="silent"),
        Gap(time=NOON, sensor="pier", cause="silent", duration_s=5),
        Gap(time=NOON, sensor="pier", cause="end"),
        Notice(time=NOON, sensor="pier", level="warning", place="a.wav", text="clipped"),
    ]
    fill(fill(tmp_path, *messages), *messages)
    assert [one["type"] for one in lines(tmp_path)] == ["passage", "unheard", "gap", "notice"]
    with Store(tmp_path) as store:
        assert store.counts() == {"gap": 1, "notice": 1, "unheard": 1}
        assert store.channels()[0]["effort_s"] == 60


def test_what_is_under_way_is_stored_without_a_line_and_ends_if_its_run_dies(tmp_path):
    fill(tmp_path, passage("0", state="open"), record("contact", id="c", state="open"))
    with Store(tmp_path) as store:
        assert store.passage("0")["state"] == "open"
        assert len(list(store.records("contact", under_way=True))) == 1
        fill(tmp_path)  # as a worker that restarts does
        assert store.passage("0")["state"] == "open"
        fill(tmp_path, record("run"))
        for one in (store.passage("0"), store.record("contact", "c")):
            assert (one["state"], one["interrupted"]) == ("ended", True)
        assert [one["type"] for one in lines(tmp_path)] == ["run"]
        fill(tmp_path, passage("0"))
        assert "interrupted" not in store.passage("0")


def trouble(kind, level="warning", channels=(), start_s=0):
    fields = {"sensor": "pier", "place": "pier", "text": f"{kind} at {start_s}"}
    return Notice(time=NOON + start_s, level=level, trouble=kind, channels=channels, **fields)


@pytest.mark.parametrize(
    ("ending", "left"),
    [
        (trouble("quiet", start_s=9), [("quiet", []), ("silent", [1])]),
        (trouble("silent", "info", (0,)), [("quiet", []), ("silent", [1])]),
        (trouble("quiet", "info"), [("silent", [1])]),
        (Gap(time=NOON, sensor="pier", cause="stalled"), [("quiet", [])]),
        (record("run"), []),
    ],
)
def test_a_trouble_lasts_from_its_first_warning_until_it_is_ended(tmp_path, ending, left):
    fill(fill(tmp_path, trouble("quiet"), trouble("silent", channels=(1,), start_s=1)), ending)
    with Store(tmp_path) as store:
        assert [(one["kind"], one["channels"]) for one in store.troubles()] == left
        assert all(one["time"] <= NOON + 1 for one in store.troubles())


def test_a_passage_keeps_the_warning_that_spoils_its_figures(tmp_path):
    fill(tmp_path, trouble("rate"), passage("a"), passage("b", sensor="buoy"), trouble("rate", "info"), passage("c"))
    with Store(tmp_path) as store:
        assert [one.get("warnings") for one in store.passages()] == [["rate at 0"], None, None]


def test_a_withdrawn_passage_leaves_the_store_and_at_the_close_the_lines(tmp_path):
    with Writer(fill(tmp_path, passage("0"), passage("1"))) as second:
        second.withdraw(["0", "1", "never stored"])
        second.add(passage("1"))
        second.commit()
        assert lines(tmp_path)[2:] == [{"type": "passage", "id": "0", "state": "withdrawn"}]
    assert [one["id"] for one in lines(tmp_path)] == ["1"]
    with Store(tmp_path) as store:
        assert (store.count(), store.arrays("0")) == (1, None)


def test_only_the_last_line_of_a_result_stays_even_after_a_crash(tmp_path):
    cut = Writer(fill(tmp_path, passage("0", 0, 10), passage("1", 1)))
    cut.add(passage("0", 0, 99))
    cut.commit()
    cut._held.close()
    fill(tmp_path, passage("2", 2))
    assert [one["id"] for one in lines(tmp_path)] == ["1", "0", "2"]
    assert lines(tmp_path)[1]["duration_s"] == 99


def test_a_run_is_marked_only_where_it_differs_from_the_last(tmp_path):
    for day, model in enumerate(["aa", "aa", "bb"]):
        fill(tmp_path, record("run", start=day, models={"blades": model}))
    with Store(tmp_path) as store:
        assert [(run["start"], run["changes"]) for run in store.runs()] == [
            (0, {}),
            (2, {"models.blades": ["aa", "bb"]}),
        ]


def test_a_name_that_is_no_text_is_stored(tmp_path):
    name = b"caf\xe9.wav".decode(errors="surrogateescape")
    with Store(fill(tmp_path, passage(name, sensor=name, file=name), effort(0, 4, name))) as store:
        assert store.passage(name)["file"] == name


@given(st.lists(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 9)), max_size=5), max_size=4))
def test_effort_is_the_union_of_all_stretches(tmp_path_factory, commits):
    folder = tmp_path_factory.mktemp("effort")
    with Writer(folder) as open_writer:
        for stretches in commits:
            for stretch in stretches:
                open_writer.add(effort(*stretch))
            open_writer.commit()
    seconds = {s for stretches in commits for start, length in stretches for s in range(start, start + length)}
    with Store(folder) as store:
        stored = [(int(one["time"] - NOON), int(one["duration_s"])) for one in store.effort()]
    assert [s for start, length in stored for s in range(start, start + length)] == sorted(seconds)
    assert len(stored) == sum(s - 1 not in seconds for s in seconds)
