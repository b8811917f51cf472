"""Where the models run."""

from functools import cache

import torch


@cache
def best_device() -> torch.device:
    """A GPU where there is one."""
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")
