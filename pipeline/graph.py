"""Graphs: nodes with their settings and inputs, from a TOML file or a dict of its shape, checked whole."""

import re
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Any, get_type_hints

from wakeline.pipeline.errors import InputError, described, naming
from wakeline.pipeline.keys import check_public_key
from wakeline.pipeline.messages import MARKS, Gap, Message
from wakeline.pipeline.node import Node, Settings, Sink, Source, Tap
from wakeline.pipeline.settings import suggest, validate

RESERVED = ("kind", "inputs", "process", "shards", "host")
# Each node or shard may be a process, and each edge a socket.
MOST_NODES = 256
MOST_SHARDS = 64
LARGEST_FILE_BYTES = 1 << 20
NAME = re.compile(r"\w[\w-]{0,63}")


@dataclass(frozen=True)
class NodeSpec:
    """One checked table of a graph."""

    name: str
    kind: str
    cls: type[Node]
    settings: Settings
    inputs: tuple[str, ...]
    process: str
    shards: int
    host: str | None

    def make(self) -> Node:
        """A new node."""
        return self.cls(self.settings)


@dataclass(frozen=True)
class Host:
    """A machine. Its workers listen on `port` and the ports that follow it."""

    address: str
    port: int
    key: str


class Graph:
    """A checked graph. In a dict, `kind` may be a node's class, and relative paths are taken from `folder`.

    Example:
        >>> graph = Graph({"nodes": {"demon": {"inputs": ["audio"]}, "audio": {"paths": ["recording.flac"]}}})
        >>> list(graph.nodes)
        ['audio', 'demon']
    """

    def __init__(self, tables: Mapping[str, Any], folder: Path | None = None, *, name: str = "graph") -> None:
        self.name = name
        """The file's name, for messages."""
        self.folder = (folder or Path()).absolute()
        with naming(name):
            for key in tables.keys() - {"nodes", "hosts"}:
                raise InputError(f"{key}: no such table. A node's table is written [nodes.{key}]")
            self.hosts = {host: _host(host, table) for host, table in _tables(tables, "hosts").items()}
            specs = {node: self._spec(node, table) for node, table in _tables(tables, "nodes").items()}
            if not specs:
                raise InputError("there is no [nodes.NAME] table. `wakeline init` writes a graph to start from")
            self.nodes = _ordered(specs)
            """By name, each after its inputs."""
            for spec in self.nodes.values():
                _check_inputs(spec, self.nodes)

    @classmethod
    def load(cls, path: str | Path) -> "Graph":
        """The graph in a TOML file."""
        path = Path(path)
        return cls(read_tables(path), path.parent, name=str(path))

    def tables(self) -> dict[str, Any]:
        """A new dict that makes this graph again from any folder. Change it to make another."""
        nodes = {}
        for name, spec in self.nodes.items():
            nodes[name] = {
                "kind": spec.kind if spec.kind in kinds() else spec.cls,
                "inputs": list(spec.inputs),
                "process": spec.process,
                "shards": spec.shards,
                **({"host": spec.host} if spec.host else {}),
                **{key: getattr(spec.settings, key) for key in sorted(spec.settings.model_fields_set)},
            }
        hosts = {name: {"address": f"{host.address}:{host.port}", "key": host.key} for name, host in self.hosts.items()}
        return {"nodes": nodes, "hosts": hosts}

    def store(self, host: str | None = None) -> Path | None:
        """The folder that the first sink with an `out` setting writes to, on `host` if that is given."""
        sinks = (spec for spec in self.nodes.values() if issubclass(spec.cls, Sink) and host in (None, spec.host))
        return next((out for spec in sinks if isinstance(out := getattr(spec.settings, "out", None), Path)), None)

    def outputs(self) -> list[str]:
        """The nodes whose output a run gives by default: the sinks, and those that nobody but a tap consumes."""
        consumed = {name for spec in self.nodes.values() if not issubclass(spec.cls, Tap) for name in spec.inputs}
        return [name for name, spec in self.nodes.items() if name not in consumed or issubclass(spec.cls, Sink)]

    def edge_types(self, producer: str, consumer: str) -> list[type[Message]]:
        """The types that travel on an edge."""
        refined = self.refined(producer, consumer)
        return [each for each in _common(self.nodes[producer].cls, self.nodes[consumer].cls) if each not in refined]

    def refined(self, producer: str, consumer: str) -> set[type[Message]]:
        """The types that an edge leaves out, since they reach `consumer` by a longer way.

        A message that has an `id` is one thing, to which each node that accepts and emits it adds. It arrives once.
        """
        found = set()
        for each in self.nodes[consumer].cls.accepts:
            carriers = {producer}
            for name, spec in self.nodes.items():
                if each in spec.cls.accepts and each in spec.cls.emits and carriers & set(spec.inputs):
                    carriers.add(name)
            if "id" in getattr(each, "__dataclass_fields__", ()) and set(self.nodes[consumer].inputs) & (
                carriers - {producer}
            ):
                found.add(each)
        return found

    def _spec(self, name: str, table: Mapping[str, Any]) -> NodeSpec:
        place = f"nodes.{name}"
        kind = table.get("kind", name)
        cls = node_class(kind, place)
        inputs = table.get("inputs", [])
        inputs = [inputs] if isinstance(inputs, str) else inputs
        if not isinstance(inputs, list | tuple) or not all(isinstance(each, str) for each in inputs):
            raise InputError(f'{place}.inputs: should be a list of names, such as ["audio"]')
        process, shards = table.get("process", name), table.get("shards", 1)
        if not (isinstance(process, str) and NAME.fullmatch(process)):
            raise InputError(f"{place}.process: should be a name of letters, digits, _ and -")
        if type(shards) is not int or not 1 <= shards <= MOST_SHARDS:
            raise InputError(f"{place}.shards: should be a whole number from 1 to {MOST_SHARDS}")
        if shards > 1 and (not cls.by_channel or issubclass(cls, Source | Sink)):
            raise InputError(f"{place}.shards: this node does not work channel by channel, so it cannot be sharded")
        host = table.get("host", next(iter(self.hosts), None))
        if host is not None and not (isinstance(host, str) and host in self.hosts):
            raise InputError(
                f"{place}.host: there is no [hosts.{host}] table. {suggest(str(host), self.hosts)}".strip()
            )
        values = {key: value for key, value in table.items() if key not in RESERVED}
        settings = validate(settings_class(cls), values, place, self.folder, RESERVED)
        kind = kind if isinstance(kind, str) else f"{cls.__module__}:{cls.__qualname__}"
        return NodeSpec(name, kind, cls, settings, tuple(inputs), process, shards, host)


def read_tables(path: Path) -> dict[str, Any]:
    """A TOML file as a dict, unchecked."""
    data = b""
    try:
        with path.open("rb") as file:
            data = file.read(LARGEST_FILE_BYTES + 1)
        if len(data) > LARGEST_FILE_BYTES:
            raise InputError(f"{path}: a file of settings holds at most {LARGEST_FILE_BYTES >> 20} MiB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text. Save it as UTF-8") from None
    except (ValueError, RecursionError) as error:
        mend = ". Write a Windows path with / or in single quotes" if b"\\" in data else ""
        raise InputError(f"{path}: not TOML: {error}{mend}") from None


@cache
def kinds() -> dict[str, EntryPoint]:
    """The kinds of node that installed packages offer."""
    return {point.name: point for point in entry_points(group="wakeline.nodes")}


def node_class(kind: object, place: str = "kind") -> type[Node]:
    """The class of a kind of node."""
    if isinstance(kind, str):
        if kind not in kinds():
            raise InputError(f"{place}: no kind of node is called {kind}. {suggest(kind, kinds())}")
        try:
            kind = kinds()[kind].load()
        except Exception as error:
            cause = described(error, kinds()[str(kind)].module)
            raise InputError(f"{place}: the node {kind} cannot be loaded: {cause}") from error
    if not (isinstance(kind, type) and issubclass(kind, Node)):
        raise InputError(f'{place}.kind: should name a kind of node, such as "demon"')
    for name, types in (("accepts", kind.accepts), ("emits", kind.emits)):
        if not (isinstance(types, tuple) and all(isinstance(it, type) and issubclass(it, Message) for it in types)):
            raise InputError(f"{place}: {kind.__name__}.{name} should be a tuple of message classes, such as (Record,)")
    if isinstance(model := getattr(kind, "settings", None), type):
        raise InputError(f"{place}: in {kind.__name__}, write `settings: {model.__name__}`, with a colon")
    return kind


def settings_class(cls: type[Node]) -> type[Settings]:
    """The class that a node's `settings` are annotated with."""
    owner = next(base for base in cls.__mro__ if "settings" in base.__annotations__)
    hint = owner.__annotations__["settings"]
    model: type[Settings] = get_type_hints(owner)["settings"] if isinstance(hint, str) else hint
    return model


def parse_address(text: object, place: str) -> tuple[str, int]:
    """The address and the port in `ADDRESS:PORT`."""
    found = re.fullmatch(r"([\w.-]+|\[[\da-fA-F:]+\]):(\d{1,5})", str(text), re.ASCII)
    if not found or not 0 < int(found[2]) < 65536:
        raise InputError(f'{place}: should be an address and a port, such as "192.168.1.20:5600"')
    return found[1], int(found[2])


def _tables(tables: Mapping[str, Any], group: str) -> Mapping[str, Mapping[str, Any]]:
    found = tables.get(group, {})
    if not isinstance(found, Mapping):
        raise InputError(f"{group}: should be tables, each written [{group}.NAME]")
    if len(found) > MOST_NODES:
        raise InputError(f"{group}: a graph has at most {MOST_NODES}")
    for name, table in found.items():
        if not NAME.fullmatch(name):
            raise InputError(f"{group}.{name:.80}: a name has up to 64 letters, digits, _ and -")
        if not isinstance(table, Mapping):
            raise InputError(f"{group}.{name}: should be a table, written [{group}.{name}]")
    return found


def _host(name: str, table: Mapping[str, Any]) -> Host:
    for key in table.keys() - {"address", "key"}:
        raise InputError(f"hosts.{name}.{key}: no such setting. {suggest(key, ['address', 'key'])}")
    address, port = parse_address(table.get("address"), f"hosts.{name}.address")
    return Host(address, port, check_public_key(table.get("key"), f"hosts.{name}.key"))


def _ordered(specs: dict[str, NodeSpec]) -> dict[str, NodeSpec]:
    ordered: dict[str, NodeSpec] = {}

    def visit(name: str, path: list[str]) -> None:
        if name in path:
            cycle = " -> ".join(reversed([*path[path.index(name) :], name]))
            raise InputError(f"nodes.{name}.inputs: these nodes form a cycle: {cycle}. Remove one of its edges")
        if name not in ordered:
            for producer in specs[name].inputs:
                if producer not in specs:
                    mend = suggest(producer, specs.keys() - {name})
                    raise InputError(f"nodes.{name}.inputs: no node is called {producer}. {mend}".strip())
                visit(producer, [*path, name])
            ordered[name] = specs[name]

    for name in specs:
        visit(name, [])
    return ordered


def _check_inputs(spec: NodeSpec, specs: dict[str, NodeSpec]) -> None:
    place = f"nodes.{spec.name}.inputs"
    if issubclass(spec.cls, Source):
        if spec.inputs:
            raise InputError(f"{place}: {spec.kind} is a source, and takes no input")
        return
    if not spec.inputs:
        raise InputError(f"{place}: name the nodes that feed this one. It takes {_names(spec.cls.accepts)}")
    marks = set(MARKS) if set(spec.cls.accepts) - set(MARKS) else set()
    carried = {producer: set(_common(specs[producer].cls, spec.cls)) for producer in spec.inputs}
    # Beside an input that brings more, another may bring only its gaps.
    if any(types - marks for types in carried.values()):
        marks -= {Gap}
    for producer in spec.inputs:
        if spec.inputs.count(producer) > 1:
            raise InputError(f"{place}: {producer} is named twice")
        if not carried[producer] - marks:
            sends, takes = _names(specs[producer].cls.emits), _names(spec.cls.accepts)
            raise InputError(f"{place}: {producer} sends {sends}, and {spec.name} takes {takes}")


def _common(producer: type[Node], consumer: type[Node]) -> list[type[Message]]:
    narrower = (
        sent if issubclass(sent, taken) else taken
        for sent in producer.emits
        for taken in consumer.accepts
        if issubclass(sent, taken) or issubclass(taken, sent)
    )
    return list(dict.fromkeys(narrower))


def _names(types: tuple[type[Message], ...]) -> str:
    return ", ".join(each.__name__ for each in types if each not in MARKS) or "nothing"
