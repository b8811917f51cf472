"""Probabilities combined within one set of labels."""

from bisect import bisect_left
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wakeline.nodes.fusion.sensor_tracks import CELL_S, Report

# No one report rules a label out: a classifier is not to be believed beyond a thousand to one.
FLOOR_P = 1e-3
# The least probability at which a label is stated.
SURE_P = 0.8


class Belief(NamedTuple):
    label: str | None
    """The answer, or None where the evidence supports none."""
    candidates: dict[str, float]
    """Best first."""


def disjoint(reports: Iterable[Report]) -> list[Report]:
    """The reports whose windows do not overlap, the longest taken first, in order of time."""
    chosen: list[Report] = []
    for report in sorted(reports, key=lambda one: (round(one.start - one.end, 3), one.start)):
        at = bisect_left(chosen, report.start, key=lambda one: one.start)
        after = at == 0 or chosen[at - 1].end <= report.start
        before = at == len(chosen) or (report.end <= chosen[at].start and report.start != chosen[at].start)
        if after and before:
            chosen.insert(at, report)
    return chosen


def over_time(reports: Iterable[Report], correlation: float) -> Belief:
    """What one sensor believes, from its reports on one set of labels.

    Its n disjoint windows share their errors, and so count as n / (1 + (n − 1) `correlation`) independent ones.
    The best label is stated only where the windows state it for at least half of their time.
    """
    windows = disjoint(reports)
    if len(windows) == 1:
        return Belief(windows[0].label, _best_first(windows[0].candidates))
    candidates = _product([window.candidates for window in windows], 1 / (1 + (len(windows) - 1) * correlation))
    best = next(iter(candidates))
    stated_s = sum(max(one.end - one.start, CELL_S) * (1 if one.label == best else -1) for one in windows)
    return Belief(best if stated_s >= 0 else None, candidates)


def across_sensors(beliefs: Sequence[Belief]) -> Belief:
    """The product of independent sensors' beliefs. A label needs a sensor that states it, and none against it."""
    if len(beliefs) == 1:
        return beliefs[0]
    candidates = _product([belief.candidates for belief in beliefs], 1)
    best = next(iter(candidates))
    agreed = {belief.label for belief in beliefs} - {None} == {best}
    return Belief(best if agreed and candidates[best] >= SURE_P else None, candidates)


def _product(opinions: Sequence[Mapping[str, float]], power: float) -> dict[str, float]:
    labels = sorted(opinions[0])
    log_p = power * np.log(np.maximum([[one[label] for label in labels] for one in opinions], FLOOR_P)).sum(axis=0)
    p = np.exp(log_p - log_p.max())
    return _best_first(dict(zip(labels, (p / p.sum()).tolist(), strict=True)))


def _best_first(candidates: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(candidates.items(), key=lambda item: (-item[1], item[0])))
