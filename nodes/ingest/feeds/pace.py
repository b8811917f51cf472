"""How a stream's count of samples compares with this machine's clock.

Delays only ever make sound late. So the least lateness over a window measures how far the sender's sample clock has
drifted, and the count is slewed by that much, as NTP slews a system clock.
"""

import math
from dataclasses import dataclass

from wakeline.nodes.ingest.feeds.transport import Block

# Ten times the error of a cheap crystal, and still only 4 ms in one envelope.
SLEW = 1e-3
# A pause this long that the sender never makes up is lost sound. Shorter ones are the scheduler's and the network's.
STALL_S = 1.0
# A stream keeps pace while it gains or loses less than this share. Common rates are 8% apart or more.
IN_STEP = 0.02


@dataclass(frozen=True)
class Window:
    """What one window of the clock showed."""

    late_s: float
    """How far the count is behind the clock. It is negative where it is ahead."""
    held: bool
    """Whether the sender was kept waiting."""
    catching_up: bool
    """Whether it was held, or was sending older sound."""
    in_step: bool
    """Whether it kept pace with the clock since the window before."""
    measured_hz: float


class Pace:
    """The clock time of each block of a stream, of which `heard_s` has come, from `began` on."""

    def __init__(self, began: float, arrived: float, window_s: float, heard_s: float = 0.0) -> None:
        self._began, self._window_s = began, window_s
        self._first_arrived, self._window_end = arrived, arrived + window_s
        self._first_s = self._heard_s = heard_s
        self._slewed_s = self._drift_s = 0.0
        self._least_late_s, self._last_least_late_s = math.inf, max(arrived - began - heard_s, 0.0)
        self._held, self._windows = False, 0
        self.late_s = 0.0
        """How late the last block came."""

    @property
    def due(self) -> float:
        """When the next block begins."""
        return self._began + self._slewed_s + self._heard_s

    def add(self, block: Block) -> Window | None:
        """Count a block. Returns the window that it ends, if it ends one."""
        self._heard_s += block.duration_s
        self.late_s = block.arrived - self.due
        self._least_late_s = min(self._least_late_s, self.late_s + self._slewed_s)
        self._held |= block.held
        most_s = SLEW * block.duration_s
        self._slewed_s += min(max(self._drift_s - self._slewed_s, -most_s), most_s)
        return self._end_window(block) if block.arrived >= self._window_end else None

    def _end_window(self, block: Block) -> Window:
        gained_s = self._last_least_late_s - self._least_late_s
        window = Window(
            late_s=self._least_late_s - self._slewed_s,
            held=self._held,
            catching_up=self._held or gained_s > STALL_S,
            in_step=self._windows > 0 and not self._held and abs(gained_s) < IN_STEP * self._window_s,
            measured_hz=block.rate_hz * (self._heard_s - self._first_s) / (block.arrived - self._first_arrived),
        )
        is_drift = not window.catching_up and abs(window.late_s) <= self._window_s
        self._drift_s = self._least_late_s if is_drift else self._slewed_s
        self._last_least_late_s, self._least_late_s, self._held = self._least_late_s, math.inf, False
        self._window_end = block.arrived + self._window_s
        self._windows += 1
        return window
