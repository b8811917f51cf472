"""The acoustic graph, around any source."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from wakeline import config
from wakeline.formats.sensors import Sensor, find_sensor
from wakeline.jobs.arrays import with_arrays
from wakeline.nodes.messages.acoustic import Effort, Passage
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph, node_class, read_tables
from wakeline.pipeline.messages import Message

Tables = dict[str, dict[str, Any]]


@dataclass(kw_only=True)
class Analysis:
    """What a user may choose. None leaves a node's own default."""

    false_per_day: float | None = None
    model: Path | None = None
    clutter_model: Path | None = None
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
    soundscape: bool = False
    """Whether to store each minute's spectrum, and with AIS each matched ship's radiated noise."""
    explain: bool = False
    """Whether the results also have what was heard and rejected, with the reason."""
    clips: Mapping[str, Any] = field(default_factory=dict)
    """Settings for the `clips` node, which runs where there is an `out`."""
    publish: str | None = None


def acoustic_nodes(source: Mapping[str, Any], analysis: Analysis, names: Iterable[str] = ()) -> Tables:
    """The graph's node tables, for `Graph({"nodes": ...})`, with the table `source` as the node `audio`.

    `names` are the sensors that the source will send, where they are known. Only those join AIS tracks in contacts.
    """
    nodes: Tables = read_tables(Path(config.__file__).with_name("acoustic.toml"))["nodes"]
    return with_choices(nodes | {"audio": dict(source)}, analysis, names, "audio")


def with_choices(tables: Tables, analysis: Analysis, names: Iterable[str], source: str) -> Tables:
    """Any graph that has a `fusion` node, with the settings and the further stages that `analysis` asks for."""
    nodes = {name: dict(table) for name, table in tables.items()}
    sensors, allowance = dict(analysis.sensors), _given(false_per_day=analysis.false_per_day)
    choices = {
        "tracker": allowance | _given(model=analysis.clutter_model, explain=analysis.explain or None),
        "transits": allowance,
        "blades": _given(model=analysis.model, prior=analysis.prior),
        **{kind: _given(sensors=sensors or None) for kind in ("levels", "loudness", "soundscape", "ship-noise")},
        "fusion": _given(out=analysis.out, publish=analysis.publish, updates=analysis.updates or None),
    }
    kinds = {name: table.get("kind", name) for name, table in nodes.items()}
    for name, table in nodes.items():
        table |= choices.get(kinds[name], {})
    fusion = next(table for name, table in nodes.items() if kinds[name] == "fusion")

    def sending(message: type[Message]) -> list[str]:
        """Those of the sink's inputs that send this type, the last stage first."""
        found = [name for name in fusion["inputs"] if message in node_class(nodes[name].get("kind", name)).emits]
        return sorted(found, key=list(nodes).index, reverse=True)

    def add_stage(name: str, table: dict[str, Any]) -> None:
        nodes[name], fusion["inputs"] = table, [name, *fusion["inputs"]]

    if analysis.ais_logs or analysis.ais_feed:
        if "ais-match" in (*nodes, *kinds.values()):
            raise InputError("--ais: this graph has an ais-match node already. Name the logs in its table")
        add_stage("ais-match", _ais_match(analysis, list(dict.fromkeys([*sending(Passage)[:1], *sending(Effort)]))))
        if analysis.ais_feed:
            nodes["ais"] = dict(analysis.ais_feed)
        fusion["sensors"] = _places(analysis.sensors, names)
    if analysis.soundscape and "soundscape" not in (*nodes, *kinds.values()):
        if not (analysis.out or fusion.get("out")):
            raise InputError("--soundscape needs --out, since the spectra are kept in the result store")
        add_stage("soundscape", {"inputs": [source], "process": source, "sensors": sensors})
        if "ais-match" in nodes:
            add_stage("ship-noise", {"inputs": ["soundscape", "ais-match"], "process": "fusion", "sensors": sensors})
    if analysis.out and "clips" not in (*nodes, *kinds.values()) and (last := sending(Passage)[:1]):
        # A feed's sound is gone once it has passed, so its clips are cut beside the source. A file can be read again.
        beside = [source] if kinds[source] == "feed" else []
        table = {"inputs": [*beside, *last], "process": source if beside else "fusion"}
        add_stage("clips", table | {"folder": analysis.out / "clips", **analysis.clips})
    return with_arrays(nodes, analysis.sensors, source)


def checked_graph(nodes: Tables, name: str = "analyze") -> Graph:
    """The graph. An error names the setting alone, since the user has seen no table."""
    try:
        return Graph({"nodes": nodes}, name=name)
    except InputError as error:
        setting = error.key[2:3]  # after "nodes" and the node's name
        raise (InputError(error.cause, key=setting) if setting else error) from None


def _ais_match(analysis: Analysis, inputs: list[str]) -> dict[str, Any]:
    if not any(sensor.position for sensor in analysis.sensors.values()):
        raise InputError("AIS needs the hydrophone's position: give it with --position, or in the sensors file")
    return {
        "inputs": [*inputs, "ais"] if analysis.ais_feed else inputs,
        "process": "fusion",
        "sensors": dict(analysis.sensors),
        "logs": list(analysis.ais_logs),
        **_given(timezone=analysis.ais_timezone, time_format=analysis.ais_time_format),
        **_given(index=analysis.out / "ais.sqlite" if analysis.ais_logs and analysis.out else None),
    }


def _places(sensors: Mapping[str, Sensor], names: Iterable[str]) -> Tables:
    from wakeline.nodes.ais.matcher import REACH_M

    return {
        name: {"position": sensor.position, "reach_m": sensor.reach_m or REACH_M}
        for name in names
        if (sensor := find_sensor(sensors, name)) and sensor.position
    }


def _given(**settings: Any) -> dict[str, Any]:
    return {key: value for key, value in settings.items() if value is not None}
