"""Short commands as whole processes, where start-up is most of the time."""

import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

from wakeline.bench.rows import WAKELINE, Pair, Trial, command
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

_import_numpy = partial(command, sys.executable, "-c", "import numpy")
_ONE_KERNEL = """import numba, numpy

@numba.njit(cache=True)
def total(values):
    found = 0.0
    for value in values:
        found += value
    return found

total(numpy.ones(1000))
"""


def show_help(trial: Trial) -> Pair:
    """The list of commands."""
    return partial(command, *WAKELINE, "--help"), _import_numpy


def clip(trial: Trial) -> Pair:
    """A clip with a vessel, so that every stage works."""
    (script := trial.folder / "one_kernel.py").write_text(_ONE_KERNEL)
    one_kernel = partial(command, sys.executable, script, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
    one_kernel()
    return partial(command, *WAKELINE, "analyze", warmed(trial.folder), "--json"), one_kernel


def first_run(trial: Trial) -> Pair:
    """Each call has a new, empty folder for Numba's cache."""
    analyze = partial(command, *WAKELINE, "analyze", warmed(trial.folder), "--json")
    return lambda: analyze(env=os.environ | {"NUMBA_CACHE_DIR": tempfile.mkdtemp(dir=trial.folder)}), analyze


def warmed(folder: Path) -> Path:
    """A clip of 30 s that has been analysed once, so that the kernels are in the cache."""
    vessel = random_vessel(np.random.default_rng(0), start_s=0, duration_s=30, snr_db=10, depth=0.4)
    Scene(duration_s=30, rate_hz=48_000, vessels=[vessel]).write(folder / "clip.wav")
    command(*WAKELINE, "analyze", folder / "clip.wav", "--json")
    return folder / "clip.wav"
