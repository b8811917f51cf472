"""The acoustic stages, called directly on one core."""

import numpy as np
from numpy.typing import NDArray

from wakeline.bench.rows import Pair, Trial, Work
from wakeline.nodes.demon.node import Demon
from wakeline.nodes.levels.node import Levels
from wakeline.nodes.messages.acoustic import BLADE_COUNTS, ENVELOPE_RATE_HZ, Audio
from wakeline.pipeline.node import Node, Settings
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

RATE_HZ = 48_000
# The band and the filter of a textbook DEMON.
_BAND_HZ, _ORDER = (2000, 8000), 4
_BLOCK_S = 20
_TRAINING_ROWS = 1500


def sound(seconds: int) -> NDArray[np.int16]:
    """One channel, with a vessel in the second half."""
    vessel = random_vessel(np.random.default_rng(0), start_s=seconds / 2, duration_s=seconds / 2, snr_db=5)
    return (Scene(duration_s=seconds, rate_hz=RATE_HZ, vessels=[vessel]).samples() * 32767).astype(np.int16)


def demon_bands(trial: Trial) -> Pair:
    """Five minutes through the whole node, against a band-pass filter, a square and a resampling, in float32."""
    from scipy import signal

    blocks = _blocks(sound(trial.sized(300, _BLOCK_S)))
    band = signal.butter(_ORDER, _BAND_HZ, "bandpass", fs=RATE_HZ, output="sos").astype(np.float32)

    def one_band() -> None:
        for block in blocks:
            filtered = signal.sosfilt(band, block.samples[:, 0].astype(np.float32))
            signal.resample_poly(filtered * filtered, 1, RATE_HZ // ENVELOPE_RATE_HZ)

    return _through(Demon, blocks), one_band


def levels_cost(trial: Trial) -> Pair:
    """Five minutes through each node."""
    blocks = _blocks(sound(trial.sized(300, _BLOCK_S)))
    return _through(Levels, blocks), _through(Demon, blocks)


def mecoc_1(trial: Trial) -> Pair:
    """As the node calls it, for one passage."""
    return _mecoc(trial, 1)


def mecoc_1000(trial: Trial) -> Pair:
    """As for a table of spectra."""
    return _mecoc(trial, 1000)


def _mecoc(trial: Trial, count: int) -> Pair:
    """The same machines on both sides, with the same scaling before them and the same decoding after."""
    from sklearn.svm import SVC

    from wakeline.jobs.blades.shipped import simulated_features
    from wakeline.nodes.blades.machines import distances, normalise
    from wakeline.nodes.blades.mecoc import Mecoc

    blades = np.resize(BLADE_COUNTS, trial.sized(_TRAINING_ROWS, 50))
    rng = np.random.default_rng(0)
    known, rows = simulated_features(rng, blades), simulated_features(rng, np.resize(blades, trial.sized(count)))
    mecoc = Mecoc().fit(known, blades)
    machines, scaled = mecoc.machines_, normalise(known, mecoc.machines_.scaling)
    separate = [
        SVC(C=cost, gamma=0.5 / sigma**2).fit(scaled[sides != 0], sides[sides != 0])
        for (cost, sigma), sides in zip(mecoc.searched_, machines.code[blades - min(BLADE_COUNTS)].T, strict=True)
    ]

    def ours() -> NDArray[np.intp]:
        return np.asarray(distances(machines.margins(rows), machines.code).argmin(1))

    def baseline() -> NDArray[np.intp]:
        new = normalise(rows, machines.scaling)
        margins = np.column_stack([machine.decision_function(new) for machine in separate])
        return np.asarray(distances(margins, machines.code).argmin(1))

    assert np.mean(ours() == baseline()) > 0.98, "the two sides disagree"
    return ours, baseline


def _blocks(samples: NDArray[np.int16]) -> list[Audio]:
    length = _BLOCK_S * RATE_HZ
    return [
        Audio(
            time=at / RATE_HZ,
            sensor="a",
            samples=samples[at : at + length, None],
            rate_hz=RATE_HZ,
            first=at,
            channels=(0,),
        )
        for at in range(0, len(samples), length)
    ]


def _through(cls: type[Node], blocks: list[Audio]) -> Work:
    def work() -> int:
        node = cls(Settings())
        return sum(1 for block in blocks for _ in node.step(block))

    assert work(), "the node sent nothing"
    return work
