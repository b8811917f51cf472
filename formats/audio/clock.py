"""When a file begins and which recorder made it, from its name, its header and its sidecar."""

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from functools import lru_cache
from typing import NamedTuple

from wakeline.formats.audio.harp import harp_rows
from wakeline.formats.audio.header import Header, stem
from wakeline.formats.audio.soundtrap import read_log
from wakeline.formats.audio.stretches import Dropout, Stretch, between, duty_cycles, skipped_blocks
from wakeline.formats.times import YEARS, iso_utc, parse_time, recorded, time_in_name, time_zone, to_utc
from wakeline.pipeline.errors import InputError

# The first firmware states no zone, and kept UTC.
_AUDIOMOTH = re.compile(
    rb"Recorded at (\d\d:\d\d:\d\d)(\.\d{1,6})? (\d\d/\d\d/\d{4}) (?:\((UTC[-+:\d]*)\) )?(?:by|during) "
)
_AUDIOMOTH_DEVICE = re.compile(rb"AudioMoth [0-9A-F]+\b"), re.compile(rb"deployment [0-9A-F]+\b")
_TRIGGERED_NAME, _TRIGGERED_COMMENT = re.compile(r"[0-9A-F]{6}T\b"), re.compile(rb"threshold was|Frequency trigger")
_LONGEST_GUANO_VALUE = 100
_SOUNDTRAP_NAME = re.compile(r"\d+\.\d{12}(?!\d)")
# What file managers and browsers add to the name of a copy.
_COPY = re.compile(r"^Copy of |(?:[-_ ]+(?:copy|kopie|copie|copia)(?: ?\(?\d+\)?)?| ?\((\d{1,3})\))$", re.IGNORECASE)
# What some recorders measure anew for each file's name: the battery, the temperature, and a GPS fix.
_READING = re.compile(
    r"(?<![a-z\d.])(?:(?:v?batt?)?(?:\d\d?[.,p]\d+ ?V|\d{4,5} ?mV|\d\d?V\d\d?|\d{1,3}%)|v?batt?\d[\d.]*|\d\d?\.\d+C)"
    r"(?![a-z\d])",
    re.IGNORECASE,
)
_FIX = re.compile(
    r"[\[(]?((?:lat)?[-+NS]?\d\d?\.\d\d)\d+([NS]?)[ _,]*((?:lon)?[-+EW]?\d{1,3}\.\d\d)\d+([EW]?)[\])]?", re.IGNORECASE
)
# A name is written a moment apart from the header or the log. Every zone is a whole number of quarter hours from UTC.
_NAME_SLACK_S, _ZONE_STEP_S, _WIDEST_ZONE_S = 5, 900, 14 * 3600


class Start(NamedTuple):
    """A file's place on the clock, and what tells its recorder from others."""

    time: float | None = None
    source: str | None = None
    """`name`, `log`, `audiomoth`, `guano`, `bext` or `harp`."""
    recorder: str = ""
    """Empty where neither the name nor the header says."""
    tag: str = ""
    """More of the name, which may tell two recorders apart or may change from file to file."""
    fine: bool = False
    """Whether `time` is known to a fraction of a second."""
    stretches: tuple[Stretch, ...] = ()
    """Where the file is not one unbroken stretch."""
    doubt: str | None = None
    """What the user should know of how the time was read, or why it was not."""
    named: float | None = None
    """The time in the name, read as UTC. A copy keeps it even where it loses its header or its log."""


def read_start(
    header: Header, time_format: str | None = None, timezone: str | None = None, *, numbered: bool = False
) -> Start:
    """A clock that states its zone comes before the name, unless they differ by more than a zone can explain.

    `numbered` is as for `time_in_name`.
    """
    zone = None if timezone is None else time_zone(timezone)
    name = stem(header.path)
    start, zoned = _by_name(name, time_format, zone, numbered)
    if rows := harp_rows(header.chunks, header.channels):
        recorder = start.recorder or name.removesuffix(".x")
        return Start(rows[0].time, "harp", recorder, start.tag, True, duty_cycles(header, rows), named=start.named)

    dropouts: Iterable[Dropout] = ()
    comment = header.chunks.get(b"LIST", b"")
    if _TRIGGERED_NAME.search(name) or _TRIGGERED_COMMENT.search(comment):
        dropouts = skipped_blocks(header)
    try:
        if moth := _AUDIOMOTH.search(comment):
            start = _audiomoth(start, moth, zone_unknown=not (zoned or zone))
        elif guano := header.chunks.get(b"guan"):
            start = _guano(start, guano, zone, zone_unknown=not (zoned or zone))
        elif _SOUNDTRAP_NAME.search(name):
            log = read_log(header.path.rpartition(".")[0])
            dropouts = log.dropouts(header) if log else ()
            if log and (time := log.start(start.time)) is not None:
                start = _reconciled(start, time, "log", fine=False)
            elif zone is None and not zoned and start.time is not None:
                start = start._replace(doubt="SoundTrap names are often local time, and it has no log: UTC is assumed")
        if start.time is None and (bext := header.chunks.get(b"bext")):
            start = _broadcast(start, bext, header.rate_hz, zone)
    except InputError as error:
        # The name may be in local time, and what would have told cannot be read.
        known = start if zoned or zone else Start(named=start.named)
        start = known._replace(doubt=f"the time in its header or log cannot be read: {error}")
    if time_format and start.time is None and not start.doubt:
        start = start._replace(doubt=f"its name has no time of the form {time_format}")
    if start.named is None and start.time is not None:
        # Its header names only a make or a model, so the name, less the number of the take, may have to tell more.
        start = start._replace(tag=re.sub(r"\d{3,}", "", name))
    stretches = between(header, dropouts)
    return start._replace(stretches=stretches) if stretches else start


def _by_name(name: str, time_format: str | None, zone: tzinfo | None, numbered: bool) -> tuple[Start, bool]:
    """The start that the name gives, and whether it states its zone."""
    copy = _COPY.search(name)
    name, doubt = _COPY.sub("", name) if copy else name, None
    try:
        stamp = time_in_name(name, time_format, zone, numbered=numbered)
    except InputError as error:
        stamp, doubt = None, str(error)
        # It may still name the recorder, and the header may give the time.
        with suppress(InputError):
            stamp = time_in_name(name, time_format, UTC, numbered=numbered)
    if stamp is None:
        return Start(doubt=doubt), False
    recorder, tag = _recorder(stamp.before, stamp.after)
    tag = tag or (copy and copy[1]) or ""
    if doubt:
        return Start(recorder=recorder, tag=tag, doubt=doubt, named=stamp.shown), False
    return Start(stamp.time, "name", recorder, tag, stamp.fine, named=stamp.shown), stamp.zoned


@lru_cache(maxsize=256)
def _recorder(before: str, after: str) -> tuple[str, str]:
    """The recorder's name and the tag, which is a number at the end, a fix to a kilometre, or another reading."""
    after, tag = re.sub(r"^T$|\.x$", "", after), ""
    if reading := _READING.search(f"{before}/{after}"):
        tag = reading[0]
    if fix := _FIX.search(f"{before}/{after}"):
        before, after, tag = _FIX.sub("", before), _FIX.sub("", after), "{}{}_{}{}".format(*fix.groups())
    before, after = (re.sub(r"([-_ ])\1+", r"\1", _READING.sub("", part)).strip("-_.$ ") for part in (before, after))
    if before and after.isdigit():
        return before, after
    return "_".join(filter(None, (before, after))), tag


def _reconciled(named: Start, time: float, source: str, fine: bool, offset_s: float | None = None) -> Start:
    """The start at the `time` that a header or a log gives or, where the name disagrees, at the name's.

    Tools that cut a file copy its header into every part, and then only the names are right.
    `offset_s` is the zone of the recorder's clock, where the header states it and nothing else does.
    """
    if named.time is not None:
        if offset_s is None:
            by_name, apart_s = named.time, abs(named.time - time)
            agree = apart_s <= _WIDEST_ZONE_S and (apart_s + _NAME_SLACK_S) % _ZONE_STEP_S <= 2 * _NAME_SLACK_S
        else:
            # The name is in that zone, unless it was rewritten in UTC.
            by_name = named.time - offset_s
            agree = min(abs(by_name - time), abs(named.time - time)) <= _NAME_SLACK_S
        if not agree:
            said = "log" if source == "log" else "header"
            doubt = f"its name and its {said} ({iso_utc(time)}) disagree: the name is used"
            return named._replace(time=by_name, doubt=doubt)
    return named._replace(time=time, source=source, fine=fine, doubt=None)


def _audiomoth(named: Start, comment: re.Match[bytes], *, zone_unknown: bool) -> Start:
    """`zone_unknown` says that neither the name nor the user gives a zone."""
    clock, fraction, day, offset = (part.decode() for part in comment.groups(b""))
    device = next((found[0].decode() for it in _AUDIOMOTH_DEVICE if (found := it.search(comment.string))), "")
    try:
        time = recorded(datetime.strptime(f"{day} {clock}", "%d/%m/%Y %H:%M:%S"), time_zone(offset))
    except ValueError:
        return named
    named = named._replace(recorder=named.recorder or device)
    offset_s = _offset_s(offset) if zone_unknown else None
    return _reconciled(named, time + float(f"0{fraction}"), "audiomoth", bool(fraction), offset_s)


def _offset_s(zone: str) -> float | None:
    """None for UTC, in which a header may be whatever the zone of the name."""
    offset = time_zone(zone).utcoffset(None)
    return offset.total_seconds() if offset else None


def _guano(named: Start, chunk: bytes, zone: tzinfo | None, *, zone_unknown: bool) -> Start:
    """Its time is local where it has no offset, and then no better than the name's."""
    lines = (line.partition(":") for line in chunk.decode(errors="replace").replace("\0", "").splitlines())
    fields = {key.strip(): value.strip()[:_LONGEST_GUANO_VALUE] for key, _, value in lines}
    named = named._replace(recorder=named.recorder or fields.get("Serial", ""))
    text = fields.get("Timestamp", "")
    zoned = re.search(r":\d\d(?:\.\d+)? ?((?:Z|UTC|[-+]\d)\S*)$", text)
    if not text or not (zoned or (named.time is None and not named.doubt)):
        return named
    fine = bool(re.search(r":\d\d\.\d*[1-9]", text))
    offset_s = _offset_s(zoned[1]) if zoned and zone_unknown else None
    return _reconciled(named, parse_time(text, zone or UTC), "guano", fine, offset_s)


def _broadcast(named: Start, chunk: bytes, rate_hz: int, zone: tzinfo | None) -> Start:
    """EBU Tech 3285: a date, a time, and the samples since midnight, in no stated zone."""
    text = re.fullmatch(rb"(\d{4}).(\d\d).(\d\d)(\d\d).(\d\d).(\d\d)", chunk[320:338])
    if not text or "may be a zone" in (named.doubt or ""):
        return named
    year, month, day, hour, minute, second = map(int, text.groups())
    try:
        local = datetime(year, month, day, hour, minute, second)
    except ValueError:
        return named
    if year not in YEARS:
        return named
    # The count is the finer, but editors use it for a place on their own timeline.
    shift_s = int.from_bytes(chunk[338:346], "little") / rate_hz - (hour * 3600 + minute * 60 + second)
    fine = 0 < abs(shift_s) < _NAME_SLACK_S
    maker = chunk[256:288].partition(b"\0")[0].decode(errors="replace").strip()
    time = to_utc(local + timedelta(seconds=shift_s * fine), zone or UTC)
    return Start(time, "bext", named.recorder or maker, fine=fine, named=named.named)
