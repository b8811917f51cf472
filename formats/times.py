"""Times as recorders and people write them, in file names and in text. Results are seconds since 1970 UTC."""

import re
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple

from wakeline.pipeline.errors import InputError

# Digital recorders are younger than the first; a later year is a serial number that only looks like a date.
YEARS = range(1970, 2100)

_CLOCK = r"(?P<H>\d\d)(?P<tick>[-_.:h]?)(?P<M>\d\d)(?:(?P=tick)|m)(?P<S>\d\d)s?"
_FRACTION = r"(?:(?:[.,]|_(?=\d{3}Z?$))(?P<f>\d{1,6})(?!\d))?"
# A dash before an offset is a minus sign only in ISO 8601's form, with its T.
_END = _FRACTION + r"(?P<z>Z(?![a-z]{2})|[_ ]?UTC|(?(T)[-+]|\+)(?:0\d|1[0-4]):?(?:00|30|45))?(?!\d)"
_BETWEEN = r"(?:(?P<T>T)|[-_$. ]?|--|__)"
_YEAR = r"(?P<Y>(?:19|20)\d\d)"
_NAMES = [
    (re.compile(pattern, re.IGNORECASE | re.ASCII), readings)
    for pattern, readings in [
        # SoundTrap comes first, because its serial can pass for a date.
        (r"(?<=\d\.)(?P<a>\d\d)(?P<b>\d\d)(?P<c>\d\d)(?P<H>\d\d)(?P<M>\d\d)(?P<S>\d\d)(?!\d)", ["abc"]),
        (rf"(?<!\d){_YEAR}(?P<dash>[-_.]?)(?P<a>\d\d)(?P=dash)(?P<b>\d\d){_BETWEEN}{_CLOCK}{_END}", ["Yab"]),
        # HARP is known to put the year first.
        (rf"(?<!\d)(?P<a>\d\d)(?P<b>\d\d)(?P<c>\d\d)[-_]{_CLOCK}(?=(?:_\w+)?\.x$)", ["abc"]),
        (rf"(?<!\d)(?P<a>\d\d)(?P<dash>[-_.]?)(?P<b>\d\d)(?P=dash){_YEAR}{_BETWEEN}{_CLOCK}{_END}", ["Yba", "Yab"]),
        (
            rf"(?<!\d)(?P<a>\d\d)(?P<dash>[-.]?)(?P<b>\d\d)(?P=dash)(?P<c>\d\d){_BETWEEN}{_CLOCK}{_END}",
            ["abc", "cba", "cab"],
        ),
    ]
]
_DIRECTIVES = {
    **dict.fromkeys("ymdHIMS", r"\d\d"),
    **dict.fromkeys("bBp", "[A-Za-z]+"),
    "Y": r"\d{4}",
    "j": r"\d{3}",
    "f": r"\d{1,6}",
    "z": r"(?:Z|[-+]\d\d:?\d\d)",
    "s": r"\d{9,10}",
    "%": "%",
}
_TEXT = re.compile(
    r"(?P<a>\d{1,4})[-/. ](?P<b>\d\d?|[a-z]{3,9})[-/. ](?P<c>\d{1,4})"
    r"(?:[T ,]+(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d)(?:[.,](?P<f>\d+))?)?\s*+(?P<p>[ap]m)?)?"
    r"\s*(?P<z>Z|(?:UTC|GMT)?(?:[-+]\d\d?(?::?\d\d)?)?)",
    re.IGNORECASE | re.ASCII,
)
_MONTHS = ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"]


class Stamp(NamedTuple):
    """The time in a file's name, and the rest of the name on each side of it."""

    time: float
    before: str
    after: str
    fine: bool
    """Whether it has fractions of a second."""


@cache
def time_zone(name: str | None) -> tzinfo:
    """A zone from a name such as `Europe/Oslo`, or an offset such as `+02:00` or `UTC-7`. None is UTC."""
    offset = re.fullmatch(r"[_ ]?(?:Z|UTC|GMT)?(?:([-+])([01]?\d):?([0-5]\d)?)?", (name or "").strip().upper())
    if offset:
        sign, hours, minutes = offset.groups("0")
        return timezone(timedelta(hours=int(sign + hours), minutes=int(sign + minutes)))
    from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

    try:
        return ZoneInfo(str(name))
    except (ZoneInfoNotFoundError, ValueError, OSError):
        raise InputError(f"{name!r} is no time zone: give a name such as Europe/Oslo, or UTC+2") from None


def to_utc(local: datetime, zone: tzinfo = UTC) -> float:
    """`local`, read in `zone` unless it has its own. An hour that summer time repeats or skips is refused."""
    if local.tzinfo:
        return local.timestamp()
    early = local.replace(tzinfo=zone)
    if early.utcoffset() != early.replace(fold=1).utcoffset():
        raise InputError(
            f"the clocks changed in {zone} at {local}, so it can be read two ways: give an offset as the zone"
        )
    return early.timestamp()


def recorded(local: datetime, zone: tzinfo = UTC) -> float:
    """`to_utc` for what a recorder wrote. Raises `ValueError` where the year is not one of `YEARS`."""
    if local.year not in YEARS:
        raise ValueError(f"no recorder ran in {local.year}")
    return to_utc(local, zone)


def parse_time(text: str, zone: tzinfo = UTC) -> float:
    """A date and time as typed or exported: ISO 8601, day or month first where only one can be meant, or Unix seconds.

    The `InputError` gives the cause alone; the caller adds the place.
    """
    text = text.strip()
    if re.fullmatch(r"\d{9,10}(\.\d+)?", text):
        return float(text)
    with suppress(ValueError):
        moment = datetime.fromisoformat(text)
        # Databases write the calendar's ends for "never", and a zone can shift those off it.
        if MINYEAR < moment.year < MAXYEAR:
            return to_utc(moment, zone)
    match = _TEXT.fullmatch(text)
    if match:
        parts = match.groupdict("0")
        readings = ["abc"] if len(parts["a"]) == 4 else ["cba", "cab"] if len(parts["c"]) == 4 else []
        if parts["b"][:3].lower() in _MONTHS:
            parts["b"], readings = str(_MONTHS.index(parts["b"][:3].lower()) + 1), readings[:1]
        if match["p"]:
            parts["H"] = str(int(parts["H"]) % 12 + 12 * (parts["p"].lower() == "pm"))
        times = _read(parts, readings, time_zone(match["z"]) if match["z"] else zone)
        if len(times) > 1:
            raise InputError(f"{text!r} can be read day first or month first: write it as 2024-01-31 12:00:00")
        if times:
            return times[0]
    raise InputError(f"{text!r} is no date and time: write it as 2024-01-31 12:00:00")


def time_in_name(stem: str, time_format: str | None = None, zone: tzinfo = UTC) -> Stamp | None:
    """The start time in a file's name, less its extension, or None. Of two stamps the first is the start.

    A `strptime` format, looked for anywhere in the name, comes before the schemes of known recorders. A name that can
    be read two ways raises `InputError`, with the cause alone.
    """
    if time_format and (stamp := _by_format(stem, time_format, zone)):
        return stamp
    for pattern, readings in _NAMES:
        match = pattern.search(stem)
        while match:
            parts = match.groupdict("")
            times = _read(parts, readings, time_zone(parts["z"]) if parts.get("z") else zone)
            if len(times) > 1:
                days = " or ".join(str(datetime.fromtimestamp(time, zone).date()) for time in times)
                raise InputError(f"the date in its name may be {days}: say which with --time-format")
            if times:
                after = pattern.sub("", stem[match.end() :])
                return Stamp(times[0], stem[: match.start()], after, bool(parts.get("f")))
            match = pattern.search(stem, match.start() + 1)
    return None


@cache
def format_pattern(time_format: str) -> re.Pattern[str]:
    """What a `strptime` format looks like in a name. One that cannot give a date is refused."""
    used = re.findall("%(.?)", time_format)
    if unknown := sorted(set(used) - set(_DIRECTIVES)):
        known = " ".join(f"%{letter}" for letter in _DIRECTIVES)
        raise InputError(f"time format {time_format!r}: %{unknown[0]} is not one of {known}")
    dated = {"Y", "y"} & {*used} and ("j" in used or ("d" in used and {"m", "b", "B"} & {*used}))
    if time_format != "%s" and (not dated or "s" in used or len(used) > len({*used})):
        raise InputError(f"time format {time_format!r}: it needs a year, month and day, once each, as in %y%m%d-%H%M%S")
    body = re.sub("%(.)|.", lambda found: _DIRECTIVES[found[1]] if found[1] else re.escape(found[0]), time_format)
    return re.compile(rf"(?<!\d){body}(?!\d)")


def _by_format(stem: str, time_format: str, zone: tzinfo) -> Stamp | None:
    pattern = format_pattern(time_format)
    for match in pattern.finditer(stem):
        with suppress(ValueError):
            time = float(match[0]) if time_format == "%s" else recorded(datetime.strptime(match[0], time_format), zone)
            # Letters that the format spells out before the time still name the recorder.
            before = stem[: match.start()] + time_format.partition("%")[0]
            return Stamp(time, before, pattern.sub("", stem[match.end() :]), "%f" in time_format)
    return None


def _read(parts: dict[str, str], readings: list[str], zone: tzinfo) -> list[float]:
    """The different times that are valid. A reading names the groups that hold the year, the month and the day."""
    times = set()
    # NOAA's recorders write a second of 60.
    seconds = int(parts["S"]) + float(f"0.{parts.get('f', '')}0")
    for year, month, day in map(tuple, readings):
        full_year = int(parts[year]) + 2000 * (len(parts[year]) == 2)
        with suppress(ValueError):
            minute = datetime(full_year, int(parts[month]), int(parts[day]), int(parts["H"]), int(parts["M"]))
            if seconds < 61 and full_year in YEARS:
                times.add(to_utc(minute, zone) + seconds)
    return sorted(times)


def iso_utc(time: float) -> str:
    """Seconds since 1970 as ISO 8601, to the millisecond."""
    return datetime.fromtimestamp(round(time, 3), UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
