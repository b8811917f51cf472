"""`wakeline status`."""

from pathlib import Path

from wakeline.cli.output import print_json, print_table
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
    """Show each node of the graphs that run on this machine. The exit status is 0 if all are healthy.

    Example: wakeline status station.toml

    Parameters
    ----------
    place
        A graph file, or a result store's folder, to show only its run.
    json
        Print a JSON line for each run, with its links too.
    """
    from wakeline.pipeline.status import running_graphs

    runs = running_graphs(place)
    if not runs:
        none = f"{place}: no run of yours uses this" if place else "you have no graph running here"
        raise InputError(f"{none}. To see a service, run this as its user")
    if json:
        print_json({"type": "status", **run} for run in runs)
    else:
        for run in runs:
            title = f"{run['graph']} (process {run['pid']}): {'healthy' if run['healthy'] else 'NOT healthy'}"
            print_table(
                list(_COLUMNS), ([node[key] for key in _COLUMNS.values()] for node in run["nodes"]), title=title
            )
    return int(not all(run["healthy"] for run in runs))
