"""The acoustic graph, around any source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wakeline import config
from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, read_tables

Tables = dict[str, dict[str, Any]]


@dataclass(kw_only=True)
class Analysis:
    """What a user may choose. None leaves a node's own default."""

    false_per_day: float | None = None
    model: Path | None = None
    prior: str | Sequence[float] | None = None
    sensors: Mapping[str, Sensor] = field(default_factory=dict)
    """By name, as `gather_sensors` gives them: for calibration, and for the positions that AIS needs."""
    ais_logs: Sequence[Path] = ()
    ais_timezone: str | None = None
    ais_time_format: str | None = None
    ais_feed: Mapping[str, Any] | None = None
    """The settings of a live `ais` source."""
    out: Path | None = None
    updates: bool = False
    """Whether the output also has passages that are under way."""
    clips: Mapping[str, Any] = field(default_factory=dict)
    """Settings for the `clips` node, which runs where there is an `out`."""
    publish: str | None = None


def acoustic_nodes(source: Mapping[str, Any], analysis: Analysis, names: Iterable[str] = ()) -> Tables:
    """The graph's node tables, for `Graph({"nodes": ...})`, with the table `source` as the node `audio`.

    `names` are the sensors that the source will send, where they are known. Only those join AIS tracks in contacts.
    """
    nodes: Tables = read_tables(Path(config.__file__).with_name("acoustic.toml"))["nodes"]
    nodes["audio"] = dict(source)
    nodes["tracker"] |= _given(false_per_day=analysis.false_per_day)
    nodes["blades"] |= _given(model=analysis.model, prior=analysis.prior)
    sensors = dict(analysis.sensors)
    nodes["loudness"]["sensors"] = sensors
    fusion = nodes["fusion"]
    fusion |= _given(out=analysis.out, publish=analysis.publish, updates=analysis.updates)
    stages = ["loudness"]
    if analysis.ais_logs or analysis.ais_feed:
        from wakeline.nodes.ais.matcher import REACH_M

        if not any(sensor.position for sensor in sensors.values()):
            raise InputError("AIS needs the hydrophone's position: give it with --position, or in the sensors file")
        table = {"inputs": ["loudness", "tracker"], "process": "fusion", "sensors": sensors}
        table |= _given(timezone=analysis.ais_timezone, time_format=analysis.ais_time_format)
        nodes["ais-match"] = table | {"logs": list(analysis.ais_logs)}
        if analysis.ais_logs and analysis.out:
            nodes["ais-match"]["index"] = analysis.out / "ais.sqlite"
        if analysis.ais_feed:
            nodes["ais"] = dict(analysis.ais_feed)
            nodes["ais-match"]["inputs"].append("ais")
        fusion["sensors"] = {
            name: {"position": sensor.position, "reach_m": sensor.reach_m or REACH_M}
            for name in names
            if (sensor := find_sensor(sensors, name)) and sensor.position
        }
        stages.append("ais-match")
    if analysis.out:
        # A feed's sound is gone once it has passed, so its clips are cut beside the source. A file can be read again.
        beside = ["audio"] if source.get("kind") == "feed" else []
        nodes["clips"] = {"inputs": [*beside, stages[-1]], "process": "audio" if beside else "fusion"}
        nodes["clips"] |= {"folder": analysis.out / "clips", **analysis.clips}
        stages.append("clips")
    fusion["inputs"] = [*reversed(stages), *fusion["inputs"][1:]]
    return nodes


def checked_graph(nodes: Tables, name: str = "analyze") -> Graph:
    """The graph. An error names the setting alone, since the user has seen no table."""
    try:
        return Graph({"nodes": nodes}, name=name)
    except InputError as error:
        setting = error.key[2:3]  # after "nodes" and the node's name
        raise (InputError(error.cause, key=setting) if setting else error) from None


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
