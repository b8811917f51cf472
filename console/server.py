"""The HTTP server. Run as a program, it serves the run that started it, and ends when that run's process does."""

import json
import os
import shutil
import socket
import sys
import threading
from pathlib import Path

import uvicorn

from wakeline.console.app import make_app
from wakeline.console.door import Door
from wakeline.console.live import Live

# On a busy machine the graph's workers get ten times the server's share.
NICENESS = 10
CLOSING_S = 2


def serve(door: Door, folder: Path, live: Live) -> None:
    """Serve the store in `folder` until a signal comes."""
    http_server(folder, live, door.token).run([door.listener])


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


def main() -> None:
    """Standard input has a JSON line from `attach.Console`, of what to serve, and ends when the run's process does."""
    given = json.loads(sys.stdin.readline())
    live = Live(given["pid"], temporary=not given["kept"])
    live.subscribe(given["publish"])

    def follow() -> None:
        try:
            sys.stdin.read()
        finally:
            shutil.rmtree(given["scratch"], ignore_errors=True)
            os._exit(0)

    threading.Thread(target=follow, daemon=True).start()
    print("ready", flush=True)
    serve(Door(socket.socket(fileno=given["descriptor"]), given["token"]), Path(given["store"]), live)


if __name__ == "__main__":
    os.nice(NICENESS)
    main()
