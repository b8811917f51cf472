import socket
from contextlib import closing

import pynmea2
from scenery import evidence

from wakeline.nodes.plotter.node import Plotter, PlotterSettings
from wakeline.pipeline.conformance import check_node


def test_a_plotter_gets_each_track_without_ais_under_one_number_until_it_is_lost():
    def report(track, at, **details):
        return evidence("tracks", track, at, position=(60.5, -5.25), kind="track", details=details)

    reports = [report("a", 0), report("ship", 0, mmsi=7), report("b", 5, dark=True), report("b", 35, dark=True)]
    with socket.socket(type=socket.SOCK_DGRAM) as plotter:
        plotter.bind(("127.0.0.1", 0))
        plotter.settimeout(30)
        settings = {"address": f"udp://127.0.0.1:{plotter.getsockname()[1]}"}
        with closing(Plotter(PlotterSettings(**settings))) as node:
            for message in reports:
                node.step(message)
            node.finish()
        got = [pynmea2.parse(plotter.recv(100).decode(), check=True) for _ in range(5)]
        check_node(Plotter, settings, reports, stores=False)
    assert [(one.target_number, one.target_status) for one in got] == [(1, "T"), (2, "T"), (1, "L"), (2, "T"), (2, "L")]
    assert got[1].data[1:7] == ["6030.0000", "N", "00515.0000", "W", "NO AIS b", "120005.00"]
