"""Delivery to a webhook, on a thread of its own, so that a slow or dead receiver never holds up the graph."""

import hashlib
import http.client
import threading
import urllib.error
import urllib.request
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from wakeline.nodes.alerts.outbox import Outbox
from wakeline.pipeline.errors import InputError

TIMEOUT_S = 10.0
LONGEST_RETRY_S = 300.0


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """urllib would follow with a GET, and the alert would count as delivered though its body never arrived."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


def post(url: str, id: str, body: bytes, headers: Mapping[str, str]) -> str | None:
    """Post one alert. Returns why it failed, or None where the receiver took it."""
    key = hashlib.sha256(id.encode()).hexdigest()[:32]
    ours = {"Content-Type": "application/json", "User-Agent": "wakeline", "Idempotency-Key": key}
    try:
        request = urllib.request.Request(url, body, ours | dict(headers))
        urllib.request.build_opener(_NoRedirect).open(request, timeout=TIMEOUT_S).close()
    except urllib.error.HTTPError as error:
        error.close()
        return f"it answered {error.code}"
    except OSError as error:
        cause = getattr(error, "reason", error)
        return str(getattr(cause, "strerror", None) or cause)
    except (http.client.HTTPException, ValueError):
        return "its answer was not HTTP"
    return None


class Courier:
    """Posts what waits in `outbox`, and after a failure waits twice as long each time. It never gives up."""

    def __init__(self, outbox: Outbox, url: str, headers: Mapping[str, str], retry_s: float) -> None:
        self._outbox, self._url, self._headers, self._retry_s = outbox, url, headers, retry_s
        self._wake = threading.Event()
        self._finishing = self._closing = False
        self._news: deque[str | None] = deque(maxlen=100)
        self._thread = threading.Thread(target=self._deliver, daemon=True)
        self._thread.start()

    def wake(self) -> None:
        """Try now."""
        self._wake.set()

    def news(self) -> Iterator[str | None]:
        """Each change since the last call: the cause where posts began to fail, and None where they work again."""
        while self._news:
            yield self._news.popleft()

    def finish(self, within_s: float) -> None:
        """Deliver what the receiver will take now, and stop."""
        self._finishing = True
        self.wake()
        self._thread.join(within_s)

    def close(self) -> None:
        """Stop after the post under way, whose outcome must be written down or the alert would be posted again."""
        self._closing = True
        self.wake()
        self._thread.join(2 * TIMEOUT_S)

    def _deliver(self) -> None:
        fault, resting, pause_s = None, False, self._retry_s
        while not self._closing:
            self._wake.clear()
            last, alert = self._finishing, self._outbox.next()
            if alert is not None and not (resting and alert.tries):
                before, fault = fault, post(self._url, alert.id, alert.body, self._headers)
                if fault != before:
                    self._news.append(fault)
                self._note(alert.id, delivered=fault is None)
                resting, pause_s = fault is not None, pause_s if fault else self._retry_s
            elif last or self._closing:
                return
            elif alert is None:
                self._wake.wait()
            else:
                self._wake.wait(pause_s)
                resting, pause_s = False, min(2 * pause_s, LONGEST_RETRY_S)

    def _note(self, id: str, *, delivered: bool) -> None:
        """With a full disk nothing more is posted until this is written, or one alert would be posted for ever."""
        while True:
            try:
                return self._outbox.tried(id, delivered=delivered)
            except InputError as error:
                self._news.append(str(error))
                if self._closing:
                    return None
                self._wake.wait(LONGEST_RETRY_S)
                self._wake.clear()
