"""Runs commands in forks of a process that has imported the slow libraries, which spares each a second or more.

Each fork imports the product itself, so a command that lacks an import of its own still fails.
"""

import gc
import json
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from functools import partial
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

WAKELINE = [sys.executable, "-P", "-m", "wakeline"]
LIBRARIES = """
    wakeline.numerics.jit av cyclopts jinja2 matplotlib.figure mcap.writer msgpack pyais pydantic.main pyproj
    rich.progress rich.table scipy.optimize scipy.signal sklearn.cluster sklearn.neural_network sklearn.svm soundfile
    torch zmq
"""


@contextmanager
def commands(folder):
    """Gives a function that runs a command's words, with the options of `subprocess.run`. It writes in `folder`."""
    if sys.platform != "linux":  # a fork is safe only there
        yield _fresh
        return
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "bufsize": 1}
    with subprocess.Popen([sys.executable, "-P", __file__, folder], **pipes) as parent:
        yield partial(_forked, parent, folder)


def _fresh(words, **options):
    return subprocess.run([*WAKELINE, *words], capture_output=True, encoding="utf-8", **options)


def _forked(parent, folder, words, cwd=".", stdin=None, **options):
    """`stdin` is an open file. Any further option needs a new interpreter."""
    if options:
        return _fresh(words, cwd=cwd, stdin=stdin, **options)
    source = os.fspath(stdin.name) if stdin else os.devnull
    print(json.dumps([words, str(Path(cwd).absolute()), source, dict(os.environ)]), file=parent.stdin)
    pid = int(parent.stdout.readline())
    try:
        status = int(parent.stdout.readline())
    except BaseException:  # the test is out of time, and the next must not get its answer
        os.kill(pid, signal.SIGKILL)
        parent.stdout.readline()
        raise
    return subprocess.CompletedProcess(words, status, (folder / "out").read_text(), (folder / "err").read_text())


def _serve(folder):
    for name in LIBRARIES.split():
        with suppress(ModuleNotFoundError):  # of an extra
            import_module(name)
    gc.freeze()
    for line in sys.stdin:
        command = get_context("fork").Process(target=_command, args=(folder, *json.loads(line)))
        command.start()
        print(command.pid, flush=True)
        command.join()
        print(command.exitcode, flush=True)


def _command(folder, words, cwd, source, environment):
    os.dup2(os.open(source, os.O_RDONLY), 0)
    sys.stdin = open(0)  # noqa: SIM115
    for number, path in enumerate([folder / "out", folder / "err"], 1):
        path.unlink(missing_ok=True)
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), number)
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    time.tzset()
    sys.argv = ["wakeline", *words]
    import_module("wakeline.cli.main").main()


if __name__ == "__main__":
    _serve(Path(sys.argv[1]))
