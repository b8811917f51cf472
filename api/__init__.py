"""Wakeline: a streaming sonar and radar pipeline. Public names load on first use, so importing this is quick."""

from importlib import import_module as _import_module
from typing import TYPE_CHECKING as _TYPE_CHECKING

if _TYPE_CHECKING:
    from wakeline.bearings import bearing_time as bearing_time
    from wakeline.jobs.archive.api import analyze as analyze
    from wakeline.nodes.hrrp.estimators import ProfileAligner as ProfileAligner
    from wakeline.nodes.hrrp.estimators import ProfileClassifier as ProfileClassifier
    from wakeline.nodes.identify.estimators import BatchIdentifier as BatchIdentifier
    from wakeline.nodes.store import Filter as Filter
    from wakeline.nodes.store import Store as Store
    from wakeline.pipeline.conformance import check_node as check_node
    from wakeline.pipeline.errors import InputError as InputError
    from wakeline.pipeline.graph import Graph as Graph
    from wakeline.pipeline.messages import Message as Message
    from wakeline.pipeline.messages import Record as Record
    from wakeline.pipeline.node import Node as Node
    from wakeline.pipeline.node import Settings as Settings
    from wakeline.pipeline.node import Sink as Sink
    from wakeline.pipeline.node import Source as Source
    from wakeline.pipeline.run import Run as Run
    from wakeline.propellers import count_blades as count_blades
    from wakeline.propellers import demon_spectrum as demon_spectrum
    from wakeline.propellers import harmonic_features as harmonic_features
    from wakeline.sound import load as load
    from wakeline.sound import simulate as simulate

_HOMES = {
    "BatchIdentifier": "nodes.identify.estimators",
    "Filter": "nodes.store",
    "Graph": "pipeline.graph",
    "InputError": "pipeline.errors",
    "Message": "pipeline.messages",
    "Node": "pipeline.node",
    "ProfileAligner": "nodes.hrrp.estimators",
    "ProfileClassifier": "nodes.hrrp.estimators",
    "Record": "pipeline.messages",
    "Run": "pipeline.run",
    "Settings": "pipeline.node",
    "Sink": "pipeline.node",
    "Source": "pipeline.node",
    "Store": "nodes.store",
    "analyze": "jobs.archive.api",
    "bearing_time": "bearings",
    "check_node": "pipeline.conformance",
    "count_blades": "propellers",
    "demon_spectrum": "propellers",
    "harmonic_features": "propellers",
    "load": "sound",
    "simulate": "sound",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name == "__version__":
        return _import_module("importlib.metadata").version("wakeline")
    if name not in _HOMES:
        raise AttributeError(f"module 'wakeline' has no attribute {name!r}")
    return getattr(_import_module(f"wakeline.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
