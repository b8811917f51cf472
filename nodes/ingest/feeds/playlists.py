"""HLS playlists (RFC 8216), and the fetching of what they name."""

import base64
import hashlib
import ssl
from collections.abc import Iterator
from dataclasses import dataclass
from http.client import HTTPException
from typing import NamedTuple
from urllib import request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urljoin

import av
import m3u8

from wakeline.formats.network import Lost, split

# A day of one-second segments takes 5 MB to list, and ten seconds of 4K video with its sound 30 MB.
LARGEST_BYTES = 128 << 20
CERTIFICATE_HINT = "for a certificate of your own, set SSL_CERT_FILE"


class Gone(Lost):
    """The server has nothing at that address."""


@dataclass(frozen=True)
class Part:
    """The bytes at an address, or a range of them, and how they are encrypted."""

    url: str
    first: int = 0
    size: int | None = None
    key_url: str | None = None
    vector: str = ""


class Name(NamedTuple):
    """What is the same of a segment in each playlist that lists it."""

    number: int
    file: str
    duration_s: float


@dataclass(frozen=True)
class Segment:
    number: int
    duration_s: float
    media: Part
    header: Part | None
    """What a decoder needs first, as for fragmented MP4."""
    discontinuous: bool

    @property
    def name(self) -> Name:
        """Without its folder and its query, which may be signed afresh each time."""
        return Name(self.number, self.media.url.partition("?")[0].rpartition("/")[2], self.duration_s)


@dataclass(frozen=True)
class Playlist:
    segments: list[Segment]
    target_s: float
    ended: bool


class Client:
    """Fetches over HTTP and HTTPS alone, always checking certificates. The password goes only to its own server."""

    def __init__(self, url: str, timeout_s: float) -> None:
        parts, passwords = split(url), request.HTTPPasswordMgrWithDefaultRealm()
        place = parts.netloc.rpartition("@")[2]
        self.url, self._timeout_s = parts._replace(netloc=place).geturl(), timeout_s
        if parts.username is not None:
            login = unquote(parts.username), unquote(parts.password or "")
            passwords.add_password(None, f"{parts.scheme}://{place}/", *login)
        self._opener = request.OpenerDirector()
        for handler in (
            request.ProxyHandler(),
            request.HTTPHandler(),
            request.HTTPSHandler(context=ssl.create_default_context()),
            request.UnknownHandler(),
            request.HTTPCookieProcessor(),
            request.HTTPBasicAuthHandler(passwords),
            request.HTTPDigestAuthHandler(passwords),
            request.HTTPRedirectHandler(),
            request.HTTPErrorProcessor(),
            request.HTTPDefaultErrorHandler(),
        ):
            self._opener.add_handler(handler)

    def fetch(self, part: Part) -> tuple[bytes, str, str]:
        """The bytes, the address that they came from, and when they were written. Raises `Lost` or OSError."""
        wanted = {} if part.size is None else {"Range": f"bytes={part.first}-{part.first + part.size - 1}"}
        try:
            asking = request.Request(quote(part.url, safe="%/:=&?~#+!$,;'@()*[]"), headers=wanted)
            with self._opener.open(asking, timeout=self._timeout_s) as reply:
                data = reply.read(LARGEST_BYTES + 1)
        except HTTPError as error:
            error.close()
            raise (Gone if error.code in (404, 410) else Lost)(f"the server answered {error.code}") from None
        except URLError as error:
            untrusted = isinstance(error.reason, ssl.SSLCertVerificationError)
            raise Lost(
                f"a certificate is not trusted ({CERTIFICATE_HINT})" if untrusted else str(error.reason)
            ) from None
        except (HTTPException, ValueError):  # their texts may repeat the address
            raise Lost("an address in the playlist, or the server's answer, is not valid") from None
        if len(data) > LARGEST_BYTES:
            raise Lost(f"a playlist or segment is over {LARGEST_BYTES >> 20} MB")
        if reply.length:
            raise Lost("the server's answer was cut short")
        if part.size is not None and reply.status != 206:  # this server knows no ranges
            data = data[part.first : part.first + part.size]
        return data, reply.url, "" if wanted else reply.headers.get("Last-Modified", "")

    def media(self, part: Part) -> tuple[bytes, bytes]:
        """The bytes, decrypted, and a digest that tells them from what is later written to the same address."""
        data, _, written = self.fetch(part)
        digest = hashlib.sha256(data + written.encode()).digest()
        if part.key_url:
            secret = {"key": self.fetch(Part(part.key_url))[0].hex(), "iv": part.vector}
            with av.open(f"crypto:data:a/b;base64,{base64.b64encode(data).decode()}", "r", "data", secret) as plain:
                data = b"".join(map(bytes, plain.demux()))
        return data, digest

    def playlist(self, url: str) -> tuple[str, Playlist]:
        """The playlist at `url` or, where that offers several, its one with the best sound. Also which that is."""
        listed, found_at = self._parsed(url)
        try:
            if listed.is_variant:
                url = urljoin(found_at, _best_variant(listed))
                listed, found_at = self._parsed(url)
            return url, Playlist(list(_segments(listed, found_at)), listed.target_duration or 0, listed.is_endlist)
        except (ValueError, TypeError):
            raise Lost("the playlist is not valid") from None

    def _parsed(self, url: str) -> tuple[m3u8.M3U8, str]:
        data, found_at, _ = self.fetch(Part(url))
        text = data.decode("utf-8-sig", "replace")
        if not text.startswith("#EXTM3U"):
            raise Lost("it is no stream, sound file or HLS playlist")
        try:
            return m3u8.loads(text), found_at
        except (ValueError, TypeError, LookupError, OverflowError):
            raise Lost("the playlist is not valid") from None


def _best_variant(master: m3u8.M3U8) -> str:
    """A sound track of its own, or else the richest variant with no picture, or else the one with the least picture."""
    if tracks := [track for track in master.media if track.type == "AUDIO" and track.uri]:
        return str(max(tracks, key=lambda track: track.default == "YES").uri)
    by_bandwidth = sorted(master.playlists, key=lambda variant: variant.stream_info.bandwidth or 0)
    if not by_bandwidth:
        raise Lost("the playlist offers no sound")
    sound_only = [variant for variant in by_bandwidth if not variant.stream_info.resolution]
    return str((sound_only[-1] if sound_only else by_bandwidth[0]).uri)


def _segments(listed: m3u8.M3U8, base: str) -> Iterator[Segment]:
    following = 0  # where a range with no offset begins
    for number, entry in enumerate((it for it in listed.segments if it.uri), listed.media_sequence or 0):
        key, key_url, vector = entry.key, None, ""
        if key and key.method == "AES-128":
            key_url, vector = urljoin(base, key.uri), f"{int(key.iv, 16) if key.iv else number:032x}"
        elif key and key.method != "NONE":
            raise Lost("its segments are encrypted, and not by AES-128")
        media = Part(urljoin(base, entry.uri), *_range(entry.byterange, following), key_url, vector)
        following, opening = media.first + (media.size or 0), entry.init_section
        header = Part(urljoin(base, opening.uri), *_range(opening.byterange, 0)) if opening else None
        yield Segment(number, float(entry.duration), media, header, entry.discontinuity)


def _range(text: str | None, default_first: int) -> tuple[int, int | None]:
    if not text:
        return 0, None
    size, _, first = text.partition("@")
    return int(first or default_first), int(size)
