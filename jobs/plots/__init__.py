"""The pictures of `analyze --plot`: one for each passage, and one for a recording that has none."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from wakeline.formats.audio import Header, read_channel, read_samples
from wakeline.formats.audio.container import as_floats
from wakeline.formats.times import iso_utc
from wakeline.jobs.plots.figure import CloseUp, save_figure
from wakeline.nodes.clips.shelf import file_name
from wakeline.nodes.lofar.level import quietest
from wakeline.nodes.lofar.signature import lofar_gram, stride, vessel_tones
from wakeline.nodes.lofar.spectrogram import spectrogram
from wakeline.nodes.lofar.stream import LofarStream
from wakeline.nodes.messages.acoustic import Audio, Detection, Heard, Passage
from wakeline.nodes.messages.narrowband import ROW_S
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message
from wakeline.pipeline.system.files import slashed

CLOSE_UP_S = 10
# A picture takes about a second, and a shell's `*.wav` may name thousands of recordings.
MOST_OVERVIEWS = 20


def plotted(
    output: Iterable[tuple[Message, Passage | Detection | None]], folder: Path, paths: Sequence[Path], *, explain: bool
) -> Iterator[Message]:
    """The messages of a run's `paired` output, while their pictures are saved in `folder`.

    Each file among `paths` in which no passage begins gets an overview, with its rejected candidates. Those are passed
    on, and have pictures of their own, only with `explain`.
    """
    empty: dict[Path, list[Detection]] = {path.resolve(): [] for path in paths if path.is_file()}
    for message, heard in output:
        file = Path(heard.file or "").resolve() if heard else None
        if isinstance(heard, Passage) and file in empty:
            del empty[file]
        elif isinstance(heard, Detection) and file in empty:
            empty[file].append(heard)
        if isinstance(heard, Detection) and not explain:
            continue
        if heard:
            plot_heard(heard, folder / _name(heard))
        yield message
    for path, rejected in list(empty.items())[:MOST_OVERVIEWS]:
        _plot_overview(path, rejected, folder)


def plot_heard(heard: Heard, path: Path, rejected: Sequence[Detection] = ()) -> None:
    """Save the picture of a passage or a candidate. What its message lacks is read from its file, if it has one."""
    close_up = None
    if source := _source(heard.file, heard.channel):
        close_up = _close_up(heard, *source, rejected)
        heard = heard if "lofar" in heard.pictures else _with_lofar(heard, *source)
    save_figure(heard, close_up, path, rejected)


def _plot_overview(path: Path, rejected: list[Detection], folder: Path) -> None:
    """Of the channel with the clearest candidate."""
    channel = max(rejected, key=lambda one: one.score).channel if rejected else 0
    if source := _source(slashed(path), channel):
        duration_s = source[0].frames / source[0].rate_hz
        whole = Heard(
            time=0,
            sensor=path.name,
            id="",
            channel=channel,
            clock=False,
            file=slashed(path),
            offset_s=0,
            duration_s=duration_s,
        )
        own = sorted((one for one in rejected if one.channel == channel), key=lambda one: one.offset_s)
        plot_heard(whole, folder / file_name(f"{path.stem}_ch{channel}_no_passage", ".png"), own)


def _source(file: str | None, channel: int) -> tuple[Header, int] | None:
    """The file that holds the channel, and its column. None where it cannot be read, as the analysis has told."""
    try:
        return read_channel(file, channel) if file else None
    except (InputError, OSError):
        return None


def _close_up(heard: Heard, header: Header, column: int, rejected: Sequence[Detection]) -> CloseUp | None:
    """The seconds around the closest approach, the clearest candidate or the middle, as far as the first file goes."""
    shown = max(rejected, key=lambda one: one.score, default=heard)
    middle_s = shown.offset_s - heard.offset_s + (shown.closest_s or shown.duration_s / 2)
    length_s = min(heard.duration_s, header.frames / header.rate_hz - heard.offset_s)
    duration_s = min(CLOSE_UP_S, length_s)
    start_s = min(max(middle_s - duration_s / 2, 0), length_s - duration_s)
    first = int((heard.offset_s + start_s) * header.rate_hz)
    blocks = [
        as_floats(block[:, column]) for block in read_samples(header, first, first + int(duration_s * header.rate_hz))
    ]
    return CloseUp(spectrogram(np.concatenate(blocks), header.rate_hz), start_s, duration_s) if blocks else None


def _with_lofar(heard: Heard, header: Header, column: int) -> Heard:
    """With the LOFAR gram and the tones of as much of it as its first file holds."""
    rate_hz, stream, rows = header.rate_hz, None, []
    first, every = round(heard.offset_s * rate_hz), stride(heard.duration_s)
    for block in read_samples(header, first, min(first + round(heard.duration_s * rate_hz), header.frames)):
        done = stream.next if stream else 0
        samples = block[:, column : column + 1]
        audio = Audio(time=done / rate_hz, sensor="", samples=samples, rate_hz=rate_hz, first=done, channels=(0,))
        stream = stream or LofarStream.begin(audio)
        rows += [row for row in stream.feed(audio) if round(row.time / ROW_S) % every == 0]
    rows += stream.end() if stream else []
    if not rows:
        return heard
    picture = lofar_gram(rows, 0, heard.duration_s, quietest(rows))
    return replace(heard, pictures={"lofar": picture}, tones=heard.tones or vessel_tones(rows))


def _name(heard: Passage | Detection) -> str:
    stamp = iso_utc(int(heard.time)).replace("-", "").replace(":", "").replace(".000", "")
    start = stamp if heard.clock else f"{heard.offset_s:.0f}s"
    what = f"{heard.line_hz:.2f}Hz" if heard.line_hz else heard.id[:6]
    rejected = "_rejected" * (heard.state == "rejected")
    return file_name(f"{heard.sensor}_ch{heard.channel}_{start}_{what}{rejected}", ".png")
