"""Images of ships."""

from wakeline.pipeline.messages import Message


class ChipFile(Message):
    """One image of one ship. It carries the whole file, so that a recording replays without the folder."""

    file: str
    content: bytes
    track: str
    """The sensor's name for the ship, or else the file's path within its folder."""
    clock: bool = False
    position: tuple[float, float] | None = None
    """Latitude and longitude in degrees."""
