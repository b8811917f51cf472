"""Frames that a radar pushes over ZeroMQ, as `Frames` messages."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import zmq

from wakeline.formats.network import TICK_S
from wakeline.nodes.hrrp.frames import FrameSet, frame_set
from wakeline.nodes.hrrp.profiles import Form
from wakeline.nodes.messages.radar import Frames
from wakeline.pipeline.codec import LARGEST_BYTES, decode
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap

SCHEME = "zmq+pull://"
# ZeroMQ's queue counts messages and not bytes, so it is kept short. Past it the sender waits.
QUEUED_MESSAGES = 64


def receive(address: str, form: Form) -> Iterator[FrameSet | Gap | InputError | None]:
    """Connect to a PUSH socket, and yield its frames, its gaps, why a message was refused, or None after each tick."""
    place = address.removeprefix(SCHEME)
    with zmq.Context() as context, context.socket(zmq.PULL) as socket:
        socket.rcvhwm, socket.maxmsgsize, socket.linger, socket.ipv6 = QUEUED_MESSAGES, LARGEST_BYTES, 0, True
        try:
            socket.connect(f"{'ipc' if place.startswith('/') else 'tcp'}://{place}")
        except zmq.ZMQError as error:
            raise InputError(f"{address}: {error.strerror}. Write it as {SCHEME}HOST:PORT") from error
        while True:
            if not socket.poll(round(TICK_S * 1000)):
                yield None
                continue
            try:
                yield _checked(decode(socket.recv_multipart()), form)
            except InputError as error:
                yield error


def _checked(message: Any, form: Form) -> FrameSet | Gap:
    if isinstance(message, Gap):
        return Gap(time=float(message.time), sensor="", cause=str(message.cause)[:60])
    if not isinstance(message, Frames):
        raise InputError(f"it is {type(message).__name__}, and not Frames")
    try:
        given = {name: getattr(message, name) for name in ("profiles", "times", "tracks", "positions")}
        arrays = {name: np.asarray(value) for name, value in given.items() if value is not None}
    except ValueError as error:
        raise InputError("its fields are not arrays") from error
    if not {"times", "tracks"} <= arrays.keys():
        raise InputError("it has no times or no tracks")
    return frame_set(arrays, form)
