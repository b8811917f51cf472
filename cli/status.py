"""`wakeline status`."""

from pathlib import Path
from typing import Any

from wakeline.cli.output import plain, print_json, print_table
from wakeline.pipeline.errors import InputError

_COLUMNS = {
    "Node": "name",
    "State": "state",
    "PID": "pid",
    "Rate/s": "rate",
    "Lag (s)": "lag_s",
    "Quiet (s)": "quiet_s",
    "Queue": "queue",
    "Dropped": "dropped",
    "Refused": "refused",
    "Restarts": "restarts",
}


def status(place: Path | None = None, *, json: bool = False) -> int:
    """Show the nodes and the troubles of the graphs that run on this machine. The exit status is 0 if all is well.

    Example: wakeline status station.toml

    Parameters
    ----------
    place
        A graph file, or a result store's folder, to show only its run.
    json
        Print a JSON line for each run, with its links too.
    """
    runs = _runs(place)
    if not runs:
        none = f"{place}: no run of yours uses this" if place else "you have no graph running here"
        raise InputError(f"{none}. To see a service, name its store, or run this as its user")
    if json:
        print_json({"type": "status", **run} for run in runs)
    else:
        for run in runs:
            _print(run)
    return int(not all(run["healthy"] for run in runs))


def _runs(place: Path | None) -> list[dict[str, Any]]:
    """This user's runs or, failing those, what a store says of its run, which may be another user's or have died."""
    from wakeline.nodes.store.station import station, with_troubles
    from wakeline.pipeline.status import running_graphs

    if (runs := running_graphs(place)) or place is None:
        return [with_troubles(run, Path(run["store"]) if run.get("store") else None) for run in runs]
    found = station(place)
    return [] if found["state"] in ("none", "ended") else [found["run"] | {"troubles": found["troubles"]}]


def _print(run: dict[str, Any]) -> None:
    title = f"{run['graph']} (process {run['pid']}): {'healthy' if run['healthy'] else 'NOT healthy'}"
    print_table(list(_COLUMNS), ([node[key] for key in _COLUMNS.values()] for node in run["nodes"]), title=title)
    for trouble in run["troubles"]:
        print(plain(trouble["text"] + ("" if trouble["lasted_s"] is None else f" ({trouble['lasted_s']} s so far)")))
