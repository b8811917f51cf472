"""What a user says of a feed."""

import re
import zlib
from pathlib import Path
from typing import Literal, Self

from pydantic import Field, NonNegativeInt, field_serializer, model_validator

from wakeline.formats.network import Address, public, split
from wakeline.formats.rates import HIGHEST_RATE_HZ, LOWEST_RATE_HZ
from wakeline.formats.sensors import ClockError, Sensor, Time
from wakeline.formats.sockets import zeromq_endpoint
from wakeline.pipeline.node import Settings

Format = Literal["u8", "s16le", "s16be", "s24le", "s24be", "s32le", "s32be", "f32le", "f32be"]
Kind = Literal["pipe", "tcp", "udp", "zeromq", "media", "card", "folder"]

SCHEMES: dict[str, Kind] = {
    "tcp": "tcp",
    "udp": "udp",
    "rtp": "udp",
    "zmq": "zeromq",
    "zmq+pull": "zeromq",
    "http": "media",
    "https": "media",
    "rtsp": "media",
}
# Four times the largest array that one machine is meant to carry.
MOST_CHANNELS = 4096
# HLS comes in segments of up to ten seconds, also through a pipe. Recorders close a file every few minutes.
TIMEOUTS_S: dict[Kind, float] = {"pipe": 30, "media": 30, "folder": 3600}
SOCKET_TIMEOUT_S = 10.0
RECORDER_KEYS = ("timezone", "time_format", "deployed", "recovered", "clock_error_s")
# What follows one of these in a mistyped address may be a password.
_BEFORE_ANY_SECRET = re.compile(r"[:@?=]")
# A path keeps its name when only its password changes.
_CREDENTIAL = re.compile(r"(pass|pwd|token|key|secret)\w*=[^&;/_]*", re.IGNORECASE)


class FeedSettings(Settings):
    source: str = ""
    """`-`, `tcp://HOST:PORT[?listen]`, `udp://HOST:PORT`, `rtp://HOST:PORT`, `zmq[+pull]://HOST:PORT`, an HTTP or
    RTSP address, or `card:[NAME]`."""
    folder: Path | None = None
    """In place of `source`: a folder that a recorder fills."""
    sensor: str | None = None
    """The name in the results. By default it comes from the source's host and port."""
    rate_hz: int | None = Field(None, ge=LOWEST_RATE_HZ, le=HIGHEST_RATE_HZ)
    """The rate of raw samples, or the rate to ask of a sound card."""
    channels: int = Field(1, ge=1, le=MOST_CHANNELS)
    """The number of channels interleaved in raw samples, or to ask of a sound card."""
    format: Format | None = None
    """The type of raw samples, by ffmpeg's names. `s16le` by default, except over ZeroMQ, where it must be given."""
    use: tuple[NonNegativeInt, ...] | None = Field(None, min_length=1)
    """The channels to analyse, from 0. By default, all."""
    allow: list[str] = Field(default_factory=list)
    """The addresses or networks that may send. Needed to listen beyond loopback."""
    start: Time | None = None
    """The time of the first sample, where the feed is a recording. The machine's clock is then left out."""
    once: bool = False
    """End when the sender closes or falls silent, and not reconnect. A folder ends when its files are read."""
    timeout_s: float | None = Field(None, gt=0)
    """How long a feed may be silent: 10 s for sockets and cards, 30 s for pipes and streams, an hour for folders."""
    block_s: float = Field(0.02, gt=0, le=1)
    """The least sound to send on at once. Shorter blocks cut the delay, and cost more."""
    buffer_s: float = Field(60, gt=0)
    """The sound to hold while the graph is busy. Past it a pipe waits, and a live sender's samples are dropped."""
    buffer_mb: float = Field(256, gt=0)
    """The most memory for that."""
    files: str = "*"
    """For a folder: a pattern for the names of the files to take, where several recorders write to it."""
    store: Path | None = None
    """For a folder: the result store that the graph fills. It has the account of what has been heard."""
    time_format: str | None = None
    """For a folder: the `strptime` pattern of the time in file names, where it is not a known one."""
    timezone: str | None = None
    """For a folder: the zone of times in file names."""
    deployed: Time | None = None
    """When the sensor entered the water. Earlier sound is left out."""
    recovered: Time | None = None
    """When it left the water. Later sound is left out."""
    clock_error_s: tuple[ClockError, ClockError] | None = None
    """How far its clock was ahead at those two times. It applies where the sender or `start` gives the time."""

    @property
    def recorder(self) -> Sensor:
        """The settings that a sensors file may also hold."""
        return Sensor.model_construct(**{key: getattr(self, key) for key in RECORDER_KEYS})

    @property
    def kind(self) -> Kind:
        """The family of the source."""
        if self.folder is not None:
            return "folder"
        if self.source == "-":
            return "pipe"
        if self.source.partition(":")[0] == "card":
            return "card"
        scheme, found, _ = self.source.partition("://")
        if not found or scheme not in SCHEMES:
            known = ", ".join(f"{name}://" for name in SCHEMES)
            given = _BEFORE_ANY_SECRET.split(self.source)[0] if not found else public(self.source)
            cut = "" if given == self.source else "…"
            raise ValueError(f"'{given}{cut}' is no feed: give a folder, -, card: or one of {known}")
        return SCHEMES[scheme]

    @property
    def name(self) -> str:
        """The sensor's name."""
        if self.sensor:
            return self.sensor
        if self.folder is not None:
            return self.folder.resolve().name
        if self.kind in ("pipe", "card"):
            return "stdin" if self.kind == "pipe" else self.source.rstrip(":")
        place = public(self.source).partition("://")[2].rstrip(":/")
        # One server may offer many hydrophones. Four digits tell their paths apart, and cannot be turned back into one.
        path = _CREDENTIAL.sub("", split(self.source).path.strip("/")) if self.kind == "media" else ""
        return f"{place}-{zlib.crc32(ascii(path).encode()) % 10_000:04}" if path else place

    @property
    def patience_s(self) -> float:
        """`timeout_s`, or its default for this kind of source."""
        return self.timeout_s or TIMEOUTS_S.get(self.kind, SOCKET_TIMEOUT_S)

    @field_serializer("source")
    def _without_secrets(self, source: str) -> str:
        """Stores, recordings and reports keep the settings."""
        return public(source) if self.kind == "media" else source

    @field_serializer("sensor")
    def _with_path(self, sensor: str | None) -> str | None:
        """The name stands for the path that is left out, so that another path is still a change of the settings."""
        return self.name if self.kind == "media" else sensor

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.source) == (self.folder is not None):
            raise ValueError("give either `source` or `folder`")
        kind = self.kind
        if self.folder is not None and not self.folder.is_dir():
            raise ValueError(f"{self.folder} is not a folder")
        self.recorder.check()
        if kind in ("tcp", "udp"):
            Address.parse(self.source, self.allow)
        elif kind == "zeromq":
            zeromq_endpoint(self.source)
        elif kind == "media" and not split(self.source).hostname:
            raise ValueError("the address has no host")
        if self.source.startswith("udp:") and self.rate_hz is None:
            raise ValueError("raw samples do not say their rate: give it (--rate, or `rate_hz`)")
        if kind == "zeromq" and (self.rate_hz is None) != (self.format is None):
            raise ValueError("bare samples need both a rate and a format: GNU Radio's float is f32le, its short s16le")
        return self
