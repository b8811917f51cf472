"""What every command that runs a graph shares: its options, and its log on standard error."""

import json
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from cyclopts import Parameter

from wakeline.cli.console import ConsoleOptions, watching
from wakeline.cli.output import say
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message, Notice

if TYPE_CHECKING:
    from wakeline.nodes.store.station import Heartbeat
    from wakeline.pipeline.graph import Graph
    from wakeline.pipeline.run import Run


@Parameter(name="*")
@dataclass(kw_only=True)
class RunOptions(ConsoleOptions):
    record: Path | None = None
    """Record the inputs to this MCAP file, for `wakeline replay`."""
    record_from: list[str] | None = None
    """Record what this node sends, in place of the inputs. May be repeated."""
    record_minutes: float = 60.0
    """Begin a new file this often."""
    record_gb: float = 20.0
    """Delete the oldest files of the recording past this size."""
    metrics: int | None = None
    """Serve /metrics and /health on this port of loopback."""
    log: Literal["text", "json"] = "text"
    """How to write the log on standard error."""


class Running:
    """A run whose notices go to the log. Iterating gives the rest of its output."""

    def __init__(self, run: "Run", options: RunOptions, heartbeat: "Heartbeat | None") -> None:
        self._run, self._options, self._heartbeat = run, options, heartbeat

    def tell(self, notice: Notice) -> None:
        """Log a notice. One of a restart comes from no node, so it is stored here."""
        log(self._options, notice.level, notice.place, notice.text, sensor=notice.sensor)
        if notice.trouble == "restart" and self._heartbeat:
            self._heartbeat.note(notice)

    def tell_of_console(self, text: str) -> None:
        """The same for a restart of the console's server."""
        self.tell(Notice(time=time.time(), sensor="", level="warning", place="console", text=text, trouble="restart"))

    def __iter__(self) -> Iterator[Message]:
        for message in self._run:
            if isinstance(message, Notice):
                self.tell(message)
            else:
                yield message

    @property
    def stopped(self) -> bool:
        """Whether it was told to stop before its sources ended."""
        return self._run.stopped

    @property
    def exit_status(self) -> int:
        """1 where there was an error notice, otherwise 0."""
        return self._run.exit_status


@contextmanager
def running(
    graph: "Graph",
    options: RunOptions | None = None,
    *,
    out: Path | None = None,
    last: bool = True,
    kept: bool = True,
    **more: Any,
) -> Iterator[Running]:
    """Run `graph` as `options` ask. `more` goes to `Run`.

    With `out`, the folder of a result store, a run that was killed carries on from `out/checkpoints`, and the sinks
    get a record of the settings, models and versions. The console stays after a run that is the `last`, and warns
    where the store is not `kept`.
    """
    from wakeline.pipeline.identity import run_record
    from wakeline.pipeline.run import Run

    options = options or RunOptions()
    if out:
        more.setdefault("checkpoints", out / "checkpoints")
    if out or options.console or options.console_address:
        more.setdefault("opening", [run_record(graph)])
    structured = options.log == "json"
    with logging_errors(options, graph.name):
        if options.record:
            from wakeline.replay.node import with_recorder

            graph = with_recorder(graph, options.record, options.record_from, options.record_minutes, options.record_gb)
        elif options.record_from:
            raise InputError("--record-from needs --record, which names the file")
        with watching(graph, options, kept=kept, say=partial(log, options, "info", "")) as watch:
            with Run(watch.graph, declared=graph, **more) as run, ExitStack() as stack:
                output = Running(run, options, _heartbeat(run, more.get("host"), stack))
                watch.keep_up(output.tell_of_console)
                if options.metrics is not None:
                    from wakeline.pipeline.metrics import serve_metrics

                    address = stack.enter_context(serve_metrics(run.status, options.metrics))
                    log(options, "info", "metrics", f"{address}/metrics")
                if structured:
                    log(options, "info", graph.name, "started")
                yield output
            if structured:
                log(options, "info", graph.name, "stopped" if run.stopped else "finished", links=run.status()["links"])
            watch.stay = last and not run.stopped


def _heartbeat(run: "Run", host: str | None, stack: ExitStack) -> "Heartbeat | None":
    """Keep the run's state in its store, where it has one, until the `stack` closes."""
    if (folder := run.graph.store(host)) is None:
        return None
    from wakeline.nodes.store.station import Heartbeat

    return stack.enter_context(Heartbeat(folder, run.status))


@contextmanager
def logging_errors(options: RunOptions, place: str) -> Iterator[None]:
    """Under `--log json`, an error that ends the command is a line of the log like any other."""
    try:
        yield
    except (InputError, OSError) as error:
        if options.log != "json" or isinstance(error, BrokenPipeError):
            raise
        log(options, "error", place, str(error), trace="".join(getattr(error, "__notes__", ())))
        sys.exit(1)


def log(options: RunOptions, level: str, place: str, text: str, **fields: Any) -> None:
    """One line on standard error."""
    if options.log == "json":
        now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
        say(json.dumps({"time": now, "level": level, "place": place, "text": text, **fields}))
    else:
        say(": ".join(part for part in ("" if level == "info" else level, place, text) if part))
