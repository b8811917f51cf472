from pathlib import Path
from typing import Literal

import pytest
from pydantic import FilePath
from toys import Count, Ledger, Mix, graph

from wakeline.pipeline.drawing import draw
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Record
from wakeline.pipeline.node import Settings, Source


class FilesSettings(Settings):
    paths: list[FilePath]
    extra: dict[str, Path | None] | None = None
    address: str | Path = ""
    shares: list[float] | Literal["even"] = "even"


class Files(Source):
    settings: FilesSettings
    emits = (Record,)


@pytest.mark.parametrize(
    ("nodes", "said"),
    [
        ({"a": {"cuont": 3}}, "nodes.a.cuont: no such setting. Did you mean count?"),
        ({"a": {}, "m": {"kind": Mix, "input": ["a"]}}, "nodes.m.input: no such setting. Did you mean inputs?"),
        ({"a": {"count": "many"}}, "nodes.a.count: should be a valid integer"),
        ({"a": {"step_s": float("nan")}}, "nodes.a.step_s: should be a finite number"),
        ({"a": {"kind": "demno"}}, "nodes.a: no kind of node is called demno. Did you mean demon?"),
        ({"a": {"kind": 3}}, "nodes.a.kind: should name a kind"),
        ({"a": {"kind": type("Own", (Files,), {"emits": Record})}}, "nodes.a: Own.emits should be a tuple of message"),
        ({"a": {"kind": type("Own", (Files,), {"settings": FilesSettings})}}, "write `settings: FilesSettings`"),
        ({"a": {"kind": Files}}, "nodes.a.paths: this setting is needed"),
        (
            {"a": {"kind": Files, "paths": ["/no/such"]}},
            f"nodes.a.paths.0: no such file: {Path('/no/such').absolute()}",
        ),
        ({"audio": {}, "m": {"inputs": ["audoi"]}}, "nodes.m.inputs: no node is called audoi. Did you mean audio?"),
        ({"a": {}, "m": {"inputs": ["a", "a"]}}, "a is named twice"),
        ({"a": {}, "m": {"inputs": 3}}, "nodes.m.inputs: should be a list of names"),
        ({"m": {"kind": Mix}}, "nodes.m.inputs: name the nodes that feed this one. It takes Number"),
        ({"a": {}, "b": {"kind": Count, "inputs": ["a"]}}, "is a source, and takes no input"),
        ({"a": {}, "m": {"inputs": ["a", "n"]}, "n": {"inputs": ["m"]}}, "these nodes form a cycle: m -> n -> m"),
        ({"a": {"kind": Files, "paths": []}, "m": {"inputs": ["a"]}}, "a sends Record, and m takes Number"),
        ({"a": {}, "s": {"kind": Ledger, "inputs": ["a"], "shards": 2}}, "it cannot be sharded"),
        ({"a": {}, "m": {"inputs": ["a"], "shards": 0}}, "nodes.m.shards: should be a whole number"),
        ({"a": {"host": "buoy"}}, "nodes.a.host: there is no [hosts.buoy] table"),
        ({"../a": {}}, "a name has up to 64 letters"),
        ({}, "there is no [nodes.NAME] table"),
    ],
)
def test_a_mistake_is_named_with_its_place(nodes, said):
    with pytest.raises(InputError) as caught:
        graph(**nodes)
    assert said in str(caught.value)


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (b"[nodes.demon\n", "not TOML: .*line 1"),
        (b"[demon]\n", r"demon: no such table. A node's table is written \[nodes.demon\]"),
        (b"[[nodes]]\n", "nodes: should be tables"),
        (b'[hosts.a]\naddress = "x"', "hosts.a.address: should be an address and a port"),
        (b'[hosts.a]\naddress = "x:1"\nkey = "' + b"#" * 40 + b'"', "hosts.a.key: should be the 40 characters"),
        ("[nodes.a]".encode("utf-16"), "not UTF-8"),
        (b"a = " + b"[" * 5000, "not TOML"),
        (b"#" * 2**21, "at most 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, text, said):
    (tmp_path / "g.toml").write_bytes(text)
    with pytest.raises(InputError, match=rf"g\.toml: .*{said}"):
        Graph.load(tmp_path / "g.toml")


def test_paths_are_taken_from_the_graphs_folder(tmp_path):
    (tmp_path / "x").touch()
    table = {"kind": Files, "paths": "x", "extra": {"log": "y", "none": None}, "address": "tcp://z", "shares": "even"}
    made = Graph({"nodes": {"a": table}}, tmp_path)
    settings = made.nodes["a"].settings
    assert (settings.paths, settings.address) == ([tmp_path / "x"], "tcp://z")
    assert settings.extra == {"log": tmp_path / "y", "none": None}
    assert Graph(made.tables()).nodes["a"].settings == settings


def test_a_file_from_a_windows_editor_loads(tmp_path):
    (tmp_path / "x.mcap").touch()
    (tmp_path / "g.toml").write_bytes(b'\xef\xbb\xbf[nodes.recording]\r\npaths = ["x.mcap"]\r\ntopic = "a"\r\n')
    assert Graph.load(tmp_path / "g.toml").nodes["recording"].settings.paths == [tmp_path / "x.mcap"]


def test_the_drawing_unfolds_each_node_once():
    made = graph(z={"inputs": ["m", "a"]}, a={}, m={"inputs": ["a"], "shards": 2}, end={"inputs": ["z"]})
    assert [line.replace("toys:", "") for line in draw(made)] == [
        "a [Count]",
        "├─ m [Mix, 2 shards]  ← Number",
        "│  └─ z (below)  ← Number",
        "└─ z [Mix]  ← Number",
        "   └─ end [Mix]  ← Number",
    ]
