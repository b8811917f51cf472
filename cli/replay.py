"""`wakeline replay`."""

import math
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from wakeline.cli.output import progress
from wakeline.cli.results import print_messages
from wakeline.cli.running import RunOptions, log, logging_errors, running
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import CLOCKLESS_S, Message, Record
from wakeline.pipeline.system.files import scratch_folder


def replay(
    *files: Path,
    speed: float | None = None,
    since: Annotated[str | None, Parameter(name="--from")] = None,
    until: Annotated[str | None, Parameter(name="--to")] = None,
    graph: Path | None = None,
    node: str | None = None,
    changes: Annotated[list[str] | None, Parameter(name="--set")] = None,
    out: Path | None = None,
    json: bool = False,
    updates: bool = False,
    options: RunOptions | None = None,
) -> int:
    """Feed a recording through the graph that recorded it, or through another. The results equal the run's.

    A replay writes only to --out, and sends no alert.

    Example: wakeline replay night.mcap --from 2027-01-02T03:00 --set blades.model=new.safetensors --out trial

    Parameters
    ----------
    files
        The name given to --record, for all its files; some of those files; audio files; or a radar file.
    speed
        A multiple of real time, such as 1 or 20. By default, or with 0, as fast as it goes.
    since
        Give results from this time (UTC), or this many seconds in.
    until
        Stop at this time, or this many seconds in.
    graph
        Play through this graph file.
    node
        Play only as far as this node, and print what it sends.
    changes
        NODE.SETTING=VALUE, to change a setting. May be repeated.
    out
        Keep the results in this folder.
    json
        Print JSON lines.
    updates
        Also print passages that are under way.
    """
    from wakeline.jobs.playback import check_store, playbacks, stamp_time
    from wakeline.pipeline.graph import Graph

    options = options or RunOptions()
    with logging_errors(options, "replay"):
        if not files:
            raise InputError("name a recording, as in: wakeline replay night.mcap")
        if speed is not None and not speed >= 0:
            raise InputError(f"--speed {speed:g}: should be a multiple of real time, such as 1 or 20")
        first, last = _moment("--from", since, files, -math.inf), _moment("--to", until, files, math.inf)
        if first >= last:
            raise InputError(f"--to {until}: should be later than --from {since}")
        span = {"since": stamp_time(files, first), "until": stamp_time(files, last)}
        settings = dict(map(parse_change, changes or ())) | ({"fusion.updates": True} if updates else {})
    status = 0
    with (
        logging_errors(options, "replay"),
        scratch_folder("replay") as scratch,
        progress("Replaying") as report,
    ):
        through = Graph.load(graph) if graph else None
        found = list(playbacks(files, out or scratch, graph=through, node=node, changes=settings, **span))
        if out:
            check_store(out, found[0].graph)
        for playback in found:
            if out and playback is not found[0]:
                # The stretch before has ended, and that this one plays other files is no change to tell of.
                (out / "checkpoints" / "run.json").unlink(missing_ok=True)
            for notice in playback.notices:
                log(options, notice.level, notice.place, notice.text)
            more = {"speed": speed, "progress": report, "last": playback is found[-1], **playback.options}
            with running(playback.graph, options, out=out, kept=out is not None, **more) as output:
                print_messages(output if json or updates or node else filter(_is_result, output), json=json)
            status |= output.exit_status
            if output.stopped:
                break
    return status


def _is_result(message: Message) -> bool:
    """A run that printed a table also sent what was under way, which is in its recording's graph."""
    return not (isinstance(message, Record) and message.fields.get("state") == "open")


def _moment(option: str, text: str | None, files: Sequence[Path], default: float) -> float:
    from wakeline.formats.times import parse_time
    from wakeline.jobs.playback import start_time

    if text is None:
        return default
    if text.replace(".", "", 1).isdecimal() and float(text) < CLOCKLESS_S:
        return start_time(files) + float(text)
    try:
        return parse_time(text)
    except InputError as error:
        raise InputError(f"{option}: {error}") from None


def parse_change(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not equals:
        raise InputError(f"--set {text}: should be NODE.SETTING=VALUE")
    try:
        return key.strip(), tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:  # a shell has taken the quotes off
        return key.strip(), value
