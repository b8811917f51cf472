"""Tasks on Dask distributed. Its workers need Wakeline, and the recordings at the same paths."""

import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from importlib.metadata import version
from itertools import islice
from typing import Any

from wakeline.jobs.archive.tasks import Output, Task, run_task
from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.errors import InputError

CONNECT_S = 20
# Time enough for a worker that died to be started again.
NO_WORKER_S = 120
# Tasks in hand for each of the cluster's threads: one at work, and two so that it never waits for this machine.
AHEAD = 3
# A task is tried again where its worker fails, as when that loses the disk.
RETRIES = 2


def run_on_cluster(tasks: Iterator[Task], address: str) -> Iterator[Iterator[Output]]:
    """Each task's output, in order. The scheduler gives a lost worker's tasks to another."""
    from distributed import Client

    for name in ("distributed", "distributed.client"):  # they log a traceback for what is told here in a line
        logging.getLogger(name).setLevel(logging.CRITICAL)
    try:
        client: Any = Client(address, timeout=CONNECT_S, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise InputError(f"{address}: no Dask scheduler answers there: {error}") from None
    with client:
        futures: deque[Any] = deque()
        ahead, ours = AHEAD, version("wakeline")
        while True:
            for task in islice(tasks, max(0, ahead - len(futures))):
                futures.append(client.submit(run_packed, dumps(task), ours, pure=False, retries=RETRIES))
            if not futures:
                return
            yield map(loads, _result(futures.popleft(), client, address))
            ahead = AHEAD * max(1, sum(client.nthreads().values()))


def _result(future: Any, client: Any, address: str) -> list[bytes]:
    again = "The same command goes on from here, where it has --out"
    while True:
        try:
            packed: list[bytes] = future.result(NO_WORKER_S)
            return packed
        except TimeoutError:
            if not client.nthreads():
                raise InputError(f"{address}: it has no worker. {again}") from None
        except ModuleNotFoundError as error:
            raise InputError(f"{address}: install Wakeline on each of its workers: {error}") from None
        except CancelledError:
            raise InputError(f"{address}: the scheduler has gone. {again}") from None


def run_packed(task: bytes, wanted: str) -> list[bytes]:
    """`run_task` on a worker, which must have the `wanted` version of Wakeline."""
    if (installed := version("wakeline")) != wanted:
        raise InputError(f"a Dask worker has Wakeline {installed}, and this machine has {wanted}")
    return [dumps(output) for output in run_task(loads(task))]
