"""A result store of a made-up season, with no sound behind it: for measuring and testing what reads stores."""

from pathlib import Path
from typing import Any

import numpy as np

from wakeline.formats.times import iso_utc
from wakeline.nodes.messages.acoustic import Candidate, Effort, Passage
from wakeline.nodes.store import Writer
from wakeline.numerics.feature_names import FEATURE_NAMES
from wakeline.pipeline.messages import Record

# 1 June 2026.
START = 1_780_272_000
DAY_S = 86400
SENSORS = ("north-mole", "fairway")
# The second sensor is out of the water for this part of the season.
OUTAGE = (0.4, 0.5)
STEP_HZ, BINS, ROWS = 0.05, 960, 12
UNIT = "dB re 1 µPa"
BATCH = 5000


def write_season(folder: Path, passages: int, days: int, *, pictured: int = 50, level_s: int = 3600) -> None:
    """Fill a store. The last `pictured` passages have spectra, and each sensor has a level every `level_s`."""
    rng = np.random.default_rng(0)
    length_s = days * DAY_S
    out, back = (START + share * length_s for share in OUTAGE)
    stretches = [(SENSORS[0], START, START + length_s), (SENSORS[1], START, out), (SENSORS[1], back, START + length_s)]
    # Busiest in the early afternoon.
    times = np.sort(START + DAY_S * (rng.integers(days, size=passages) + rng.normal(0.55, 0.2, passages) % 0.98))
    with Writer(folder) as writer:
        for sensor, begin, end in stretches:
            writer.add(Effort(time=begin, sensor=sensor, channel=0, clock=True, duration_s=end - begin))
            for time in np.arange(begin, end, level_s).tolist():
                db = 104 - 4 * np.cos(2 * np.pi * time / DAY_S) + rng.normal(0, 1.5, 3) - (0, 17, 12)
                fields = {"type": "level", "channel": 0, "clock": True, "duration_s": level_s, "unit": UNIT}
                bands = dict(zip(("broadband_db", "band_63_db", "band_125_db"), db.tolist(), strict=True))
                writer.add(Record(time=time, sensor=sensor, fields=fields | bands))
        for number, time in enumerate(times.tolist()):
            sensor = SENSORS[0 if out - 1800 < time < back else number % 2]
            writer.add(_passage(rng, number, sensor, time, pictured=number >= passages - pictured))
            if number % BATCH == 0:
                writer.commit()
        writer.commit()


def _passage(rng: np.random.Generator, number: int, sensor: str, time: float, *, pictured: bool) -> Passage:
    shaft_hz, blades = round(rng.uniform(1.2, 4.3), 3), int(rng.integers(3, 7))
    p, excess_db = round(rng.uniform(0.45, 0.99), 3), round(rng.gamma(3, 3), 1)
    status = ("matched", "matched", "matched", "none", "matched", "ambiguous", "no coverage")[number % 7]
    ais: dict[str, Any] = {"status": status, "mmsi": None, "name": None, "candidates": []}
    if status == "matched":
        ais |= {"mmsi": 999_000_000 + number % 90, "name": f"SIMULATED {number % 90}", "closest": iso_utc(time + 60)}
        ais |= {"range_m": round(rng.uniform(200, 3000)), "speed_kn": round(rng.uniform(4, 18), 1)}
    passage = Passage(
        time=time,
        sensor=sensor,
        id=f"{number:016x}",
        state="ended",
        channel=0,
        clock=True,
        file=None,
        offset_s=time - START,
        duration_s=round(rng.uniform(90, 900)),
        line_hz=shaft_hz,
        score=round(rng.uniform(8, 80), 1),
        shaft_hz=shaft_hz,
        blades=blades if p > 0.6 else None,
        candidates=[
            Candidate(shaft_hz=shaft_hz, blades=blades, p=p),
            Candidate(shaft_hz=shaft_hz, blades=blades + 1, p=round(0.8 * (1 - p), 3)),
        ],
        findings={"level_db": 104 + excess_db, "excess_db": excess_db, "level_unit": UNIT, "ais": ais},
    )
    if pictured:
        order = np.arange(BINS) * STEP_HZ / shaft_hz
        nearest = np.maximum(order.round(), 1)
        heights = np.where(nearest % blades, 8, 60) / nearest
        power = 1 + heights * np.exp(-(((order - nearest) * shaft_hz / STEP_HZ) ** 2))
        rows = power * rng.gamma(3, 1 / 3, (ROWS, BINS))
        passage.step_hz, passage.spectrum = STEP_HZ, rows.mean(axis=0).astype(np.float32)
        passage.waterfall_hz, passage.waterfall = BINS * STEP_HZ, (40 * np.log10(rows.clip(1))).astype(np.uint8)
        passage.features = rng.normal(size=len(FEATURE_NAMES)).astype(np.float32)
    return passage
