import pytest

from wakeline.bench.figures import compared, machine, read_saved, spread, write_saved
from wakeline.bench.sizing import size
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph


def node(*seconds, given="sound"):
    return {"type": "node", "node": "demon", "mode": "direct", "input": given} | spread("seconds", seconds)


@pytest.mark.parametrize(
    ("now", "speedup", "change"),
    [
        (node(0.4, 0.5, 0.6), 2, "faster"),
        (node(2.0), 0.5, "slower"),
        (node(0.5, 0.5, 0.95), 2, "same"),
        (node(1.03), 0.9709, "same"),
        (node(0.5, given="other"), None, "other input"),
        (node(0.5) | {"mode": "sockets"}, None, "new"),
    ],
)
def test_a_change_counts_only_beyond_the_spread(tmp_path, now, speedup, change):
    write_saved(tmp_path / "saved", [machine(), node(0.9, 1.0, 1.01)])
    record = compared(now, read_saved(tmp_path / "saved"))
    assert (record["speedup"], record["change"]) == (speedup, change)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "not a file that"),
        ([machine() | {"format": 2}], "format 2"),
        ([machine(), 5], "line 2"),
        ([machine(), node(0.0)], "line 2"),
        ([machine(), node(1.0) | {"seconds": "1"}], "line 2"),
    ],
)
def test_a_file_of_anything_else_is_refused(tmp_path, records, cause):
    write_saved(tmp_path / "saved", records)
    with pytest.raises(InputError, match=cause):
        read_saved(tmp_path / "saved")


def sized(cores, shards=1):
    """Four channels for 100 s: audio and demon take 3 s in one process, and the tracker 5 s in another."""
    tables = {
        "audio": {"paths": ["."]},
        "demon": {"inputs": ["audio"], "process": "audio"},
        "tracker": {"inputs": ["demon"], "shards": shards},
    }
    costs = {"direct": {"audio": 1, "demon": 2, "tracker": 4}, "sockets": {"audio": 9, "demon": 9, "tracker": 5}}
    records = {
        (name, mode): spread("seconds", [seconds]) | {"input_s": 100, "input_channels": 4}
        for mode in costs
        for name, seconds in costs[mode].items()
    }
    links = [{"from": "audio", "to": "demon", "delivered": 9}, {"from": "demon", "to": "tracker", "delivered": 9}]
    figures = size(Graph({"nodes": tables}), records, links, cores)
    return tuple(figures[key] for key in ("node", "times_real_time", "channels", "channels_limit"))


def test_a_graph_is_limited_by_its_busiest_process_or_by_the_cores():
    assert sized(cores=4) == ("tracker", 20, 80, "tracker")
    assert sized(cores=1) == ("tracker", 12.5, 50, None)
    assert sized(cores=4, shards=2) == ("demon", 33.33, 133, "audio")
