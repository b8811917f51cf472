import json
import os
import re
import subprocess
import sys
import tomllib
from ast import literal_eval
from contextlib import closing
from pathlib import Path
from select import select

import matplotlib
import numpy as np
import pytest
from sound import scene, vessel

from wakeline import __all__ as PUBLIC
from wakeline.bench.rows import ROWS
from wakeline.nodes.fusion.node import Fusion, FusionSettings
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.conformance import check_node
from wakeline.pipeline.graph import node_class, settings_class
from wakeline.pipeline.messages import Record

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = sorted(DOCS.rglob("*.md"))


def examples(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.DOTALL)


def prose(path):
    return re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.DOTALL)


@pytest.fixture
def shell(tmp_path):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    def run(script):
        options = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "PYTHONPATH": str(tmp_path)}, "text": True}
        done = subprocess.run(["bash", "-eo", "pipefail", "-c", script], capture_output=True, **options)
        assert done.returncode == 0 and "Traceback" not in done.stderr, done.stdout + done.stderr
        return done.stdout

    return run


def test_the_tutorial_goes_as_it_says(shell, tmp_path):
    analysed, heard, replayed, tried, benched = map(shell, examples("tutorial.md", "sh"))
    for output in analysed, heard:
        assert len(re.findall(r" 2\.[45]\d +4\b", output)) == 1, output
    for output in replayed, tried:
        assert "1 same, 0 changed, 0 only in a, 0 only in b" in output
    assert re.search(r"blades.method +network +mecoc", tried)
    assert list((tmp_path / "pier" / "clips").rglob("*.wav")) and (tmp_path / "report.html").exists()
    assert re.findall(r"demon +(direct|sockets) +\d", benched) == ["direct", "sockets"]


def test_the_graphs_and_the_python_of_the_first_pages_find_the_vessel(shell, tmp_path):
    scene(40, vessel(shaft_hz=2.5)).write(tmp_path / "recording.flac")
    (tmp_path / "strict.toml").write_text(*examples("graphs.md", "toml"))
    (tmp_path / "graph.py").write_text(*examples("graphs.md", "python"))
    (tmp_path / "first.py").write_text(*examples("../README.md", "python"))
    for commands in *examples("graphs.md", "sh"), "wakeline run strict.toml":
        assert len(re.findall(r"^passage +state=ended .*shaft_hz=", shell(commands), re.MULTILINE)) == 1
    assert "'type': 'passage'" in shell("rm -r results && python graph.py")
    assert float(shell("python first.py").split()[1]) == pytest.approx(2.5, rel=0.03)


def test_the_readme_s_first_example_prints_what_it_shows(wakeline, tmp_path):
    (example,) = examples("../README.md", "console")
    for command in re.findall(r"^\$ wakeline ([^#\n]*)", example, re.MULTILINE):
        done = wakeline(*command.split(), cwd=tmp_path)
    heading, _, row, *footer = [line.split() for line in example.splitlines() if line and line[0] != "$"]
    printed = [line.split() for line in done.stdout.splitlines() if line]
    assert (printed[0], printed[2][3:6], printed[3:]) == (heading, row[3:6], footer)
    assert list((tmp_path / "pictures").glob("*.png"))


@pytest.mark.filterwarnings("ignore:.*non-interactive")
def test_the_notebook_reads_the_propeller_that_it_simulates():
    matplotlib.use("agg")
    names = {}
    for cell in json.loads((DOCS / "notebook.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    names["plt"].close()
    (truth,), passage, reading = names["truth"], names["passage"], names["reading"]
    assert passage["blades"] == reading.blades == truth["blades"]
    assert [passage["shaft_hz"], reading.shaft_hz] == pytest.approx([truth["shaft_hz"]] * 2, rel=0.03)


def test_a_node_takes_one_file_and_one_entry_point(shell, tmp_path):
    project, graph = examples("extending.md", "toml")
    (tmp_path / "clipping.py").write_text(*examples("extending.md", "python"))
    (tmp_path / "loud.toml").write_text(graph)
    # What installing it leaves.
    (tmp_path / "clipping-1.0.dist-info").mkdir()
    ((group, points),) = tomllib.loads(project)["project"]["entry-points"].items()
    lines = [f"[{group}]", *(f"{name} = {target}" for name, target in points.items())]
    (tmp_path / "clipping-1.0.dist-info" / "entry_points.txt").write_text("\n".join(lines))

    output = shell(*examples("extending.md", "sh"))
    assert re.search(r"clipping +sensor=loud +samples=[1-9]", output)
    assert re.findall(r"clipping +(direct|sockets) +\d", output) == ["direct", "sockets"]


def test_the_example_node_conforms():
    module = {}
    exec(*examples("extending.md", "python"), module)
    samples = np.array([[0], [32767], [-32768], [100]], np.int16)

    def blocks(size):
        same = {"time": 0.0, "sensor": "pier", "rate_hz": 8000, "channels": (0,)}
        return [Audio(samples=samples[first : first + size], first=first, **same) for first in range(0, 4, size)]

    (record,) = check_node(module["Clipping"], {}, blocks(1), blocks(4))
    assert record.fields["samples"] == 2


def test_the_subscriber_of_ten_lines_hears_fusion(tmp_path_factory):
    (script,) = (text for text in examples("fusion.md", "python") if "zmq.SUB" in text)
    assert len(script.splitlines()) <= 10
    address = f"ipc://{tmp_path_factory.mktemp('pub')}/s"
    fusion = Fusion(FusionSettings(publish=address))
    contact = Record(time=0.0, sensor="pier", fields={"type": "contact", "id": "c1", "state": "ended"})
    command = [sys.executable, "-uc", re.sub(r"tcp://[\d.:]+", address, script)]
    with closing(fusion), subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as subscriber:
        try:
            # A subscriber misses what is sent before it has joined.
            while not select([subscriber.stdout], [], [], 0.02)[0]:
                fusion.step(contact)
            assert literal_eval(subscriber.stdout.readline())["id"] == "c1"
        finally:
            subscriber.kill()


def test_every_node_in_an_example_has_only_settings_that_exist():
    graphs = [tomllib.loads(text) for page in PAGES for text in examples(page, "toml") if "clipping" not in text]
    nodes = [node for graph in graphs for node in graph.get("nodes", {}).items()]
    assert len(nodes) > 20
    for name, table in nodes:
        known = settings_class(node_class(table.get("kind", name))).model_fields
        assert not table.keys() - known.keys() - {"kind", "inputs", "shards"}, name


def test_the_settings_page_is_what_the_code_writes():
    written = subprocess.check_output([sys.executable, "-m", "wakeline.pipeline.reference"], text=True)
    assert (DOCS / "settings.md").read_text("utf-8") == written, (
        "run: python -m wakeline.pipeline.reference > docs/settings.md"
    )


def test_the_page_on_benchmarks_has_every_row_with_its_target():
    lines = (DOCS / "bench.md").read_text("utf-8").partition("## Rows")[2].splitlines()
    for name, row in ROWS.items():
        line = next(line for line in lines if f"`{name}`" in line)
        target = f"| {row.ratio:g}x" if row.ratio else f"| Under {row.seconds:g} s" if row.seconds else "| None"
        assert target in line or not row.usual, name


def test_every_link_between_pages_leads_somewhere():
    broken, count = [], 0
    for page in [*ROOT.glob("*.md"), *PAGES]:
        for name, anchor in re.findall(r"\]\((?!\w+:)([^)#\s]*)#?([^)\s]*)\)", prose(page)):
            target, count = page.parent / name if name else page, count + 1
            headings = re.findall(r"^#+ (.*)", prose(target), re.MULTILINE) if anchor and target.is_file() else []
            anchors = [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]
            if not target.exists() or (anchor and anchor not in anchors):
                broken.append(f"{page.name}: {name}#{anchor}")
    assert count > 20
    assert not broken, broken


def test_the_readme_and_the_site_list_every_page():
    pages = {page.relative_to(DOCS) for page in PAGES} - {Path("index.md"), Path("changelog.md")}
    readme, contents = (ROOT / "README.md").read_text("utf-8"), (DOCS / "index.md").read_text("utf-8").split()
    assert not [page for page in pages if f"(docs/{page.as_posix()})" not in readme]
    assert not [page for page in pages if page.with_suffix("").as_posix() not in contents]


def test_the_api_reference_has_every_public_name():
    documented = re.findall(r":: wakeline\.(\w+)\n", (DOCS / "api.md").read_text("utf-8"))
    assert sorted(documented) == sorted(PUBLIC)


def test_the_manual_stays_short():
    written = [ROOT / "README.md", *(page for page in PAGES if page.name != "settings.md")]
    assert sum(len(page.read_text("utf-8").split()) for page in written) < 35_000
