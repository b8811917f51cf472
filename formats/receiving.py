"""The loop by which every live source receives: it reconnects, notices silence and clock steps, and tells the user.

A connection is an iterator. It yields data, a `Note` or a `Break`, or None after each tick that brought nothing. It
returns where the input has ended for good, and raises `Lost` or OSError where the sender may come back.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from wakeline.formats.network import TICK_S, Lost, Tally, silent
from wakeline.pipeline.messages import Notice

T = TypeVar("T")

FIRST_RETRY_S = 0.25
# Once a sender is back, no more than this is lost to waiting.
LONGEST_RETRY_S = 15.0
# A connection that lasted this long was sound, so back-off starts afresh.
STEADY_S = 10.0
# A smaller change of the machine's clock is followed as drift.
CLOCK_STEP_S = 1.0
SET_BACK, SET_FORWARD = "clock set back", "clock set forward"


@dataclass(slots=True)
class Break:
    """What comes next does not follow on from what came last."""

    cause: str
    missing_s: float | None = None
    """None where only the clock can tell."""
    dropped: int = 0


@dataclass(slots=True)
class Note:
    """A line for the user. Notes of one `kind` are counted, and not all shown."""

    text: str
    kind: str | None = None
    level: Literal["info", "warning", "error"] = "warning"
    trouble: str = ""
    """As in `Notice`."""

    def notice(self, time: float, sensor: str) -> Notice:
        return Notice(time=time, sensor=sensor, level=self.level, place=sensor, text=self.text, trouble=self.trouble)


Events = Iterator[T | Break | Note | None]
ARRIVING = Note("data is arriving", level="info", trouble="quiet")


def keep_receiving(
    connect: Callable[[], Events[T]], *, backs_off: bool, once: bool = False, may_rest: bool = False
) -> Events[T]:
    """The events of one connection after another. An outage gives one `Break`, and a note at each end.

    Args:
        backs_off: Pause before each further attempt. A listener troubles nobody by trying at once.
        once: End with the first connection that brought data.
        may_rest: The sender has nothing to say while no ship is near, so its silence is no trouble.
    """
    tally = Tally()
    for event in _reconnecting(connect, backs_off, once, may_rest):
        if isinstance(event, Note) and event.kind:
            text = tally.add(event.kind, event.text, time.monotonic())
            yield replace(event, text=text) if text else None
        else:
            yield event


def _reconnecting(connect: Callable[[], Events[T]], backs_off: bool, once: bool, may_rest: bool) -> Events[T]:
    heard = down = False
    delay_s = FIRST_RETRY_S
    while True:
        began = time.monotonic()
        try:
            for event in connect():
                if _is_data(event):
                    if down:
                        yield ARRIVING
                    heard, down = True, False
                yield event
            return
        except (Lost, OSError) as fault:
            if heard and once:
                return
            text = f"{getattr(fault, 'strerror', None) or fault}; trying again"
            cause = fault.cause if isinstance(fault, Lost) else "disconnected"
            if down or (may_rest and cause == "silent"):
                yield Note(text, "still down")
            else:
                down = True
                yield Break(cause)
                yield Note(text, trouble="quiet")
        if time.monotonic() - began > STEADY_S:
            delay_s = FIRST_RETRY_S
        if backs_off:
            yield from pause(delay_s)
            delay_s = min(2 * delay_s, LONGEST_RETRY_S)


def pause(duration_s: float) -> Iterator[None]:
    """Ticks for that long."""
    until = time.monotonic() + duration_s
    while (left_s := until - time.monotonic()) > 0:
        time.sleep(min(left_s, TICK_S))
        yield None


def until_silent(events: Iterable[T], patience_s: float) -> Iterator[T]:
    """`events`, until they have held no data for `patience_s`. Then it raises `Lost`."""
    heard = time.monotonic()
    for event in events:
        yield event
        if _is_data(event):
            heard = time.monotonic()
        elif time.monotonic() - heard >= patience_s:
            raise silent(patience_s)


def with_clock_steps(events: Events[T]) -> Events[T]:
    """`events`, with a `Break` and a note wherever the machine's clock was set between two of them."""
    wall, steady = time.time(), time.monotonic()
    for event in events:
        last_wall, last_steady, wall, steady = wall, steady, time.time(), time.monotonic()
        step_s = (wall - last_wall) - max(steady - last_steady, 0.0)
        if abs(step_s) > CLOCK_STEP_S:
            cause, way = (SET_BACK, "back") if step_s < 0 else (SET_FORWARD, "forward")
            yield Break(cause)
            yield Note(f"this machine's clock was set {way} by {abs(step_s):,.0f} s, and the times follow it")
        yield event


def _is_data(event: object) -> bool:
    return event is not None and not isinstance(event, Break | Note)
