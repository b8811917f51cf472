"""Wakeline: a streaming sonar and radar pipeline. Public names load on first use, so importing this is quick."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from wakeline.jobs.archive.api import analyze as analyze
    from wakeline.pipeline.errors import InputError as InputError
    from wakeline.pipeline.graph import Graph as Graph
    from wakeline.pipeline.messages import Message as Message
    from wakeline.pipeline.messages import Record as Record
    from wakeline.pipeline.node import Node as Node
    from wakeline.pipeline.node import Settings as Settings
    from wakeline.pipeline.node import Sink as Sink
    from wakeline.pipeline.node import Source as Source
    from wakeline.pipeline.run import Run as Run

_HOMES = {
    "Graph": "pipeline.graph",
    "InputError": "pipeline.errors",
    "Message": "pipeline.messages",
    "Node": "pipeline.node",
    "Record": "pipeline.messages",
    "Run": "pipeline.run",
    "Settings": "pipeline.node",
    "Sink": "pipeline.node",
    "Source": "pipeline.node",
    "analyze": "jobs.archive.api",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'wakeline' has no attribute {name!r}")
    return getattr(import_module(f"wakeline.{_HOMES[name]}"), name)
