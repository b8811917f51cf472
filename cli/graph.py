"""`wakeline run`, `check` and `init`."""

from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wakeline.cli.output import plain, print_json, progress, say
from wakeline.cli.results import print_messages
from wakeline.cli.running import RunOptions, logging_errors, running
from wakeline.pipeline.errors import InputError

if TYPE_CHECKING:
    from wakeline.pipeline.graph import Graph


def run(
    graph: Path,
    *,
    json: bool = False,
    host: str | None = None,
    key: Path | None = None,
    checkpoints: Path | None = None,
    hang_seconds: float = 120.0,
    options: RunOptions | None = None,
) -> int:
    """Run a graph file, until its sources end or Ctrl-C drains it.

    Example: wakeline run station.toml --record nights/station.mcap --metrics 9750

    Parameters
    ----------
    graph
        A TOML file, such as `wakeline init` writes.
    json
        Print JSON lines.
    host
        Which of the graph's hosts this machine is.
    key
        That host's secret key. By default, HOST.key beside the graph file.
    checkpoints
        The folder from which a run that was killed carries on. By default, one in the graph's result store.
    hang_seconds
        Restart a worker that spends this long on one message.
    """
    options = options or RunOptions()
    with logging_errors(options, str(graph)):
        if not hang_seconds >= 1:
            raise InputError("--hang-seconds: should be 1 or more")
        checked = _load(graph)
    more: dict[str, Any] = {"host": host, "key": key, "hang_s": hang_seconds}
    if checkpoints:
        more["checkpoints"] = checkpoints
    with (
        progress(graph.name) as report,
        running(checked, options, out=checked.store(host), progress=report, **more) as output,
    ):
        print_messages(output, json=json)
    return output.exit_status


def check(graph: Path, *, json: bool = False) -> None:
    """Check a graph file and draw it, without running it.

    Example: wakeline check station.toml

    Parameters
    ----------
    graph
        A TOML file, such as `wakeline init` writes.
    json
        Print a JSON line for each node, with all its settings.
    """
    from wakeline.pipeline.drawing import draw
    from wakeline.pipeline.identity import plain_settings
    from wakeline.pipeline.plan import Plan

    checked = _load(graph)
    plan = Plan(checked)
    if json:
        keys = ("name", "kind", "inputs", "process", "shards", "host")
        print_json(
            {"type": "node", **{key: getattr(spec, key) for key in keys}, "settings": plain_settings(spec)}
            for spec in checked.nodes.values()
        )
        return
    for line in draw(checked):
        print(plain(line))
    for host in checked.hosts:
        placed = Plan(checked, host=host)
        ports = {placed.port(e.producer) for e in placed.edges if placed.crosses(e) and e.producer.spec.host == host}
        print(f"{host} listens on {', '.join(map(str, sorted(ports))) or 'no port'}")
    processes = {(part.spec.host, part.process) for part in plan.parts}
    print(plain(f"{graph} is valid. Nodes: {len(checked.nodes)}. Worker processes: {len(processes)}."))


def init(path: Path = Path("graph.toml")) -> None:
    """Write a starter graph, to edit and run.

    Example: wakeline init station.toml

    Parameters
    ----------
    path
        The file to write. It must not exist yet.
    """
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(files("wakeline.config").joinpath("starter.toml").read_text(encoding="utf-8"))
    except FileExistsError:
        raise InputError(f"{path}: there is a file of this name already. Name another") from None
    say(f"Wrote {path}. Name your recordings or your feed in it, then: wakeline run {path}")


def _load(path: Path) -> "Graph":
    from wakeline.pipeline.graph import Graph

    try:
        return Graph.load(path)
    except InputError as error:
        from wakeline.jobs.demo import with_advice

        raise with_advice(error, path) from None
