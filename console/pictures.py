"""The pictures of a passage's sound itself, which show an echosounder or a whale for what it is."""

from pathlib import Path
from typing import NamedTuple

from wakeline.console.sound import clip_path, read_clip
from wakeline.nodes.lofar.spectrogram import spectrogram
from wakeline.nodes.messages.acoustic import Picture
from wakeline.nodes.store import Fields, Store
from wakeline.pipeline.errors import InputError


class Shown(NamedTuple):
    picture: Picture
    duration_s: float
    """The time that its rows cover."""


def sound_pictures(store: Store, passage: Fields) -> dict[str, Shown]:
    """The stored pictures of the whole passage, such as `lofar`, and the `spectrogram` of its clip if it has one."""
    stored = (store.arrays(passage["id"]) or {}).get("pictures", {})
    pictures = {name: Shown(picture, passage["duration_s"]) for name, picture in stored.items()}
    if (path := clip_path(store.folder, passage)) and (shown := _of_clip(path)):
        pictures["spectrogram"] = shown
    return pictures


def _of_clip(path: Path) -> Shown | None:
    try:
        samples, rate_hz = read_clip(path)
    except InputError:  # the player says so
        return None
    return Shown(spectrogram(samples, rate_hz), len(samples) / rate_hz) if len(samples) else None
