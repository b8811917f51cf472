"""Records for watchers, on a PUB socket."""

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
