"""A sound card, through PortAudio."""

from collections.abc import Iterator
from typing import Any

from wakeline.formats.network import Lost
from wakeline.formats.receiving import Break, pause, until_silent
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.ingest.feeds.transport import Block, Event, Transport
from wakeline.pipeline.errors import InputError, require

# The driver's buffer. It only has to outlast a pause of the receiving thread.
DRIVER_BUFFER_S = 0.5


class Card(Transport):
    """`card:` is the system's default input, and `card:NAME` one chosen by part of its name, or by its number."""

    waits = "never"
    live = True

    def __init__(self, settings: FeedSettings) -> None:
        super().__init__(settings)
        require("sounddevice", "soundcard")
        try:
            import sounddevice
        except OSError as error:
            raise InputError(f"{error}: install it (on Debian, apt install libportaudio2)") from error
        self._library = sounddevice
        name = settings.source.partition(":")[2]
        self._device = int(name) if name.isdecimal() else name or None
        self._opened = False

    def _open(self) -> Any:
        library, settings = self._library, self.settings
        if self._opened:
            # PortAudio lists devices only as it starts, and a card that was plugged in again is a new device.
            library._terminate()
            library._initialize()
        try:
            stream = library.InputStream(
                device=self._device,
                samplerate=settings.rate_hz,
                channels=settings.channels,
                dtype={"s16le": "int16", "f32le": "float32"}.get(settings.format or "", "int32"),
                latency=DRIVER_BUFFER_S,
            )
        except (library.PortAudioError, ValueError) as error:
            if self._opened:
                raise Lost(str(error)) from error
            names = ", ".join(device["name"] for device in library.query_devices() if device["max_input_channels"])
            cause = error if names else "no sound card is found"
            raise InputError(f"{cause}. The inputs on this machine: {names or 'none'}") from error
        self._opened = True
        return stream

    def receive(self) -> Iterator[Event | None]:
        try:
            with self._open() as stream:
                yield from until_silent(self._blocks(stream), self.settings.patience_s)
        except self._library.PortAudioError as error:
            raise Lost(str(error)) from error

    def _blocks(self, stream: Any) -> Iterator[Event | None]:
        rate_hz, block_s = round(stream.samplerate), self.settings.block_s
        while True:
            # A read from a card that has stopped would never return, so only what is there is read.
            if (waiting := stream.read_available) < max(round(block_s * rate_hz), 1):
                yield from pause(block_s / 2)
                continue
            samples, overflowed = stream.read(waiting)
            if overflowed:
                yield Break("dropped", dropped=1)
            yield Block(samples, rate_hz)
