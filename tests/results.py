"""Small results, and stores that hold them."""

import numpy as np

from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.nodes.messages.soundscape import GOOD, MinuteSpectrum
from wakeline.nodes.store import Writer
from wakeline.pipeline.messages import Record

NOON = 1_750_075_200.0  # 2025-06-16T12:00:00Z


def passage(id, start_s=0.0, duration_s=60.0, **fields):
    usual = {"sensor": "pier", "state": "ended", "channel": 0, "clock": True, "file": None, "line_hz": 2.0}
    return Passage(id=id, duration_s=duration_s, **{"time": NOON + start_s, "offset_s": start_s, **usual, **fields})


def effort(start_s, duration_s, sensor="pier", channel=0):
    return Effort(time=NOON + start_s, sensor=sensor, channel=channel, clock=True, duration_s=duration_s)


def record(type, start_s=0.0, sensor="pier", **fields):
    return Record(time=NOON + start_s, sensor=sensor, fields={"type": type, **fields})


def level(start_s, broadband_db):
    return record("level", start_s, channel=0, clock=True, duration_s=60, unit="dB re 1 µPa", broadband_db=broadband_db)


def fill(folder, *messages):
    with Writer(folder) as writer:
        for message in messages:
            writer.add(message)
        writer.commit()
    return folder


def soundscape_messages():
    """Two hours of spectra at 70 dB, in which two ships pass that raise it by 20 dB, and whose noise was measured."""

    def minute(number):
        psd_db = np.full(1100, 90 if number in (30, 31, 90) else 70, "f4")
        place = {"time": NOON + 60 * number, "sensor": "pier", "channel": 0, "clock": True, "calibrated": True}
        steps = {"step_times": np.zeros(0), "step_levels_db": np.zeros((0, 0), "f4")}
        return MinuteSpectrum(**place, duration_s=60.0, effort_s=60.0, flag=GOOD, psd_db=psd_db, **steps)

    def ship(mmsi, name, level_db):
        levels_db, deviations_db = [level_db - 3, None, level_db - 3], [2.5, None, 2.5]
        noise = {"withheld": None, "ship_class": "tanker", "broadband_db": level_db, "over_reference_db": 3.0}
        noise |= {"hz": [100.0, 125.0, 160.0], "reference_db": [175.0] * 3}
        noise |= {"radiated_db": levels_db, "source_db": levels_db}
        noise |= {"radiated_sd_db": deviations_db, "source_sd_db": deviations_db}
        return {"ais": {"status": "matched", "mmsi": mmsi, "name": name, "speed_kn": 12.0}, "noise": noise}

    ships = (
        passage("loud", 1800, 120, findings=ship(1, "ADA", 181.0)),
        passage("quiet", 5400, 30, findings=ship(2, None, 171.0)),
    )
    return [*map(minute, range(120)), effort(0, 7200), *ships]
