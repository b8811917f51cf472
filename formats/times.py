"""Times as recorders and people write them, in file names and in text. Results are seconds since 1970 UTC."""

import re
from contextlib import suppress
from datetime import MAXYEAR, MINYEAR, UTC, datetime, timedelta, timezone, tzinfo
from functools import cache
from typing import NamedTuple

from wakeline.pipeline.errors import InputError

# Digital recorders are younger than the first; a later year is a serial number that only looks like a date.
YEARS = range(1970, 2100)
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

_CLOCK = r"(?P<H>\d\d)(?P<tick>[-_.:h]?)(?P<M>\d\d)(?:(?P=tick)|m)(?P<S>\d\d)s?"
# PAMGuard writes milliseconds after an underscore, and Frontier Labs microseconds straight after the seconds.
_POINT = r"[.,]|_(?=\d{3}(?:Z|[-+]\d{4})?$)|(?=\d{6}[-+]\d{4})"
_END = rf"(?:(?:{_POINT})(?P<f>\d{{1,6}}))?(?:[_ ]?(?P<p>[AP]M)(?![a-z]))?(?!\d)"
_BETWEEN = r"(?:(?P<T>T)|[-_$. ]?|--|__)"
_YEAR = r"(?P<Y>(?:19|20)\d\d)"
# Each scheme of file names, and the orders in which its groups may be the year, the month and the day.
_NAMES = [
    (re.compile(pattern, re.IGNORECASE | re.ASCII), orders)
    for pattern, orders in [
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
# Zones lie from −12 to +14 hours.
_OFFSET = r"(?P<hours>[-+](?:1[0-2]|0?\d)|\+1[34])(?:[-:_h]?(?P<minutes>00|30|45))?h?"
_WORD_ENDS = r"(?![\da-z]|[.,:]\d)[)\]]?"
# `Z`, `+02` or `_-0700` straight after the time, and `UTC` or `GMT+2` anywhere in the name.
_ZONE_AFTER = re.compile(rf"Z(?![a-z]{{2}}|\+\d)|[_ ]*[(\[]?{_OFFSET}{_WORD_ENDS}", re.IGNORECASE)
_ZONE_ANYWHERE = re.compile(
    rf"[(\[]?(?<![a-z])(?:UTC|GMT|Zulu)(?:[_ ]?{_OFFSET}|(?![_ ]?[-+]\d)){_WORD_ENDS}", re.IGNORECASE
)
# Abbreviations are not read: many stand for several zones, and people write the winter's all year round.
_ABBREVIATION = (
    r"(?!TEST|EAST|[LMCF]AST|COAST|FIRST|[PH]OST|[NBR]EST|LIST)[A-Z]{1,3}[SD]T|[ECMP]T|[CEW]AT|[CEMW]ET|ART|PET|WIT"
    r"|(?i:[ce]es?t|[ecmp][sd]t|a[cekw][sd]t|nz[sd]?t|[bhijk]st|sast|mes?z|msk|hkt|sgt|pht|ict|wib|wita|brt|clt)"
    r"|(?i:lt|loc|local(?:time)?|(?:Europe|America|Africa|Asia|Australia|Pacific|Atlantic|US)[-_:][a-z]+)"
)
_UNREAD_OFFSETS = [
    r"[pm][01]\d[03]0(?!\d)",  # m0700
    r"Z?\+\d+(?:[.,]\d)?(?!\d|\.\d|dB|V)",  # +25, and not a fix, a gain or a voltage
    r"(?<=^-)(?:0[1-9]|1[0-2])(?![A-Za-z\d])",  # -07, which may also be a number
]
_MAY_BE_ZONE = re.compile(
    rf"[-_. (\[]*(?P<text>(?:{_ABBREVIATION})(?![A-Za-z])|{'|'.join(_UNREAD_OFFSETS)})"
    r"|.*?(?<![A-Za-z])(?P<named>(?i:UTC|GMT)[-+_ ]?(?:[pm]|plus|minus)?\d[\d.:]*)"  # UTC+5.5
)
_ABBREVIATION_BEFORE = re.compile(rf".[-_. ]+(?P<text>(?=\w{{3}})(?:{_ABBREVIATION}))[-_. ]+$")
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


class AmbiguousDate(InputError):
    """A date that can be read day first or month first."""


class Stamp(NamedTuple):
    """The time in a file's name, and the rest of the name on each side of it."""

    time: float
    before: str
    after: str
    fine: bool
    """Whether it has fractions of a second."""
    zoned: bool
    """Whether the name states its zone."""
    shown: float
    """Its digits, as if they were UTC."""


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
        raise InputError(f"{name!r} is not a time zone: give a name such as Europe/Oslo, or UTC+2") from None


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


def parse_time(text: str, zone: tzinfo = UTC, *, near: float | None = None) -> float:
    """A date and time as typed or exported: ISO 8601, day or month first where only one can be meant, or Unix seconds.

    Where both can be meant, a time that it is known to lie `near` decides.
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
        year_first, year_last = len(parts["a"]) == 4, len(parts["c"]) == 4
        orders = ["abc"] if year_first else ["cba", "cab"] if year_last else []
        if parts["b"][:3].lower() in _MONTHS:
            parts["b"], orders = str(_MONTHS.index(parts["b"][:3].lower()) + 1), orders[:1]
        times = _valid_times(parts, orders, time_zone(match["z"]) if match["z"] else zone)
        if len(times) > 1 and near is not None:
            return min(times, key=lambda time: abs(time - near))
        if len(times) > 1:
            raise AmbiguousDate(f"{text!r} can be read day first or month first: write it as 2024-01-31 12:00:00")
        if times:
            return times[0]
    raise InputError(f"{text!r} is not a date and time: write it as 2024-01-31 12:00:00")


def time_in_name(
    stem: str, time_format: str | None = None, zone: tzinfo | None = None, *, numbered: bool = False
) -> Stamp | None:
    """The start time in a file's name, less its extension, or None. Of two stamps the first is the start.

    A `strptime` format, looked for anywhere in the name, comes before the schemes of known recorders. A zone in the
    name comes before `zone`, and with neither the time is UTC. A name that can be read two ways raises `InputError`.
    Where the files are known to be `numbered`, a dash and digits after the time are no zone.
    """
    if time_format and (stamp := _by_format(stem, time_format, zone, numbered)):
        return stamp
    for pattern, orders in _NAMES:
        match = pattern.search(stem)
        while match:
            parts = match.groupdict("")
            if shown := _valid_times(parts, orders, UTC):
                before, after = stem[: match.start()], _without_stamps(pattern, stem[match.end() :])
                own, before, after = _zone_beside(before, after, zone, numbered=numbered, iso=bool(parts.get("T")))
                times = _valid_times(parts, orders, local) if (local := own or zone) else shown
                if len(times) > 1:
                    days = " or ".join(str(from_seconds(time).date()) for time in shown)
                    raise InputError(f"the date in its name may be {days}: say which with --time-format")
                return Stamp(times[0], before, after, bool(parts.get("f")), bool(own), shown[0])
            match = pattern.search(stem, match.start() + 1)
    return None


def _without_stamps(pattern: re.Pattern[str], text: str) -> str:
    """`text` less any further stamp, such as that of the file's end, and its zone."""
    if not (match := pattern.search(text)):
        return text
    zone = _ZONE_AFTER.match(text, match.end())
    return text[: match.start()] + _without_stamps(pattern, text[(zone or match).end() :])


def _zone_beside(
    before: str, after: str, given: tzinfo | None, *, numbered: bool, iso: bool
) -> tuple[tzinfo | None, str, str]:
    """The zone that a name states, and the text on each side of its time without that."""
    # A dash parts fields as often as it is a minus sign. It is taken for one before four digits, and in ISO 8601.
    dashed = re.match(r"-\d+", after)
    is_number = dashed and (numbered or len(dashed[0]) < (3 if iso else 5)) and not re.match(r"-\d\d:\d\d", after)
    if not is_number and (found := _ZONE_AFTER.match(after)):
        return _offset(found), before, after[found.end() :]
    if found := _ZONE_ANYWHERE.search(after):
        return _offset(found), before, after.replace(found[0], "", 1)
    if found := _ZONE_ANYWHERE.search(before):
        return _offset(found), before.replace(found[0], "", 1), after
    unclear = None if dashed and numbered else _MAY_BE_ZONE.match(after) or _ABBREVIATION_BEFORE.search(before)
    if unclear and given is None:
        text = unclear["text"] or unclear["named"]
        raise InputError(f"{text} beside the time in its name may be a zone: give the zone with --timezone")
    return None, before, after


def _offset(found: re.Match[str]) -> tzinfo:
    return time_zone(f"{found['hours']}:{found['minutes'] or '00'}" if found["hours"] else None)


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


def _by_format(stem: str, time_format: str, zone: tzinfo | None, numbered: bool) -> Stamp | None:
    pattern = format_pattern(time_format)
    for match in pattern.finditer(stem):
        # Letters that the format spells out before the time still name the recorder.
        before = stem[: match.start()] + time_format.partition("%")[0]
        after = pattern.sub("", stem[match.end() :])
        if time_format == "%s":
            return Stamp(float(match[0]), before, after, fine=False, zoned=True, shown=float(match[0]))
        with suppress(ValueError):
            local = datetime.strptime(match[0], time_format)
            own = local.tzinfo
            if own is None:
                own, before, after = _zone_beside(before, after, zone, numbered=numbered, iso="T%H" in time_format)
            time, shown = recorded(local, own or zone or UTC), local.replace(tzinfo=UTC).timestamp()
            return Stamp(time, before, after, "%f" in time_format, bool(own), shown)
    return None


def _valid_times(parts: dict[str, str], orders: list[str], zone: tzinfo) -> list[float]:
    """The different times that are valid. An order names the groups that hold the year, the month and the day."""
    times = set()
    # NOAA's recorders write a second of 60.
    seconds = int(parts["S"]) + float(f"0.{parts.get('f', '')}0")
    hour = int(parts["H"])
    if (half := parts.get("p", "").upper()) in ("AM", "PM") and hour <= 12:
        hour = hour % 12 + 12 * (half == "PM")
    for year, month, day in map(tuple, orders):
        full_year = int(parts[year]) + 2000 * (len(parts[year]) == 2)
        with suppress(ValueError):
            minute = datetime(full_year, int(parts[month]), int(parts[day]), hour, int(parts["M"]))
            if seconds < 61 and full_year in YEARS:
                times.add(to_utc(minute, zone) + seconds)
    return sorted(times)


def never_set(time: float) -> bool:
    """Whether a time lies just after one from which clocks begin to count: 1970, 1980 or 2000."""
    day = 86400
    return time < 365 * day or any(-day < time - begins < 31 * day for begins in (315_532_800, 946_684_800))


def from_seconds(time: float) -> datetime:
    """Seconds since 1970 as a date and time in UTC. Unlike `fromtimestamp`, it takes any year on Windows too."""
    return _EPOCH + timedelta(seconds=float(time))


def iso_utc(time: float) -> str:
    """Seconds since 1970 as ISO 8601, to the millisecond."""
    return from_seconds(round(time, 3)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
