"""Archive jobs, as whole processes on simulated files, and the level meter."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from wakeline.nodes.demon.node import Demon
from wakeline.nodes.levels.node import Levels
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.node import Node, Settings
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

Pair = tuple[Callable[[], object], Callable[[], object]]
_RATE_HZ = 48_000
_DECODE = "import sys, soundfile\nfor _ in soundfile.blocks(sys.argv[1], 1 << 20, dtype='int16'): pass"


def analyze_wav() -> Pair:
    """`analyze`, four hours of 48 kHz WAV, against only reading the file. No target: this is the machine's limit."""
    return _against_decoding("long.wav", repeats=24)


def analyze_flac() -> Pair:
    """`analyze`, four hours of 48 kHz FLAC, against only decoding the file. Target: 0.7x."""
    return _against_decoding("long.flac", repeats=24)


def scan_files() -> Pair:
    """`scan`, 100,000 small files, against ten scans of 10,000. Target: 1x, and under a minute."""
    scratch = tempfile.TemporaryDirectory()
    top = Path(scratch.name)
    soundfile.write(top / ".second.wav", np.zeros(8000, np.int16), 8000)
    data = (top / ".second.wav").read_bytes()
    for number in range(100_000):
        folder = top / str(number // 10_000)
        folder.mkdir(exist_ok=True)
        (folder / time.strftime("buoy_%Y%m%d_%H%M%S.wav", time.gmtime(1.7e9 + 60 * number))).write_bytes(data)
    return (
        lambda: _wakeline("scan", scratch.name),
        lambda: [_wakeline("scan", f"{scratch.name}/{number}") for number in range(10)],
    )


def levels() -> Pair:
    """The `levels` node, 100 minutes at 48 kHz, against the `demon` node on the same blocks. Target: 4x."""
    samples, length = _sound()[:, None], 20 * _RATE_HZ
    blocks = [
        Audio(
            time=at / _RATE_HZ, sensor="a", samples=samples[at : at + length], rate_hz=_RATE_HZ, first=at, channels=(0,)
        )
        for at in range(0, len(samples), length)
    ]

    def through(node: Node) -> Callable[[], object]:
        return lambda: sum(1 for block in 10 * blocks for _ in node.step(block))

    return through(Levels(Settings())), through(Demon(Settings()))


def _sound() -> NDArray[np.int16]:
    """Ten minutes, with a vessel in the second half."""
    vessel = random_vessel(np.random.default_rng(0), start_s=300, duration_s=300, snr_db=5)
    return (Scene(duration_s=600, rate_hz=_RATE_HZ, vessels=[vessel]).samples() * 32767).astype(np.int16)


def _against_decoding(name: str, repeats: int) -> Pair:
    scratch, samples = tempfile.TemporaryDirectory(), _sound()
    with soundfile.SoundFile(f"{scratch.name}/{name}", "w", _RATE_HZ, 1, "PCM_16") as file:
        for _ in range(repeats):
            file.write(samples)
    return (
        lambda: _wakeline("analyze", f"{scratch.name}/{name}"),
        lambda: subprocess.run([sys.executable, "-c", _DECODE, f"{scratch.name}/{name}"], check=True),
    )


def _wakeline(*words: str) -> int:
    command = [sys.executable, "-c", "from wakeline.cli.main import main; main()", *words, "--json"]
    return subprocess.check_call(command, stdout=subprocess.DEVNULL)
