"""The HTTP server, on a store or on a running graph."""

import asyncio
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import uvicorn

from wakeline.console.app import make_app
from wakeline.console.door import Door
from wakeline.console.live import Live
from wakeline.pipeline.system.processes import Line, end_with_parent
from wakeline.pipeline.system.resources import lower_priority

CLOSING_S = 2


def serve(door: Door, folder: Path, live: Live) -> None:
    """Serve the store in `folder` until a signal comes."""
    # Windows' other loop would tie the socket to this process, and no server could follow one that died.
    with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
        runner.run(http_server(folder, live, door.token).serve([door.listener]))


def http_server(folder: Path, live: Live, token: str | None) -> uvicorn.Server:
    """The server, which has yet to be given its socket."""
    config = uvicorn.Config(
        make_app(folder, live, token),
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=CLOSING_S,
    )
    return uvicorn.Server(config)


def serve_run(
    run: Line,
    listener: socket.socket,
    *,
    token: str | None,
    pid: int,
    publish: str,
    store: Path,
    scratch: Path,
    kept: bool,
) -> None:
    """Serve the run of an `attach.Console`, until its process has gone."""
    lower_priority()
    live = Live(pid, temporary=not kept)
    live.subscribe(publish)
    end_with_parent(run, lambda: shutil.rmtree(scratch, ignore_errors=True))
    run.send_bytes(b"ready")
    # In a thread, where it leaves the signals alone: Ctrl-C is for the run, which the page then shows draining.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(serve, Door(listener, token), store, live).result()
