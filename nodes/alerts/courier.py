"""Delivery, on a thread of its own, so that a slow or dead receiver never holds up the graph."""

import math
import threading
import time
from collections import deque
from collections.abc import Iterator

from wakeline.nodes.alerts.outbox import Outbox
from wakeline.nodes.alerts.receivers import TIMEOUT_S, Receiver
from wakeline.pipeline.errors import InputError

LONGEST_RETRY_S = 300.0


class Courier:
    """Sends what waits in `outbox`, and after a failure waits twice as long each time. It never gives up."""

    def __init__(self, outbox: Outbox, receiver: Receiver, retry_s: float) -> None:
        self._outbox, self._receiver, self._retry_s = outbox, receiver, retry_s
        self._wake = threading.Event()
        self._finish_by = math.inf
        self._closing = False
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
        self._finish_by = time.monotonic() + within_s
        self.wake()
        self._thread.join(within_s)

    def close(self) -> None:
        """Stop after the post under way, whose outcome must be written down or the alert would be posted again."""
        self._closing = True
        self.wake()
        self._thread.join(2 * TIMEOUT_S)

    def _deliver(self) -> None:
        # While it is backing off, only an alert that has never been tried is sent.
        last_cause, backing_off, pause_s = None, False, self._retry_s
        while not self._closing:
            self._wake.clear()
            finishing, alert = self._finish_by < math.inf, self._outbox.next()
            if alert is not None and not (backing_off and alert.tries):
                refusal = self._receiver.send(alert.id, alert.body)
                if (cause := refusal.cause if refusal else None) != last_cause:
                    last_cause = cause
                    self._news.append(str(refusal) if refusal else None)
                self._note(alert.id, delivered=refusal is None)
                if refusal is None:
                    backing_off, pause_s = False, self._retry_s
                elif not refusal.wait_s:
                    backing_off = True
                elif not self._leave_alone(refusal.wait_s):
                    return
            elif finishing or self._closing:
                return
            elif alert is None:
                self._wake.wait()
            else:
                self._wake.wait(pause_s)
                backing_off, pause_s = False, min(2 * pause_s, LONGEST_RETRY_S)

    def _leave_alone(self, wait_s: float) -> bool:
        """Send nothing, not even a new alert, for as long as the receiver asked. False if the run ends before that."""
        until = time.monotonic() + wait_s
        while not self._closing and until < self._finish_by:
            if time.monotonic() >= until:
                return True
            self._wake.wait(until - time.monotonic())
            self._wake.clear()
        return False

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
