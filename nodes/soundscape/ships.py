"""Whether a passage allows its ship's noise to be measured, and the record of that noise."""

import math
from dataclasses import field, replace
from typing import Any

import numpy as np

from wakeline.formats.times import parse_time
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.soundscape import DOUBTFUL, MinuteSpectrum
from wakeline.nodes.soundscape.radiated import LEAST_EXCESS_DB, Pass, background, ship_levels
from wakeline.nodes.soundscape.reference import reference_db, ship_class
from wakeline.numerics.decades import Values, decidecades, from_db, nominal_hz, to_db
from wakeline.pipeline.messages import Data

# The background is sought from this long before a passage, and a passage may end this long after its closest approach.
BACKGROUND_S, HISTORY_S = 1800.0, 2 * 3600.0
# Another ship of the same loudness at three times the range adds half a dB.
CLEAR_RANGES = 3.0
# Slower than this, a ship is manoeuvring or at work, and makes no straight pass.
SLOWEST_KN = 2.0
# Levels come every four seconds, and at least this share of the window must have them.
STEP_S, LEAST_COVERED = 4.0, 0.7


class _WithheldError(Exception):
    """The reason why a ship's noise is not given."""


class NoiseHistory(Data):
    """One channel's recent minutes and passages."""

    minutes: list[MinuteSpectrum] = field(default_factory=list)
    passages: dict[str, tuple[float, float, int | None]] = field(default_factory=dict)
    """By id: the start, the end and the MMSI."""

    def add_minute(self, minute: MinuteSpectrum) -> None:
        """Keep its steps, and forget what is too old to be needed."""
        since = minute.time - HISTORY_S
        kept = replace(minute, psd_db=minute.psd_db[:0])
        self.minutes = [each for each in self.minutes if since <= each.time < minute.time] + [kept]
        self.passages = {key: span for key, span in self.passages.items() if span[1] >= since}

    def add_passage(self, passage: Passage) -> None:
        """Note when it was heard."""
        mmsi = (passage.findings.get("ais") or {}).get("mmsi")
        self.passages[passage.id] = passage.time, passage.time + passage.duration_s, mmsi

    def ship_noise(self, passage: Passage, depth_m: float | None, farthest_m: float) -> dict[str, Any]:
        """An ended passage's `noise` field: its ship's levels, or the reason why they are `withheld`."""
        try:
            run = _straight_pass(passage, depth_m, farthest_m)
            self._check_alone(passage, run)
            return _record(passage.findings["ais"], run, *self._levels(passage, run))
        except _WithheldError as reason:
            return {"withheld": str(reason)}

    def _check_alone(self, passage: Passage, run: Pass) -> None:
        ais = passage.findings["ais"]
        for other in ais["candidates"]:
            if other["mmsi"] != ais["mmsi"] and other["range_m"] < CLEAR_RANGES * run.range_m:
                raise _WithheldError(f"another vessel was near: {other['name'] or other['mmsi']}")
        for key, (start, end, mmsi) in self.passages.items():
            during = start < run.closest + run.half_window_s and end > run.closest - run.half_window_s
            if during and key != passage.id and mmsi != ais["mmsi"]:
                raise _WithheldError("another vessel was heard at the same time")

    def _levels(self, passage: Passage, run: Pass) -> tuple[Values, Values, Values]:
        """The times and levels within the window, and the background."""
        near = [each for each in self.minutes if (np.abs(each.step_times - run.closest) <= run.half_window_s).any()]
        if near and not near[0].calibrated:
            raise _WithheldError("the hydrophone is not calibrated")
        if any(each.flag == DOUBTFUL for each in near):
            raise _WithheldError("the recorder clipped")
        bands = near[0].step_levels_db.shape[1] if near else 0
        around = [it for it in self.minutes if it.time >= passage.time - BACKGROUND_S]
        around = [it for it in around if it.step_levels_db.shape[1] == bands]
        times = np.concatenate([np.empty(0), *(each.step_times for each in around)])
        within = np.abs(times - run.closest) <= run.half_window_s
        if not within.any() or (within.sum() + 1) * STEP_S < LEAST_COVERED * 2 * run.half_window_s:
            raise _WithheldError("its closest approach was not recorded")
        levels_db = np.concatenate([each.step_levels_db for each in around]).astype(float)
        return times[within], levels_db[within], background(times, levels_db)


def _straight_pass(passage: Passage, depth_m: float | None, farthest_m: float) -> Pass:
    ais = passage.findings.get("ais") or {}
    if ais.get("status") == "ambiguous":
        raise _WithheldError("another vessel was near")
    if ais.get("status") != "matched":
        raise _WithheldError("no ship was matched by AIS")
    if ais["range_m"] > farthest_m:
        raise _WithheldError(f"the range of {ais['range_m']:,} m is over {farthest_m:,.0f} m")
    if ais["speed_kn"] < SLOWEST_KN:
        raise _WithheldError("the ship was hardly moving")
    closest, range_m = parse_time(ais["closest"]), max(ais["range_m"], 1)
    return Pass(closest, range_m, ais["speed_kn"], ais.get("length_m"), ais.get("draught_m"), depth_m)


def _record(ais: dict[str, Any], run: Pass, times: Values, levels_db: Values, noise: Values) -> dict[str, Any]:
    levels, hz = ship_levels(run, times, levels_db, noise), decidecades(len(noise)).hz
    given = np.isfinite(levels.radiated_db)
    if not given.any():
        raise _WithheldError(f"it was less than {LEAST_EXCESS_DB:g} dB above the background in every band")
    name = ship_class(ais["ship_type"], run.length_m, run.speed_kn) if ais.get("ship_type") else None
    expected_db = reference_db(hz, name, run.length_m, run.speed_kn) if name and run.length_m else None
    columns = levels._asdict() | {"reference_db": np.full(len(hz), np.nan) if expected_db is None else expected_db}
    over_db = (levels.source_db - columns["reference_db"])[given]
    return {
        "withheld": None,
        "ship_class": name,
        "broadband_db": _rounded(to_db(from_db(levels.radiated_db[given]).sum())),
        "over_reference_db": _rounded(over_db.mean()),
        "hz": [nominal_hz(each) for each in hz],
        **{key: [_rounded(each) for each in values] for key, values in columns.items()},
    }


def _rounded(level_db: Any) -> float | None:
    return round(float(level_db), 1) if math.isfinite(level_db) else None
