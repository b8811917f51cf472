import os
import random
import sys
import threading
import time

import psutil
import pytest
from toys import Ledger, Mix, Number, alive, expected, graph, kill, script, stored, values, wait_for

from wakeline.jobs.playback import playbacks
from wakeline.pipeline.checkpoints import Checkpoints
from wakeline.pipeline.codec import dumps
from wakeline.pipeline.errors import InputError, NodeError
from wakeline.pipeline.messages import Notice
from wakeline.pipeline.node import Node
from wakeline.pipeline.run import Run
from wakeline.pipeline.system import FORKS
from wakeline.replay.node import with_recorder

# A worker has five times this to start, and a fresh one must first import all that it needs.
HANG_S = 0.7 if FORKS else 3


def harbour(path, count=1500, pause_s=0.001, model=None, **placing):
    nodes = {
        "a": {"count": count, "restart_every": 400, "channels": 3, "pause_s": pause_s, "load_bytes": 1000},
        "b": {"count": count // 20, "step_s": 3.0, "sensor": "b"},
        "fast": {"inputs": ["a"], "shards": 2, "model": model},
        "rare": {"inputs": ["a", "b"], "every": 7},
        "sink": {"kind": Ledger, "inputs": ["rare", "fast"], "path": path},
        "after": {"inputs": ["sink"], "every": 5},
    }
    return graph(**{name: table | placing.get(name, {}) for name, table in nodes.items()})


def texts(messages):
    return [message.text for message in messages if isinstance(message, Notice)]


def kill_at_random(run, kills, seed, keep=lambda number: number):
    rng, done = random.Random(seed), threading.Event()

    def work():
        for _ in range(kills if FORKS else 8):
            if done.wait(rng.uniform(0.005, 0.06)):
                return
            # A fresh worker takes long to start, and kills that all struck then would show nothing.
            wait_for(lambda: FORKS or done.is_set() or run.status()["healthy"])
            if pid := rng.choice(run.status()["nodes"])["pid"]:
                kill(pid)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        return [keep(message) for message in run if isinstance(message, Number)]
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    "placing",
    [{}, {"rare": {"process": "a"}, "after": {"process": "sink"}, "b": {"process": "sink"}}],
    ids=["apart", "grouped"],
)
def test_killing_workers_at_random_changes_no_result(tmp_path, placing):
    wanted = expected(harbour(tmp_path / "calm", pause_s=0))
    with Run(harbour(tmp_path / "rough", **placing), checkpoint_s=0.03) as run:
        output = kill_at_random(run, 40, seed=1)
    assert values(output) == wanted
    assert stored(tmp_path / "rough") == stored(tmp_path / "calm")
    status = run.status()
    assert sum(node["restarts"] for node in status["nodes"]) >= 5
    assert all((link["sent"], link["dropped"]) == (link["delivered"], 0) for link in status["links"])


def test_large_arrays_arrive_whole_through_random_kills():
    class Relay(Node):
        accepts = emits = (Number,)

        def step(self, message):
            return [message]

    source = {"count": 1200, "load_bytes": 300_000, "pause_s": 0.001}
    with Run(graph(a=source, m={"kind": Relay, "inputs": ["a"]}), checkpoint_s=0.03) as run:
        output = kill_at_random(run, 30, seed=2, keep=lambda it: (it.value, it.load.min(), it.load.max()))
    assert output == [(n, n % 256, n % 256) for n in range(1200)]
    assert sum(node["restarts"] for node in run.status()["nodes"]) >= 5


def test_what_a_live_source_sends_after_a_restart_is_no_duplicate():
    live = graph(a={"count": 400, "live": True, "pause_s": 0.001}, m={"inputs": ["a"]})
    with Run(live) as run:
        for count, _ in enumerate(run):
            if count == 100:
                kill(run.status()["nodes"][0]["pid"])
    (link,) = run.status()["links"]
    assert link["sent"] == link["delivered"] + link["dropped"]
    assert link["delivered"] > 400


@pytest.mark.parametrize("trouble", ["die", "hang"])
def test_a_worker_that_dies_or_hangs_once_loses_nothing(tmp_path, trouble):
    rough = graph(a={}, m={"inputs": ["a"], "at": 50, "trouble": trouble, "once": tmp_path / "once"})
    output = list(Run(rough, hang_s=HANG_S if trouble == "hang" else 60))
    assert values(output) == expected(rough)
    assert ("hung" if trouble == "hang" else "exited with status 3") in texts(output)[0]


def test_a_message_that_kills_again_and_again_is_set_aside_and_reported():
    with Run(graph(a={}, m={"inputs": ["a"], "at": 50, "trouble": "die"})) as run:
        output = list(run)
    assert len(values(output)) == 99 + 1
    assert sum("set aside the Number of a at 50.000 s" in text for text in texts(output)) == 1
    (link,) = run.status()["links"]
    assert (link["sent"], link["delivered"], link["dropped"], run.exit_status) == (100, 99, 1, 1)


def test_a_node_that_cannot_start_ends_the_run():
    class Doomed(Mix):
        def __init__(self, settings):
            os._exit(4)

    with pytest.raises(NodeError, match="m: its worker exited with status 4 again and again"):
        list(Run(graph(a={}, m={"kind": Doomed, "inputs": ["a"]})))


def test_what_a_link_keeps_for_resending_is_bounded():
    with Run(graph(a={"count": 600, "load_bytes": 1 << 20}, m={"inputs": ["a"]}), checkpoint_s=1e9) as run:
        sizes = [_resident(run.status()["nodes"][0]["pid"]) for count, _ in enumerate(run) if count in (0, 500)]
    assert sizes[1] - sizes[0] < 4 * Node.retain_bytes


def _resident(pid):
    return psutil.Process(pid).memory_info().rss


def doomed(folder):
    return harbour(folder / "rough", pause_s=0.02, model=folder / "model", a={"hurry": folder / "hurry"})


DOOMED = """
import runpy
from toys import *
doomed, folder = runpy.run_path(sys.argv[1])["doomed"], Path(sys.argv[2])
with Run(doomed(folder), checkpoints=folder / "saved", checkpoint_s=0.02) as run:
    for message in run:
        if (folder / "saved/a.checkpoint").exists():
            print(os.getpid(), *(child.pid for child in psutil.Process().children(recursive=True)), flush=True)
            input()
"""


@pytest.fixture
def killed(tmp_path):
    """A folder in which a whole run was killed part way."""
    (tmp_path / "model").write_text("old")
    with script(DOOMED, __file__, tmp_path, folder=tmp_path.parent) as program:
        pids = list(map(int, program.stdout.readline().split()))
        kill(*pids)
    wait_for(lambda: not any(map(alive, pids)))
    (tmp_path / "hurry").touch()
    return tmp_path


def test_a_run_that_was_killed_whole_carries_on_also_with_a_new_model(killed):
    list(Run(harbour(killed / "calm", pause_s=0), direct=True))
    assert 0 < len(stored(killed / "rough")) < len(stored(killed / "calm"))
    (killed / "model").write_text("new")
    output = list(Run(doomed(killed), checkpoints=killed / "saved"))
    assert stored(killed / "rough") == stored(killed / "calm")
    assert texts(output) == stored(killed / "rough", "notes")
    assert "carrying on" in texts(output)[0]
    assert texts(output)[1] == "fast.model changed since the last run"


def test_checkpoints_of_other_settings_are_not_used(killed):
    output = list(Run(harbour(killed / "other", count=100), checkpoints=killed / "saved"))
    assert "starts afresh" in texts(output)[0]
    assert values(output) == expected(harbour(killed / "calm", count=100))


def test_a_damaged_checkpoint_is_refused_by_name(killed):
    path = killed / "saved/a.checkpoint"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(InputError, match=r"a\.checkpoint: the checkpoint is damaged"):
        list(Run(doomed(killed), checkpoints=killed / "saved"))


def slow_feed(folder):
    return {"count": 5000, "live": True, "pause_s": 0.005, "hurry": folder / "hurry"}


def cut_short(live, folder):
    """Run `live` until its sink is ahead of its source's checkpoint, and leave as a crash would."""
    with Run(live, checkpoints=folder, checkpoint_s=0.2) as run:
        output = iter(run)
        wait_for(lambda: next(output) and (folder / "a.checkpoint").exists())
        for _ in range(20):
            next(output)
    folder.with_name("hurry").touch()


@pytest.mark.skipif(not FORKS, reason="only forks inherit the clock that the test sets")
def test_a_clock_that_is_behind_after_a_power_cut_loses_nothing(tmp_path, monkeypatch):
    live = graph(
        a=slow_feed(tmp_path),
        m={"inputs": ["a"]},
        sink={"kind": Ledger, "inputs": ["m"], "path": tmp_path / "db"},
    )
    cut_short(live, tmp_path / "saved")
    real = time.time
    monkeypatch.setattr(time, "time", lambda: real() - 86400)
    list(Run(live, checkpoints=tmp_path / "saved"))
    assert len(stored(tmp_path / "db")) > 5000


def test_a_live_run_that_carries_on_replays_from_the_states_that_it_came_back_with(tmp_path):
    live = graph(a=slow_feed(tmp_path), m={"inputs": ["a"]})
    recorded = with_recorder(live, tmp_path / "n.mcap", minutes=1e6)
    cut_short(recorded, tmp_path / "saved")
    rest = values(Run(recorded, checkpoints=tmp_path / "saved"))
    _, second = playbacks([tmp_path / "n.mcap"], tmp_path, graph=live)
    assert values(Run(second.graph, direct=True, **second.options)) == rest


def test_after_a_clean_end_only_a_lasting_state_is_kept(tmp_path):
    class Lasting(Mix):
        lasting = True

        def finish(self):
            return ()

    twice = graph(a={"count": 3}, plain={"inputs": ["a"]}, kept={"kind": Lasting, "inputs": ["a"]})
    first, second = (
        [values(Run(twice, checkpoints=tmp_path / name, outputs=[name])) for name in ("plain", "kept")]
        for _ in range(2)
    )
    assert first[0] == second[0]
    assert first[1] != second[1]


def test_a_second_run_on_a_folder_in_use_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("wakeline.pipeline.disk.LOCK_WAIT_S", 0)
    with Run(graph(a={}), checkpoints=tmp_path), pytest.raises(InputError, match="in use by another run"):
        list(Run(graph(a={}), checkpoints=tmp_path))


@pytest.mark.linux("writes to /dev/full")
def test_a_full_disk_stops_the_run_with_its_cause(tmp_path):
    (tmp_path / "m.checkpoint.part").symlink_to("/dev/full")
    with pytest.raises(NodeError, match="a checkpoint cannot be written: No space left on device"):
        list(Run(graph(a={}, m={"inputs": ["a"]}), checkpoints=tmp_path))


@pytest.mark.parametrize(("step", "suffix"), [("replace", ".checkpoint"), ("replace", ".part"), ("unlink", ".spare")])
def test_a_kill_at_any_point_of_a_save_leaves_a_whole_checkpoint(tmp_path, monkeypatch, step, suffix):
    store, real = Checkpoints(tmp_path, durable=False), getattr(type(tmp_path), step)

    def fatal(path, *more, **options):
        return sys.exit() if path.suffix == suffix else real(path, *more, **options)

    store.save("a", dumps({"run": 0}))
    for number in (1, 2):
        with monkeypatch.context() as patch, pytest.raises(SystemExit):
            patch.setattr(type(tmp_path), step, fatal)
            store.save("a", dumps({"run": number}))
        assert store.load("a") == {"run": number if step == "unlink" else 0}
    store.save("a", dumps({"run": 3}))
    assert store.load("a") == {"run": 3}
