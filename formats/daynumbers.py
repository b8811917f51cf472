"""Dates that spreadsheets and MATLAB write as a count of days, such as 45811.5, which looks like a count of seconds."""

import re
from datetime import UTC, datetime, timedelta, tzinfo

import numpy as np
from numpy.typing import ArrayLike

from wakeline.formats.times import to_utc
from wakeline.pipeline.errors import InputError

# The number that each program gives to 1 January 1970.
_DAYS_AT_1970 = {"a spreadsheet's": 25_569, "MATLAB's": 719_529}
# The years 2000 to 2059, in days since 1970.
_EARLIEST_DAY, _LATEST_DAY = 10_957, 32_872
# As seconds, a shorter step would be over 5,000 rows a second. As days, it is 17 s.
_LONGEST_SURE_STEP = 2e-4


def days_at_1970(name: str, times: ArrayLike) -> int | None:
    """Where `times` are day numbers, that of 1 January 1970. None where they are seconds.

    A `name` such as `time_s` or `Time (s)` says seconds. Times that may be either raise `InputError`, with no place.
    """
    if re.search(r"(?i)[\W_](s|sec|seconds)\W*$", name):
        return None
    distinct = np.unique(np.asarray(times, np.float64))
    for program, zero in _DAYS_AT_1970.items():
        if len(distinct) and distinct[0] >= zero + _EARLIEST_DAY and distinct[-1] < zero + _LATEST_DAY:
            if len(distinct) > 1 and np.median(np.diff(distinct)) < _LONGEST_SURE_STEP:
                return zero
            raise InputError(
                f"{distinct[0]} can be seconds or {program} day number; "
                "name the times time_s if they are seconds, or else give dates or seconds since 1970"
            )
    return None


def day_seconds(days: float, zone: tzinfo = UTC) -> float:
    """Seconds since 1970 UTC, to the millisecond, from `days` since 1970 on the clocks of `zone`."""
    if not _EARLIEST_DAY <= days < _LATEST_DAY:
        raise InputError("the times before this one are day numbers, and this one is not")
    return round(to_utc(datetime(1970, 1, 1) + timedelta(days), zone), 3)
