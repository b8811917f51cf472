"""Frames that a radar pushes over ZeroMQ, as `Frames` messages."""

from typing import Any

import numpy as np

from wakeline.formats.receiving import Break, Events, Note, keep_receiving
from wakeline.formats.sockets import zeromq_messages
from wakeline.nodes.hrrp.frames import FrameSet, frame_set
from wakeline.nodes.hrrp.profiles import Form
from wakeline.nodes.messages.radar import Frames
from wakeline.pipeline.codec import decode
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Gap

FIELDS = ("profiles", "times", "tracks", "positions", "aspects", "bin_m")


def events(address: str, form: Form) -> Events[FrameSet]:
    """What a radar's PUSH socket sends, for ever. A radar with no target sends nothing, so silence is no fault."""
    return keep_receiving(lambda: (_event(frames, form) for frames in zeromq_messages(address)), backs_off=False)


def _event(frames: list[memoryview] | None, form: Form) -> FrameSet | Break | Note | None:
    try:
        return None if frames is None else _checked(decode(frames), form)
    except InputError as error:
        return Note(f"refused a message: {error}", "refused")


def _checked(message: Any, form: Form) -> FrameSet | Break:
    if isinstance(message, Gap):
        return Break(str(message.cause)[:60])
    if not isinstance(message, Frames):
        raise InputError(f"it is {type(message).__name__}, and not Frames")
    try:
        given = {name: getattr(message, name, None) for name in FIELDS}
        arrays = {name: np.asarray(value) for name, value in given.items() if value is not None}
    except ValueError as error:
        raise InputError("its fields are not arrays") from error
    if not {"times", "tracks"} <= arrays.keys():
        raise InputError("it has no times or no tracks")
    return frame_set(arrays, form)
