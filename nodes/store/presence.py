"""Vessel presence beside effort, in even steps of time."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.numerics.decades import Values


@dataclass(frozen=True)
class Presence:
    """One channel, from its first step with effort or a passage to its last. The arrays are (steps,)."""

    sensor: str
    channel: int
    time: Values
    """Where each step begins."""
    effort_s: Values
    present_s: Values
    """The time listened to in which one vessel or more was heard."""
    passages: NDArray[np.intp]
    """The passages that begin in each step."""


def presence(
    listened: Iterable[Sequence[Any]],
    heard: Iterable[Sequence[Any]],
    step_s: float,
    since: float = -np.inf,
    until: float = np.inf,
    *,
    continued: Iterable[Sequence[Any]] = (),
    origin: float = 0.0,
) -> list[Presence]:
    """Presence for each channel, from stretches of effort and of passages as (sensor, channel, begin, end).

    `continued` stretches have a vessel, and begin no passage. One of the steps begins at `origin`.
    """
    channels: defaultdict[tuple[str, int], list[list[float]]] = defaultdict(lambda: [[], [], []])
    for side, rows in enumerate((listened, heard, continued)):
        for sensor, channel, begin, end in rows:
            channels[sensor, channel][side].extend((begin, end))
    found = []
    for (sensor, channel), sides in sorted(channels.items()):
        effort, passages, continuations = (np.reshape(side, (-1, 2)) for side in sides)
        starts = passages[passages[:, 0] >= since, 0]
        effort, passages = effort.clip(since, until), np.concatenate([passages, continuations]).clip(since, until)
        either = np.concatenate([effort, passages])
        steps = (either - origin) / step_s
        first, last = np.floor(steps.min()), max(np.ceil(steps.max()), np.floor(steps[:, 0].max()) + 1)
        edges = origin + np.arange(first, last + 1) * step_s
        effort_s = covered_s(effort, edges)
        # A passage may bridge a short break in effort, and only the time within both counts.
        present_s = np.clip(effort_s + covered_s(passages, edges) - covered_s(either, edges), 0, effort_s)
        begun = np.histogram(starts, edges)[0]
        found.append(Presence(sensor, channel, edges[:-1], effort_s.round(3), present_s.round(3), begun))
    return found


def covered_s(spans: Values, edges: Values) -> Values:
    """How much of the time between each two `edges` lies in any of the (n, 2) `spans`."""
    if not len(spans):
        return np.zeros(len(edges) - 1)
    spans = spans[np.argsort(spans[:, 0])]
    ends = np.maximum.accumulate(spans[:, 1])
    begins = np.maximum(spans[:, 0], np.concatenate([[-np.inf], ends[:-1]]))
    total = np.cumsum(ends - begins)
    so_far = np.column_stack([total - (ends - begins), total])
    total_s: Values = np.interp(edges, np.column_stack([begins, ends]).ravel(), so_far.ravel())
    return np.diff(total_s)
