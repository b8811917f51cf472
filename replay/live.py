"""The acoustic graph on one live feed."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wakeline.nodes.feeds.settings import FeedSettings
from wakeline.nodes.sensors import find_sensor
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.settings import validate
from wakeline.replay.acoustic import Analysis, acoustic_nodes


def live_graph(feed: Mapping[str, Any], analysis: Analysis) -> Graph:
    """`feed` holds the settings of a `feed` node. What it leaves out may come from the sensor's entry in `analysis`."""
    name = validate(FeedSettings, feed, "feed", Path.cwd()).name
    source = {"kind": "feed", **feed}
    if sensor := find_sensor(analysis.sensors, name):
        known = {"use": sensor.channels, "timezone": sensor.timezone, "time_format": sensor.time_format}
        source = {key: value for key, value in known.items() if value} | source
    return Graph({"nodes": acoustic_nodes(source, analysis, [name])}, name="listen")
