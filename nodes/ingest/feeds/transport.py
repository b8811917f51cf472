"""What every way of receiving sound gives to the feed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from wakeline.formats.receiving import Break, Note
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Data


@dataclass(slots=True)
class Block:
    """Consecutive samples, as in `Audio`."""

    samples: NDArray[Any]
    rate_hz: int
    timed: Audio | None = None
    """The same samples with their time and place, where the sender gives them."""
    bookmark: Any = None
    """Where the transport carries on after a restart, once this block is sent."""
    age_s: float = 0.0
    """How long the transport has held it."""
    arrived: float = 0.0
    """When its last sample came, in seconds since 1970."""
    waited_s: float = 0.0
    """How long the sender kept us waiting for it."""
    held: bool = False
    """Whether we kept the sender waiting."""
    live: bool | None = None
    """Whether it is the sound of the present or a recording, where the transport knows."""
    began: float | None = None
    """When its first sample was heard, where the transport knows that later sound already exists."""

    @property
    def duration_s(self) -> float:
        return len(self.samples) / self.rate_hz


Event = Block | Break | Note
Order = tuple[float, int, str]


class FolderPlace(Data):
    """A folder's bookmark in a checkpoint of format 1: how far it had come in one file."""

    order: Order
    """The time in its name or else when it was written, the length of its path, and its path."""
    start: float
    frames: int
    end: float
    recorder: str


class FeedState(Data):
    """How far a feed has come."""

    time: float | None = None
    """Where the next sample would lie, if it followed on."""
    frames: int = 0
    """The length of the stream under way. Zero between streams."""
    rate_hz: int = 0
    columns: int = 0
    promised: float = 0.0
    """The last watermark."""
    outage: str | None = None
    """The cause of a gap whose length is not yet known."""
    bookmark: Any = None
    sensor: str = ""
    arrived: float = 0.0
    """When the last sound came by this machine's clock, if that sound was live."""
    undated_s: float = 0.0
    """How much sound with no clock has come. More follows on from there, so that no two passages share a time."""
    clock: bool = True
    """Whether `time` is UTC."""


class Transport:
    """One way of receiving sound. It runs in a thread of its own."""

    waits: Literal["always", "while ahead", "never"] = "while ahead"
    """Whether the sender can be held up. One that is ahead of real time is playing a recording, and so it can."""
    live: bool | None = None
    """Whether it is known to bring the sound of the present, or a recording. Otherwise its pace decides."""
    backs_off = True
    """Whether to pause before another attempt. A listener troubles nobody by waiting."""
    bookmark: Any = None
    """That of the last block sent before a restart."""

    def __init__(self, settings: FeedSettings) -> None:
        self.settings = settings

    def receive(self) -> Iterator[Event | None]:
        """What one connection brings, with None while it waits. Returns at the feed's end, or raises `Lost`."""
        raise NotImplementedError

    def goes_on(self, state: FeedState) -> bool:
        """Whether after a restart it would take up just where `state` stands, and could give its sound `again`."""
        return False

    def again(self, audio: Audio, frames: int, state: FeedState) -> NDArray[Any]:
        """All channels of the `frames` that `audio` had, which was the last that `state` covers."""
        raise NotImplementedError

    def saving(self, state: FeedState) -> None:
        """A checkpoint is taken. The one before it counts by now, so no restart needs sound from before that."""

    def close(self) -> None:
        """Release what outlasts a connection."""
