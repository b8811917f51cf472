"""Where PyTorch models run."""

import logging
import os
import shutil
from functools import cache

import torch

from wakeline.pipeline.system.forks import at_fork


@cache
def best_device() -> torch.device:
    """A GPU where there is one that this process can use. One that it cannot use gets a line on standard error."""
    if torch.cuda.is_available():
        try:
            return torch.zeros(1, device="cuda").device
        except RuntimeError as error:  # Its memory is full, or this process was forked from one that had used it.
            _say_unused(str(error).strip().partition("\n")[0])
    elif shutil.which("nvidia-smi") and "CUDA_VISIBLE_DEVICES" not in os.environ:
        _say_unused("PyTorch finds none that works" if torch.version.cuda else "this build of PyTorch has no CUDA")
    return torch.device("cpu")


def _say_unused(cause: str) -> None:
    logging.getLogger(__name__).warning("wakeline: the GPU is not used, and the processor does its work: %s", cause)


at_fork(best_device.cache_clear)
