"""Work in a new process, so that its imports, its memory and its threads are its own."""

import os
import resource
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.forks import detach, fork

Result = TypeVar("Result")


def apart(work: Callable[[], Result]) -> Result:
    """The result of `work`, done in a child that is set up as a worker is. Nothing that it starts outlives it."""
    with tempfile.TemporaryFile() as answer:

        def main() -> int:
            os.setpgid(0, 0)
            detach([answer.fileno()])
            try:
                answer.write(dumps([work(), None]))
            except (InputError, OSError) as error:
                answer.write(dumps([None, str(error)]))
            answer.flush()
            return 0

        pid = fork(main)
        try:
            # It is left unreaped, so that its number cannot pass to another group before the signal.
            ending = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
        finally:
            for kill in os.kill, os.killpg:
                with suppress(OSError):
                    kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
        if ending is None or ending.si_status:
            raise InputError("the process that measured it failed")
        answer.seek(0)
        result: Result
        result, fault = loads(answer.read())
    if fault:
        raise InputError(fault)
    return result


def peak_mb() -> float:
    """The most memory that this process has had resident."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
