"""Fresh processes, as on Windows and macOS. They never import the user's script, which so needs no `__main__` guard.

What they are to do goes to them by cloudpickle, so that a class from a script or a notebook arrives whole. It
passes only from a run to its own workers, on a line that nobody else holds.
"""

import os
import socket
import subprocess
import sys
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from io import BytesIO
from subprocess import Popen
from types import FunctionType
from typing import Any

import cloudpickle

from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.resources import THREAD_LIMITS

if sys.platform == "win32":
    import msvcrt

_PROGRAM = (
    "import sys; _, _, handed, *sys.path[:] = sys.argv; del sys.argv[1:]; "
    "from wakeline.pipeline.system.processes import run_fresh; run_fresh(handed)"
)


def start_fresh(name: str, sockets: Sequence[socket.socket]) -> Popen[bytes]:
    """A Python that imports what this one can, and is handed `sockets`. Its `name` shows in a list of processes."""

    def start(program: str, handed: Iterable[int], more: Mapping[str, str], **options: Any) -> Popen[bytes]:
        words = [program, "-P", "-c", _PROGRAM, f"wakeline-{name}", ",".join(map(str, handed)), *map(str, sys.path)]
        environment = {**os.environ, **dict.fromkeys(THREAD_LIMITS, "1"), **more}
        return Popen(words, stdout=subprocess.DEVNULL, env=environment, **options)

    if sys.platform == "win32":
        # A virtual environment's python.exe only starts the real one. `multiprocessing` passes it by in this way.
        launcher = {"__PYVENV_LAUNCHER__": sys.executable} if sys.prefix != sys.base_prefix else {}
        # A socket is not safe to inherit there. It is shared once the process has an id, by way of a pipe.
        reading, writing = os.pipe()
        with os.fdopen(reading, "rb") as theirs, os.fdopen(writing, "wb") as ours:
            os.set_handle_inheritable(handle := msvcrt.get_osfhandle(theirs.fileno()), True)
            only = subprocess.STARTUPINFO(lpAttributeList={"handle_list": [handle]})
            apart = subprocess.CREATE_NEW_PROCESS_GROUP
            process = start(sys._base_executable, [handle], launcher, startupinfo=only, creationflags=apart)
            ours.write(" ".join(each.share(process.pid).hex() for each in sockets).encode())
    else:
        descriptors = [each.fileno() for each in sockets]
        process = start(sys.executable, descriptors, {}, pass_fds=descriptors)
    return process


def handed_sockets(handed: str) -> list[socket.socket]:
    """Those of `start_fresh`, in its process. The programs that this one starts do not get them."""
    if sys.platform == "win32":
        with os.fdopen(msvcrt.open_osfhandle(int(handed), os.O_RDONLY), encoding="ascii") as pipe:
            sockets = [socket.fromshare(bytes.fromhex(each)) for each in pipe.read().split()]
    else:
        sockets = [socket.socket(fileno=int(each)) for each in handed.split(",")]
    for each in sockets:
        each.set_inheritable(False)
    return sockets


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
