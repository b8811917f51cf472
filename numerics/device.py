"""Where PyTorch models run."""

import os
from functools import cache

import torch


@cache
def best_device() -> torch.device:
    """A GPU where there is one that this process can use."""
    try:
        return torch.zeros(1, device="cuda" if torch.cuda.is_available() else "cpu").device
    except RuntimeError:  # a worker that was forked from a process which had used the GPU
        return torch.device("cpu")


os.register_at_fork(after_in_child=best_device.cache_clear)
