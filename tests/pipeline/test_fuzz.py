import math
import warnings
from datetime import UTC, datetime

import msgpack
import numpy as np
import pytest
import zmq
from fuzzing import damaged, fuzz, swapped
from toys import Number

from wakeline.pipeline.codec import DecodeError, decode, dumps, encode, loads
from wakeline.pipeline.link import START
from wakeline.pipeline.messages import Gap, Message, Notice, Record, Tick
from wakeline.pipeline.wire import WireInlet, WireOutlet

ARRAY = {b"$": "array", "dtype": "<i2", "shape": [2, 3], "frame": 0}
DTYPES = [
    "<U0",
    "|S0",
    "<U999999999",
    "|S2147483647",
    "<M8[0s]",
    "<m8[s/0]",
    "<f3",
    "|b1",
    "<c32",
    "<i2[",
    "|a5",
    "<U1",
]
ODD = [
    *(
        None,
        True,
        -1,
        0,
        2**64 - 1,
        -(2**63),
        1e308,
        math.nan,
        math.inf,
        "",
        "x",
        b"",
        b"$",
        [],
        [[]],
        {},
        [-1],
        [2**62] * 3,
    ),
    *(*DTYPES, "Data", "Message", "tuple", "scalar", "int", ARRAY, msgpack.ExtType(1, b"x"), msgpack.Timestamp(1)),
    *({b"$": "scalar", "dtype": dtype, "bytes": b"\xff" * 8} for dtype in DTYPES),
    {b"$": "int", "hex": "f" * 5000},
    {b"$": "tuple", "items": "ab"},
    {b"$": "Message", "time": None, "sensor": None},
]
NUMBER = Number(time=1.0, sensor="a", value=(2**70, np.float32(1)), load=np.arange(6, dtype=np.int16).reshape(2, 3))
MESSAGES = [
    NUMBER,
    Gap(time=1.0, sensor="a", cause="end"),
    Notice(time=1.0, sensor="a", level="info", place="a", text="b"),
    Tick(time=1.0, sensor="a", stamp=(1.0, 0, 1), messages=[Record(time=0.0, sensor="", fields={"type": "a"})]),
]
FRAME = bytes(12)


@pytest.fixture(autouse=True)
def no_warnings():
    with warnings.catch_warnings(action="error"):
        yield


def changed(header, rng):
    if rng.random() < 0.3:
        return damaged(header, rng)
    return msgpack.packb(swapped(msgpack.unpackb(header), rng, ODD))


def assert_sound(message):
    assert isinstance(message, Message) and isinstance(message.sensor, str) and not math.isnan(message.time)
    encode(message)


def test_a_damaged_message_is_refused_or_can_be_sent_on():
    def parse(header):
        assert_sound(message := decode([header, FRAME]))
        assert datetime.fromtimestamp(float(message.time), UTC)

    fuzz(lambda rng: changed(encode(rng.choice(MESSAGES))[0], rng), parse, DecodeError, 3000)


def test_a_damaged_state_is_refused_or_can_be_saved_again():
    fuzz(lambda rng: damaged(dumps(MESSAGES), rng), lambda data: dumps(loads(data)), DecodeError, 1000)


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"load": ARRAY | {"dtype": "<m8[s/0]"}}, "an array of"),
        ({"load": {b"$": "scalar", "dtype": "<U1", "bytes": b"\xff" * 4}}, "not Unicode"),
        ({"time": 1.7e12}, "not seconds since 1970"),
        ({"value": [ARRAY, ARRAY]}, "no frame of its own"),
        ({"value": [{}] * 2**20}, "a header of more than 1 MiB"),
    ],
)
def test_a_header_that_would_end_or_swamp_the_process_is_refused(fields, cause):
    with pytest.raises(DecodeError, match=cause):
        decode([msgpack.packb([1, {b"$": "Number", "time": 0.0, "sensor": "a", "value": 0} | fields]), FRAME])


class Edge:
    name, types, consumer = "a->b", (Message,), None


@pytest.fixture
def socket():
    with zmq.Context() as context, context.socket(zmq.ROUTER) as unconnected:
        yield unconnected


def test_a_damaged_batch_from_another_host_is_counted_or_holds_sound_messages(socket):
    head = msgpack.packb([1, 7, 0, [2.0, 0, 2], list(START), 2, False, False])
    body = msgpack.packb([[n + 1.0, 0, n + 1, n + 1, [msgpack.unpackb(encode(MESSAGES[n])[0])[1]]] for n in range(2)])

    def parse(frames):
        inlet = WireInlet(Edge, lambda old: socket, remote=True)
        inlet._session = 7
        inlet.receive([zmq.Frame(frame) for frame in (*frames, FRAME)], 0.0)
        inlet.flush(0.0)
        for stamp, messages in inlet.drain():
            assert [type(part) for part in stamp] == [float, int, int]
            for message in messages:
                assert_sound(message)
        assert inlet.dropped >= 0 and inlet.received >= 0
        inlet.flush(1.0)
        if inlet.refused:
            raise DecodeError

    fuzz(lambda rng: rng.choice([(changed(head, rng), body), (head, changed(body, rng))]), parse, DecodeError, 2500)


def test_a_damaged_word_of_credit_is_counted_or_leaves_the_link_able_to_send(socket):
    word = msgpack.packb([1, 7, [1.0, 0, 1], 1, [1.0, 0, 1], [1.0, 0, 1], 0, True])

    def parse(frames):
        outlet = WireOutlet(Edge, socket, remote=True)
        outlet.credit(frames)
        outlet.put([((2.0, 0, 2), [NUMBER]), ((3.0, 0, 3), [NUMBER])])
        outlet.flush(0.0)
        assert outlet.weight >= 0
        if outlet.refused:
            raise DecodeError

    fuzz(lambda rng: [changed(word, rng)] * rng.choice([0, 2, *[1] * 20]), parse, DecodeError, 1500)
