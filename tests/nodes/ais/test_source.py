import socket
import threading
import time
from contextlib import closing

import numpy as np
import pytest
from pydantic import ValidationError

from wakeline.nodes.ais.source import AisSettings, AisSource
from wakeline.nodes.messages.ais import AisReports
from wakeline.pipeline.messages import Gap, Notice


def gather(messages, count):
    rows, notices = [], []
    while len(rows) < count:
        message = next(messages)
        rows += list(message.rows) if isinstance(message, AisReports) else []
        notices += [message.text] if isinstance(message, Notice) else []
    messages.close()
    return np.array(rows), notices


@pytest.mark.linux("sends from a second loopback address")
def test_udp_sentences_are_dated_as_they_arrive_and_strangers_and_junk_are_told(traffic):
    messages = AisSource(AisSettings(source="udp://:0", allow=["127.0.0.2"])).read()
    port, before = int(next(messages).text.split()[-1]), time.time()
    sentences = [text.encode() for _, text in traffic.sail(211000001, 0, 500, span_s=100).sentences()]
    for address, datagrams in (("127.0.0.1", sentences[-1:]), ("127.0.0.2", [b"junk\n", *sentences])):
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.bind((address, 0))
            for datagram in datagrams:
                sender.sendto(datagram, ("127.0.0.1", port))
    rows, notices = gather(messages, len(sentences))
    np.testing.assert_allclose(rows[:, 1:], traffic.rows()[:, 1:], rtol=0, atol=1e-5)
    assert rows[:, 0].min() >= before
    assert [text.split()[0] for text in notices] == ["refused", "skipped"]


def test_a_tcp_receiver_is_called_again_when_it_closes(traffic):
    lines = [f"\\c:{at}*00\\{text}\r\n".encode() for at, text in traffic.sail(211000001, 0, 500, span_s=60).sentences()]
    with socket.create_server(("127.0.0.1", 0)) as server:

        def serve():
            for line in lines:
                with server.accept()[0] as connection:
                    connection.sendall(line)

        threading.Thread(target=serve, daemon=True).start()
        rows, notices = gather(AisSource(AisSettings(source=f"tcp://:{server.getsockname()[1]}")).read(), 2)
    np.testing.assert_allclose(rows, traffic.rows(), rtol=0, atol=1e-5)
    assert "closed the connection" in notices[0]


def test_listening_beyond_loopback_needs_an_allow_list():
    with pytest.raises(ValidationError, match="allow"):
        AisSettings(source="udp://0.0.0.0:10110")


def test_reports_follow_a_clock_that_is_set_back(monkeypatch):
    with closing(AisSource(AisSettings(source="udp://:0")).read()) as messages:
        before, true_time = next(messages).time, time.time
        monkeypatch.setattr(time, "time", lambda: true_time() - 3600)
        assert next(message for message in messages if isinstance(message, Gap)).cause == "clock set back"
        assert next(messages).time < before - 3000
