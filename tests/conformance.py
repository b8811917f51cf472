"""The one suite that every node passes."""

import math
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np

from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.graph import Graph, settings_class
from wakeline.pipeline.messages import Data, Gap, Message, Notice, Tick, Watermark
from wakeline.pipeline.node import Sink, Source
from wakeline.pipeline.run import Run
from wakeline.pipeline.settings import validate


def check_node(cls, settings, messages, *other_blocks, rtol=0.0):
    """Check a node on `messages`, and return its output.

    `settings` is a dict, or a function from a new empty folder to one. Each of `other_blocks` is the same stream in
    blocks of another size; their output may differ by `rtol`, and every other comparison is exact.
    """
    messages = [message for message in messages if isinstance(message, cls.accepts)]
    with tempfile.TemporaryDirectory() as scratch:

        def fresh():
            return _table(settings, scratch)

        before = dumps(messages)
        output = _stepped(cls, fresh(), messages)
        assert output or issubclass(cls, Sink), "the messages should cause some output, or nothing is compared"
        assert dumps(messages) == before, "the node changed its input"
        _check_types(cls, output)
        for blocks in other_blocks:
            blocks = [message for message in blocks if isinstance(message, cls.accepts)]
            assert_same(_stepped(cls, fresh(), blocks), output, "in other blocks: output", rtol)
        restored = _stepped(cls, fresh(), loads(before, writable=False), _cuts(len(messages)))
        assert_same(restored, output, "saved and restored: output")

        apart = _run({"script": {"kind": scripted(messages)}, "node": {"kind": cls, "inputs": ["script"], **fresh()}})
        passed = [vars(message) for message in messages if type(message) is Notice]
        apart = [message for message in apart if type(message) is not Notice or vars(message) not in passed]
        assert_same(apart, _results(output), "in a process of its own: output")
    return output


def check_source(cls, settings):
    """Check a source that ends by itself and can repeat what it read, and return its output."""
    with tempfile.TemporaryDirectory() as scratch:
        output = _read(cls, _table(settings, scratch))
        assert output, "the source should read something, or nothing is compared"
        _check_types(cls, output)
        assert_same(_read(cls, _table(settings, scratch), _cuts(len(output))), output, "saved and restored: output")
        apart = _run({"node": {"kind": cls, **_table(settings, scratch)}})
        assert_same(apart, _results(output), "in a process of its own: output")
    return output


def scripted(messages):
    """The class of a source that yields `messages`."""

    class Script(Source):
        emits = (Message,)
        state = 0

        def read(self):
            for message in messages[self.state :]:
                self.state += 1
                yield message

    return Script


def assert_same(got, wanted, place="value", rtol=0.0):
    """Compare messages, or anything that they may hold, field by field. NaN equals NaN."""
    assert type(got) is type(wanted), f"{place}: a {type(got).__name__}, not a {type(wanted).__name__}"
    if isinstance(wanted, Data):
        assert_same(vars(got), vars(wanted), place, rtol)
    elif isinstance(wanted, dict):
        assert got.keys() == wanted.keys(), place
        for key in wanted:
            assert_same(got[key], wanted[key], f"{place}.{key}", rtol)
    elif isinstance(wanted, list | tuple):
        for index, pair in enumerate(zip(got, wanted, strict=False)):
            assert_same(*pair, f"{place}[{index}]", rtol)
        assert len(got) == len(wanted), f"{place}: {len(got)} items, not {len(wanted)}"
    elif isinstance(wanted, np.ndarray | np.generic):
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), place
        if rtol and wanted.dtype.kind in "fc":
            scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=rtol * scale, err_msg=place)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=place)
    elif isinstance(wanted, float):
        same = math.isclose(got, wanted, rel_tol=rtol) or (math.isnan(got) and math.isnan(wanted))
        assert same, f"{place}: {got}, not {wanted}"
    else:
        assert got == wanted, f"{place}: {got!r}, not {wanted!r}"


def _table(settings, scratch):
    return settings(Path(tempfile.mkdtemp(dir=scratch))) if callable(settings) else dict(settings)


def _make(cls, table):
    return cls(validate(settings_class(cls), table, cls.__name__, Path.cwd()))


def _cuts(count):
    return {1, count // 3, 2 * count // 3, count}


def _again(node, table):
    """A new node in the state of `node`, which is closed."""
    node.flush()
    saved = dumps(node.state)
    if isinstance(node, Sink):
        node.commit(saved)
    node.close()
    node = _make(type(node), table)
    assert not isinstance(node, Sink) or node.committed() in (saved, None), "the sink lost its checkpoint"
    node.state = loads(saved)
    return node


def _stepped(cls, table, messages, cuts=()):
    node, output, sent = _make(cls, table), [], []
    try:
        for count, message in enumerate(messages, 1):
            made = list(node.step(message))
            output, sent = output + made, sent + loads(dumps(made))
            node = _again(node, table) if count in cuts else node
        last = list(node.finish())
        assert_same(output, sent, "changed after it was sent: output")
        if isinstance(node, Sink):
            node.commit(b"")
    finally:
        node.close()
    return output + last


def _read(cls, table, cuts=()):
    node, output, sent = _make(cls, table), [], []
    try:
        assert node.repeats, "only a source that repeats can be compared with itself"
        while True:
            with closing(message for message in node.read()) as reader:
                for message in reader:
                    output.append(message)
                    sent.append(loads(dumps(message)))
                    if len(output) in cuts:
                        break
                else:
                    assert_same(output, sent, "changed after it was sent: output")
                    return output + list(node.finish())
            node = _again(node, table)
    finally:
        node.close()


def _check_types(cls, output):
    for message in output:
        assert isinstance(message, (*cls.emits, Gap, Notice, Watermark)), f"`emits` lacks {type(message).__name__}"


def _results(output):
    messages = (each for message in output for each in (message.messages if type(message) is Tick else [message]))
    return [message for message in messages if type(message) is not Watermark]


def _run(nodes):
    with Run(Graph({"nodes": nodes})) as run:
        return list(run)
