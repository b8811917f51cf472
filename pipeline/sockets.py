"""A process's sockets: private ones within a host, and CURVE over TCP between hosts."""

import math
import socket as network
from collections.abc import Callable, Mapping
from pathlib import Path

import zmq

from wakeline.pipeline.codec import LARGEST_BYTES
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.plan import Edge, Part, Plan
from wakeline.pipeline.ring import Ring
from wakeline.pipeline.system.links import Dial, Gate, Socket
from wakeline.pipeline.wire import PING_S, WireInlet, WireOutlet

# The kernel's default of 208 KiB makes both ends take turns on every large array.
_BUFFER_BYTES = 4 << 20
# A consumer's word is under 200 bytes, and the CURVE handshake's longest command about 500.
_LONGEST_WORD_BYTES = 4096
_NOW = int(zmq.NOBLOCK)
_receive = zmq.backend.Socket.recv


class Sockets:
    """Makes the ends of one process's links, and moves their frames. `keys` are this host's, public and secret."""

    def __init__(self, plan: Plan, folder: Path, keys: tuple[str, str] | None, rings: Mapping[str, Ring]) -> None:
        self._plan, self._folder, self._keys, self._rings = plan, folder, keys, rings
        self._context = zmq.Context()
        self._context.linger = 0
        self._poller = zmq.Poller()
        self._servers: dict[bool, Socket] = {}
        self._outlets: dict[Socket, dict[bytes, WireOutlet]] = {}
        self.inlets: list[WireInlet] = []
        self._gate = Gate(self._context, self._refuse)
        self._dials: list[Dial] = []
        self._followed_s = -math.inf

    def outlet(self, edge: Edge) -> WireOutlet:
        """The producer's end of `edge`."""
        remote = self._plan.crosses(edge)
        if remote:
            assert edge.consumer and edge.consumer.spec.host
            self._gate.allowed.add(self._plan.graph.hosts[edge.consumer.spec.host].key)
        if remote not in self._servers:
            self._servers[remote] = self._listen(edge.producer, remote)
        outlet = WireOutlet(edge, self._servers[remote], remote=remote, ring=self._rings.get(edge.name))
        self._outlets.setdefault(self._servers[remote], {})[edge.name.encode()] = outlet
        return outlet

    def inlet(self, edge: Edge) -> WireInlet:
        """The consumer's end of `edge`."""
        remote = self._plan.crosses(edge)

        def connect(old: Socket | None) -> Socket:
            if old is not None:
                self._poller.unregister(old)
                old.close()
            socket = self._context.socket(zmq.DEALER)
            socket.routing_id = edge.name.encode()
            socket.rcvhwm, socket.sndhwm = 0, 16
            socket.reconnect_ivl, socket.reconnect_ivl_max = (100, 1000) if remote else (2, 50)
            if remote:
                assert self._keys and edge.producer.spec.host
                host = self._plan.graph.hosts[edge.producer.spec.host]
                socket.curve_publickey, socket.curve_secretkey = (key.encode() for key in self._keys)
                socket.curve_serverkey = host.key.encode()
                socket.maxmsgsize = 2 * LARGEST_BYTES
                socket.ipv6 = host.address.startswith("[")
                socket.connect(f"tcp://{host.address}:{self._plan.port(edge.producer)}")
            else:
                self._dials.append(Dial(socket, self._address(edge.producer)))
            self._poller.register(socket, zmq.POLLIN)
            return socket

        self.inlets.append(WireInlet(edge, connect, remote=remote, ring=self._rings.get(edge.name)))
        return self.inlets[-1]

    def watch(self, descriptor: int) -> None:
        """Have `receive` stop waiting when `descriptor` can be read."""
        self._poller.register(descriptor, zmq.POLLIN)

    def receive(self, timeout_s: float, clock: Callable[[], float]) -> bool:
        """Take in all that has come, waiting up to `timeout_s` for the first. True if a watched file can be read."""
        readable = dict(self._poller.poll(math.ceil(1000 * max(0.0, timeout_s))))
        for inlet in self.inlets if readable else ():
            if readable.pop(inlet.socket, None):
                while frames := _frames(inlet.socket):
                    inlet.receive(frames, clock())
        for socket, outlets in self._outlets.items():
            if readable.pop(socket, None):
                while frames := _frames(socket):
                    if outlet := outlets.get(frames[0].bytes):
                        outlet.credit([frame.bytes for frame in frames[1:]])
                    else:
                        self._refuse()
        return bool(readable)

    def flush(self, now: float) -> float:
        """Send all that is owed, both ways, and say when more is due."""
        if now - self._followed_s > PING_S / 2:
            self._followed_s = now
            for dial in self._dials:
                dial.follow()
        due_s = math.inf
        for outlets in self._outlets.values():
            for outlet in outlets.values():
                outlet.flush(now)
                due_s = min(due_s, outlet.due_s)
        for inlet in self.inlets:
            if inlet.open:
                inlet.flush(now)
        return due_s

    def close(self) -> None:
        """Close every socket, after a moment for the last words to other hosts."""
        remote = True in self._servers or any(inlet.remote for inlet in self.inlets)
        self._context.destroy(linger=200 if remote else 0)

    def _refuse(self) -> None:
        for outlets in list(self._outlets.values())[:1]:
            next(iter(outlets.values())).refused += 1

    def _address(self, part: Part) -> str:
        return f"ipc://{self._folder}/{list(self._plan.processes()).index(part.process)}"

    def _listen(self, part: Part, remote: bool) -> Socket:
        socket = self._context.socket(zmq.ROUTER)
        socket.router_handover = True
        # Credit bounds the packets. Only marks can reach this mark, where the consumer has long stood still.
        socket.sndhwm = 1 << 16
        socket.maxmsgsize = _LONGEST_WORD_BYTES
        if remote:
            assert self._keys and part.spec.host
            self._gate.guard(socket, self._keys[1])
            address, port = self._plan.graph.hosts[part.spec.host].address, self._plan.port(part)
            socket.ipv6 = address.startswith("[")
            try:
                socket.bind(f"tcp://{address if socket.ipv6 else network.gethostbyname(address)}:{port}")
            except (OSError, zmq.ZMQError) as error:
                cause = str(error.strerror).partition(" (addr")[0]
                raise InputError(
                    f"hosts.{part.spec.host}.address: cannot listen on {address}:{port}: {cause}"
                ) from None
        else:
            socket.sndbuf = _BUFFER_BYTES
            self._gate.bind(socket, self._address(part))
        self._poller.register(socket, zmq.POLLIN)
        return socket


def _frames(socket: Socket) -> list[zmq.Frame]:
    try:
        frames = [_receive(socket, _NOW, False)]
    except zmq.Again:
        return []
    while frames[-1].more:
        frames.append(_receive(socket, 0, False))
    return frames
