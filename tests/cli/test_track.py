import json
from functools import reduce
from operator import xor

import numpy as np
import pytest
from pyais import encode_dict

from wakeline.nodes.ais.playback import NmeaLog
from wakeline.nodes.tracks.source import Plots
from wakeline.numerics.geodesy import moved
from wakeline.pipeline.conformance import check_source
from wakeline.replay.simulate.plots import PlotRadar

NOON = 1_750_075_200


def place(t):
    return moved((60, 5), np.array([[6.0 * t, 1000]]))


def sentence(body):
    return f"${body}*{reduce(xor, body.encode()):02X}"


def test_a_table_in_any_order_gives_a_position_each_second_and_a_line(wakeline, tmp_path):
    scans = PlotRadar((60, 5), false_plots=2).scans(NOON, 60, place)
    rows = [f"{scan.time},{r},{b}" for scan in scans for r, b in zip(scan.ranges_m, scan.bearings_deg, strict=True)]
    (table := tmp_path / "plots.csv").write_text("\n".join(["Time,Range (m),Bearing", *rows[::-1]]))
    assert "line 2: radar has no position" in wakeline("track", table, status=1).stderr
    done = wakeline("track", table, "--position", "60,5", "--json", "--geojson", tmp_path / "a.geojson")
    *_, before, last = map(json.loads, done.stdout.splitlines())
    assert (before["time"], last["time"]) == ("2025-06-16T12:00:57.000Z", "2025-06-16T12:00:58.000Z")
    assert (last["latitude"], last["longitude"]) == pytest.approx(place(58)[0], abs=5e-4)
    (line,) = json.loads((tmp_path / "a.geojson").read_text())["features"]
    assert line["geometry"]["coordinates"][-1] == [last["longitude"], last["latitude"]]
    check_source(Plots, {"path": table, "sensors": {"radar": {"position": (60, 5)}}})


def test_a_ships_own_log_is_dated_by_its_gps_and_its_bad_lines_are_counted(wakeline, tmp_path):
    lines = [*encode_dict({"type": 5, "mmsi": 257000001, "shipname": "ADA"})]
    for t in range(0, 120, 5):
        latitude, longitude = place(t)[0]
        lines += [
            sentence(f"GPRMC,12{t // 60:02}{t % 60:02},A,6000.0,N,00500.0,E,0,0,160625,,"),
            sentence(f"RATTM,01,{np.hypot(6 * t, 1000) / 1852},{np.degrees(np.arctan2(6 * t, 1000))},T,,,,,,N,,T,"),
            sentence(f"RATTM,02,{1 + t / 360},180,T,10,180,T,,,N,,T,"),
            *encode_dict(
                {"type": 1, "mmsi": 257000001, "lat": latitude, "lon": longitude, "speed": 11.7, "course": 90}
            ),
        ]
    (log := tmp_path / "bridge.nmea").write_text("\n".join([*lines, lines[-2][:-2] + "00"]))
    done = wakeline("track", log)
    assert [row.split()[-1] for row in done.stdout.splitlines() if "12:00:00" in row] == ["ADA", "AIS"]
    assert "1 lines skipped, such as line 99: its checksum is wrong" in done.stderr
    check_source(NmeaLog, {"path": log})
