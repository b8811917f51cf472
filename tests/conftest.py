import gc
import os
import subprocess
import sys
from pathlib import Path

import pytest
import warm
from hypothesis import settings

# Tests run side by side, where thread pools only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# The libraries are a million lasting objects, which the usual pace would search over and over.
gc.set_threshold(50_000)

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("quick")

REAL_DATA = Path(__file__).resolve().parents[2] / "shared" / "data"

if sys.platform == "win32":
    # The tests' own files are the same on every system. Commands run in other processes, with Windows' defaults.
    Path.write_text = lambda path, text, encoding="utf-8": path.write_bytes(text.encode(encoding))
    Path.read_text = lambda path, encoding="utf-8", read=Path.read_text, **options: read(path, encoding, **options)


@pytest.hookimpl(tryfirst=True)
def pytest_runtestloop(session):
    """Compile once, while the workers collect, so that no test meets the wait or the line that explains it."""
    if not hasattr(session.config, "workerinput"):
        code = "from sound import *; from wakeline import analyze; analyze(scene(30, vessel()).samples(), RATE)"
        subprocess.run([sys.executable, "-c", code], cwd=Path(__file__).parent, check=True, capture_output=True)


def pytest_runtest_setup(item):
    if item.get_closest_marker("realdata") and not REAL_DATA.is_dir():
        pytest.skip("the real data is not beside this checkout")
    if (marker := item.get_closest_marker("linux")) and sys.platform != "linux":
        pytest.skip(f"it needs Linux: {marker.args[0]}")


@pytest.fixture(scope="session")
def real_data():
    return REAL_DATA


@pytest.fixture(scope="session")
def wakeline(tmp_path_factory):
    """Runs a command in a process of its own, and checks its exit status and that it shows no traceback."""

    def run(*words, status=0, **options):
        done = command(list(map(str, words)), **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == status, done.stderr
        return done

    with warm.commands(tmp_path_factory.mktemp("commands")) as command:
        yield run
