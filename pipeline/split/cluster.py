"""Tasks on Dask distributed. Its workers need Wakeline, the graph's nodes, and the same files at the same paths."""

import logging
import time
from concurrent.futures import CancelledError
from importlib.metadata import version
from queue import Empty, SimpleQueue
from typing import Any

import cloudpickle
import distributed

from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.errors import InputError, NodeError
from wakeline.pipeline.split.crew import WAIT_S, with_traceback
from wakeline.pipeline.split.draft import Draft, Outcome, Stages, States, draft, join
from wakeline.pipeline.split.work import Split, Task

CONNECT_S = 20
# Time enough for a worker that died to be started again.
NO_WORKER_S = 120
# Workers come and go, and are counted again this often.
COUNT_EVERY_S = 5
# A task is tried again where its worker fails, as when that loses the disk.
RETRIES = 2
_AGAIN = "The same command goes on from here, where it has --out"


class Cluster:
    """A `Crew` of a scheduler's threads. A draft stays on its worker, and Dask makes it again if that is lost."""

    def __init__(self, split: Split, address: str) -> None:
        for name in ("distributed", "distributed.client"):  # they log a traceback for what is told here in a line
            logging.getLogger(name).setLevel(logging.CRITICAL)
        connect: Any = distributed.Client
        try:
            self._client = connect(address, timeout=CONNECT_S, set_as_default=False)
        except (OSError, ValueError) as error:
            raise NodeError(f"no Dask scheduler answers there: {error}", place=address) from None
        # As bytes, so that only workers need the modules of the user's nodes.
        self._address, self._split = address, cloudpickle.dumps(split)
        self._drafts: dict[int, Any] = {}
        self._joins: dict[int, Any] = {}
        self._done: SimpleQueue[int] = SimpleQueue()
        self._staffed_s = time.monotonic()
        self._count_threads()

    def draft(self, number: int, task: Task, deep: bool) -> None:
        self._drafts[number] = self._submit(_draft, cloudpickle.dumps(task), deep, version("wakeline"))

    def join(self, number: int, states: States) -> None:
        future = self._submit(_join, self._drafts.pop(number), dumps(states))
        self._joins[number] = future
        future.add_done_callback(lambda _: self._done.put(number))

    def collect(self) -> dict[int, Outcome]:
        try:
            if time.monotonic() - self._counted_s > COUNT_EVERY_S:
                self._count_threads()
            number = self._done.get(timeout=WAIT_S)
            outcome: Outcome = self._joins[number].result(NO_WORKER_S)
        except Empty:
            return {}
        except TimeoutError:  # its worker has died with it, and Dask has yet to make it again
            self._done.put(number)
            return {}
        except ModuleNotFoundError as error:
            cause = f"install Wakeline and the graph's nodes on each worker: {error}"
            raise NodeError(cause, place=self._address) from None
        except distributed.KilledWorker:
            raise NodeError(f"one task kills each worker that takes it. {_AGAIN}", place=self._address) from None
        except (CancelledError, OSError):
            raise NodeError(f"the scheduler has gone. {_AGAIN}", place=self._address) from None
        del self._joins[number]
        return {number: outcome}

    def close(self) -> None:
        self._client.close()

    def _submit(self, function: Any, *arguments: Any) -> Any:
        return self._client.submit(function, self._split, *arguments, pure=False, retries=RETRIES)

    def _count_threads(self) -> None:
        threads, self._counted_s = sum(self._client.nthreads().values()), time.monotonic()
        if threads:
            self._staffed_s = self._counted_s
        elif self._counted_s - self._staffed_s > NO_WORKER_S:
            raise NodeError(f"it has no worker. {_AGAIN}", place=self._address)
        self.size = max(1, threads)


def _draft(split: bytes, task: bytes, deep: bool, wanted: str) -> Draft:
    if (installed := version("wakeline")) != wanted:
        raise InputError(f"a Dask worker has Wakeline {installed}, and this machine has {wanted}")
    try:
        return draft(Stages(cloudpickle.loads(split)), cloudpickle.loads(task), deep=deep)
    except NodeError as error:
        raise with_traceback(error) from None


def _join(split: bytes, ahead: Draft, states: bytes) -> Outcome:
    try:
        return join(Stages(cloudpickle.loads(split)), ahead, loads(states))
    except NodeError as error:
        raise with_traceback(error) from None
