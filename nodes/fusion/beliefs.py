"""Probabilities combined over time, and across the models that share labels."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from wakeline.nodes.fusion.sensor_tracks import CELL_S, Report

# No one report rules a label out: a classifier is not to be believed beyond a thousand to one.
FLOOR_P = 1e-3
# Nor is anything stated with more than this, since the object may be of a kind that no model knows.
HIGHEST_P = 1 - FLOOR_P
# Models are compared where they share this many labels. One alone, such as `other`, says nothing of the rest.
LEAST_SHARED = 2
# The least probability at which a label is stated.
SURE_P = 0.8


class Belief(NamedTuple):
    label: str | None
    """The answer, or None where the evidence supports none."""
    candidates: dict[str, float]
    """Best first."""


class Opinion(NamedTuple):
    """What one model of one sensor believes."""

    sensor: str
    kinds: list[str]
    """The stages that its reports came from."""
    belief: Belief

    def contradicts(self, label: str) -> bool:
        """Whether it knows `label`, and states another."""
        return label in self.belief.candidates and self.belief.label not in (None, label)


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
    weight = 1 / (1 + (len(windows) - 1) * correlation)
    candidates = _product([window.candidates for window in windows], [weight] * len(windows))
    best = next(iter(candidates))
    stated_s = sum(max(one.end - one.start, CELL_S) * (1 if one.label == best else -1) for one in windows)
    return Belief(best if stated_s >= 0 else None, candidates)


def comparable(opinions: Iterable[Opinion]) -> list[list[Opinion]]:
    """The opinions in groups that are linked by shared labels."""
    groups: list[list[Opinion]] = []
    for opinion in opinions:
        own = opinion.belief.candidates.keys()
        linked = [group for group in groups if any(_share(own, other.belief.candidates.keys()) for other in group)]
        groups = [group for group in groups if group not in linked]
        groups.append([*(other for group in linked for other in group), opinion])
    return groups


def combined(opinions: Sequence[Opinion]) -> Belief:
    """The product of independent sensors' beliefs. The models of one sensor share one sensor's weight.

    A label needs a model that states it, and none that knows it and states another.
    """
    if len(opinions) == 1:
        return opinions[0].belief
    models = Counter(one.sensor for one in opinions)
    candidates = _product([one.belief.candidates for one in opinions], [1 / models[one.sensor] for one in opinions])
    best = next(iter(candidates))
    agreed = any(one.belief.label == best for one in opinions) and not any(one.contradicts(best) for one in opinions)
    return Belief(best if agreed and candidates[best] >= SURE_P else None, candidates)


def disagreeing(opinions: Sequence[Opinion]) -> list[Opinion]:
    """Those that state different labels, each of which the other knows."""
    stated = [(one, one.belief.label) for one in opinions if one.belief.label is not None]
    return [a for a, label in stated if any(a.contradicts(other) and b.contradicts(label) for b, other in stated)]


def _share(some: Collection[str], others: Collection[str]) -> bool:
    return some == others or sum(label in others for label in some) >= LEAST_SHARED


def _product(opinions: Sequence[Mapping[str, float]], weights: Sequence[float]) -> dict[str, float]:
    """Each opinion multiplies a label's odds by its probability over an even share, or by 1 if it lacks the label."""
    labels = sorted({label for one in opinions for label in one})
    ratios = [[max(one[label], FLOOR_P) * len(one) if label in one else 1 for label in labels] for one in opinions]
    log_p = (np.log(ratios) * np.array(weights)[:, None]).sum(axis=0)
    p = np.exp(log_p - log_p.max())
    return _best_first(dict(zip(labels, (p / p.sum()).tolist(), strict=True)))


def _best_first(candidates: Mapping[str, float]) -> dict[str, float]:
    return dict(sorted(candidates.items(), key=lambda item: (-item[1], item[0])))
