"""Where PyTorch models run: on a GPU, or on the processor's cores."""

import logging
import os
import shutil
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import torch

from wakeline.numerics.threads import Part, Result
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


def side_by_side(function: Callable[[Part], Result], parts: Sequence[Part]) -> list[Result]:
    """`function` of each part, in order, with PyTorch's threads shared out among the parts.

    Threads that work on one part wait for each other after every layer, and spin while they do. Where another program
    holds a core, that makes them many times slower.
    """
    threads = torch.get_num_threads()
    workers = min(threads, len(parts))
    if workers == 1:
        return list(map(function, parts))
    torch.set_num_threads(threads // workers)
    try:
        with ThreadPoolExecutor(workers) as pool:
            return list(pool.map(function, parts))
    finally:
        torch.set_num_threads(threads)


def _say_unused(cause: str) -> None:
    logging.getLogger(__name__).warning("wakeline: the GPU is not used, and the processor does its work: %s", cause)


at_fork(best_device.cache_clear)
