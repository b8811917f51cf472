"""The acoustic graph on one live feed."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from wakeline.formats.sensors import find_sensor
from wakeline.jobs.acoustic import Analysis, acoustic_nodes, checked_graph
from wakeline.nodes.ingest.feeds.settings import RECORDER_KEYS, FeedSettings
from wakeline.pipeline.errors import require
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.settings import validate

# Beside the feed, `clips` holds each passage up until the next block comes. Up to this many channels, it is cheaper
# to copy the sound to the sink's process.
COPIED_CHANNELS = 128
# Fewer channels are not worth a process, and past four shards the feed's own process is the limit.
CHANNELS_A_SHARD, MOST_SHARDS = 16, 4


def live_graph(feed: Mapping[str, Any], analysis: Analysis) -> Graph:
    """`feed` holds the settings of a `feed` node. What it leaves out may come from the sensor's entry in `analysis`."""
    settings = validate(FeedSettings, feed, "feed", Path.cwd())
    if settings.kind == "card":
        require("sounddevice", "soundcard")  # before a store is made or a console starts
    table = dict(feed)
    if sensor := find_sensor(analysis.sensors, settings.name):
        known = {"use": sensor.channels} | {key: getattr(sensor, key) for key in RECORDER_KEYS}
        table = {key: value for key, value in known.items() if value} | table
    if settings.kind == "folder" and analysis.out:
        from wakeline.nodes.ingest.feeds.watch.source import refuse_changes

        table["store"] = analysis.out
        refuse_changes(validate(FeedSettings, table, "feed", Path.cwd()))  # before the store or a checkpoint is touched
    nodes = acoustic_nodes({"kind": "feed", **table}, analysis, [settings.name])
    if "clips" in nodes and settings.channels <= COPIED_CHANNELS:
        nodes["clips"]["process"] = nodes["fusion"].get("process", "fusion")
    # Every channel's window ends at the same moment, so more cores also mean an earlier result.
    channels = 1 if "beams" in nodes else settings.channels  # an array goes on as one
    shards = max(min(channels // CHANNELS_A_SHARD, os.cpu_count() or 1, MOST_SHARDS), 1)
    for name in nodes.keys() & {"transits", "tracker", "tones", "blades"}:
        nodes[name]["shards"] = shards
    return checked_graph(nodes, "listen")
