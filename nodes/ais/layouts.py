"""The ways in which loggers write AIS sentences, and where each puts the time. A time is never guessed."""

import json
import re
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from typing import Any

Clock = Callable[[str], float]
"""Reads a date and time as UTC seconds, or raises `InputError`."""

# The talker is two letters, or a letter and a digit for a numbered base station. A payload has under 200 characters.
SENTENCE = re.compile(rb"[!$][A-Z][A-Z0-9]VD[MO],[^*]{0,255}\*[0-9A-Fa-f]{2}")
TAG_BLOCK = re.compile(rb"\\([^\\]*)\\")
_TAG_TIME = re.compile(rb"(?:^|,)c:(\d+(?:\.\d+)?)")
# Seconds or milliseconds since 1970. Nine digits would be before 2001, and are far more likely an MMSI.
_EPOCH_DIGITS = rb"(?<![\w.])((?:\d{10}|\d{13})(?:\.\d+)?)(?![\w.])"
_EPOCH = re.compile(_EPOCH_DIGITS)
# The US Coast Guard's fields each begin with a letter. The time of reception follows, and relays add theirs after it.
_COAST_GUARD = re.compile(rb"(?:,[A-Za-z][^,]*)+," + _EPOCH_DIGITS)
# AIS-catcher's text: `( MSG: 1, REPEAT: 0, MMSI: 211000001, ..., timestamp: 20240501120000)`.
_CATCHER_NOTE = re.compile(rb"\s*\(\s*(?:MSG:|empty)")
_CATCHER_TIME = re.compile(rb"timestamp: ?(\d{14})")
_AROUND_A_TIME = b" \t\r\n,;:-[]()<>|\"'"
_BETWEEN_FIELDS = re.compile(rb"[,;|\t]")
# Text no longer than this is a date alone, or a number of another kind.
_DATE_LENGTH = len("2024-05-01")
# Two loggers' times that agree this well are one.
SAME_TIME_S = 2
# Seconds since 1970 stay below this until the year 5138, so anything above it is milliseconds.
MILLISECONDS_FROM = 1e11


def tagged_time(tags: bytes) -> float | None:
    """The time in the fields of a sentence's tag blocks."""
    found = _TAG_TIME.search(tags)
    return _epoch(found[1]) if found else None


def logged_time(before: bytes, after: bytes, clock: Clock) -> float | None:
    """The time that a logger wrote on either side of a sentence. Raises ValueError where there are several."""
    if found := _COAST_GUARD.match(after):
        return _epoch(found[1])
    if _CATCHER_NOTE.match(after):
        found = _CATCHER_TIME.search(after)
        return _catcher_time(found[1].decode()) if found else _lone_time(before, clock)
    return _lone_time(before, clock) or _lone_time(after, clock)


def json_sentences(line: bytes) -> Iterator[tuple[bytes, float | None]]:
    """Each sentence in a line of AIS-catcher's JSON, with its time. The line is one message, or a post of many."""
    try:
        fields = json.loads(line.rstrip(b" \t\r\n,"))
        for message in fields.get("msgs", [fields]):
            sentences, time = message["nmea"], _json_time(message)
            yield from ((each.encode(), time) for each in ([sentences] if isinstance(sentences, str) else sentences))
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise ValueError("it is not AIS-catcher's JSON, with `nmea` and `rxtime` or `rxuxtime`") from None


def _json_time(message: dict[str, Any]) -> float | None:
    """`toa` is the time of arrival at the first receiver, where a message was passed on."""
    if seconds := message.get("toa") or message.get("rxuxtime"):
        return _epoch(str(seconds).encode())
    return _catcher_time(str(message["rxtime"])) if "rxtime" in message else None


def _catcher_time(digits: str) -> float:
    """AIS-catcher writes UTC, whatever the zone of its machine."""
    try:
        return datetime.fromisoformat(f"{digits[:8]}T{digits[8:]}").replace(tzinfo=UTC).timestamp()
    except ValueError:
        raise ValueError(f"{digits:.20} is not a date and time") from None


def _lone_time(text: bytes, clock: Clock) -> float | None:
    """The one time in `text`, which may have other fields too."""
    if times := [_epoch(digits) for digits in _EPOCH.findall(text)]:
        if max(times) - min(times) > SAME_TIME_S:
            raise ValueError("several times stand beside its sentence, and their layout is not a known one")
        return times[0]
    # A comma may also stand within a time: after its date, or before a fraction of a second.
    fields = [field.strip(_AROUND_A_TIME) for field in _BETWEEN_FIELDS.split(text)]
    dated = [field for field in fields if field[:1].isdigit() and len(field) > _DATE_LENGTH]
    time = dated[0] if len(dated) == 1 else text.strip(_AROUND_A_TIME)
    return clock(time.decode("ascii", "replace")) if time[:1].isdigit() and len(time) > _DATE_LENGTH else None


def _epoch(digits: bytes) -> float:
    value = float(digits)
    return value / 1000 if value > MILLISECONDS_FROM else value
