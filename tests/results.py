"""Small results, and stores that hold them."""

from wakeline.nodes.messages.acoustic import Effort, Passage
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
