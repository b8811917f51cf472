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
# A `CFG` element describes each kind of file that the recorder wrote.
_CONFIG_ID = re.compile(r"""ID=["'](\d+)["']""")
_CONFIG_RATE, _CONFIG_OF_SOUND = re.compile(r"<FS>\s*(\d{1,9})"), re.compile(r"<SUFFIX>\s*wav")
_DROPOUT = re.compile(r"Sampling Gap (\d{1,12}) us at sample (\d{1,12})")
# So many zeros in a row are no sound of the sea.
_FILL_FRAMES = 32


class Log:
    """A log's entries about the sound. A click detector has entries of the same names."""

    def __init__(self, text: str) -> None:
        entries = _ENTRY.findall(text)
        first_timed = next((id for id, key, _ in entries if key == "SamplingStartTimeUTC"), "")
        own, self._rate_hz = _sound_config(text) or (first_timed, 0)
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


def _sound_config(text: str) -> tuple[str, int] | None:
    """The id and the sample rate of the WAV file's `CFG` element. No XML parser is used, as a log may be cut off."""
    for element in text.split("<CFG ")[1:]:
        config = element.partition("</CFG>")[0]
        id, rate = _CONFIG_ID.match(config), _CONFIG_RATE.search(config)
        if id and rate and _CONFIG_OF_SOUND.search(config):
            return id[1], int(rate[1])
    return None


def read_log(base: str) -> Log | None:
    """The log of the recording whose path, less its extension, is `base`."""
    for extension in (".log.xml", ".log.XML", ".LOG.XML"):
        with suppress(OSError), Path(base + extension).open("rb") as log:
            return Log(log.read(_LONGEST_LOG).decode(errors="replace"))
    return None


def _is_filled(header: Header, at: int, frames: int) -> bool:
    length = min(max(frames // 4, 1), _FILL_FRAMES)
    places = [at + frames // 8, at + frames - frames // 8 - length]
    if not frames or at + frames > header.frames:
        return False
    return not any(window.any() for window in read_windows(header, places, length))
