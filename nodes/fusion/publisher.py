"""Records for watchers, on a PUB socket."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import msgpack
import zmq

from wakeline.pipeline.errors import InputError

# A watcher that falls this many records behind misses the next ones, and never slows the graph.
BACKLOG = 10_000
# How long a closing socket tries to deliver its last records.
LINGER_MS = 500


class Publisher:
    """Sends each record as two frames: its type, and its fields in msgpack."""

    def __init__(self, address: str) -> None:
        self._path = Path(address.removeprefix("ipc://")).absolute() if address.startswith("ipc://") else None
        # ZeroMQ removes whatever is at the path when it binds, and leaves its own socket file when it closes.
        if self._path and self._path.exists() and not self._path.is_socket():
            raise InputError(f"cannot publish on {address}: there is a file of this name")
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.PUB)
        self._socket.sndhwm = BACKLOG
        self._socket.linger = LINGER_MS
        try:
            self._socket.bind(address.replace("//localhost:", "//127.0.0.1:"))
        except zmq.ZMQError as error:
            self.close()
            raise InputError(f"cannot publish on {address}: {zmq.strerror(error.errno or 0)}") from error

    def send(self, fields: dict[str, Any]) -> None:
        self._socket.send_multipart([fields["type"].encode(), msgpack.packb(fields, unicode_errors="replace")])

    def close(self) -> None:
        self._context.destroy()
        if self._path:
            with suppress(OSError):
                self._path.unlink()
