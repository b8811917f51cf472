"""What a graph computes with: its settings, its model files and the versions. Stores and recordings keep this."""

import hashlib
import json
import time
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

from wakeline.config.format1 import GAINED
from wakeline.pipeline.graph import Graph, NodeSpec
from wakeline.pipeline.messages import Record

MODEL_SETTINGS = ("model", "library")
"""Settings that name a model file. A run that carries on from checkpoints may change these."""
_LIBRARIES = ("wakeline", "numpy", "scipy", "numba", "scikit-learn", "torch")


def plain_settings(spec: NodeSpec, *, defaults: bool = True) -> dict[str, Any]:
    """A node's settings as JSON values, with or without those that have their `defaults`."""
    dump = spec.settings.model_dump(exclude_defaults=not defaults)
    settings: dict[str, Any] = json.loads(json.dumps(dump, default=str))
    return settings


def fingerprint(spec: NodeSpec) -> str:
    """Differs between two nodes where the state of one may not suit the other. A new setting leaves it as it is."""
    return _digest(spec, plain_settings(spec, defaults=False))


def suits(spec: NodeSpec, stored: str | None) -> bool:
    """Whether a state that was stored with this fingerprint suits the node. Earlier ones counted the defaults too."""
    chosen, every = plain_settings(spec, defaults=False), plain_settings(spec)
    of_format_1 = _without(GAINED.get(spec.kind, ()), every, chosen)
    return any(stored == _digest(spec, settings) for settings in (chosen, every, of_format_1))


def _digest(spec: NodeSpec, settings: dict[str, Any]) -> str:
    bearing = {key: value for key, value in settings.items() if key not in (*MODEL_SETTINGS, *spec.cls.incidental)}
    return hashlib.sha256(json.dumps([spec.kind, spec.shards, bearing], sort_keys=True).encode()).hexdigest()


def _without(names: tuple[str, ...], table: dict[str, Any], chosen: dict[str, Any]) -> dict[str, Any]:
    """The table, at any depth without those `names` that the user has not `chosen`."""
    return {
        key: _without(names, value, chosen.get(key) or {}) if isinstance(value, dict) else value
        for key, value in table.items()
        if key in chosen or key not in names
    }


def model_hashes(graph: Graph) -> dict[str, str]:
    """The SHA-256 of each model file, by `NODE.SETTING`. The version stands for the models that ship."""
    hashes = {}
    for name, spec in graph.nodes.items():
        for key in MODEL_SETTINGS:
            path = getattr(spec.settings, key, None)
            if isinstance(path, Path) and path.is_file():
                with path.open("rb") as file:
                    hashes[f"{name}.{key}"] = hashlib.file_digest(file, "sha256").hexdigest()
    return hashes


def versions() -> dict[str, str]:
    """Of Wakeline, and of the installed libraries that bear on its results."""
    found = {}
    for name in _LIBRARIES:
        try:
            found[name] = version(name)
        except PackageNotFoundError:
            continue
    return found


def describe(graph: Graph) -> dict[str, Any]:
    """The graph's tables with every setting, its models' hashes and the versions, as JSON values."""
    nodes = {
        name: {"kind": spec.kind, "inputs": list(spec.inputs), "process": spec.process, "shards": spec.shards}
        | plain_settings(spec)
        for name, spec in graph.nodes.items()
    }
    return {"graph": {"nodes": nodes}, "models": model_hashes(graph), "versions": versions()}


def run_record(graph: Graph) -> Record:
    """What a store keeps of a start, so that a change of model or settings is marked."""
    now = time.time()
    start = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(now))
    return Record(time=now, sensor="", fields={"type": "run", "start": start, **describe(graph)})
