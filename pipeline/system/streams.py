"""Bytes as they come: from standard input, from a connection, and in datagrams."""

import array
import ipaddress
import os
import select
import socket
import stat
import sys
import time
from contextlib import ExitStack, suppress
from io import FileIO

if sys.platform == "win32":
    import _winapi
    import msvcrt
else:
    import fcntl
    import termios

# The most that Linux lets any user ask for. The usual 64 KiB is a third of a second of stereo.
_PIPE_BYTES = 1 << 20
# Windows cannot wait for a pipe, so it is looked at this often.
_LOOK_S = 0.002
# From <asm-generic/socket.h>: each datagram comes with the number that the system has dropped so far.
_SO_RXQ_OVFL = 40
LARGEST_DATAGRAM = 65_535


class Input:
    """An open pipe, file or device: by default, standard input."""

    def __init__(self, descriptor: int = 0) -> None:
        self._descriptor, self._file = descriptor, FileIO(descriptor, closefd=False)
        self.is_pipe = stat.S_ISFIFO(os.fstat(descriptor).st_mode)
        if self.is_pipe and sys.platform == "linux":
            with suppress(OSError):
                fcntl.fcntl(descriptor, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)

    def wait(self, wait_s: float) -> bool:
        """Whether bytes, or their end, come in this time."""
        if sys.platform != "win32":
            return bool(select.select([self._descriptor], [], [], wait_s)[0])
        deadline = time.monotonic() + wait_s
        while (empty := self.waiting() == 0) and time.monotonic() < deadline:
            time.sleep(_LOOK_S)
        return not empty

    def waiting(self) -> int | None:
        """How many bytes can be read at once, where the system says."""
        if sys.platform == "win32":
            with suppress(OSError):  # it is no pipe, or has ended
                return _winapi.PeekNamedPipe(msvcrt.get_osfhandle(self._descriptor))[0]
            return None
        return _waiting(self._descriptor)

    def read_into(self, room: memoryview) -> int:
        """Read once, and say how many bytes came. None come at the end."""
        return self._file.readinto(room) or 0

    def move_to(self, file: FileIO, at: int, most: int) -> int:
        """The same into a file. Linux does that in one call, so no kill finds the bytes in neither place."""
        if sys.platform == "linux":
            return os.splice(self._descriptor, file.fileno(), most, offset_dst=at)
        data = memoryview(self._file.read(most))
        file.seek(at)
        while rest := data[file.tell() - at :]:
            file.write(rest)
        return len(data)


class Connection:
    """A connected socket, which is read as an `Input` is."""

    def __init__(self, connected: socket.socket) -> None:
        self._socket = connected

    def wait(self, wait_s: float) -> bool:
        self._socket.settimeout(wait_s)
        try:
            self._socket.recv(1, socket.MSG_PEEK)
        except TimeoutError:
            return False
        return True

    def waiting(self) -> int | None:
        if sys.platform == "win32":
            return len(self._socket.recv(_PIPE_BYTES, socket.MSG_PEEK))
        return _waiting(self._socket.fileno())

    def read_into(self, room: memoryview) -> int:
        return self._socket.recv_into(room)


def datagram_listener(family: socket.AddressFamily, host: str, port: int, buffer_bytes: int) -> socket.socket:
    """Bound to an address or a multicast group, with as much of a buffer as the system gives."""
    address = ipaddress.ip_address(host)
    with ExitStack() as on_failure:
        listener = on_failure.enter_context(socket.socket(family, socket.SOCK_DGRAM))
        for size in (buffer_bytes, buffer_bytes // 2, buffer_bytes // 8):
            with suppress(OSError):  # macOS refuses what the others trim
                listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, size)
                break
        if sys.platform == "linux":
            listener.setsockopt(socket.SOL_SOCKET, _SO_RXQ_OVFL, 1)
        # Windows binds to no group's address.
        listener.bind(("" if address.is_multicast and sys.platform == "win32" else host, port))
        if address.is_multicast:
            listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, address.packed + bytes(4))
        on_failure.pop_all()
    return listener


def receive_datagram(listener: socket.socket) -> tuple[bytes, tuple[str, int], int]:
    """The next one, its sender, and how many the system has dropped so far. Only Linux counts those."""
    if sys.platform != "linux":
        data, sender = listener.recvfrom(LARGEST_DATAGRAM)
        return data, sender[:2], 0
    data, extras, _, sender = listener.recvmsg(LARGEST_DATAGRAM, socket.CMSG_SPACE(4))
    return data, sender[:2], int.from_bytes(extras[0][2], sys.byteorder) if extras else 0


def _waiting(descriptor: int) -> int | None:
    count = array.array("i", [-1])
    with suppress(OSError):  # a device, such as /dev/null
        fcntl.ioctl(descriptor, termios.FIONREAD, count)
    return count[0] if count[0] >= 0 else None  # a file of over 2 GiB
