"""Shared memory, by which a link within a machine passes its large arrays. The socket then carries only their sizes.

The producer copies in and the consumer copies out, which takes a fraction of the time of the kernel's two copies. Only
the consumer frees room, so a worker that restarts can overwrite nothing that is still to be read.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from wakeline.pipeline.plan import Plan
from wakeline.pipeline.system.files import shared_memory

# A link's window and a batch. Its pages take up memory only once they are used.
RING_BYTES = 11 << 20
# The socket does as well with less than this, and a quiet link then never touches its ring.
LEAST_BYTES = 128 << 10
# Shards multiply links, and the memory of all the rings must stay bounded. Further links use their sockets alone.
MOST_RINGS = 32
_HEAD_BYTES = 64
# Both count bytes since the run began.
_WRITTEN, _READ = range(2)


class Ring:
    """Made before the workers start, so that it outlasts each of them. They know it by `path`."""

    def __init__(self, path: Path) -> None:
        self._path, self._memory = path, shared_memory(path, _HEAD_BYTES + RING_BYTES)
        memory = memoryview(self._memory)
        self._counts, self._data = memory[:_HEAD_BYTES].cast("Q"), memory[_HEAD_BYTES:]

    def __reduce__(self) -> tuple[Any, ...]:
        return Ring, (self._path,)

    def put(self, arrays: Sequence[Any]) -> tuple[int, list[int]]:
        """Where the ring now ends, and the sizes of `arrays`. With no sizes, the caller must send them itself."""
        sizes = list(map(len, arrays))
        total, (written, read) = sum(sizes), self._counts[:2]
        start = written if written % RING_BYTES + total <= RING_BYTES else written + -written % RING_BYTES
        oldest = read if read < written else start
        if total < LEAST_BYTES or start + total - oldest > RING_BYTES:
            return written, []
        self._counts[_WRITTEN], at = start + total, start % RING_BYTES
        for array, size in zip(arrays, sizes, strict=True):
            self._data[at : at + size] = array
            at += size
        return start + total, sizes

    def take(self, end: int, sizes: list[int]) -> list[bytes]:
        """Copies of what `put` wrote. All before `end` is freed, also what a lost batch had held."""
        arrays, start = [], end - sum(sizes)
        assert not sizes or start >= self._counts[_READ], "batches came out of order"
        at = start % RING_BYTES
        for size in sizes:
            arrays.append(self._data[at : at + size].tobytes())
            at += size
        self._counts[_READ] = end
        return arrays

    def close(self) -> None:
        """Give up this process's hold on the memory."""
        self._counts.release()
        self._data.release()
        self._memory.close()


def make_rings(plan: Plan, folder: Path) -> dict[str, Ring]:
    """By link, for those between this machine's processes."""
    here = {part.name for part in plan.here}
    local = (edge for edge in plan.edges if edge.producer.name in here and not plan.crosses(edge))
    apart = [edge for edge in local if not edge.consumer or edge.consumer.process != edge.producer.process]
    return {edge.name: Ring(folder / f"{number}.ring") for number, edge in enumerate(apart[:MOST_RINGS])}
