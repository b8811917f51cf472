"""Reports from a small harbour, and the contacts that fusion makes of them."""

import math

from results import NOON

from wakeline.nodes.fusion.node import Fusion, FusionSettings
from wakeline.nodes.messages.evidence import Evidence

DEGREE_M = 111_195


def place(east_m, north_m=0.0):
    return 60 + north_m / DEGREE_M, 5 + east_m / DEGREE_M / math.cos(math.radians(60))


def sensor(east_m, reach_m):
    return {"position": place(east_m), "reach_m": reach_m}


SENSORS = {"pier": sensor(0, 2000), "buoy": sensor(3000, 2000), "far": sensor(30_000, 2000), "radar": sensor(0, 9000)}


def evidence(sensor, track, start_s, duration_s=0.0, *, p=None, position=None, kind=None, **fields):
    candidates = {} if p is None else {"ferry": p, "tug": 1 - p}
    fields.setdefault("label", max(candidates, key=candidates.get, default=None))
    return Evidence(
        time=NOON + start_s,
        duration_s=duration_s,
        sensor=sensor,
        kind=kind or ("ais" if sensor == "ais" else "hrrp"),
        track=track,
        candidates=candidates,
        position=position,
        clock=True,
        **fields,
    )


def voyage(sensor, track, start_s, end_s, *, north_m=0.0, speed=3.0, every_s=30, **fields):
    """A vessel that goes east, and is abeam of the pier half way."""
    return [
        evidence(sensor, track, t, position=place(speed * (t - (start_s + end_s) / 2), north_m), **fields)
        for t in range(start_s, end_s + 1, every_s)
    ]


def latest(outputs):
    """What a reader of the output holds at its end."""
    held = {(one.fields["type"], one.fields["id"]): one.fields for one in outputs if one.fields["type"] != "passage"}
    return sorted((one for one in held.values() if one["state"] != "withdrawn"), key=lambda x: (x["time"], x["id"]))


def fuse(messages, **settings):
    node = Fusion(FusionSettings(**{"sensors": SENSORS, **settings}))
    return latest([*(out for message in messages for out in node.step(message)), *node.finish()])


def tracks(records, type="contact"):
    return sorted(" ".join(sorted({x["track"] for x in one["evidence"]})) for one in records if one["type"] == type)
