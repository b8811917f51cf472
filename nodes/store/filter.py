"""Choosing passages, and the one rule for a period.

A passage belongs to the period in which it begins. Time, whether listened to or with a vessel, is cut at the period's
edges. So the figures of adjoining periods add up to those of the whole.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

REVIEWED = "passages p LEFT JOIN reviews r USING (id)"
STANDING = "r.verdict IS NOT 'rejected'"
# A continuation is counted with the passage that it carries on, unless just one of the two was rejected.
COUNTED = """(p.continues IS NULL OR NOT EXISTS (
    SELECT 1 FROM passages earlier LEFT JOIN reviews its USING (id)
    WHERE earlier.id = p.continues AND (its.verdict IS 'rejected') = (r.verdict IS 'rejected')
))"""
# The name that a list shows: a person's before that of AIS.
VESSEL = "coalesce(r.vessel, nullif(p.vessel, CAST(p.mmsi AS TEXT)), 'MMSI ' || p.mmsi)"
_SEARCHED = (
    *("p.id", "p.sensor || ' · ch ' || p.channel", "p.file", "p.vessel", "'MMSI ' || p.mmsi"),
    *("iif(p.ais = 'none', 'No AIS', NULL)", "r.verdict", "r.vessel", "r.note"),
)
_REVIEW_GROUPS = {"none": "r.id IS NULL", "any": "r.id IS NOT NULL", "standing": STANDING}

Condition = tuple[str, list[Any]]
"""SQL, and the values of its placeholders."""


@dataclass(frozen=True, kw_only=True)
class Filter:
    """Selects passages in a `Store`. A field that is None does not filter.

    Example:
        >>> from wakeline import Store
        >>> with Store("results") as store:
        ...     store.count(Filter(blades=4)), store.count(Filter(blades=5))
        (1, 0)
    """

    id: str | None = None
    """The id of one passage."""
    sensor: str | None = None
    """The name of a sensor."""
    channel: int | None = None
    """The number of a channel, from 0."""
    clock: bool | None = None
    """Dated recordings, or undated ones. With `since` or `until` it is the dated ones, unless this is False."""
    since: float | None = None
    """Those that begin at this time or later, in seconds since 1970."""
    until: float | None = None
    """Those that begin before this time."""
    state: str | None = None
    """`open` or `ended`."""
    blades: int | None = None
    """The number of blades."""
    cue: str | None = None
    """One of the cues that it was heard by."""
    ais: str | None = None
    """The status of the AIS match. `unknown` is any passage that was not checked."""
    review: str | None = None
    """A verdict, `none`, `any`, or `standing` for all that are not rejected."""
    text: str | None = None
    """Part of the id, sensor, file, vessel, MMSI, verdict or note, in any letter case."""
    standing: bool = False
    """Leave out rejected passages, whatever `review` is."""

    @property
    def span(self) -> tuple[float, float]:
        """`since` and `until`, infinite where they are not given."""
        return -math.inf if self.since is None else self.since, math.inf if self.until is None else self.until

    @property
    def omits_undated(self) -> bool:
        """Whether a date leaves out undated recordings, which lie in no period."""
        return self.clock is None and (self.since, self.until) != (None, None)

    def vessels(self) -> Self:
        """The same without the rejected passages, unless those are what it asks for."""
        return replace(self, standing=self.review != "rejected")

    def sql(self, *, overlapping: bool = False) -> Condition:
        """A condition on passages `p` and reviews `r`. With `overlapping`, one that lasts into the period passes."""
        words = " || char(10) || ".join(f"coalesce({column}, '')" for column in _SEARCHED)
        # SQLite's own is much the faster, and knows the letter case of ASCII alone.
        fold = "lower" if (self.text or "").isascii() else "casefold"
        group = _REVIEW_GROUPS.get(self.review or "")
        condition, values = self.stretch_sql(overlapping=overlapping)
        tests = {
            **{f"p.{name} = ?": getattr(self, name) for name in ("id", "state", "blades")},
            "instr(p.cues, ?)": self.cue,
            "coalesce(p.ais, 'unknown') = ?": self.ais,
            "r.verdict = ?": None if group else self.review,
            f"instr({fold}({words}), {fold}(?))": self.text and self.text.strip(),
        }
        return _all_of([condition, group or "1", STANDING if self.standing else "1"], values, tests)

    def stretch_sql(self, *, overlapping: bool = False) -> Condition:
        """The part that speaks of channels and time, as a condition on any table `p` of stretches of a channel."""
        tests = {
            "p.sensor = ?": self.sensor,
            "p.channel = ?": self.channel,
            "p.clock = ?": self.omits_undated or self.clock,
            "p.time < ?": self.until,
        }
        if overlapping and self.since is not None:
            return _all_of(["(p.time >= ? OR p.time + p.duration_s > ?)"], [self.since, self.since], tests)
        return _all_of(["1"], [], tests | {"p.time >= ?": self.since})


ALL = Filter()


def _all_of(conditions: list[str], values: list[Any], tests: dict[str, Any]) -> Condition:
    """`conditions`, and each of the `tests` that has a value."""
    given = {test: value for test, value in tests.items() if value is not None}
    return " AND ".join([*conditions, *given]), [*values, *given.values()]
