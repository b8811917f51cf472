"""The checks that every node should pass, for the tests of those who write nodes. Each raises `AssertionError`."""

import math
import tempfile
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.graph import Graph, settings_class
from wakeline.pipeline.messages import Data, Gap, Message, Notice, Tick, Watermark
from wakeline.pipeline.node import Node, Sink, Source
from wakeline.pipeline.run import Run
from wakeline.pipeline.settings import validate

Table = Mapping[str, Any]
AnyNode = TypeVar("AnyNode", bound=Node)


def check_node(
    cls: type[Node],
    settings: Table | Callable[[Path], Table],
    messages: Iterable[Message],
    *other_blocks: Iterable[Message],
    rtol: float = 0.0,
    stores: bool = True,
) -> list[Message]:
    """Check that a node keeps the rules that recovery and replay rest on, and return its output for `messages`.

    It must leave its input unchanged, and send the same in blocks of other sizes, when it is saved and restored part
    way, and in a process of its own.

    Args:
        settings: The node's table, or a function from a new empty folder to one.
        other_blocks: Each is the same stream in blocks of another size.
        rtol: How far their output may differ. Every other comparison is exact.
        stores: False for a `Sink` whose settings give it no store, so that it has no checkpoint to give back.

    Example:
        >>> from wakeline import Node, Record, check_node
        >>> class Count(Node):
        ...     accepts, emits, state = (Record,), (Record,), 0
        ...     def step(self, record):
        ...         self.state += 1
        ...         yield Record(time=record.time, sensor=record.sensor, fields={"count": self.state})
        >>> records = [Record(time=float(second), sensor="pier", fields={}) for second in range(3)]
        >>> check_node(Count, {}, records)[-1].fields
        {'count': 3}
    """
    given = _accepted(cls, messages)
    with tempfile.TemporaryDirectory() as scratch:
        before = dumps(given)
        output = _stepped(cls, _table(settings, scratch), given)
        _require(output or issubclass(cls, Sink), "the messages should cause some output, or nothing is compared")
        _require(dumps(given) == before, "the node changed its input")
        _check_types(cls, output)
        for blocks in other_blocks:
            reblocked = _stepped(cls, _table(settings, scratch), _accepted(cls, blocks))
            assert_same(reblocked, output, "in other blocks: output", rtol)
        restored = _stepped(cls, _table(settings, scratch), loads(before, writable=False), _cuts(len(given)), stores)
        assert_same(restored, output, "saved and restored: output")

        node = {"kind": cls, "inputs": ["script"], **_table(settings, scratch)}
        apart = _run({"script": {"kind": scripted(given)}, "node": node})
        passed_on = [vars(message) for message in given if type(message) is Notice]
        apart = [message for message in apart if type(message) is not Notice or vars(message) not in passed_on]
        assert_same(apart, _results(output), "in a process of its own: output")
    return output


def check_source(cls: type[Source], settings: Table | Callable[[Path], Table]) -> list[Message]:
    """Check a source that ends by itself and can repeat what it read, and return its output."""
    with tempfile.TemporaryDirectory() as scratch:
        output = _read(cls, _table(settings, scratch))
        _require(output, "the source should read something, or nothing is compared")
        _check_types(cls, output)
        assert_same(_read(cls, _table(settings, scratch), _cuts(len(output))), output, "saved and restored: output")
        apart = _run({"node": {"kind": cls, **_table(settings, scratch)}})
        assert_same(apart, _results(output), "in a process of its own: output")
    return output


def scripted(messages: Sequence[Message]) -> type[Source]:
    """The class of a source that yields `messages`."""

    class Script(Source):
        emits = (Message,)
        state = 0

        def read(self) -> Any:
            for message in messages[self.state :]:
                self.state += 1
                yield message

    return Script


def assert_same(got: Any, wanted: Any, place: str = "value", rtol: float = 0.0) -> None:
    """Compare messages, or anything that they may hold, field by field. NaN equals NaN."""
    _require(type(got) is type(wanted), f"{place}: a {type(got).__name__}, not a {type(wanted).__name__}")
    if isinstance(wanted, Data):
        assert_same(vars(got), vars(wanted), place, rtol)
    elif isinstance(wanted, dict):
        _require(got.keys() == wanted.keys(), f"{place}: the keys {list(got)}, not {list(wanted)}")
        for key in wanted:
            assert_same(got[key], wanted[key], f"{place}.{key}", rtol)
    elif isinstance(wanted, list | tuple):
        for index, (one, other) in enumerate(zip(got, wanted, strict=False)):
            assert_same(one, other, f"{place}[{index}]", rtol)
        _require(len(got) == len(wanted), f"{place}: {len(got)} items, not {len(wanted)}")
    elif isinstance(wanted, np.ndarray | np.generic):
        _require((got.dtype, got.shape) == (wanted.dtype, wanted.shape), f"{place}: another type or shape of array")
        if rtol and wanted.dtype.kind in "fc":
            values: Any = wanted
            scale = np.abs(values[np.isfinite(values)]).max(initial=0)
            np.testing.assert_allclose(got, values, rtol=rtol, atol=rtol * scale, err_msg=place)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=place)
    elif isinstance(wanted, float):
        same = math.isclose(got, wanted, rel_tol=rtol) or (math.isnan(got) and math.isnan(wanted))
        _require(same, f"{place}: {got}, not {wanted}")
    else:
        _require(got == wanted, f"{place}: {got!r}, not {wanted!r}")


def _require(holds: object, fault: str) -> None:
    """As `assert`, which `python -O` would switch off."""
    if not holds:
        raise AssertionError(fault)


def _accepted(cls: type[Node], messages: Iterable[Message]) -> list[Message]:
    return [message for message in messages if isinstance(message, cls.accepts)]


def _table(settings: Table | Callable[[Path], Table], scratch: str) -> Table:
    return settings(Path(tempfile.mkdtemp(dir=scratch))) if callable(settings) else settings


def _make(cls: type[AnyNode], table: Table) -> AnyNode:
    return cls(validate(settings_class(cls), table, cls.__name__, Path.cwd()))


def _cuts(count: int) -> set[int]:
    return {1, count // 3, 2 * count // 3, count}


def _restored(node: AnyNode, table: Table, stores: bool) -> AnyNode:
    """A new node in the state of `node`, which is closed."""
    node.flush()
    saved = dumps(node.state)
    if isinstance(node, Sink):
        node.commit(saved)
    node.close()
    node = _make(type(node), table)
    if isinstance(node, Sink):
        _require(node.committed() == (saved if stores else None), "the sink lost its checkpoint")
    node.state = loads(saved)
    return node


def _stepped(
    cls: type[Node], table: Table, messages: Iterable[Message], cuts: Container[int] = (), stores: bool = True
) -> list[Message]:
    node = _make(cls, table)
    output: list[Message] = []
    as_sent: list[Message] = []
    try:
        for count, message in enumerate(messages, 1):
            made = list(node.step(message))
            output += made
            as_sent += loads(dumps(made))
            if count in cuts:
                node = _restored(node, table, stores)
        last = list(node.finish())
        assert_same(output, as_sent, "changed after it was sent: output")
        if isinstance(node, Sink):
            node.commit(b"")
    finally:
        node.close()
    return output + last


def _read(cls: type[Source], table: Table, cuts: Container[int] = ()) -> list[Message]:
    node = _make(cls, table)
    output: list[Message] = []
    as_sent: list[Message] = []
    try:
        _require(node.repeats, "only a source that repeats can be compared with itself")
        while True:
            with closing(message for message in node.read()) as reader:
                for message in reader:
                    output.append(message)
                    as_sent.append(loads(dumps(message)))
                    if len(output) in cuts:
                        break
                else:
                    assert_same(output, as_sent, "changed after it was sent: output")
                    return output + list(node.finish())
            node = _restored(node, table, stores=False)
    finally:
        node.close()


def _check_types(cls: type[Node], output: Iterable[Message]) -> None:
    for message in output:
        _require(isinstance(message, (*cls.emits, Gap, Notice, Watermark)), f"`emits` lacks {type(message).__name__}")


def _results(output: Iterable[Message]) -> list[Message]:
    messages = (each for message in output for each in (message.messages if type(message) is Tick else [message]))
    return [message for message in messages if type(message) is not Watermark]


def _run(nodes: Mapping[str, Table]) -> list[Message]:
    with Run(Graph({"nodes": nodes})) as run:
        return list(run)
