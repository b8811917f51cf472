from contextlib import suppress

import pytest
import zmq
from toys import wait_for

from wakeline.pipeline.system.links import Dial, Gate, answers, is_socket_file


@pytest.fixture
def context(monkeypatch):
    monkeypatch.setattr("wakeline.pipeline.system.links.TCP_LINKS", True)
    context = zmq.Context()
    context.linger = 0
    yield context
    context.destroy()


def test_a_link_over_tcp_is_on_loopback_and_admits_only_who_has_its_key(context, tmp_path):
    path, refusals = tmp_path / "link", []
    server, own, plain, stranger = (context.socket(kind) for kind in (zmq.PULL, zmq.PUSH, zmq.PUSH, zmq.PUSH))
    gate = Gate(context, lambda: refusals.append(1))
    gate.bind(server, f"ipc://{path}")
    endpoint, public, _ = path.read_text("ascii").split()
    assert endpoint.startswith("tcp://127.0.0.1:") and is_socket_file(path) and answers(path)
    stranger.curve_publickey, stranger.curve_secretkey = zmq.curve_keypair()
    stranger.curve_serverkey = public.encode()
    for other in (plain, stranger):
        other.connect(endpoint)
        with suppress(zmq.Again):  # it has been turned away already
            other.send(b"other", zmq.NOBLOCK)
    wait_for(lambda: refusals)
    Dial(own, f"ipc://{path}")
    own.send(b"own")
    assert server.recv() == b"own"
    assert not server.poll(0)


def test_a_dial_finds_a_listener_that_comes_late_and_one_that_starts_again(context, tmp_path):
    address, client = f"ipc://{tmp_path / 'link'}", context.socket(zmq.PULL)
    dial = Dial(client, address)
    gate = Gate(context)
    for word in (b"first", b"second"):
        with context.socket(zmq.PUSH) as server:
            gate.bind(server, address)
            dial.follow()
            server.send(word)
            assert client.recv() == word
