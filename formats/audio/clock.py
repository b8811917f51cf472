"""When a file begins and which recorder made it, from its name, its header and its sidecar."""

import re
import struct
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from pathlib import Path
from typing import NamedTuple

from wakeline.formats.audio.header import Header
from wakeline.formats.times import YEARS, Stamp, iso_utc, recorded, time_in_name, time_zone, to_utc
from wakeline.pipeline.errors import InputError

_AUDIOMOTH = re.compile(
    rb"Recorded at (\d\d:\d\d:\d\d)(\.\d{1,6})? (\d\d/\d\d/\d{4}) \((UTC(?:[-+]\d\d?(?::\d\d)?)?)\) by (AudioMoth \w+)"
)
_SOUNDTRAP_NAME = re.compile(r"\d+\.\d{12}$")
_SOUNDTRAP_START = re.compile(rb'SamplingStartTimeUTC="([-0-9T:]{19})')
# A SoundTrap log of a day's file, with a line a second, stays under this.
_LONGEST_LOG = 1 << 24
# Year from 2000, month, day, hour, minute, second, millisecond; place and length in bytes.
_HARP_CYCLE = struct.Struct("<6BHII16x")
_HARP_HEAD = 56
# A name is written a moment apart from the header or the log. Every zone is a whole number of quarter hours from UTC.
_NAME_SLACK_S, _ZONE_STEP_S, _WIDEST_ZONE_S = 5, 900, 14 * 3600


class Start(NamedTuple):
    """A file's place on the clock, and what tells its recorder from others."""

    time: float | None = None
    source: str | None = None
    """`name`, `log`, `audiomoth`, `bext` or `harp`."""
    recorder: str = ""
    """Empty where neither the name nor the header says."""
    tag: str = ""
    """A number in the name that may be a channel or may count the files."""
    fine: bool = False
    """Whether `time` is known to a fraction of a second."""
    cycles: tuple[tuple[int, float], ...] = ()
    """The first sample and the time of each duty cycle, where one file holds many."""
    doubt: str | None = None
    """What the user should know of how the time was read, or why it was not."""


def read_start(header: Header, time_format: str | None = None, timezone: str | None = None) -> Start:
    """A clock that states its zone comes before the name, unless they differ by more than a zone can explain."""
    zone = time_zone(timezone)
    name = header.path.rpartition("/")[2]
    stem = name.rpartition(".")[0] or name
    stamp, doubt = None, None
    try:
        stamp = time_in_name(stem, time_format, zone)
    except InputError as error:
        doubt = str(error)
    start = Start(stamp.time, "name", *_recorder(stamp), stamp.fine) if stamp else Start(doubt=doubt)

    if cycles := _harp(header):
        recorder = start.recorder or stem.removesuffix(".x")
        return Start(cycles[0][1], "harp", recorder, start.tag, fine=True, cycles=cycles)
    if moth := _AUDIOMOTH.search(header.chunks.get(b"LIST", b"")):
        clock, fraction, day, offset, device = (part.decode() for part in moth.groups(b""))
        with suppress(ValueError, InputError):
            time = recorded(datetime.strptime(f"{day} {clock}", "%d/%m/%Y %H:%M:%S"), time_zone(offset))
            start = start._replace(recorder=start.recorder or device)
            return _prefer(start, time + float(f"0{fraction}"), "audiomoth", bool(fraction))
    if _SOUNDTRAP_NAME.search(stem):
        if (logged := _soundtrap(header.path.removesuffix(name) + stem)) is not None:
            return _prefer(start, logged, "log", fine=False)
        if timezone is None and stamp:
            return start._replace(doubt="SoundTrap names are often local time, and it has no log: UTC is assumed")
    if not stamp and (bext := header.chunks.get(b"bext")):
        try:
            return _broadcast(bext, header.rate_hz, zone) or start
        except InputError as error:
            return Start(doubt=str(error))
    if time_format and not stamp and not doubt:
        return Start(doubt=f"its name has no time of the form {time_format}")
    return start


def _recorder(stamp: Stamp) -> tuple[str, str]:
    before, after = (part.strip("-_.$ ") for part in (stamp.before, stamp.after.removesuffix(".x")))
    if before and after.isdigit():
        return before, after
    return "_".join(filter(None, (before, after))), ""


def _prefer(named: Start, time: float, source: str, fine: bool) -> Start:
    """Tools that cut a file copy its header into every part, and then only the names are right."""
    if named.time is not None:
        apart_s = abs(named.time - time)
        if apart_s > _WIDEST_ZONE_S or (apart_s + _NAME_SLACK_S) % _ZONE_STEP_S > 2 * _NAME_SLACK_S:
            said = "log" if source == "log" else "header"
            return named._replace(doubt=f"its name and its {said} ({iso_utc(time)}) disagree: the name is used")
    return named._replace(time=time, source=source, fine=fine, doubt=None)


def _soundtrap(base: str) -> float | None:
    for extension in (".log.xml", ".LOG.XML"):
        with suppress(OSError, ValueError), Path(base + extension).open("rb") as log:
            # The sound's entry comes before the click detector's.
            if found := _SOUNDTRAP_START.search(log.read(_LONGEST_LOG)):
                return recorded(datetime.fromisoformat(found[1].decode()))
    return None


def _harp(header: Header) -> tuple[tuple[int, float], ...]:
    table = header.chunks.get(b"harp", b"")[_HARP_HEAD:]
    rows = list(_HARP_CYCLE.iter_unpack(table[: len(table) - len(table) % _HARP_CYCLE.size]))
    form = header.chunks.get(b"fmt ", b"")
    frame_size = int.from_bytes(form[12:14], "little") or 2 * header.channels
    cycles, position = [], 0
    for year, month, day, hour, minute, second, millisecond, _, size in rows:
        try:
            time = datetime(2000 + year, month, day, hour, minute, tzinfo=UTC).timestamp()
        except ValueError:
            return ()
        if size >= frame_size and position < header.frames:
            cycles.append((position, time + second + millisecond / 1000))
        position += size // frame_size
    return tuple(cycles)


def _broadcast(chunk: bytes, rate_hz: int, zone: tzinfo) -> Start | None:
    """EBU Tech 3285: a date, a time, and the samples since midnight, in no stated zone."""
    text = re.fullmatch(rb"(\d{4}).(\d\d).(\d\d)(\d\d).(\d\d).(\d\d)", chunk[320:338])
    if not text:
        return None
    year, month, day, hour, minute, second = map(int, text.groups())
    try:
        local = datetime(year, month, day, hour, minute, second)
    except ValueError:
        return None
    if year not in YEARS:
        return None
    # The count is the finer, but editors use it for a place on their own timeline.
    shift_s = int.from_bytes(chunk[338:346], "little") / rate_hz - (hour * 3600 + minute * 60 + second)
    fine = 0 < abs(shift_s) < _NAME_SLACK_S
    maker = chunk[256:288].partition(b"\0")[0].decode(errors="replace").strip()
    return Start(to_utc(local + timedelta(seconds=shift_s * fine), zone), "bext", maker, fine=fine)
