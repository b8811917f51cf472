"""The log that SoundTrap's host program writes beside each file."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from wakeline.formats.audio.header import Header
from wakeline.formats.audio.samples import read_windows
from wakeline.formats.audio.stretches import Dropout
from wakeline.formats.times import parse_time, time_zone

# A log of a day's file, with a line a second, stays under this.
_LONGEST_LOG = 1 << 24
_ENTRY = re.compile(r"""(?:<PROC_EVENT ID=["'](\d+)["']>\s*)?<WavFileHandler\s+(\w+)=["']([^"']*)""")
_SOUND = re.compile(
    r"""<CFG ID=["'](\d+)["'][^>]*>(?:(?!</CFG>).)*?<FS>\s*(\d+)(?:(?!</CFG>).)*?<SUFFIX>\s*wav""", re.S
)
_DROPOUT = re.compile(r"Sampling Gap (\d{1,12}) us at sample (\d{1,12})")
# So many zeros in a row are no sound of the sea.
_FILL_FRAMES = 32


class Log:
    """A log's entries about the sound. A click detector has entries of the same names."""

    def __init__(self, text: str) -> None:
        entries = _ENTRY.findall(text)
        sound = _SOUND.search(text)
        own = sound[1] if sound else next((id for id, key, _ in entries if key == "SamplingStartTimeUTC"), "")
        self._rate_hz = int(sound[2]) if sound else 0
        self._entries = [(key, value) for id, key, value in entries if id in (own, "")]

    def start(self, near: float | None) -> float | None:
        """UTC, in the spelling of the computer that read the card. Raises `InputError` where that is unknown."""
        text = next((value for key, value in self._entries if key == "SamplingStartTimeUTC"), None)
        if text is None:
            return None
        plain = re.sub(r"(?i)\b([ap])\.\s?m\.?", r"\1m", " ".join(text.split()))
        plain = re.sub(r"(?<=[ T])(\d\d?)\.(\d\d)\.(\d\d)$", r"\1:\2:\3", plain)
        return parse_time(plain, time_zone(None), near=near)

    def dropouts(self, header: Header) -> Iterator[Dropout]:
        """Whether the host program filled one with zeros is a choice of its user, so the file is looked at."""
        scale = header.rate_hz / (self._rate_hz or header.rate_hz)  # The file may have been resampled since.
        filled = 0
        for key, value in self._entries:
            if key == "Info" and (found := _DROPOUT.search(value)):
                at, lost_s = round(int(found[2]) * scale), int(found[1]) / 1e6
                frames = round(lost_s * header.rate_hz)
                # The count of samples may or may not include earlier zeros.
                fill = next((place for place in (at, at + filled) if _is_filled(header, place, frames)), None)
                filled += frames * (fill is not None)
                yield Dropout(at, lost_s) if fill is None else Dropout(fill, lost_s, frames)


def read_log(base: str) -> Log | None:
    """The log of the recording whose path, less its extension, is `base`."""
    for extension in (".log.xml", ".LOG.XML"):
        with suppress(OSError), Path(base + extension).open("rb") as log:
            return Log(log.read(_LONGEST_LOG).decode(errors="replace"))
    return None


def _is_filled(header: Header, at: int, frames: int) -> bool:
    length = min(max(frames // 4, 1), _FILL_FRAMES)
    places = [at + frames // 8, at + frames - frames // 8 - length]
    if not frames or at + frames > header.frames:
        return False
    return not any(window.any() for window in read_windows(header, places, length))
