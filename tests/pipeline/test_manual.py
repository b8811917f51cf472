import re
import tomllib
from pathlib import Path

from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.graph import Graph, kinds
from wakeline.pipeline.reference import reference
from wakeline.pipeline.run import Run

DOCS = Path(__file__).parents[2] / "docs"


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text(), re.DOTALL)


def test_the_example_graph_is_sound(tmp_path):
    assert Graph(tomllib.loads(examples("graphs.md", "toml")[0]), tmp_path).nodes["strict"].kind == "tracker"


def test_the_example_sender_is_heard(tmp_path):
    sender = {}
    with Run(Graph({"nodes": {"feed": {"source": f"zmq+pull://{tmp_path}/s"}}})) as run:
        exec(examples("formats.md", "python")[0].replace("tcp://127.0.0.1:5555", f"ipc://{tmp_path}/s"), sender)
        audio = next(message for message in run if isinstance(message, Audio))
    sender["socket"].close(linger=0)
    assert (audio.samples.shape, audio.channels) == ((48000, 1), (0,))


def test_the_reference_has_every_kind_with_its_settings():
    page = reference()
    assert all(f"\n## {kind}\n" in page for kind in kinds())
    assert "| `minutes` | `60.0` | A new file begins" in page
