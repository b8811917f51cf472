"""Models of format 1. They know nothing of noise or aspect, and have another network and another familiarity."""

from typing import Any

import numpy as np

from wakeline.formats.models import Arrays, under
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.kernel import Floats, ShiftKernel
from wakeline.nodes.hrrp.layers import Maps, convolved, flattened, normalised, pooled
from wakeline.nodes.hrrp.methods import Machine
from wakeline.nodes.hrrp.network import BLOCK_FRAMES, first_stride
from wakeline.nodes.hrrp.profiles import Profiles, log_levels
from wakeline.nodes.hrrp.scores import Scores
from wakeline.numerics.calibration import log_softmax
from wakeline.numerics.threads import blocks

# These are part of the format.
_NETWORK_WEIGHT = 0.1
_ISOLATION_WEIGHT = 0.3
_SURE_P = 0.5


def upgraded(facts: dict[str, Any]) -> dict[str, Any]:
    """The facts as format 2 has them: one band of noise, and a scorer that is marked as a `Format1Scorer`."""
    then = facts["calibration"]
    least = then["least_familiarity"]
    band = [1.0], then["sharpness"], least, least + 1, then["least_contrast"], then["correlation"]
    calibration = {"bands": [band], "accuracy": then["accuracy"], "sure_p": _SURE_P}
    scorer = {"format1": facts["scorer"], "method": facts["method"]}
    return facts | {"calibration": calibration, "scorer": scorer, "bin_m": None}


class Format1Scorer:
    """Any method of format 1, as one expert."""

    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        self.arrays, self.facts, own = arrays, facts, facts["format1"]
        self._network = under("network", arrays)
        self._first: _Kernel | Machine
        if facts["method"] == "hybrid":
            self._first = _Kernel(under("kernel", arrays), own["kernel"])
        else:
            self._first = (_Kernel if facts["method"] == "kernel" else Machine)(arrays, own)

    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        values, familiarity = self._first.scores(profiles, aspects)
        if self._network:
            levels = log_levels(profiles, self.facts["format1"]["network"]["floor"])
            logits = [_logits(self._network, levels[block]) for block in blocks(len(levels), BLOCK_FRAMES)]
            opinion = _NETWORK_WEIGHT * log_softmax(np.concatenate(logits)).astype(np.float32)[:, None]
            values, familiarity = values + opinion, familiarity + opinion
        return Scores(values, familiarity)


class _Kernel(ShiftKernel):
    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        super().__init__(arrays, facts | {"shape": facts["shape"] | {"recentre": False, "step_bins": 1, "steps": 12}})

    def _familiarity(self, likeness: Floats, values: Floats) -> Floats:
        """The score, less a charge for lying further from the nearest exemplar than that lies from its neighbour."""
        nearest = np.stack([members.start + likeness[:, members].argmax(1) for members in self._members], 1)
        charges = np.log(np.take_along_axis(likeness, nearest, 1) / self.arrays["spacing"][nearest])
        return np.asarray(values + _ISOLATION_WEIGHT * charges)


def _logits(learned: Arrays, levels: Profiles) -> Floats:
    """(frames, classes) from the network of format 1. Its layers are named by their numbers."""

    def stage(maps: Maps, convolution: str, normalisation: str, stride: int = 1) -> Maps:
        maps = convolved(maps, learned[f"{convolution}.weight"], stride, circular=True)
        half = normalised(maps, learned, normalisation) / 2
        return np.asarray(half * (1 + np.tanh(half)))  # SiLU, in a form that cannot overflow

    maps = pooled(stage(levels.T[:, None], "0", "1", first_stride(levels.shape[1])))
    maps = pooled(stage(maps, "4", "5"))
    maps = stage(maps, "8", "9")
    maps = pooled(maps + stage(maps, "11.0", "11.1"))
    maps = stage(maps, "13", "14")
    maps = maps + stage(maps, "16.0", "16.1")
    return np.asarray((learned["19.weight"] @ flattened(maps)).T + learned["19.bias"])
