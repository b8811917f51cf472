import signal
import sys
import threading
from dataclasses import replace

import psutil
import pytest
from toys import Count, Ledger, Mix, Number, alive, expected, graph, interrupt, kill, script, stored, values, wait_for

from wakeline.pipeline.conformance import check_node, check_source, scripted
from wakeline.pipeline.errors import NodeError
from wakeline.pipeline.link import WINDOW_BYTES, WINDOW_PACKETS
from wakeline.pipeline.messages import Gap, Notice, Watermark
from wakeline.pipeline.run import Run


def diamond(count=3000, **placing):
    nodes = {
        "a": {"count": count, "restart_every": 700, "channels": 3},
        "b": {"count": count // 10, "step_s": 3.0, "sensor": "b"},
        "fast": {"inputs": ["a"], "copies": 2},
        "rare": {"inputs": ["a", "b"], "every": 500},
        "meet": {"inputs": ["rare", "fast", "b"]},
    }
    return graph(**{name: table | placing.get(name, {}) for name, table in nodes.items()})


def test_the_toys_conform(tmp_path):
    numbers = check_source(Count, {"count": 20, "restart_every": 7, "load_bytes": 10})
    check_node(Mix, {"every": 2}, numbers)
    check_node(Ledger, lambda folder: {"path": folder / "db"}, numbers)


def test_the_suite_catches_a_node_that_keeps_memory_outside_its_state():
    class Leaky(Mix):
        seen = 0

        def step(self, message):
            self.seen += 1
            return [Number(time=0.0, sensor="", value=self.seen)]

    with pytest.raises(AssertionError, match="saved and restored"):
        check_node(Leaky, {}, [Number(time=0.0, sensor="", value=n) for n in range(9)])


@pytest.mark.parametrize("direct", [True, False])
def test_a_chain_loses_nothing_at_either_end(direct):
    steps = []
    with Run(graph(a={"count": 10_000}), direct=direct, progress=lambda *step: steps.append(step)) as run:
        assert values(run) == [(0, n) for n in range(10_000)]
    assert steps[-1] == (10_000, 10_000)


def test_inputs_merge_by_time_and_then_by_source():
    class Same(Mix):
        def step(self, message):
            return [message]

    merged = graph(b={"count": 3, "sensor": "b", "step_s": 2.0}, a={"count": 4}, m={"kind": Same, "inputs": ["b", "a"]})
    assert [f"{m.sensor}{m.time:g}" for m in Run(merged)] == ["a0", "b0", "a1", "a2", "b2", "a3", "b4"]


@pytest.mark.parametrize(
    "placing",
    [
        {},
        {name: {"process": "one"} for name in ("a", "b", "fast", "rare", "meet")},
        {"a": {"process": "ends"}, "meet": {"process": "ends"}},
        {"fast": {"shards": 2}, "rare": {"shards": 3, "process": "a"}},
    ],
    ids=["apart", "together", "out and back", "sharded"],
)
def test_results_do_not_depend_on_placement(placing):
    with Run(diamond(**placing)) as run:
        assert values(run) == expected(diamond())
    for link in run.status()["links"]:
        assert link["sent"] == link["delivered"]
        assert link["dropped"] == 0


def test_shards_repeat_no_gap():
    sharded = graph(a={"count": 50, "restart_every": 10, "channels": 4}, m={"inputs": ["a"], "shards": 3})
    assert sum(isinstance(message, Gap) for message in Run(sharded)) == 5


def test_a_burst_past_the_window_does_not_block_a_diamond():
    burst = graph(
        a={"count": 3},
        many={"inputs": ["a"], "copies": 2 * WINDOW_PACKETS},
        few={"inputs": ["many"], "every": 1000},
        meet={"inputs": ["few", "many"], "every": 100},
    )
    assert values(Run(burst)) == expected(burst)


def test_a_slow_node_slows_a_file_source():
    slow = graph(a={"count": 150, "load_bytes": 1 << 20}, m={"inputs": ["a"], "pause_s": 0.005})
    with Run(slow) as run:
        ahead = [run.status()["nodes"][1]["queue"] for _ in run]
    assert max(ahead) <= 2 * (WINDOW_BYTES >> 20)


def test_a_notice_reaches_the_caller_and_the_sink_once(tmp_path):
    noisy = graph(
        a={},
        odd={"inputs": ["a"], "at": 5, "trouble": "notice"},
        left={"inputs": ["odd"], "shards": 2},
        right={"inputs": ["odd"]},
        spare={"inputs": ["odd"]},
        sink={"kind": Ledger, "inputs": ["left", "right"], "path": tmp_path / "db"},
    )
    with Run(noisy, outputs=[]) as run:
        assert [message.text for message in run] == ["odd"]
    assert stored(tmp_path / "db", "notes") == ["odd"]
    assert run.exit_status == 1


def test_watermarks_reach_the_nodes_that_accept_them():
    class Clock(Mix):
        accepts = (Number, Watermark)

        def step(self, message):
            return [Number(time=message.time, sensor="", value=int(message.time))]

    source = {"kind": scripted([Watermark(time=7.0, sensor="")])}
    marked = graph(a=source, m={"inputs": ["a"]}, n={"inputs": ["a"]}, clock={"kind": Clock, "inputs": ["m", "n"]})
    assert [message.value for message in Run(marked)] == [7]


@pytest.mark.parametrize("direct", [True, False])
def test_a_node_that_raises_ends_the_run_with_its_name_and_the_cause(direct):
    failing = graph(a={"count": 10**9}, picky={"inputs": ["a"], "at": 50})
    said = r"picky failed: ValueError: no use for 50 \(toys.py, line \d+\)$"
    with pytest.raises(NodeError, match=f"(?m){said}"), Run(failing, direct=direct) as run:
        list(run)
    assert direct or not any(alive(node["pid"]) for node in run.status()["nodes"])


@pytest.mark.parametrize(
    ("step", "said"),
    [
        (lambda self, message: None, "own: its step should take a message, and return a list"),
        (lambda self, message: message, "own: its step should take a message, and return a list"),
        (lambda self, message: [message, {"value": 1}], "own: it sent a dict, which is not a message"),
        (lambda self, message: len(1), "own failed: TypeError: object of type 'int' has no len"),
    ],
)
def test_a_step_that_returns_no_messages_is_told_so(step, said):
    own = graph(a={}, own={"kind": type("Own", (Mix,), {"step": step}), "inputs": ["a"]})
    with pytest.raises(NodeError, match=said):
        list(Run(own, direct=True))


def test_a_paced_run_that_is_stopped_has_played_nothing_ahead_of_its_time():
    paced = graph(dense={"count": 10**6, "sensor": "dense"}, late={"start": 10.0**5, "sensor": "late"})
    sensors = set()
    with Run(paced, speed=100) as run:
        for message in run:
            sensors.add(message.sensor)
            if message.time == 20:
                run.stop()
    assert sensors == {"dense"}


def test_leaving_early_ends_every_worker():
    with Run(graph(a={"count": 10**9}, m={"inputs": ["a"]})) as run:
        next(iter(run))
    assert not any(alive(node["pid"]) for node in run.status()["nodes"])


def test_two_runs_share_a_program_that_has_threads():
    found = []
    threads = [threading.Thread(target=lambda: found.append(values(Run(diamond(300))))) for _ in range(2)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert found == [expected(diamond(300))] * 2


ENDLESS = """
from toys import *
with Run(graph(a={"count": 10**9, "pause_s": 0.001}, m={"inputs": ["a"]})) as run:
    for message in run:
        if message.time == -29:
            print(os.getpid(), *(node["pid"] for node in run.status()["nodes"]), flush=True)
print(message.sensor, run.stopped)
"""


@pytest.fixture
def endless(tmp_path_factory):
    """A script with no `__main__` guard, its id, its workers' ids, and its folder for temporary files."""
    folder = tmp_path_factory.mktemp("t")
    with script(ENDLESS, folder=folder) as program:
        caller, *workers = map(int, program.stdout.readline().split())
        yield program, caller, workers, folder
        kill(caller)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_to_the_whole_group_drains_and_leaves_nothing(endless, number):
    program, _, workers, folder = endless
    assert list(folder.iterdir())
    interrupt(program, number)
    assert program.communicate() == ("last True\n", "")
    assert not any(map(alive, workers))
    assert not list(folder.iterdir())


@pytest.mark.parametrize("victim", ["caller", "supervisor"])
def test_workers_end_when_those_above_them_die(endless, victim):
    program, caller, workers, folder = endless
    supervisor = psutil.Process(workers[0]).ppid()
    kill(caller if victim == "caller" else supervisor)
    wait_for(lambda: not any(map(alive, [caller, *workers, supervisor])))
    if sys.platform == "win32":  # which removes no file that a worker still maps, so the next run does
        script("from toys import *; expected(graph(a={}))", folder=folder).communicate()
    assert not list(folder.iterdir())
    assert victim == "caller" or "the supervisor died" in program.communicate()[1]


def test_the_caller_gets_only_notices_of_nodes_that_it_did_not_ask_for():
    chain = graph(a={"count": 5}, m={"inputs": ["a"], "at": 2, "trouble": "notice"})
    output = list(Run(chain, outputs=["a"], direct=True))
    assert [type(message) for message in output].count(Notice) == 1
    assert values(output) == [(0, n) for n in range(5)]


def test_a_message_with_an_id_arrives_once_by_the_longest_way():
    class Thing(Number):
        id: str = "x"

    class Refine(Mix):
        accepts = emits = (Thing, Gap)

        def step(self, message):
            return [replace(message, value=message.value + 1)]

    source = {"kind": scripted([Thing(time=0.0, sensor="", value=0)])}
    stages = {"b": ["a"], "c": ["b"], "d": ["a", "b", "c"]}
    refining = graph(a=source, **{name: {"kind": Refine, "inputs": inputs} for name, inputs in stages.items()})
    assert expected(refining) == [(0, 3)]
