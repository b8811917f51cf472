import socket
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
import zmq

from wakeline.formats.arpa import tll
from wakeline.formats.times import time_zone
from wakeline.nodes.ais.source import AisSettings, AisSource
from wakeline.nodes.messages.tracks import Scan, Targets
from wakeline.nodes.tracks.source import Plots, PlotsSettings
from wakeline.nodes.tracks.table import PlotTable
from wakeline.pipeline.codec import encode
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Notice, Watermark

HEADER = "time,sensor,sensor_latitude,sensor_longitude,range_m,bearing_deg\n"


def test_a_table_has_plots_bearings_and_scans_that_saw_nothing(tmp_path):
    (tmp_path / "a").write_text(
        f"{HEADER}2,radar,60,5,,\n1,radar,60,5,900,10\n1,camera,60,5,,20\n1,radar,60,5,800,30\n"
    )
    table = PlotTable(tmp_path / "a", {}, time_zone(None))
    scans = [table[number] for number in range(len(table))]
    assert [(one.sensor, one.bearings_deg.tolist()) for one in scans] == [
        ("camera", [20]),
        ("radar", [10, 30]),
        ("radar", []),
    ]


def test_a_sensor_is_one_in_any_letter_case_and_a_distance_is_a_range(tmp_path):
    (tmp_path / "a").write_text(f"{HEADER.replace('range', 'distance')}1,Radar,60,5,900,10\n1,RADAR,60,5,800,30\n")
    table = PlotTable(tmp_path / "a", {}, time_zone(None))
    assert (len(table), table[0].sensor, table[0].ranges_m.tolist()) == (1, "Radar", [900, 800])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"{HEADER}1,radar,60,5,900,", "line 2, column bearing_deg"),
        (f"{HEADER}1,radar,60,5,-9,10", "not a range in metres"),
        (f"{HEADER}1,radar,600,5,9,10", "not a latitude and longitude"),
        (f"{HEADER}1,radar,,5,9,10", "latitude and its longitude, or neither"),
        ("time,range_nm,bearing\n1,2,3", "no column 'range_m'"),
        ("time,Dist,bearing\n1,2,3", "no column 'range_m'"),
        (HEADER, "no rows"),
    ],
)
def test_a_bad_table_is_named_with_its_line(text, cause, tmp_path):
    (tmp_path / "a").write_text(text)
    with pytest.raises(InputError, match=cause):
        PlotTable(tmp_path / "a", {}, time_zone(None))


def test_pushed_scans_arrive_and_a_bad_one_is_refused():
    scan = Scan(time=1.0, sensor="radar", position=(60, 5), bearings_deg=np.array([10.0]), ranges_m=np.array([900.0]))
    with zmq.Context() as context, context.socket(zmq.PUSH) as radar:
        source = Plots(PlotsSettings(address=f"zmq+pull://127.0.0.1:{radar.bind_to_random_port('tcp://127.0.0.1')}"))
        with closing(source.read()) as messages:
            next(messages)
            for each in (replace(scan, ranges_m=np.ones(2)), scan):
                radar.send_multipart(encode(each))
            news = (each for each in messages if not isinstance(each, Watermark))
            assert "as many ranges as bearings" in next(news).text and next(news).ranges_m.tolist() == [900]


def test_a_radars_targets_come_on_the_line_of_ais():
    with closing(AisSource(AisSettings(source="udp://127.0.0.1:0", sensor="bridge")).read()) as messages:
        port = int(next(each for each in messages if isinstance(each, Notice)).text.split()[-1])
        with socket.socket(type=socket.SOCK_DGRAM) as radar:
            radar.sendto(tll(7, 60.5, 5.25, "TUG", 0), ("127.0.0.1", port))
        targets = next(each for each, _ in zip(messages, range(150), strict=False) if isinstance(each, Targets))
    assert (targets.sensor, targets.rows[0, 1:4].tolist()) == ("bridge", [7, 60.5, 5.25])
