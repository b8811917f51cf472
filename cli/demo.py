"""`wakeline demo`."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter, validators

from wakeline.cli.output import print_json, print_table, say
from wakeline.cli.running import RunOptions, running
from wakeline.pipeline.messages import Record
from wakeline.pipeline.system.files import scratch_folder
from wakeline.pipeline.system.signals import on_stop

# With the console open, the scene's 23 minutes then take about one.
WATCHING_SPEED = 20.0


def demo(
    graph: str = "default",
    /,
    *,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    out: Path | None = None,
    speed: Annotated[float | None, Parameter(validator=validators.Number(gt=0))] = None,
    json: bool = False,
    options: RunOptions | None = None,
) -> int:
    """Run the whole graph on a simulated harbour, and show the fused contacts beside the truth.

    Example: `wakeline demo`, `wakeline demo --console`, or `wakeline demo papers`

    Parameters
    ----------
    graph
        `default`; `papers`, for every method as published; or a graph file like theirs.
    seed
        Draws other propellers and other noise.
    out
        Keep the results in this new folder, with the scene, the models and the graph.
    speed
        The speed, as a multiple of real time. By default as fast as possible, or 20 with --console.
    json
        Print each result, each vessel's truth and the score as JSON lines.
    """
    from wakeline.jobs.demo import graph_file, prepare
    from wakeline.jobs.demo.score import judge

    path = graph_file(graph)
    if options and (options.console or options.console_address):
        speed = speed or WATCHING_SPEED
    if options and options.record and not out:
        out = options.record.with_suffix(".scene")  # a replay reads the AIS log and the gallery again
        say(f"The scene's files are kept in {out}")
    with ExitStack() as stack:
        folder = out or stack.enter_context(scratch_folder("demo"))
        stack.enter_context(on_stop())
        scene = prepare(path, folder, seed, say)
        found = {}
        run = stack.enter_context(
            running(scene.graph, options, out=scene.graph.store(), kept=out is not None, speed=speed)
        )
        for message in run:
            if isinstance(message, Record):
                if json:
                    print_json([message.fields])
                if message.fields["type"] in ("contact", "unassigned"):
                    found[message.fields["type"], message.fields["id"]] = message.fields
        standing = sorted((one for one in found.values() if one["state"] != "withdrawn"), key=lambda one: one["time"])
        rows, score = judge(scene.truths, standing, scene.kinds)
        if json:
            print_json([*rows, score])
        else:
            _print(rows, standing, score)
        if run.stopped:
            say("The demo was stopped before its scene ended.")
        for line in scene.lacking:
            say(line)
    return run.exit_status


def _print(rows: Sequence[dict[str, Any]], found: Sequence[dict[str, Any]], score: dict[str, Any]) -> None:
    from wakeline.jobs.demo.score import ANSWERS, answers

    asked = [name for name in ANSWERS if name in score]
    lines: list[Sequence[object]] = []
    others = {one["id"]: one for one in found}

    def add(what: str, one: dict[str, Any], values: dict[str, Any], marks: dict[str, str]) -> None:
        cells = [_shown(values[name], marks.get(name)) for name in asked]
        lines.append((what, one["start"][11:19], *cells))

    for row in rows:
        add(row["name"], row, row, {})
        if contact := others.pop(row["contact"], None):
            add("  contact", contact, row["found"], row["marks"])
    for other in others.values():
        add("extra" if other["type"] == "contact" else "unassigned", other, answers(other["evidence"]), {})
    headings = ["", "start", *(name.removesuffix("_hz") for name in asked)]
    print_table(headings, lines, title="Each simulated vessel, and under it the contact that was found. Shafts in Hz.")
    marks = [mark for row in rows for mark in row["marks"].values()]
    print(f"{score['whole']} of {score['vessels']} vessels are one contact each, with all their evidence.")
    print(
        f"Answers: {marks.count('right')} right, {marks.count('open')} left open (?), {marks.count('wrong')} wrong (!)."
    )


def _shown(value: object, mark: str | None) -> object:
    text = f"{value:.2f}" if isinstance(value, float) else value
    return "?" if mark == "open" else f"{text}!" if mark == "wrong" else text
