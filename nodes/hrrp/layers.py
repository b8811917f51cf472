"""Trained layers, run in NumPy. PyTorch takes longer to import than these take for ten thousand frames.

Maps are shaped (places, channels, frames). A window of places is then one matrix, and a convolution copies nothing.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wakeline.formats.models import Arrays

Maps = NDArray[np.float32]
Layer = tuple[NDArray[Any], NDArray[Any]]
"""Weights (inputs, units) and a bias (units,)."""

# What PyTorch's batch normalisation adds to a variance.
_EPSILON = 1e-5


def convolved(maps: Maps, weights: NDArray[np.float32], stride: int = 1, *, circular: bool = False) -> Maps:
    """`maps` under `weights` (outputs, channels, width). Past the ends lie zeros or, if `circular`, the other end."""
    outputs, channels, width = weights.shape
    ends = [maps[-(width // 2) :], maps[: width // 2]]
    before, after = ends if circular else np.zeros((2, width // 2, *maps.shape[1:]), np.float32)
    padded = np.concatenate([before, maps, after])
    rows = padded.reshape(len(padded) * channels, -1)
    windows = sliding_window_view(rows, width * channels, axis=0)[:: stride * channels]
    return weights.swapaxes(1, 2).reshape(outputs, -1) @ windows.swapaxes(1, 2)


def pooled(maps: Maps) -> Maps:
    """The larger of each two places."""
    return np.maximum(maps[:-1:2], maps[1::2])


def normalised(maps: Maps, learned: Arrays, layer: str) -> Maps:
    """`maps` (..., channels, frames) under the batch normalisation that has this name among the `learned` arrays."""
    gain = learned[f"{layer}.weight"] / np.sqrt(learned[f"{layer}.running_var"] + _EPSILON)
    offset = learned[f"{layer}.bias"] - gain * learned[f"{layer}.running_mean"]
    result = np.asarray(gain[:, None] * maps, np.float32)
    result += offset[:, None]
    return result


def flattened(maps: Maps) -> Maps:
    """(channels × places, frames), in the order that PyTorch's linear layers were trained on."""
    return maps.swapaxes(0, 1).reshape(-1, maps.shape[2])


def machine_outputs(inputs: NDArray[Any], layers: Sequence[Layer], output: NDArray[Any]) -> NDArray[np.float64]:
    """(rows, classes) from an extreme learning machine's sigmoid `layers` and its `output` weights."""
    from scipy.special import expit

    hidden = np.asarray(inputs, np.float64)
    for weights, bias in layers:
        hidden = expit(hidden @ weights + bias)
    return np.asarray(hidden @ output)
