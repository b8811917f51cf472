"""Combs as the messages that leave the propeller detector. `latest` is the channel's latest envelope."""

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from wakeline.nodes.messages.acoustic import Detection, Envelope, Spectrum
from wakeline.nodes.messages.evidence import Features
from wakeline.nodes.tracker.comb import Comb
from wakeline.nodes.tracker.search import WINDOW
from wakeline.nodes.tracker.segments import ALL_BANDS, SEGMENT_S, STEP_HZ, on_even_steps
from wakeline.nodes.tracker.waterfall import columns
from wakeline.numerics import harmonics
from wakeline.numerics.feature_names import FEATURE_NAMES
from wakeline.numerics.jit import Floats
from wakeline.numerics.loggrid import HIGHEST_HZ

WATERFALL_STEP_HZ = 0.1


def detection(
    comb: Comb, state: Literal["confirmed", "ended", "rejected"], latest: Envelope, *, details: bool = True
) -> Detection:
    """All that has been heard of the comb. Without `details` it has no arrays."""
    ratio, averages, line_hz = comb.summary()
    return Detection(
        time=comb.start.time,
        sensor=latest.sensor,
        id=comb.id,
        state=state,
        follows=comb.follows,
        channel=latest.channel,
        clock=latest.clock,
        file=comb.start.file,
        offset_s=comb.start.offset_s,
        duration_s=round(comb.end_s - comb.start.stream_s, 3),
        line_hz=round(line_hz, 3),
        score=round(comb.score / math.log(10), 1),
        p=round(comb.standing.p, 4) if comb.standing.looked else None,
        reason=comb.relation or comb.standing.reason if state == "rejected" else None,
        averages=averages,
        **_arrays(comb, ratio, line_hz) if details else {},
    )


def _arrays(comb: Comb, ratio: Floats, line_hz: float) -> dict[str, Any]:
    return {
        "step_hz": STEP_HZ,
        "spectrum": on_even_steps(ratio * comb.floor),
        "features": harmonics.features(ratio, comb.floor, line_hz, *comb.variation()),
        "waterfall": comb.waterfall.picture(math.ceil((comb.heard_until_s - comb.first_s) / SEGMENT_S)),
        "waterfall_hz": comb.waterfall.top_hz,
        "looks": np.array(comb.looks) if comb.looks else None,
    }


def features(comb: Comb, latest: Envelope) -> Features:
    """The 33 features of a comb that is heard now, for `identify`."""
    duration_s = min(WINDOW * SEGMENT_S, comb.heard_until_s - comb.start.stream_s)
    return Features(
        time=round(latest.time + latest.duration_s - duration_s, 3),
        sensor=latest.sensor,
        track=comb.id,
        names=FEATURE_NAMES,
        values=comb.features(),
        duration_s=duration_s,
        clock=latest.clock,
    )


def spectrum(ratio: Floats, latest: Envelope, combs: Sequence[Comb]) -> Spectrum:
    """A waterfall row from `ratio` (groups, cells), in the bands where the first vessel is heard best."""
    vessels = [comb for comb in combs if comb.standing.confirmed]
    row = columns(ratio[vessels[0].group if vessels else ALL_BANDS], HIGHEST_HZ, round(HIGHEST_HZ / WATERFALL_STEP_HZ))
    return Spectrum(
        time=latest.time + latest.duration_s,
        sensor=latest.sensor,
        channel=latest.channel,
        clock=latest.clock,
        step_hz=WATERFALL_STEP_HZ,
        level_db=10 * np.log10(np.maximum(row, np.float32(0.1))),
        lines_hz=[round(comb.spacing_hz(), 3) for comb in vessels],
    )
