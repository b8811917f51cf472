"""The base of every message, and the marks that any graph may carry."""

from dataclasses import dataclass
from typing import Any, Literal, dataclass_transform

TYPES: dict[str, type["Data"]] = {}
# Times under this, in 1973, are seconds into a recording and not since 1970.
CLOCKLESS_S = 1e8


@dataclass_transform(kw_only_default=True)
class Data:
    """A keyword-only dataclass that can travel in a message or a checkpoint, under its class name.

    Fields hold None, bool, int, float, str, bytes, NumPy arrays, other `Data`, and lists, tuples and dicts of these.
    """

    def __init_subclass__(cls) -> None:
        known = TYPES.setdefault(cls.__name__, cls)
        if known.__module__ != cls.__module__:
            raise TypeError(f"{cls.__module__}.{cls.__name__}: {known.__module__} already has a type of this name")
        TYPES[cls.__name__] = dataclass(kw_only=True, eq=False)(cls)


class Message(Data):
    """What nodes exchange. Nobody changes a message once it is sent: `dataclasses.replace` makes a new one.

    Example:
        >>> class Depth(Message):
        ...     depth_m: float
        >>> Depth(time=0.0, sensor="pier", depth_m=12.5)
        Depth(time=0.0, sensor='pier', depth_m=12.5)
    """

    time: float
    """Event time in seconds: since 1970 UTC, or since the recording began where that has no clock."""
    sensor: str

    def share(self, shard: int, shards: int) -> "Message | None":
        """What one of a node's `shards` gets of this message: all of it, unless its `channel` is another shard's."""
        channel = getattr(self, "channel", None)
        return self if channel is None or channel % shards == shard else None


class Watermark(Message):
    """A source's promise that its event time has come this far, so that its silence holds nothing up."""


class Gap(Message):
    """A sensor's stream broke off at `time`. Nothing is integrated across it."""

    cause: str
    """`end` where a recording simply ends; otherwise why, such as `dropped`, `silent` or `rate change`."""
    duration_s: float = 0.0
    """The time that is missing, where that is known."""
    dropped: int = 0
    """Messages that a live source could not hold."""


class Notice(Message):
    """A line for the user. Errors fail the exit status.

    The runtime passes it down every edge, once, to the caller and to each node on the way that accepts it.
    """

    level: Literal["info", "warning", "error"]
    place: str
    text: str
    trouble: str = ""
    """Where it tells of a state that lasts, its kind, such as `quiet`.

    An `info` notice of the same kind, sensor and `channels` ends it.
    """
    channels: tuple[int, ...] = ()
    """The channels that it concerns. With none it concerns the whole sensor."""


MARKS = (Gap, Notice, Watermark)
"""The messages that carry no data."""


class Record(Message):
    """A result as users see it: one JSON line, one row of a table.

    Example:
        >>> Record(time=0.0, sensor="pier", fields={"type": "clipping", "samples": 3}).fields["type"]
        'clipping'
    """

    fields: dict[str, Any]
    """Plain JSON values, `type` first."""


Stamp = tuple[float, int, int]
"""Where a source's message, and all that it causes, stands in a run: a time that never falls, the source, a number."""


class Tick(Message):
    """All that the node `sensor` sent at one stamp. A `Tap` takes these, and a source may yield them to play them."""

    stamp: Stamp
    messages: list[Message]
    end: bool = False
    """Whether the node's output ends with these."""
    cut: float = 0.0
    """The stamp time at which the `Snapshot`s before this tick hold."""
    run: str = ""
    """The same for all ticks that follow from one another, also across restarts of workers.

    Its first word stays when a whole run is carried on.
    """


class Snapshot(Message):
    """The state of the node or shard `sensor`, as `codec.dumps` writes it. It holds until the next one."""

    state: bytes
