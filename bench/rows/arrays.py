"""An array's recording, as a whole process, beside the script that an acoustician would write for it."""

import os
import sys
from functools import partial

import numpy as np
import soundfile

from wakeline.bench.rows import WAKELINE, Pair, Trial, command
from wakeline.bench.rows.acoustic import RATE_HZ
from wakeline.replay.simulate.arrays import ArrayScene, random_course, ring
from wakeline.replay.simulate.vessels import random_vessel

_SCENE_S, _SCENES, _HYDROPHONES = 300, 6, 8


def analyze_array(trial: Trial) -> Pair:
    """Half an hour on the ring. Two vessels are heard for a fifth of the time, one for three fifths, and then none."""
    rng, scene_s = np.random.default_rng(0), min(_SCENE_S, trial.sized(_SCENES * _SCENE_S, 10))
    vessels = [random_vessel(rng, start_s=share * scene_s, duration_s=scene_s / 2, snr_db=3) for share in (0, 0.3)]
    courses = [random_course(rng) for _ in vessels]
    scene = ArrayScene(duration_s=scene_s, rate_hz=RATE_HZ, vessels=vessels, array=ring(_HYDROPHONES), courses=courses)
    first, path, sensors = (trial.folder / name for name in ("first.wav", "long.wav", "sensors.toml"))
    scene.write(first)
    scene.write_sensors(sensors)
    with soundfile.SoundFile(path, "w", RATE_HZ, _HYDROPHONES, "PCM_16", format="RF64") as file:
        for _ in range(trial.sized(_SCENES)):
            for block in soundfile.blocks(first, 1 << 18, dtype="int16"):
                file.write(block)
    with path.open("r+b") as written:
        os.fsync(written.fileno())  # or the disk would still be at work in the first round
    analyze = partial(command, *WAKELINE, "analyze", "--sensors", sensors, "--json")
    analyze(first)  # so that the kernels are in the cache
    return partial(analyze, path), partial(command, sys.executable, "-m", f"{__package__}.beamformer", path, sensors)
