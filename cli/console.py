"""`wakeline console`, and the `--console` option of the commands that run a graph."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from wakeline.cli.output import say
from wakeline.pipeline.system.signals import on_stop

if TYPE_CHECKING:
    from wakeline.pipeline.graph import Graph


@dataclass(kw_only=True)
class ConsoleOptions:
    console: bool = False
    """Serve the console while the graph runs, and afterwards until Ctrl-C."""
    console_address: str | None = None
    """Where to serve it: PORT or HOST:PORT. Beyond loopback it asks for a token."""


@dataclass
class Watch:
    graph: "Graph"
    """The graph to run."""
    keep_up: Callable[[Callable[[str], None]], None] = lambda tell: None
    """Call it once the run has begun, with what tells of the server's death."""
    stay: bool = False
    """Set it where the run ended by itself, so that there is time to look at the results."""


@contextmanager
def watching(
    graph: "Graph", options: ConsoleOptions, *, kept: bool = True, say: Callable[[str], None] = say
) -> Iterator[Watch]:
    """Serve the console around a run of `graph`, where the options ask for it. A temporary store is not `kept`."""
    if not options.console and options.console_address is None:
        yield Watch(graph)
        return
    from wakeline.console.attach import Console

    with Console(graph, options.console_address, kept=kept) as console:
        say(f"Console: {console.url}")
        watch = Watch(console.graph, console.keep_up)
        yield watch
        if watch.stay:
            with _until_stopped():
                say(f"The run has ended. The console stays at {console.url} until Ctrl-C")
                console.wait()


def console(store: Path, *, address: str | None = None) -> None:
    """Serve the console on a result store, until Ctrl-C.

    Example: wakeline console results

    Parameters
    ----------
    store
        The folder that --out named.
    address
        PORT or HOST:PORT. By default 127.0.0.1:8750, or any free port where that is taken. Beyond loopback the
        console asks for a token: that in WAKELINE_TOKEN, or a new one that it prints.
    """
    from wakeline.console.door import open_door
    from wakeline.console.live import Live
    from wakeline.console.server import serve
    from wakeline.nodes.store import Store

    Store(store).close()
    door = open_door(address)
    with _until_stopped():
        say(f"Console: {door.url}")
        serve(door, store, Live())


@contextmanager
def _until_stopped() -> Iterator[None]:
    """Ctrl-C and SIGTERM are how a console is meant to end."""
    with on_stop(), suppress(KeyboardInterrupt):
        yield
