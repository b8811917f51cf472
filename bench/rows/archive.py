"""Archive jobs, as whole processes on simulated files that the page cache holds."""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import av
import numpy as np
import soundfile
from numpy.typing import NDArray

from wakeline.bench.rows import WAKELINE, Pair, Trial, command
from wakeline.bench.rows.acoustic import RATE_HZ, sound
from wakeline.bench.rows.commands import warmed

_SCENE_S = 600
_DECODE = """import sys, soundfile
for path in sys.argv[1:]:
    for _ in soundfile.blocks(path, 1 << 20, dtype="int16"): pass"""
_DECODE_CONTAINER = """import sys, av
for path in sys.argv[1:]:
    for _ in av.open(path).decode(audio=0): pass"""


def analyze_wav(trial: Trial) -> Pair:
    """One long file. The baseline reads it as int16 in one process, and does nothing with it."""
    samples, path = sound(min(_SCENE_S, trial.sized(24 * _SCENE_S))), trial.folder / "long.wav"
    with soundfile.SoundFile(path, "w", RATE_HZ, 1, "PCM_16") as file:
        for _ in range(trial.sized(24)):
            file.write(samples)
    with path.open("r+b") as written:
        os.fsync(written.fileno())  # or the disk would still be at work in the first round
    return _against_decoding(trial, [path])


def analyze_flac(trial: Trial) -> Pair:
    """A recorder's files of ten minutes, each following the last."""
    return _against_decoding(trial, _following_files(trial, "flac", partial(soundfile.write, samplerate=RATE_HZ)))


def analyze_mp3(trial: Trial) -> Pair:
    """The same files as MP3."""
    return _against_decoding(trial, _following_files(trial, "mp3", partial(_encode, "mp3")), _DECODE_CONTAINER)


def analyze_mp4(trial: Trial) -> Pair:
    """The same files as AAC in MP4."""
    return _against_decoding(trial, _following_files(trial, "mp4", partial(_encode, "aac")), _DECODE_CONTAINER)


def _following_files(trial: Trial, suffix: str, write: Callable[[Path, NDArray[np.int16]], object]) -> list[Path]:
    paths = [trial.folder / _name(_SCENE_S * number, suffix) for number in range(trial.sized(12))]
    write(paths[0], sound(min(_SCENE_S, trial.sized(12 * _SCENE_S))))
    for path in paths[1:]:
        os.link(paths[0], path)
    return paths


def _encode(codec: str, path: Path, samples: NDArray[np.int16]) -> None:
    frame = av.AudioFrame.from_ndarray(samples.reshape(1, -1), format="s16", layout="mono")
    frame.sample_rate, frame.pts = RATE_HZ, 0
    with av.open(str(path), "w") as container:
        stream: Any = container.add_stream(codec, rate=RATE_HZ, layout="mono", bit_rate=128_000)
        container.mux([*stream.encode(frame), *stream.encode(None)])


def scan(trial: Trial) -> Pair:
    """Files of a second in ten folders. A ratio of 1 or more means that time grows no faster than their number."""
    folders, each = [trial.folder / str(number) for number in range(10)], trial.sized(10_000)
    soundfile.write(trial.folder / ".second.wav", np.zeros(8000, np.int16), 8000)
    data = (trial.folder / ".second.wav").read_bytes()
    for first, folder in enumerate(folders):
        folder.mkdir()
        for number in range(first * each, (first + 1) * each):
            (folder / _name(60 * number, "wav")).write_bytes(data)
    scanned = partial(command, *WAKELINE, "scan", "--json")
    return partial(scanned, trial.folder), lambda: [scanned(folder) for folder in folders]


def _name(at_s: int, suffix: str) -> str:
    return time.strftime(f"buoy_%Y%m%d_%H%M%S.{suffix}", time.gmtime(1.7e9 + at_s))


def _against_decoding(trial: Trial, paths: list[Path], script: str = _DECODE) -> Pair:
    warmed(trial.folder)
    ours = partial(command, *WAKELINE, "analyze", *paths, "--json")
    return ours, partial(command, sys.executable, "-c", script, *paths)
