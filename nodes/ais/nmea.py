"""Lines of NMEA as position reports, names and radar targets. pyais decodes the AIS sentences."""

import math
import re
from datetime import UTC
from typing import Any

from pyais.exceptions import AISBaseException
from pyais.messages import AISSentence, GatehouseSentence

from wakeline.formats import arpa
from wakeline.formats.times import parse_time
from wakeline.nodes.ais import particulars
from wakeline.nodes.ais.layouts import SENTENCE, TAG_BLOCK, Clock, json_sentences, logged_time, tagged_time
from wakeline.nodes.ais.reports import Batch

# A sentence has 82 characters at most. AIS-catcher's JSON adds a thousand, and a post of it holds a minute's messages.
LONGEST_LINE = 1 << 20
# What stands further from a sentence than this is no part of its layout.
_LONGEST_BESIDE = 1024
_TAG_GROUP = re.compile(rb"(?:^|,)g:\d+-\d+-(\d+)")
_OTHER_TALK = re.compile(rb"\$[A-Z]{4,6},|^#")
# Message types, with the bits that each must have up to its course or its position.
POSITION_BITS = {1: 128, 2: 128, 3: 128, 4: 134, 18: 124, 19: 124, 21: 219, 27: 94}
STATIONS = (4, 21)
NAME_TYPES = (5, 19, 24)
# The long-range report has coarser fields, and so its own "not available".
LONG_RANGE, LONG_RANGE_NO_SPEED = 27, 63
# Messages whose other parts never came are forgotten past this many.
MOST_PENDING = 256
# On board, an RMC or ZDA sentence dates the lines after it. The fastest NMEA line carries this many in ten seconds.
MOST_LINES_SINCE_GPS = 800


class Untimed(ValueError):
    """A position report with no time."""


class Nmea:
    """Feeds lines to a batch. `clock` reads a date that stands before or after a sentence."""

    def __init__(self, batch: Batch, clock: Clock = parse_time) -> None:
        self._batch, self._clock = batch, clock
        self._pending: dict[tuple[Any, ...], tuple[float | None, list[AISSentence]]] = {}
        self._announced: float | None = None
        self._gps_time: float | None = None
        self._lines_since_gps = 0

    def add(self, line: bytes, received: float | None = None) -> None:
        """Take one line, dated by `received` unless its tag block has a time. Raises ValueError for a bad one."""
        self._lines_since_gps += 1
        try:
            found = SENTENCE.search(line)
            if found and (brace := line.find(b"{", 0, found.start())) >= 0:
                for sentence, time in json_sentences(line[brace:]):
                    self._sentence(sentence, received or time)
            elif found:
                time, group = self._dated(line, found, received)
                self._sentence(found[0], time, group)
            elif found := arpa.SENTENCE.search(line):
                self._radar_or_gps(line, found, received)
            elif line.startswith(b"$PGHP,1,"):
                self._announced = GatehouseSentence(line.strip()).timestamp.replace(tzinfo=UTC).timestamp()
            elif line.strip() and not _OTHER_TALK.search(line):
                raise ValueError("it is not a whole AIS sentence")
        except AISBaseException as error:
            raise ValueError("the sentence cannot be decoded") from error

    def _dated(self, line: bytes, found: re.Match[bytes], received: float | None) -> tuple[float | None, bytes | None]:
        """The time of the sentence that was `found` in a line, and the group that its tag block gives it."""
        before, after = line[: found.start()][-_LONGEST_BESIDE:], line[found.end() :][:_LONGEST_BESIDE]
        announced, self._announced = self._announced, None
        tags = b",".join(TAG_BLOCK.findall(before))
        time = tagged_time(tags) or received or announced or logged_time(TAG_BLOCK.sub(b"", before), after, self._clock)
        group = _TAG_GROUP.search(tags)
        gps_time = self._gps_time if self._lines_since_gps <= MOST_LINES_SINCE_GPS else None
        return time or gps_time, group[1] if group else None

    def _radar_or_gps(self, line: bytes, found: re.Match[bytes], received: float | None) -> None:
        """Take a radar's target, or the ship's own position, heading or time."""
        try:
            sentence = arpa.parse(found[0])
        except ValueError:
            if self._batch.radar:
                raise
            return  # only its time was wanted
        if stated := arpa.stated_time(sentence):
            self._gps_time, self._lines_since_gps = stated, 0
        if radar := self._batch.radar:
            time, _ = self._dated(line, found, received)
            if time is None:
                raise Untimed("it has no time")
            if target := radar.read(sentence, time):
                self._batch.add_target(target)

    def _sentence(self, raw: bytes, time: float | None, group: bytes | None = None) -> None:
        sentence = AISSentence(raw)
        if not sentence.is_valid:
            raise ValueError("its checksum is wrong")
        if not sentence.payload and sentence.frag_num == 1:
            raise ValueError("the sentence is empty")
        if sentence.frag_cnt > 1:
            key = (group, sentence.seq_id, sentence.channel, sentence.frag_cnt)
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

    def _message(self, sentence: AISSentence, time: float | None) -> None:
        kind = sentence.ais_id
        if kind not in POSITION_BITS and kind not in NAME_TYPES:
            return
        if 6 * len(sentence.payload) < POSITION_BITS.get(kind, 160):
            raise ValueError("the message is cut short")
        message: Any = sentence.decode()
        if kind in NAME_TYPES:
            self._batch.name(message.mmsi, getattr(message, "shipname", None) or "")
            self._batch.describe(time or 0.0, message.mmsi, particulars.from_message(message))
        if kind in POSITION_BITS:
            if time is None:
                raise Untimed("it has no time")
            if kind in STATIONS:
                self._batch.add(time, 0, message.lat, message.lon, math.nan, math.nan)
            else:
                speed_kn = math.nan if kind == LONG_RANGE and message.speed == LONG_RANGE_NO_SPEED else message.speed
                self._batch.add(time, message.mmsi, message.lat, message.lon, speed_kn, message.course)
