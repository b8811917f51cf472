import psutil
from results import effort, passage
from scenery import SENSORS, voyage

from wakeline.nodes.fusion.node import Fusion
from wakeline.nodes.store import LINES, Store
from wakeline.pipeline.conformance import scripted
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.run import Run

MESSAGES = [
    message
    for t in range(0, 30_000, 1000)
    for message in (
        passage(f"P{t}", t, 30, state="open"),
        *voyage("radar", "7", t, t + 300, p=0.9),
        passage(f"P{t}", t, 300),
        effort(t, 1000),
    )
]


class Mortal(Fusion):
    """Is killed up to six times, in turn just before a commit and just after one."""

    def step(self, message):
        self.stepped = getattr(self, "stepped", 0) + 1
        return super().step(message)

    def commit(self, checkpoint):
        deaths = self.settings.out / "deaths"
        count = deaths.stat().st_size if deaths.exists() else 0
        dies = count < 6 and getattr(self, "stepped", 0) > 20
        if not dies or count % 2:
            super().commit(checkpoint)
        if dies:
            deaths.write_text("x" * (count + 1))
            psutil.Process().kill()


def stored(folder, kind, **options):
    fusion = {"kind": kind, "inputs": "source", "out": folder, "sensors": SENSORS}
    output = [
        one.fields
        for one in Run(Graph({"nodes": {"source": {"kind": scripted(MESSAGES)}, "fusion": fusion}}), **options)
        if hasattr(one, "fields")
    ]
    with Store(folder) as store:
        tables = list(store.passages()), list(store.records("contact")), store.effort()
    return output, tables, sorted(line for line in (folder / LINES).read_text().splitlines() if '"notice"' not in line)


def test_a_sink_that_is_killed_around_its_commits_leaves_the_store_of_an_undisturbed_run(tmp_path):
    disturbed = stored(tmp_path / "killed", Mortal, speed=15_000, checkpoint_s=0.05)
    assert (tmp_path / "killed" / "deaths").exists()
    assert disturbed == stored(tmp_path / "calm", Fusion)
    assert len(disturbed[1][1]) == 30
