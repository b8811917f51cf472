"""A graph on two hosts, both on loopback, and a third whose key is not in it."""

import socket
import time
from collections.abc import Iterator
from pathlib import Path

from wakeline.bench.soak.station import Scale, Verdict, wait
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.keys import make_key
from wakeline.pipeline.messages import Record
from wakeline.pipeline.node import Source
from wakeline.pipeline.run import Run

MESSAGES = 100
# A peer calls again several times a second.
TRYING_S = 3.0


class Numbers(Source):
    emits = (Record,)
    state = 0

    def read(self) -> Iterator[Record]:
        while self.state < MESSAGES:
            self.state += 1
            yield Record(time=self.state, sensor="buoy", fields={"type": "number", "id": self.state})


def keys(folder: Path, scale: Scale) -> Verdict:
    """A peer without an allowed key can neither send nor read, where the listed one can."""
    public = {name: make_key(folder / f"{name}.key") for name in ("buoy", "shore", "stranger")}
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"

    def run(host: str, holder: str) -> Run:
        """`host`, as run by the holder of a key, from a copy of the graph that lists that key for it."""
        hosts = {
            name: {"address": address, "key": public[holder if name == host else name]} for name in ("buoy", "shore")
        }
        nodes = {"numbers": {"kind": Numbers, "host": "buoy"}, "fusion": {"inputs": ["numbers"], "host": "shore"}}
        return Run(Graph({"hosts": hosts, "nodes": nodes}), host=host, key=folder / f"{holder}.key")

    def figure(run: Run, name: str) -> int:
        return int(run.status()["nodes"][0][name])

    def received(sender: Run, reader: Run) -> int:
        wait(lambda: all(each.status()["nodes"][0]["pid"] for each in (sender, reader)))
        time.sleep(min(TRYING_S, scale.seconds))
        return figure(reader, "received")

    with run("buoy", "stranger") as stranger, run("shore", "shore") as shore:
        sent = received(stranger, shore)
    with run("buoy", "buoy") as buoy:
        with run("shore", "stranger") as stranger:
            wait(lambda: figure(buoy, "refused") or figure(stranger, "received"))
            read = received(buoy, stranger)
        with run("shore", "shore") as shore:
            allowed = sum(isinstance(message, Record) for message in shore)
    summary = f"a stranger sent {sent} messages and read {read}; the listed host read {allowed} of {MESSAGES}"
    return Verdict((sent, read, allowed) == (0, 0, MESSAGES), summary, {"sent": sent, "read": read, "allowed": allowed})
