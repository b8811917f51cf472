"""AIS logs on disk: NMEA and CSV, plain or compressed, read a batch at a time."""

import bz2
import codecs
import gzip
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import IO, Any

import pyzstd

from wakeline.formats import arpa
from wakeline.formats.tables import Table
from wakeline.formats.times import AmbiguousDate, parse_time, time_zone, to_utc
from wakeline.nodes.ais import particulars
from wakeline.nodes.ais.layouts import SENTENCE, Clock
from wakeline.nodes.ais.nmea import LONGEST_LINE, Nmea, Untimed
from wakeline.nodes.ais.reports import Batch
from wakeline.pipeline.errors import InputError

BATCH = 50_000
HOUR_S = 3600
# A log's kind is told from this much of its start.
HEAD_BYTES = 1 << 16
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open, ".zst": pyzstd.open}
_DAMAGED = (OSError, EOFError, RuntimeError, zlib.error, lzma.LZMAError, pyzstd.ZstdError, zipfile.BadZipFile)
# In a folder or a zip file, these are documentation. So is JSON that holds no sentence.
NOT_LOGS = {".md", ".pdf", ".xml", ".html", ".sqlite"}

# As the exports of MarineCadastre, the Danish and Norwegian authorities, AISHub, MarineTraffic and others name them.
MMSI = ("mmsi", "sourcemmsi", "ssvid", "userid")
TIME = (
    "timestamp",
    "basedatetime",
    "datetimeutc",
    "timestamputc",
    "datetime",
    "timeutc",
    "msgtime",
    "tstamp",
    "time",
    "t",
)
LATITUDE, LONGITUDE = ("latitude", "lat"), ("longitude", "lon", "long", "lng")
# A column called only "speed" is in knots in some exports and tenths in others, so the track gives the speed instead.
SPEED, COURSE = ("sog", "speedoverground", "sogkn", "speedkn", "speedknots"), ("cog", "courseoverground", "course")
NAME = ("vesselname", "shipname", "name")
# The Danish Maritime Authority's export, known by this column, documents its dates as day first.
DANISH_COLUMN, DANISH_FORMAT = "Type of mobile", "%d/%m/%Y %H:%M:%S"
# MarineCadastre, known by this column, read the course's 12 bits of tenths as signed in its older files.
CADASTRE_COLUMN, COURSE_RANGE = "BaseDateTime", 409.6


def find_logs(paths: Sequence[Path]) -> list[Path]:
    """The files that are named, and those in the folders that are."""
    files = []
    for path in paths:
        if path.is_dir():
            found = sorted(file for file in path.rglob("*") if file.is_file())
            inside = [file for file in found if _is_log(file.relative_to(path), partial(io.FileIO, file))]
            if not inside:
                raise InputError(f"{path}: there are no AIS logs in this folder")
            files += inside
        elif path.is_file():
            files.append(path)
        else:
            raise InputError(f"{path}: no such AIS log or folder")
    return files


def _is_log(path: Path, opened: Callable[[], IO[bytes]]) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    if hidden or path.suffix.lower() in NOT_LOGS or path.stem.lower() == "readme":
        return False
    if path.suffix.lower() == ".json":
        with suppress(OSError), opened() as file:  # the reader says why it cannot be opened
            return _holds_sentences(file)
    return True


def is_nmea(path: Path) -> bool:
    """Whether a file, which may be compressed, is a log of sentences and not a table."""
    with _explained(path):
        return any(map(_holds_sentences, _members(path)))


def _holds_sentences(file: IO[bytes]) -> bool:
    head = file.read(HEAD_BYTES)
    file.seek(0)
    return bool(SENTENCE.search(head) or arpa.SENTENCE.search(head))


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except _DAMAGED as error:
        raise InputError(str(getattr(error, "strerror", None) or error), place=path) from error


def read_log(path: Path, batch: Batch, timezone: str | None = None, time_format: str | None = None) -> Iterator[None]:
    """Fill `batch` from one file, and pause whenever it is full. Raises `InputError` where the rest cannot be read."""
    with _explained(path):
        for file in _members(path):
            if _holds_sentences(file):
                steps = _nmea(file, batch, _clock(timezone, time_format))
            else:
                table = Table(io.TextIOWrapper(file, "utf-8-sig", "replace"), str(path), MMSI, LATITUDE, LONGITUDE)
                danish = DANISH_FORMAT if table.find(DANISH_COLUMN) is not None else None
                steps = _csv(table, batch, _clock(timezone, time_format or danish))
            yield from (None for _ in steps if len(batch) >= BATCH)
    if not batch.used:
        example = f". Lines were skipped, such as {batch.first_fault}" if batch.skipped else ""
        raise InputError(f"it holds no usable position{example}", place=path)


def _members(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not member.is_dir() and _is_log(Path(member.filename), partial(archive.open, member)):
                    with archive.open(member) as file:
                        yield file
    else:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file


def _clock(timezone: str | None, time_format: str | None) -> Clock:
    """Text to UTC seconds. Logs repeat each second many times over."""
    zone = time_zone(timezone)

    @lru_cache(4096)
    def seconds(text: str) -> float:
        if time_format:
            try:
                return to_utc(datetime.strptime(text, time_format), zone)
            except ValueError:
                pass
        if text.isdecimal() and len(text) == 13:  # milliseconds since 1970
            text = f"{text[:10]}.{text[10:]}"
        elif text.isdecimal() and len(text) == 14:  # 20240501120000
            text = f"{text[:8]}T{text[8:]}"
        return parse_time(text, zone)

    return seconds


def _nmea(file: IO[bytes], batch: Batch, clock: Clock) -> Iterator[None]:
    nmea, number, untimed = Nmea(batch, clock), 1, False
    # Latin-1 keeps every byte as it is. The wrapper knows all line ends, such as a serial logger's lone CR.
    text = io.TextIOWrapper(file, "latin-1")
    while line := text.readline(LONGEST_LINE).encode("latin-1"):
        try:
            nmea.add(line.removeprefix(codecs.BOM_UTF8))
        except ValueError as error:
            batch.skip(f"line {number}: {error}")
            untimed |= isinstance(error, Untimed)
        except InputError as error:
            _bad_time(batch, number, error)
        number += line.endswith(b"\n")
        yield
    if untimed and not batch.used:
        raise InputError("its sentences have no times: log them with times")


def _csv(table: Table, batch: Batch, clock: Clock) -> Iterator[None]:
    mmsi, time, latitude, longitude = map(table.column, (MMSI, TIME, LATITUDE, LONGITUDE))
    speed, course, name, day = map(table.find, (SPEED, COURSE, NAME, "date"))
    signed_course = table.find(CADASTRE_COLUMN) is not None
    static = {field: at for field, names in particulars.COLUMNS.items() if (at := table.find(names)) is not None}
    # Each row repeats them, and once an hour is enough.
    described: dict[float, tuple[float, list[str]]] = {}

    def skip(error: Exception) -> None:
        batch.skip(str(error).removeprefix(f"{table.place}, "))

    for row in table.rows(skip):
        try:
            number = table.number(row, mmsi)
            # A spreadsheet may round an MMSI to 2.11E+08, and so make many vessels one.
            if not (number.is_integer() and 0 <= number < 2**30) or "E" in row.cells[mmsi]:
                raise table.error(row, mmsi, f"{row.cells[mmsi][:20]} is not an MMSI")
            values = [
                math.nan if at is None else table.number(row, at, missing=True)
                for at in (latitude, longitude, speed, course)
            ]
        except InputError as error:
            skip(error)
            continue
        if signed_course and values[-1] < 0:
            values[-1] = round(values[-1] + COURSE_RANGE, 1)
        text = row.cells[time]
        try:
            seconds = clock(f"{row.cells[day]} {text}" if day is not None and ":" in text[:3] else text)
            batch.add(seconds, int(number), *values)
        except (InputError, ValueError) as error:
            _bad_time(batch, row.line, error)
            continue
        cells = [row.cells[at] for at in static.values()]
        if described.get(number) != (seconds // HOUR_S, cells):
            described[number] = seconds // HOUR_S, cells
            batch.describe(seconds, int(number), particulars.from_cells(dict(zip(static, cells, strict=True))))
        if name is not None and row.cells[name]:
            batch.name(int(number), table.text(row, name))
        yield


def _bad_time(batch: Batch, line: int, error: Exception) -> None:
    """Skip a line whose time is bad. An ambiguous date ends the log, or twelve days of each month would be skipped."""
    if isinstance(error, AmbiguousDate):
        raise InputError(f"line {line}: {error}, or give the log's time format")
    batch.skip(f"line {line}: {error}")
