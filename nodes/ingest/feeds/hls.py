"""Which segments of an HLS stream to hear next.

FFmpeg's own reader checks no segment's certificate, opens every variant, and misses an encoder's restart.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from wakeline.formats.network import Lost, silent
from wakeline.formats.receiving import Break
from wakeline.nodes.ingest.feeds.playlists import Client, Gone, Name, Part, Playlist, Segment

# A cache may offer a playlist that is a few segments old. This many are remembered, so that none is heard twice.
REMEMBERED = 16
# A playlist is loaded twice in the time of a segment, within these limits.
RELOAD_S = (0.2, 5.0)


@dataclass(frozen=True)
class Piece:
    """A segment's bytes, ready to decode after `header`."""

    header: bytes
    data: bytes
    began: float
    """When it began at the latest, given what is on offer after it."""


class Follower:
    """Follows one playlist, through its encoder's restarts and across connections."""

    def __init__(self, url: str, patience_s: float, *, once: bool) -> None:
        self._client, self._patience_s, self._once = Client(url, patience_s), patience_s, once
        self._heard: dict[Name, bytes | None] = {}
        """The digests of the last segments, oldest first. None for one that could not be had."""
        self._header: tuple[Part | None, bytes] = None, b""
        self._took = time.monotonic()
        self.live: bool | None = None
        """Whether the playlist was still growing when it was first seen."""

    def connect(self) -> None:
        self._url, self._playlist = self._client.playlist(self._client.url)
        if self.live is None:
            self.live = not self._playlist.ended

    def pieces(self) -> Iterator[Piece | Break]:
        """Each new segment, and a break before any that does not follow on. Ends with a recording, or raises `Lost`."""
        playlist, last, grew = self._playlist, None, time.monotonic()
        fault: Exception | None = None
        while True:
            if playlist != last:
                loaded = time.time()
                why, segments = self._unheard(playlist) if self.live else (None, playlist.segments)
                yield from [why] if why else ()
                yield from self._fetched(segments, loaded)
                last, grew = playlist, time.monotonic() if segments else grew
            if playlist.ended and (self._once or not self.live):
                return
            if time.monotonic() - grew >= self._patience_s:
                raise fault or (Lost("the stream has ended") if playlist.ended else silent(self._patience_s))
            time.sleep(min(max(playlist.target_s / 2, RELOAD_S[0]), RELOAD_S[1]))
            try:
                fault, (_, playlist) = None, self._client.playlist(self._url)
            except (Lost, OSError) as error:
                if self._once:
                    raise
                fault = error  # the segments wait on the server, so a playlist that fails for a moment costs nothing

    def _unheard(self, playlist: Playlist) -> tuple[Break | None, list[Segment]]:
        """The segments after the last that was heard, and why they do not follow on, if they do not."""
        segments = playlist.segments
        if not (self._heard and segments):
            return None, segments[-1:]
        last = next(reversed(self._heard))
        known = max((at for at, segment in enumerate(segments) if segment.name in self._heard), default=None)
        if known is None and segments[0].number > last.number:
            return Break("missing") if segments[0].number > last.number + 1 else None, segments
        if known is not None:
            on_time = time.monotonic() - self._took < 2 * playlist.target_s
            routine = segments[known].name == last and len(segments) - known <= 2 and on_time
            # An encoder that restarts uses the same numbers and names again. Only the bytes tell.
            if routine or self._is_unchanged(segments[known]):
                return None, segments[known + 1 :]
        self._heard.clear()
        return Break("new stream"), segments

    def _is_unchanged(self, segment: Segment) -> bool:
        try:
            return self._heard[segment.name] in (None, self._client.media(segment.media)[1])
        except Gone:
            return True

    def _fetched(self, segments: list[Segment], loaded: float) -> Iterator[Piece | Break]:
        began = loaded - sum(segment.duration_s for segment in segments)
        for segment in segments:
            try:
                if segment.header != self._header[0] or segment.discontinuous or not self._heard:
                    self._header = segment.header, self._client.media(segment.header)[0] if segment.header else b""
                data, digest = self._client.media(segment.media)
            except Gone:
                data, digest = b"", None
            self._heard[segment.name], self._took = digest, time.monotonic()
            if len(self._heard) > REMEMBERED:
                del self._heard[next(iter(self._heard))]
            if segment.discontinuous:
                yield Break("new stream")
            yield Piece(self._header[1], data, began) if data else Break("missing", segment.duration_s)
            began += segment.duration_s
