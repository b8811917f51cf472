"""Work in a new process, so that its imports, its memory and its threads are its own."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

import psutil

from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.processes import GONE, Child, Line, end_with_parent

Result = TypeVar("Result")


def apart(work: Callable[[], Result]) -> Result:
    """The result of `work`, done in a child that is set up as a worker is. Nothing that it starts outlives it."""
    result: Result
    with Child("bench", partial(_answer, work)) as child:
        try:
            result, fault = loads(child.listen())
        except GONE:
            raise InputError("the process that measured it failed") from None
        finally:
            _kill_those_below(child.pid)
    if fault:
        raise InputError(fault)
    return result


def _answer(work: Callable[[], object], parent: Line) -> int:
    end_with_parent(parent)
    try:
        parent.send_bytes(dumps([work(), None]))
    except (InputError, OSError) as error:
        parent.send_bytes(dumps([None, str(error)]))
    threading.Event().wait()  # so that what it has started can still be found below it
    return 0


def _kill_those_below(pid: int) -> None:
    with suppress(psutil.Error):
        for process in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                process.kill()
