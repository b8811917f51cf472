"""A vessel's tones as further evidence. Its generators and gears sound the same at each visit, unlike a sister's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from wakeline.nodes.identify.answer import Answer
from wakeline.numerics.calibration import SURE_P, best_first

KnownTones = Mapping[str, Sequence[Sequence[float]]]
"""By label: the frequencies heard in each enrolled passage."""

# All tones may have moved by one of these factors: the Doppler shift of 20 kn, or a governor's error.
SCALES = np.linspace(0.99, 1.01, 41)
# Two tones are the same within this many hertz, and this share of their frequency.
SAME_HZ, SAME_SHARE = 0.2, 0.0015
# The natural log of the range of frequency in which most of ships' tones lie, 20 to 500 Hz.
CROWDED_SPAN = 3.2
# How often a tone recurs among the strongest at the same speed, and how often two passages have the same speed.
RECURRING, SAME_SPEED = 0.4, 0.5
# From this likelihood ratio the tones alone name a vessel. It takes about six that agree.
DECISIVE = 3000.0


def likelihood_ratio(heard_hz: Sequence[float], passages: Sequence[Sequence[float]]) -> float:
    """How much likelier these tones are from the vessel of the enrolled `passages` than from any other."""
    if not heard_hz or not passages:
        return 1.0
    hz, ratios = np.array(heard_hz), []
    reach_hz = SAME_HZ + SAME_SHARE * hz
    for known_hz in passages:
        matched = np.abs(np.outer(SCALES, hz)[..., None] - known_hz).min(2) < reach_hz
        chance = 1 - np.exp(-len(known_hz) * 2 * reach_hz / hz / CROWDED_SPAN)
        ratios.append((1 - RECURRING + RECURRING * matched / chance).prod(1).mean())
    return float(1 - SAME_SPEED + SAME_SPEED * np.mean(ratios))


def with_tones(answer: Answer, heard_hz: Sequence[float], known: KnownTones, reference: str) -> Answer:
    """The `answer` from a passage's harmonics, weighed again by its tones."""
    labels = list(answer.candidates)
    ratios = np.array([likelihood_ratio(heard_hz, known.get(label, ())) for label in labels])
    if (ratios == 1).all():
        return answer
    # Harmonics change with speed and range, so they never rule a vessel out altogether.
    odds = np.maximum(list(answer.candidates.values()), 1 / DECISIVE) * ratios
    best, p = int(odds.argmax()), odds / odds.sum()
    decisive = bool(ratios[best] >= DECISIVE)
    if decisive:
        features = ["tones", *answer.features * (labels[best] == answer.label)]
        answer = replace(answer, unknown=False, features=features)
    # Only the class that led on its harmonics was tested for being in reach.
    label = labels[best] if p[best] > SURE_P and not answer.unknown and (decisive or best == 0) else None
    if label != answer.label:
        answer = replace(answer, label=label, reference=label == reference if label else None)
    return replace(answer, candidates=best_first(labels, p))
