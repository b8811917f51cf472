import contextlib
import gc
import weakref

import msgpack
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from toys import Number

from wakeline.pipeline.codec import DecodeError, decode, dumps, encode, loads
from wakeline.pipeline.conformance import assert_same

dtypes = st.sampled_from(["?", "u1", "<i2", ">i4", "<f4", "<f8", "<c8", "<U3", "<M8[ms]"])
keys = st.none() | st.integers() | st.text() | st.tuples(st.text(), st.integers())
leaves = (
    keys
    | st.booleans()
    | st.floats()
    | st.binary()
    | arrays.arrays(dtypes, arrays.array_shapes(min_dims=0, min_side=0, max_side=3))
    | st.sampled_from([np.float32(1.5), np.float64("nan"), np.int16(-3), np.bool_(True), 2**127, "\udcff.wav"])
)
anything = st.recursive(
    leaves,
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.tuples(inner, inner)
        | st.dictionaries(keys, inner, max_size=3)
        | st.builds(Number, time=st.just(0.0), sensor=st.text(), value=inner)
    ),
    max_leaves=8,
)
MESSAGE = Number(time=1.0, sensor="a", value=2, load=np.arange(6, dtype=np.int16).reshape(2, 3))


@settings(max_examples=150)
@given(anything)
def test_every_value_comes_back_as_it_was(value):
    assert_same(loads(dumps(value)), value)


def test_restored_state_can_be_written_and_a_message_cannot():
    assert loads(dumps(MESSAGE)).load.flags.writeable
    assert not decode(encode(MESSAGE)).load.flags.writeable
    assert MESSAGE.load.flags.writeable


@pytest.mark.parametrize("view", [np.s_[:, ::2], np.s_[::-1], np.s_[:, 1], np.s_[0, ::2]])
def test_an_array_that_is_not_contiguous_keeps_its_values(view):
    assert_same(loads(dumps([MESSAGE.load[view], MESSAGE.load.T])), [MESSAGE.load[view], MESSAGE.load.T])


def test_saving_a_state_keeps_no_hold_on_its_arrays():
    state = np.zeros(10)
    alive = weakref.ref(state)
    gc.disable()
    try:
        dumps(state)
        del state
        assert alive() is None
    finally:
        gc.enable()


def test_the_header_is_plain_msgpack_and_the_array_a_raw_frame():
    header, frame = encode(MESSAGE)
    version, fields = msgpack.unpackb(header)
    assert (version, fields[b"$"], fields["load"]["shape"]) == (1, "Number", [2, 3])
    assert bytes(frame) == MESSAGE.load.tobytes()


@pytest.mark.parametrize("value", [{1}, np.array([None]), object()])
def test_what_cannot_travel_is_named(value):
    with pytest.raises(TypeError, match="cannot travel"):
        dumps(value)


def _header(**fields):
    return [msgpack.packb([1, {b"$": "Number", "time": 0.0, "sensor": "a", "value": 0, **fields}]), bytes(8)]


@pytest.mark.parametrize(
    ("frames", "cause"),
    [
        ([], "does not begin with a version"),
        ([msgpack.packb([2, {b"$": "New"}])], "version 2"),
        ([msgpack.packb([1, 5])], "it is a int"),
        ([b"\x92\x01" + b"\x91" * 5000], "malformed"),
        ([b"\x92\x01\xdd\xff\xff\xff\xff"], "malformed"),
        (_header(time="noon"), "time is not a number"),
        (_header(time=float("nan")), "time is not a number"),
        (_header(colour=1), "colour"),
        (_header(load={b"$": "os.system"}), "no type is called"),
        (_header(load={b"$": "array", "dtype": "|O8", "shape": [1], "frame": 0}), "an array of"),
        (_header(load={b"$": "array", "dtype": "<f4", "shape": [10**12], "frame": 0}), "malformed"),
    ],
)
def test_bad_frames_are_refused_with_their_cause(frames, cause):
    with pytest.raises(DecodeError, match=cause):
        decode(frames)


@settings(max_examples=400)
@given(st.lists(st.tuples(st.integers(0, 200), st.integers(0, 255)), min_size=1, max_size=3), st.integers(60, 200))
def test_no_damage_to_a_header_raises_anything_else(changes, length):
    header, frame = encode(MESSAGE)
    header = bytearray(header)
    for place, byte in changes:
        header[place % len(header)] = byte
    with contextlib.suppress(DecodeError):
        assert isinstance(decode([bytes(header[:length]), frame]), Number)
