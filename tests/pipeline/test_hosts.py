import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import msgpack
import pytest
import zmq
from toys import Number, expected, graph, values, wait_for

from wakeline.pipeline.codec import Encoder
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.keys import make_key, read_key
from wakeline.pipeline.run import Run
from wakeline.pipeline.system import FORKS


def two_hosts(folder, buoy, shore="127.0.0.1:1", **source):
    hosts = {}
    for name, address in (("buoy", buoy), ("shore", shore)):
        path = folder / f"{name}.key"
        hosts[name] = {"address": address, "key": read_key(path)[0] if path.exists() else make_key(path)}
    return graph(hosts, a={"channels": 4, **source}, m={"inputs": ["a"], "host": "shore", "shards": 2})


def on(host, folder, placed, **options):
    return Run(placed, host=host, key=folder / f"{host}.key", **options)


@pytest.fixture
def address():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return f"127.0.0.1:{server.getsockname()[1]}"


@pytest.fixture
def context():
    context = zmq.Context()
    context.linger = 0
    yield context
    context.destroy(linger=0)


def test_a_graph_on_two_hosts_gives_the_results_of_one(tmp_path, address):
    placed = two_hosts(tmp_path, address, count=5000, load_bytes=1000)
    with on("buoy", tmp_path, placed) as buoy, on("shore", tmp_path, placed) as shore:
        assert values(shore) == expected(placed)
        assert list(buoy) == []


def test_a_host_that_leaves_carries_on_from_its_checkpoints(tmp_path, address):
    placed = two_hosts(tmp_path, address, count=4000, pause_s=0.01, hurry=tmp_path / "hurry")
    with on("buoy", tmp_path, placed, checkpoint_s=0.02) as buoy:
        with on("shore", tmp_path, placed, checkpoints=tmp_path / "saved") as shore:
            for _ in shore:
                if (tmp_path / "saved/m.0.checkpoint").exists():
                    shore.stop()
        (tmp_path / "hurry").touch()
        rest = values(on("shore", tmp_path, placed, checkpoints=tmp_path / "saved"))
        list(buoy)
    assert 4 <= len(rest) < 4004
    assert rest[-4:] == expected(placed)[-4:]


def test_a_peer_without_an_allowed_key_can_neither_send_nor_read(tmp_path, address, context):
    placed = two_hosts(tmp_path, address)
    with on("buoy", tmp_path, placed) as buoy:
        strangers = [context.socket(zmq.DEALER) for _ in range(2)]
        strangers[0].curve_publickey, strangers[0].curve_secretkey = zmq.curve_keypair()
        strangers[0].curve_serverkey = placed.hosts["buoy"].key.encode()
        for stranger in strangers:
            stranger.routing_id = b"a->m.0"
            stranger.connect(f"tcp://{address}")
            # Heeded, this would take the link's messages and acknowledge them all.
            stranger.send(msgpack.packb([1, 7, [-1e18, 0, 0], 0, [1e9, 0, 0], [1e9, 0, 0], 0, True]))
        wait_for(lambda: buoy.status()["nodes"][0]["refused"])
        assert values(on("shore", tmp_path, placed)) == expected(placed)
        assert not any(stranger.poll(0) for stranger in strangers)


def test_malformed_batches_are_counted_and_the_graph_goes_on(tmp_path, address, context):
    hosts = {name: {"address": address, "key": make_key(tmp_path / f"{name}.key")} for name in ("buoy", "shore")}
    placed = graph(hosts, a={}, m={"inputs": ["a"], "host": "shore"})
    producer = context.socket(zmq.ROUTER)
    producer.curve_secretkey, producer.curve_server = read_key(tmp_path / "buoy.key")[1].encode(), True
    producer.bind(f"tcp://{address}")

    def play():
        link, word = producer.recv_multipart()
        session = msgpack.unpackb(word)[1]

        def send(number, *frames, version=1, ended=False):
            head = [version, session, number, [0.0, 0, number + 1], [0.0, 0, 0], number + 1, ended, ended]
            producer.send_multipart([link, msgpack.packb(head), *frames])

        producer.send_multipart([link, b"\xc1"])
        send(0, version=2)
        send(0, b"\xdd\xff\xff\xff\xff")
        send(1, msgpack.packb([[0.0, 0, 2, 2, ["not a message"]]]))
        send(2, Encoder().pack([[0.0, 0, 3, 3, [Number(time=0.0, sensor="a", value=4)]]]), ended=True)

    thread = threading.Thread(target=play)
    with on("shore", tmp_path, placed) as shore:
        thread.start()
        assert values(shore) == [(0, 5), (0, 5)]
    thread.join()
    status = shore.status()
    assert status["nodes"][0]["refused"] == 4
    assert [(link["sent"], link["delivered"], link["dropped"]) for link in status["links"]] == [(3, 1, 2)]


@pytest.mark.skipif(not FORKS, reason="only forks inherit the limit that the test sets")
def test_an_oversized_message_is_counted_and_reported(tmp_path, address, monkeypatch):
    monkeypatch.setattr("wakeline.pipeline.wire.LARGEST_BYTES", 1000)
    placed = two_hosts(tmp_path, address, count=1, load_bytes=2000)
    with on("buoy", tmp_path, placed) as buoy, on("shore", tmp_path, placed) as shore:
        assert ["was not sent" in message.text for message in shore] == [True]
        list(buoy)
    assert (buoy.status()["nodes"][0]["refused"], shore.status()["nodes"][0]["dropped"]) == (1, 1)


def test_a_wrong_host_or_key_is_refused_before_anything_starts(tmp_path, address):
    placed = two_hosts(tmp_path, address)
    with pytest.raises(InputError, match="say which host this machine is"):
        Run(placed)
    with pytest.raises(InputError, match="not the key that graph lists for the host buoy"):
        Run(placed, host="buoy", key=tmp_path / "shore.key")


@pytest.mark.skipif(sys.platform == "win32", reason="a file has no mode there")
def test_a_key_that_others_can_read_is_refused(tmp_path, address):
    placed = two_hosts(tmp_path, address)
    (tmp_path / "buoy.key").chmod(0o644)
    with pytest.raises(InputError, match="other users can read"):
        on("buoy", tmp_path, placed)


HOST = """
import json, sys; from pathlib import Path
from hosts_test import *
import wakeline.pipeline.wire as wire, wakeline.pipeline.counters as counters
wire.PATIENCE_S, counters._SILENCE_S = (0.5, 1.0), 1.0
folder, host = Path(sys.argv[1]), sys.argv[2]
source = {"count": 4000, "pause_s": 0.01, "hurry": folder / "hurry", "load_bytes": 9000}
placed = two_hosts(folder, "10.77.0.1:5600", "10.77.0.2:5600", **source)
with on(host, folder, placed, checkpoint_s=0.1) as run:
    def watch():
        wait_for(lambda: run.status()["nodes"][0]["received"])
        print("flowing", flush=True)
        wait_for(lambda: run.status()["nodes"][0]["state"] == "cut off")
        print("cut off", flush=True)
    threading.Thread(target=watch, daemon=True).start()
    print(json.dumps(values(run)))
"""


@pytest.fixture
def namespaces():
    """Two network namespaces, joined by a cable called `wire` in each."""
    names = {host: f"wakeline-{os.getpid()}-{host}" for host in ("buoy", "shore")}
    if not shutil.which("ip") or subprocess.run(["ip", "netns", "add", names["buoy"]], capture_output=True).returncode:
        pytest.skip("network namespaces need root and the ip command")
    try:
        ip(f"netns add {names['shore']}")
        ip(f"link add wire netns {names['buoy']} type veth peer name wire netns {names['shore']}")
        for number, name in enumerate(names.values(), 1):
            ip(f"-n {name} address add 10.77.0.{number}/24 dev wire")
            ip(f"-n {name} link set wire up")
        yield names
    finally:
        for name in names.values():
            subprocess.run(["ip", "netns", "delete", name], capture_output=True)


def ip(words):
    subprocess.run(["ip", *words.split()], check=True)


@pytest.mark.skipif(not FORKS, reason="it needs network namespaces, and only forks inherit its shorter waits")
def test_a_partition_that_heals_loses_nothing(tmp_path, namespaces):
    wanted = expected(two_hosts(tmp_path, "10.77.0.1:5600", count=4000))
    (tmp_path / "hosts_test.py").symlink_to(__file__)
    env = os.environ | {"PYTHONPATH": f"{Path(__file__).parents[1]}:{tmp_path}"}
    buoy, shore = (
        subprocess.Popen(
            ["ip", "netns", "exec", name, sys.executable, "-c", HOST, tmp_path, host],
            env=env,
            stdout=subprocess.PIPE,
            text=True,
        )
        for host, name in namespaces.items()
    )
    with buoy, shore:
        try:
            assert shore.stdout.readline() == "flowing\n"
            ip(f"-n {namespaces['buoy']} link set wire down")
            (tmp_path / "hurry").touch()
            assert shore.stdout.readline() == "cut off\n"
            ip(f"-n {namespaces['buoy']} link set wire up")
            assert [tuple(each) for each in json.loads(shore.stdout.readline())] == wanted
            assert (buoy.wait(), shore.wait()) == (0, 0)
        finally:
            buoy.kill()
            shore.kill()
