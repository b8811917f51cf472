"""Records for watchers, on a PUB socket."""

from contextlib import suppress
from pathlib import Path

import msgpack
import numpy as np
import zmq

from wakeline.nodes.messages.acoustic import Spectrum
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.messages.radar import RangeProfile
from wakeline.nodes.store import Fields, as_record
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message
from wakeline.pipeline.system.links import Gate, answers, is_socket_file

# A watcher that falls this many records behind misses the next ones, and never slows the graph.
BACKLOG = 10_000
# How long a closing socket tries to deliver its last records.
LINGER_MS = 500


class Publisher:
    """Sends each record as two frames: its type, and its fields in msgpack."""

    def __init__(self, address: str) -> None:
        is_file = address.startswith("ipc://") and not address.startswith("ipc://@")
        self._path = Path(address.removeprefix("ipc://")).absolute() if is_file else None
        # ZeroMQ removes whatever is at the path when it binds, and leaves its own socket file when it closes.
        if self._path and self._path.exists() and not is_socket_file(self._path):
            raise InputError(f"cannot publish on {address}: there is a file of this name")
        if self._path and answers(Path(address.removeprefix("ipc://"))):
            raise InputError(f"cannot publish on {address}: another program is using it; choose another path")
        self._context = zmq.Context()
        self._socket = self._context.socket(zmq.PUB)
        self._socket.sndhwm = BACKLOG
        self._socket.linger = LINGER_MS
        try:
            Gate(self._context).bind(self._socket, address.replace("//localhost:", "//127.0.0.1:"))
        except (zmq.ZMQError, OSError) as error:
            self._context.destroy()
            raise InputError(f"cannot publish on {address}: {zmq.strerror(error.errno or 0)}") from error

    def add(self, message: Message) -> None:
        """Send a message's record, if it has one for watchers."""
        if fields := for_watchers(message):
            self._socket.send_multipart([fields["type"].encode(), msgpack.packb(fields, unicode_errors="replace")])

    def close(self) -> None:
        self._context.destroy()
        # If the file was removed meanwhile, the one that is there now may be another run's.
        if self._path and not answers(self._path):
            with suppress(OSError):
                self._path.unlink()


def for_watchers(message: Message) -> Fields | None:
    """Every result, and also what is worth seeing as it happens and not worth keeping."""
    match message:
        case Spectrum():
            fields = {name: value for name, value in vars(message).items() if name != "level_db"}
            quarters = np.nan_to_num(4 * message.level_db).clip(0, 255).round().astype(np.uint8)
            return {"type": "spectrum", **fields, "quarter_db": quarters.tobytes()}
        case RangeProfile():
            return {"type": "profile", **vars(message), "profile": message.profile.tolist()}
        case Evidence():
            return {"type": "evidence", **vars(message)}
    return as_record(message)
