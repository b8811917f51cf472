"""NMEA lines, with the times that loggers put around them. pyais decodes the sentences."""

import math
import re
from collections.abc import Callable
from datetime import UTC
from typing import Any

from pyais.exceptions import AISBaseException
from pyais.messages import AISSentence, GatehouseSentence

from wakeline.nodes.ais.reports import Batch

# A sentence has 82 characters at most. The rest is for tag blocks and what loggers add.
LONGEST_LINE = 1024
SENTENCE = re.compile(rb"[!$][A-Z]{2}VD[MO],[^*]*\*[0-9A-Fa-f]{2}")
_TAG_BLOCK = re.compile(rb"\\([^\\]*)\\")
_TAG_TIME = re.compile(rb"(?:^|,)c:(\d+(?:\.\d+)?)")
_TAG_SOURCE = re.compile(rb"(?:^|,)g:\d+-\d+-(\d+)")
_EPOCH = re.compile(rb"(?<![\w.])\d{9,13}(?:\.\d+)?(?![\w.])")
_OTHER_TALK = re.compile(rb"\$[A-Z]{4,6},|^#")
_AROUND_A_TIME = b" \t,;:-[]()<>|\"'"
# Message types, with the bits that each must have up to its course or its position.
POSITION_BITS = {1: 128, 2: 128, 3: 128, 4: 134, 18: 124, 19: 124, 21: 219, 27: 94}
STATIONS = (4, 21)
NAME_TYPES = (5, 19, 24)
# The long-range report has coarser fields, and so its own "not available".
LONG_RANGE, LONG_RANGE_NO_SPEED = 27, 63
# Messages whose other parts never came are forgotten past this many.
MOST_PENDING = 256
# Seconds since 1970 stay below this until the year 5138, so anything above it is milliseconds.
MILLISECONDS_FROM = 1e11


class Untimed(ValueError):
    """A position report with no time."""


class Nmea:
    """Feeds lines to a batch. `parse_time` reads a date that stands before or after a sentence."""

    def __init__(self, batch: Batch, parse_time: Callable[[str], float] | None = None) -> None:
        self._batch, self._parse_time = batch, parse_time
        self._pending: dict[tuple[Any, ...], tuple[float | None, list[AISSentence]]] = {}
        self._announced: float | None = None

    def add(self, line: bytes, received: float | None = None) -> None:
        """Take one line, dated by `received` unless its tag block has a time. Raises ValueError for a bad one."""
        try:
            if found := SENTENCE.search(line, 0, LONGEST_LINE):
                self._sentence(line[: found.start()], found[0], line[found.end() : LONGEST_LINE], received)
            elif line.startswith(b"$PGHP,1,"):
                self._announced = GatehouseSentence(line.strip()).timestamp.replace(tzinfo=UTC).timestamp()
            elif line.strip() and not _OTHER_TALK.search(line, 0, LONGEST_LINE):
                raise ValueError("it is not a whole AIS sentence")
        except AISBaseException as error:
            raise ValueError("the sentence cannot be decoded") from error

    def _sentence(self, before: bytes, raw: bytes, after: bytes, received: float | None) -> None:
        announced, self._announced = self._announced, None
        sentence = AISSentence(raw)
        if not sentence.is_valid:
            raise ValueError("its checksum is wrong")
        if not sentence.payload:
            raise ValueError("the sentence is empty")
        tags = b",".join(_TAG_BLOCK.findall(before))
        if tagged := _TAG_TIME.search(tags):
            time: float | None = _epoch(tagged[1])
        else:
            time = received or announced or self._logged(_TAG_BLOCK.sub(b"", before), after)
        if sentence.frag_cnt > 1:
            group = _TAG_SOURCE.search(tags)
            key = (group and group[1], sentence.seq_id, sentence.channel, sentence.frag_cnt)
            began, parts = self._pending.pop(key, (None, []))
            if sentence.frag_num == 1:
                began, parts = time, []
            if sentence.frag_num != len(parts) + 1:
                raise ValueError("the first part of its message is missing")
            parts.append(sentence)
            if len(parts) < sentence.frag_cnt:
                if len(self._pending) >= MOST_PENDING:
                    del self._pending[next(iter(self._pending))]
                self._pending[key] = began, parts
                return
            time, sentence = began or time, AISSentence.assemble_from_iterable(parts)
        self._message(sentence, time)

    def _logged(self, before: bytes, after: bytes) -> float | None:
        """The time that a logger wrote beside the sentence. Of several numbers after it, that is the last."""
        for text in (before.strip(_AROUND_A_TIME), after.strip().strip(_AROUND_A_TIME)):
            if epochs := _EPOCH.findall(text):
                return _epoch(epochs[-1])
            if self._parse_time and text[:1].isdigit():
                return self._parse_time(text.decode("ascii", "replace"))
        return None

    def _message(self, sentence: AISSentence, time: float | None) -> None:
        kind = sentence.ais_id
        if kind not in POSITION_BITS and kind not in NAME_TYPES:
            return
        if 6 * len(sentence.payload) < POSITION_BITS.get(kind, 160):
            raise ValueError("the message is cut short")
        message: Any = sentence.decode()
        if kind in NAME_TYPES:
            self._batch.name(message.mmsi, getattr(message, "shipname", None) or "")
        if kind in POSITION_BITS:
            if time is None:
                raise Untimed("it has no time")
            if kind in STATIONS:
                self._batch.add(time, 0, message.lat, message.lon, math.nan, math.nan)
            else:
                speed_kn = math.nan if kind == LONG_RANGE and message.speed == LONG_RANGE_NO_SPEED else message.speed
                self._batch.add(time, message.mmsi, message.lat, message.lon, speed_kn, message.course)


def _epoch(digits: bytes) -> float:
    value = float(digits)
    return value / 1000 if value > MILLISECONDS_FROM else value
