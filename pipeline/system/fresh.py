"""Fresh processes, as on Windows and macOS. They never import the user's script, which so needs no `__main__` guard.

What they are to do goes to them by cloudpickle, so that a class from a script or a notebook arrives whole. That is
the only use of pickle's kind here: it passes from a run to its own workers, on a line that nobody else holds.
"""

import os
import subprocess
import sys
from collections.abc import Sequence
from functools import cache
from io import BytesIO
from types import FunctionType
from typing import Any

import cloudpickle

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.resources import THREAD_LIMITS

_PROGRAM = (
    "import sys; line = int(sys.argv[2]); sys.path[:] = sys.argv[3:]; del sys.argv[1:]; "
    "from wakeline.pipeline.system.processes import run_fresh; run_fresh(line)"
)


def start_fresh(name: str, sockets: Sequence[int]) -> "subprocess.Popen[bytes]":
    """A Python that imports what this one can, and holds `sockets`. Its `name` shows in a list of processes."""
    program, environment = sys.executable, os.environ | dict.fromkeys(THREAD_LIMITS, "1")
    options: dict[str, Any] = {"pass_fds": sockets}
    if sys.platform == "win32":
        for handle in sockets:
            os.set_handle_inheritable(handle, True)
        handles = subprocess.STARTUPINFO(lpAttributeList={"handle_list": list(sockets)})
        options = {"startupinfo": handles, "creationflags": subprocess.CREATE_NEW_PROCESS_GROUP}
        if sys.prefix != sys.base_prefix:
            # A virtual environment's python.exe only starts the real one. `multiprocessing` passes it by in this way.
            program, environment["__PYVENV_LAUNCHER__"] = sys._base_executable, sys.executable
    words = [program, "-P", "-c", _PROGRAM, f"wakeline-{name}", str(sockets[0]), *map(str, sys.path)]
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, env=environment, **options)


def packed(value: object) -> bytes:
    """`value` as a fresh process receives it."""
    file = BytesIO()
    try:
        _Packer(file).dump(value)
    except Exception as error:
        mend = "Make it in the node's __init__, or move the node's class to a module"
        raise InputError(f"something that a node uses cannot pass to its worker: {error}. {mend}") from error
    return file.getvalue()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """Also sends whole what lies in a module that was loaded from a file, and that no name would find again."""

    def reducer_override(self, value: object) -> object:
        name = value.__module__ if isinstance(value, type | FunctionType) else None
        if name and name in sys.modules and not _can_be_found(name.partition(".")[0]):
            cloudpickle.register_pickle_by_value(sys.modules[name])
        return super().reducer_override(value)


@cache
def _can_be_found(package: str) -> bool:
    return any(finder.find_spec(package, None) for finder in sys.meta_path)
