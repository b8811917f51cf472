"""The stages that a graph gains where a sensor is an array."""

from collections.abc import Mapping
from typing import Any

from wakeline.formats.sensors import Sensor

Tables = dict[str, dict[str, Any]]

# These report on one hydrophone, as they do where there is no array.
ON_ONE_HYDROPHONE = ("lofar", "levels", "soundscape")


def with_arrays(nodes: Tables, sensors: Mapping[str, Sensor], source: str) -> Tables:
    """`nodes` with `beams` before `demon` and `bearings` after `tracker`. A graph that has its own is left alone."""
    kinds = {name: table.get("kind", name) for name, table in nodes.items()}
    tracker = next((name for name, kind in kinds.items() if kind == "tracker"), None)
    if not any(sensor.elements_m for sensor in sensors.values()) or tracker is None or "beams" in kinds.values():
        return nodes
    wired = {}
    for name, table in nodes.items():
        sound = "beams" if kinds[name] == "demon" else "hydrophone" if kinds[name] in ON_ONE_HYDROPHONE else source
        inputs = [{source: sound, tracker: "bearings"}.get(each, each) for each in table.get("inputs", ())]
        wired[name] = table | {"inputs": inputs} if inputs else table
        if kinds[name] == "clips":
            wired[name] = {"sensors": dict(sensors)} | wired[name]
    beside_source = {"inputs": [source], "process": nodes[source].get("process", source), "sensors": dict(sensors)}
    after_tracker = {"inputs": [tracker, "beams"], "process": nodes[tracker].get("process", tracker)}
    return wired | {"beams": beside_source, "hydrophone": beside_source, "bearings": beside_source | after_tracker}
