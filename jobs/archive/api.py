"""`wakeline.analyze`."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, SkipValidation

from wakeline.formats.audio import check_rate
from wakeline.formats.audio.container import to_full_scale
from wakeline.formats.audio.header import MOST_CHANNELS
from wakeline.formats.audio.samples import block_frames
from wakeline.formats.sensors import gather_sensors
from wakeline.jobs.acoustic import Analysis, acoustic_nodes, checked_graph
from wakeline.jobs.archive.job import Job
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.forks import without_forks
from wakeline.pipeline.messages import Gap, Message, Notice, Record
from wakeline.pipeline.node import Settings, Source
from wakeline.pipeline.run import Run

# Past this much sound, summed over channels, workers save more time than they take to start.
BRIEF_ARRAY_S = 4 * 3600

StrPath = str | os.PathLike[str]


def analyze(
    source: StrPath | Sequence[StrPath] | ArrayLike,
    rate_hz: float | None = None,
    *,
    out: StrPath | None = None,
    false_per_day: float | None = None,
    model: StrPath | None = None,
    prior: str | Sequence[float] | None = None,
    sensors: StrPath | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    full_scale_db: float | Sequence[float] | None = None,
    position: tuple[float, float] | None = None,
    reach_m: float | None = None,
    ais: StrPath | Sequence[StrPath] = (),
    cores: int | None = None,
    cluster: str | None = None,
) -> list[dict[str, Any]]:
    """The vessel passages in files, folders or an array, as the records that `wakeline analyze --json` prints.

    An array is (frames,) or (frames, channels), and needs its `rate_hz`. The options are those of the command.
    Each line that the command would print about the input is a warning. Where nothing could be analysed, the
    first is raised as an `InputError`.
    """
    given = {"timezone": timezone, "time_format": time_format, "position": position, "reach_m": reach_m}
    analysis = Analysis(
        false_per_day=false_per_day,
        model=None if model is None else Path(model),
        prior=prior,
        sensors=gather_sensors(None if sensors is None else Path(sensors), full_scale_db=full_scale_db, **given),
        ais_logs=_paths(ais) or [],
        out=None if out is None else Path(out),
    )
    if (paths := _paths(source)) is None:
        if out is not None:
            raise InputError("out: a store keeps the results of files. Write the array to one first")
        samples, rate_hz = _samples(source), _rate(rate_hz)
        with without_forks():
            table = {"kind": ArraySource, "samples": samples, "rate_hz": rate_hz}
            graph = checked_graph(acoustic_nodes(table, analysis))
        direct = samples.size / rate_hz < BRIEF_ARRAY_S
        with without_forks() if direct else nullcontext(), Run(graph, direct=direct) as run:
            return _passages(run, run, 1)
    if rate_hz is not None:
        raise InputError("rate_hz is for an array: a file has its own")
    with without_forks():
        job = Job(paths, analysis, cores=cores, cluster=cluster)
    # In this process the kernels stay loaded from one call to the next, as in a loop over many short files.
    direct = job.brief and not cluster
    with without_forks() if direct else nullcontext(), Run(job.graph, direct=direct, **job.options) as run:
        return _passages(job.results(run, lambda: run.stopped), run, len(job.catalog.streams), job.catalog.notices)


class ArraySettings(Settings):
    samples: SkipValidation[Any] = Field(exclude=True)
    rate_hz: int


class ArraySource(Source):
    """Plays an array as a recording with no clock."""

    emits = (Audio, Gap)
    settings: ArraySettings
    state: int = 0
    """The next sample."""

    def read(self) -> Iterator[Message]:
        samples, rate_hz = self.settings.samples, self.settings.rate_hz
        while (first := self.state) < len(samples):
            block = to_full_scale(samples[first : first + block_frames(rate_hz, samples.shape[1])])
            self.state += len(block)
            yield Audio(
                sensor="array",
                samples=block,
                rate_hz=rate_hz,
                first=first,
                channels=tuple(range(block.shape[1])),
                time=first / rate_hz,
                offset_s=first / rate_hz,
            )

    def finish(self) -> list[Gap]:
        return [Gap(time=self.state / self.settings.rate_hz, sensor="array", cause="end")]


def _paths(source: object) -> list[Path] | None:
    items = [source] if isinstance(source, str | os.PathLike) else source
    if isinstance(items, np.ndarray) or not isinstance(items, Iterable):
        return None
    if isinstance(items, Sequence) and items and not isinstance(items[0], str | os.PathLike):
        return None
    return [Path(item) for item in items]


def _samples(source: Any) -> NDArray[Any]:
    samples = np.asarray(source)
    if samples.dtype.kind not in "iuf" or samples.ndim not in (1, 2):
        raise InputError(f"array: real numbers of (frames, channels) are needed, not {samples.dtype} {samples.shape}")
    if not samples.size:
        raise InputError("array: it is empty")
    samples = samples.reshape(len(samples), -1)
    if samples.shape[1] > MOST_CHANNELS:
        raise InputError(f"array: its shape is {samples.shape}, and (frames, channels) is needed. Transpose it")
    if samples.dtype.kind in "iu" and samples.itemsize == 8:
        mend = "Give the recorder's own type, as in samples.astype('int16'), or floats from -1 to 1"
        raise InputError(f"array: {samples.dtype} has no full scale, so its levels cannot be known. {mend}")
    return samples


def _rate(rate_hz: float | None) -> int:
    if rate_hz is None:
        raise InputError("array: its rate_hz is needed, as in analyze(samples, 48000)")
    check_rate(rate_hz, "array")
    return round(rate_hz)


def _passages(
    messages: Iterable[Message], run: Run, streams: int, early: Sequence[Notice] = ()
) -> list[dict[str, Any]]:
    passages, notices = [], []
    for message in messages:
        if isinstance(message, Notice):
            notices.append(message)
        elif isinstance(message, Record) and message.fields["type"] == "passage":
            passages.append(message.fields)
    if run.stopped:
        raise KeyboardInterrupt
    errors = [notice for notice in notices if notice.level == "error"]
    # Beyond those for files that gave no stream, there is an error for each stream of which nothing could be judged.
    if errors and not passages and len(errors) - sum(notice.level == "error" for notice in early) >= streams:
        raise InputError(f"{errors[0].place}: {errors[0].text}")
    for notice in notices:
        warnings.warn(f"{notice.place}: {notice.text}", stacklevel=3)
    return passages
