import re
import shutil
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
import soundfile
from starlette.testclient import TestClient
from toys import OWN_GROUP, interrupt
from warm import WAKELINE

from wakeline.console.app import make_app
from wakeline.console.live import Live
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.store import Writer
from wakeline.replay.season import START, write_season


@pytest.fixture(scope="session")
def season_original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("season")
    write_season(folder, 70, 10, pictured=70)
    return folder


@pytest.fixture
def season(season_original, tmp_path):
    """Ten days of two sensors, one of them out for the fifth day, with 70 passages."""
    return shutil.copytree(season_original, tmp_path / "season")


@pytest.fixture
def connect():
    return lambda folder, live=None, token=None: TestClient(make_app(folder, live or Live(), token), "http://localhost")


@pytest.fixture
def client(connect, season):
    return connect(season)


@pytest.fixture
def add_passage():
    def add(folder, id="extra", *more, **given):
        fields = {"time": START + 100, "sensor": "north-mole", "state": "ended", "channel": 0, "clock": True}
        fields |= {"file": None, "offset_s": 0, "duration_s": 60, "line_hz": 2.0}
        with Writer(folder) as writer:
            for message in (Passage(id=id, **(fields | given)), *more):
                writer.add(message)
            writer.commit()

    return add


@pytest.fixture
def add_clip(add_passage):
    def add(folder, rate_hz=8000):
        (folder / "clips").mkdir(exist_ok=True)
        tone = 0.2 + 1e-4 * np.sin(2 * np.pi * 500 * np.arange(rate_hz) / rate_hz)
        soundfile.write(folder / "clips" / "a.wav", tone, rate_hz, "FLOAT")
        add_passage(folder, "heard", findings={"clip": "clips/a.wav"})

    return add


@pytest.fixture(scope="session")
def serving():
    """Runs a command that serves the console, yields its process and address, and checks that SIGTERM ends it well."""

    @contextmanager
    def serve(*words, status=0, **options):
        command = [*WAKELINE, *map(str, words)]
        with subprocess.Popen(
            command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, **OWN_GROUP, **options
        ) as process:
            try:
                said = ""
                while not (found := re.search(r"Console: (\S+)\n", said)):
                    line = process.stderr.readline()
                    assert line, said
                    said += line
                yield process, found[1]
            finally:
                if process.poll() is None:
                    interrupt(process, signal.SIGTERM)
                said += process.stderr.read()
        assert "Traceback" not in said, said
        assert process.returncode == status, said

    return serve
