"""Messages and state as bytes: a msgpack header, and each array as a raw frame behind it.

What msgpack has no word for is a map whose key `b"$"` names its type. That key is binary, so no user's text is taken
for it.
"""

import math
import re
import sys
from collections.abc import Sequence
from functools import partial
from typing import Any

import msgpack
import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import TYPES, Data, Message

VERSION = 1
# Ten seconds of 256 channels at 48 kHz. A peer's frame past this is refused.
LARGEST_BYTES = 256 << 20
# A header can grow seventy-fold as Python objects. One for 4,096 channels has 12 KiB.
LARGEST_HEADER_BYTES = 1 << 20
# 1,900 years, which the calendar has on each side of 1970. Milliseconds taken for seconds lie past it.
_FURTHEST_S = 6e10
_TAG = b"$"
# Numbers, times and fixed-width text: the kinds of array whose bytes hold no pointer.
_PLAIN_KINDS = "biufcmMSU"
# Only what `dtype.str` writes. NumPy reads much more, and a time unit such as `[s/0]` kills the process.
_DTYPE = re.compile(rf"[<>|][{_PLAIN_KINDS}][1-9][0-9]{{0,8}}(\[([1-9][0-9]{{0,8}})?[A-Za-z]{{1,2}}\])?")
# File names that are not UTF-8 reach Python as lone surrogates.
_TEXT_ERRORS = "surrogatepass"
_new = object.__new__


class DecodeError(InputError):
    """Bytes that are malformed, oversized or of another version."""


class Encoder:
    """Packs values one after another. Their arrays gather in `frames`, uncopied, until `take`."""

    def __init__(self) -> None:
        self.frames: list[Any] = []
        # Not a method: the packer would then hold its encoder in a cycle, and with it a whole state's arrays.
        spell = partial(_spell, self.frames)
        self.pack = msgpack.Packer(default=spell, strict_types=True, unicode_errors=_TEXT_ERRORS).pack

    def take(self) -> list[Any]:
        """The frames that the values packed since the last call refer to."""
        frames = self.frames.copy()
        self.frames.clear()
        return frames


def _spell(frames: list[Any], value: Any) -> Any:
    kind = type(value)
    if isinstance(value, Data):
        return {_TAG: kind.__name__, **value.__dict__}
    if kind is tuple:
        return {_TAG: "tuple", "items": list(value)}
    if isinstance(value, np.ndarray) and value.dtype.kind in _PLAIN_KINDS:
        frames.append(np.asarray(value).ravel().view(np.uint8))
        return {_TAG: "array", "dtype": value.dtype.str, "shape": list(value.shape), "frame": len(frames) - 1}
    if isinstance(value, str) and isinstance(value, np.generic):
        return str(value)
    if isinstance(value, np.generic) and value.dtype.kind in _PLAIN_KINDS:
        return {_TAG: "scalar", "dtype": value.dtype.str, "bytes": value.tobytes()}
    if kind is int:  # past 64 bits, as in a random generator's state
        return {_TAG: "int", "hex": hex(value)}
    what = f"an array of {value.dtype}" if isinstance(value, np.ndarray) else f"a {kind.__name__}"
    raise TypeError(f"{what} cannot travel in a message or in a node's state")


def unpack(header: Any, frames: Sequence[Any], *, writable: bool = False, trusted: bool = False) -> Any:
    """The one value in `header`. Its arrays are read-only views of `frames`, or `writable` copies.

    The fields of `Data` from a `trusted` process, which runs this same code, are taken without a check.
    """
    unused = dict(enumerate(frames))  # each serves one array, or a short header could ask for many copies

    def build(fields: dict[Any, Any]) -> Any:
        tag = fields.pop(_TAG, None)
        if tag is None:
            return fields
        if tag in TYPES:
            if not trusted:
                return TYPES[tag](**fields)
            value = _new(TYPES[tag])
            value.__dict__ = fields
            return value
        if tag == "tuple":
            return tuple(fields["items"])
        if tag == "array":
            if (frame := unused.pop(fields["frame"], None)) is None:
                raise ValueError("an array has no frame of its own")
            array = _array(frame, fields["dtype"]).reshape(fields["shape"])
            if writable or not array.flags.aligned:
                array = array.copy()
            array.setflags(write=writable)
            return array
        if tag == "scalar":
            return _array(fields["bytes"], fields["dtype"])[0]
        if tag == "int":
            return int(fields["hex"], 16)
        raise ValueError(f"no type is called {tag!r:.60}")

    try:
        return msgpack.unpackb(header, object_hook=build, strict_map_key=False, unicode_errors=_TEXT_ERRORS)
    except (ValueError, TypeError, LookupError, OverflowError, RecursionError) as error:
        raise DecodeError(f"a malformed message: {str(error) or type(error).__name__:.200}") from error


def encode(value: Any) -> list[Any]:
    """The frames of a message, as `send_multipart` takes them: the header `[VERSION, value]`, then the arrays."""
    encoder = Encoder()
    return [encoder.pack([VERSION, value]), *encoder.frames]


def decode(frames: Sequence[Any]) -> Message:
    """The message in frames from `encode`, which may come from anyone. Raises `DecodeError`."""
    if sum(len(frame) for frame in frames) > LARGEST_BYTES:
        raise DecodeError(f"a message of more than {LARGEST_BYTES >> 20} MiB")
    if frames and len(frames[0]) > LARGEST_HEADER_BYTES:
        raise DecodeError(f"a header of more than {LARGEST_HEADER_BYTES >> 20} MiB: arrays go in frames of their own")
    message = checked(_value(frames, writable=False))
    if not abs(float(message.time)) < _FURTHEST_S:
        raise DecodeError(f"a malformed message: its time, {message.time:g}, is not seconds since 1970")
    return message


def checked(message: object) -> Message:
    """A value from outside this machine, unless it lacks what every message has. Raises `DecodeError`."""
    if not isinstance(message, Message):
        raise DecodeError(f"a malformed message: it is a {type(message).__name__}")
    time: object = message.time
    real = isinstance(time, float | np.floating) and not math.isnan(time)
    if not (real or (isinstance(time, int | np.integer) and abs(int(time)) < 1 << 64)):
        raise DecodeError("a malformed message: its time is not a number")
    if not isinstance(message.sensor, str):
        raise DecodeError("a malformed message: its sensor is not text")
    return message


def dumps(value: Any) -> bytes:
    """A value, such as a node's state, as one string of bytes: its frames, in a msgpack array."""
    frames = encode(value)
    # msgpack's array 32 and bin 32, spelled out so that a large state is copied only once.
    pieces = (piece for frame in frames for piece in (b"\xc6" + len(frame).to_bytes(4), frame))
    return b"".join([b"\xdd" + len(frames).to_bytes(4), *pieces])


def loads(data: bytes | memoryview, *, writable: bool = True) -> Any:
    """The value that `dumps` wrote. Raises `DecodeError`."""
    frames = unpack(data, ())
    if not isinstance(frames, list) or not all(isinstance(frame, bytes) for frame in frames):
        raise DecodeError("a malformed message: it has no frames")
    return _value(frames, writable=writable)


def _value(frames: Sequence[Any], *, writable: bool) -> Any:
    # The version is read before the value, whose types another version may spell differently.
    head = bytes(memoryview(frames[0])[:2]) if frames else b""
    if len(head) < 2 or head[0] != 0x92 or head[1] > 0x7F:
        raise DecodeError("a malformed message: it does not begin with a version")
    if head[1] != VERSION:
        raise DecodeError(f"a message of version {head[1]}; this Wakeline reads version {VERSION}")
    return unpack(frames[0], frames[1:], writable=writable)[1]


def _array(data: Any, dtype: str) -> NDArray[Any]:
    if not (isinstance(dtype, str) and _DTYPE.fullmatch(dtype)):
        raise ValueError(f"an array of {dtype!r:.60}")
    if dtype[1] == "U" and np.frombuffer(data, f"{dtype[0]}u4").max(initial=0) > sys.maxunicode:
        raise ValueError("an array of text that is not Unicode")
    return np.frombuffer(data, dtype)
