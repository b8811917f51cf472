"""Audio files and containers, for every stage that reads sound: headers, start times and samples."""

from wakeline.formats.audio.clock import Start, read_start
from wakeline.formats.audio.container import Chunk, Samples, decode_container
from wakeline.formats.audio.header import Header, check_rate, is_audio_name, read_header
from wakeline.formats.audio.samples import read_samples
from wakeline.formats.audio.takes import read_channel

__all__ = [
    "Chunk",
    "Header",
    "Samples",
    "Start",
    "check_rate",
    "decode_container",
    "is_audio_name",
    "read_channel",
    "read_header",
    "read_samples",
    "read_start",
]
