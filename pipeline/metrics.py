"""Prometheus metrics and a health check, served on loopback."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from wakeline.pipeline.errors import InputError

Status = Callable[[], dict[str, Any]]
_NODE_COUNTERS = {
    "received": "Messages that the node has taken",
    "emitted": "Messages that the node has made",
    "dropped": "Messages that a live source could not hold, or that never reached this node",
    "refused": "Malformed or oversized messages, and peers without an allowed key",
    "restarts": "Times that the node's worker was restarted",
}
_NODE_GAUGES = {
    "lag_s": ("lag_seconds", "Stamp time by which the node is behind its slowest source"),
    "quiet_s": ("quiet_seconds", "Time since a live source last sent any data"),
    "queue": ("queue", "Messages that wait for the node"),
}


class _Figures(Collector):
    def __init__(self, status: Status) -> None:
        self._status = status

    def collect(self) -> Iterator[Metric]:
        status = self._status()
        yield GaugeMetricFamily("wakeline_healthy", "Whether every node is running or finished", status["healthy"])
        families: dict[str, CounterMetricFamily | GaugeMetricFamily] = {
            key: CounterMetricFamily(f"wakeline_node_{key}", text, labels=["node"])
            for key, text in _NODE_COUNTERS.items()
        }
        for key, (name, text) in _NODE_GAUGES.items():
            families[key] = GaugeMetricFamily(f"wakeline_node_{name}", text, labels=["node"])
        for key, family in families.items():
            for node in status["nodes"]:
                if node[key] is not None:
                    family.add_metric([node["name"]], node[key])
            yield family
        for key in ("sent", "delivered", "dropped"):
            family = CounterMetricFamily(f"wakeline_link_{key}", f"Messages {key} on the link", labels=["link"])
            for link in status["links"]:
                family.add_metric([link["name"]], link[key])
            yield family


@contextmanager
def serve_metrics(status: Status, port: int) -> Iterator[str]:
    """Serve `/metrics`, and `/health`, which is 200 or 503. Port 0 is any free one. Yields the server's address."""
    registry = CollectorRegistry()
    registry.register(_Figures(status))

    class Handler(BaseHTTPRequestHandler):
        timeout = 10

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            # Another site's page could reach loopback under that site's own name.
            if self.headers.get("Host", "localhost").partition(":")[0] not in ("127.0.0.1", "localhost"):
                self.send_error(403)
            elif path == "/metrics":
                self._answer(200, CONTENT_TYPE_LATEST, generate_latest(registry))
            elif path == "/health":
                now = status()
                body = {"healthy": now["healthy"], "nodes": {node["name"]: node["state"] for node in now["nodes"]}}
                self._answer(200 if now["healthy"] else 503, "application/json", json.dumps(body).encode())
            else:
                self.send_error(404)

        def log_message(self, *_: Any) -> None:
            pass

        def _answer(self, code: int, kind: str, body: bytes) -> None:
            self.send_response(code)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    if not 0 <= port < 65536:
        raise InputError(f"--metrics {port}: a port is a number from 0 to 65535")
    try:
        server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    except OSError as error:
        raise InputError(f"--metrics {port}: {error.strerror}") from None
    with server:
        threading.Thread(target=server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
