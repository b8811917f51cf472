"""AIS logs on disk: NMEA and CSV, plain or compressed, read a batch at a time."""

import bz2
import gzip
import io
import lzma
import math
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from wakeline.formats.tables import Table
from wakeline.formats.times import parse_time, time_zone, to_utc
from wakeline.nodes.ais.nmea import LONGEST_LINE, SENTENCE, Nmea, Untimed
from wakeline.nodes.ais.reports import Batch
from wakeline.pipeline.errors import InputError

BATCH = 50_000
# A log's kind is told from this much of its start.
HEAD_BYTES = 1 << 16
OPENERS: dict[str, Callable[..., Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
# In a folder or a zip file, these are documentation.
NOT_LOGS = {".md", ".pdf", ".xml", ".html", ".json", ".sqlite"}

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


def find_logs(paths: Sequence[Path]) -> list[Path]:
    """The files that are named, and those in the folders that are."""
    files = []
    for path in paths:
        if path.is_dir():
            inside = sorted(file for file in path.rglob("*") if file.is_file() and _is_log(file.relative_to(path)))
            if not inside:
                raise InputError(f"{path}: there are no AIS logs in this folder")
            files += inside
        elif path.is_file():
            files.append(path)
        else:
            raise InputError(f"{path}: no such AIS log or folder")
    return files


def _is_log(path: Path) -> bool:
    hidden = any(part.startswith((".", "__MACOSX")) for part in path.parts)
    return not (hidden or path.suffix.lower() in NOT_LOGS or path.stem.lower() == "readme")


def read_log(path: Path, batch: Batch, timezone: str | None = None, time_format: str | None = None) -> Iterator[None]:
    """Fill `batch` from one file, and pause whenever it is full. Raises `InputError` where the rest cannot be read."""
    try:
        for file in _members(path):
            head = file.read(HEAD_BYTES)
            file.seek(0)
            if SENTENCE.search(head):
                steps = _nmea(file, batch, _clock(timezone, time_format))
            else:
                table = Table(io.TextIOWrapper(file, "utf-8-sig", "replace"), str(path), MMSI, LATITUDE, LONGITUDE)
                danish = DANISH_FORMAT if table.find(DANISH_COLUMN) is not None else None
                steps = _csv(table, batch, _clock(timezone, time_format or danish))
            yield from (None for _ in steps if len(batch) >= BATCH)
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, RuntimeError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', None) or error}") from error


def _members(path: Path) -> Iterator[IO[bytes]]:
    if path.suffix.lower() == ".zip":
        with zipfile.ZipFile(path) as archive:
            for member in archive.infolist():
                if not member.is_dir() and _is_log(Path(member.filename)):
                    with archive.open(member) as file:
                        yield file
    else:
        with OPENERS.get(path.suffix.lower(), open)(path, "rb") as file:
            yield file


def _clock(timezone: str | None, time_format: str | None) -> Callable[[str], float]:
    """Text to UTC seconds. Logs repeat each second many times over."""
    zone = time_zone(timezone)

    @lru_cache(4096)
    def seconds(text: str) -> float:
        if time_format:
            try:
                return to_utc(datetime.strptime(text, time_format), zone)
            except ValueError:
                pass
        return parse_time(f"{text[:10]}.{text[10:]}" if len(text) == 13 and text.isdecimal() else text, zone)

    return seconds


def _nmea(file: IO[bytes], batch: Batch, clock: Callable[[str], float]) -> Iterator[None]:
    nmea, number, untimed = Nmea(batch, clock), 1, False
    while line := file.readline(LONGEST_LINE):
        try:
            nmea.add(line.removeprefix(b"\xef\xbb\xbf"))
        except ValueError as error:
            batch.skip(f"line {number}: {error}")
            untimed |= isinstance(error, Untimed)
        except InputError as error:
            _bad_time(batch, f"line {number}: {error}")
        number += line.endswith(b"\n")
        yield
    if untimed and not batch.used:
        raise InputError("its sentences have no times, so they cannot be set beside the sound: log them with times")


def _csv(table: Table, batch: Batch, clock: Callable[[str], float]) -> Iterator[None]:
    mmsi, time, latitude, longitude = map(table.column, (MMSI, TIME, LATITUDE, LONGITUDE))
    speed, course, name, day = map(table.find, (SPEED, COURSE, NAME, "date"))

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
        text = row.cells[time]
        try:
            batch.add(
                clock(f"{row.cells[day]} {text}" if day is not None and ":" in text[:3] else text), int(number), *values
            )
        except (InputError, ValueError) as error:
            _bad_time(batch, f"line {row.line}: {error}")
        if name is not None:
            batch.name(int(number), row.cells[name])
        yield


def _bad_time(batch: Batch, fault: str) -> None:
    """One bad time is a bad line. Dates that can be read two ways would lose twelve days of each month."""
    if "day first or month first" in fault:
        raise InputError(f"{fault}, or give the log's time format")
    batch.skip(fault)
