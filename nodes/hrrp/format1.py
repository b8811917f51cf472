"""Models of format 1. They know nothing of noise or aspect, and have another network and another familiarity."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from wakeline.formats.models import Arrays, under
from wakeline.nodes.hrrp.aspect import Aspects
from wakeline.nodes.hrrp.kernel import ShiftKernel
from wakeline.nodes.hrrp.methods import Machine
from wakeline.nodes.hrrp.profiles import Profiles, log_levels
from wakeline.nodes.hrrp.scores import Scores

# These are part of the format.
_NETWORK_WEIGHT = 0.1
_ISOLATION_WEIGHT = 0.3
_PLACES = 128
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
        self._network = None
        self._first: _Kernel | Machine
        if facts["method"] == "hybrid":
            self._first = _Kernel(under("kernel", arrays), own["kernel"])
            self._network = _network(own["network"]["bins"], own["network"]["classes"]).eval()
            self._network.load_state_dict({name: torch.tensor(it) for name, it in under("network", arrays).items()})
        else:
            self._first = (_Kernel if facts["method"] == "kernel" else Machine)(arrays, own)

    def scores(self, profiles: Profiles, aspects: Aspects) -> Scores:
        values, familiarity = self._first.scores(profiles, aspects)
        if self._network:
            levels = torch.tensor(log_levels(profiles, self.facts["format1"]["network"]["floor"], 0))
            with torch.inference_mode():
                opinion = _NETWORK_WEIGHT * self._network(levels[:, None]).log_softmax(1).numpy()[:, None]
            values, familiarity = values + opinion, familiarity + opinion
        return Scores(values, familiarity)


class _Kernel(ShiftKernel):
    def __init__(self, arrays: Arrays, facts: dict[str, Any]) -> None:
        super().__init__(arrays, facts | {"shape": facts["shape"] | {"recentre": False, "step_bins": 1, "steps": 12}})

    def _familiarity(self, likeness: Tensor, values: Tensor) -> Tensor:
        """The score, less a charge for lying further from the nearest exemplar than that lies from its neighbour."""
        charges = []
        for members in self._members:
            nearest, which = likeness[:, members].max(1)
            charges.append((nearest / self._tensors["spacing"][members][which]).log())
        return values + _ISOLATION_WEIGHT * torch.stack(charges, 1)


class _Residual(nn.Sequential):
    def forward(self, input: Tensor) -> Tensor:
        return input.add(super().forward(input))  # type: ignore[no-untyped-call]


def _network(bins: int, classes: int) -> nn.Sequential:
    def layer(inputs: int, outputs: int, width: int = 5, stride: int = 1) -> list[nn.Module]:
        convolution = nn.Conv1d(inputs, outputs, width, stride, width // 2, bias=False, padding_mode="circular")
        return [convolution, nn.BatchNorm1d(outputs), nn.SiLU()]

    stride = math.ceil(bins / _PLACES)
    return nn.Sequential(
        *layer(1, 32, 8 * stride + 1, stride),
        nn.MaxPool1d(2),
        *layer(32, 48),
        nn.MaxPool1d(2),
        *layer(48, 64),
        _Residual(*layer(64, 64)),
        nn.MaxPool1d(2),
        *layer(64, 96),
        _Residual(*layer(96, 96)),
        nn.Flatten(),
        nn.Identity(),
        nn.Linear(96 * (math.ceil(bins / stride) // 8), classes),
    )
