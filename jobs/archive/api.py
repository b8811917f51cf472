"""`wakeline.analyze`."""

import os
import warnings
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wakeline.formats.sensors import gather_sensors
from wakeline.jobs.acoustic import Analysis, acoustic_nodes, checked_graph
from wakeline.jobs.archive.arrays import SENSOR, array_source
from wakeline.jobs.archive.job import Job
from wakeline.jobs.archive.whole import paired, whole_outputs
from wakeline.nodes.messages.acoustic import Passage
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message, Notice, Record
from wakeline.pipeline.run import Run
from wakeline.pipeline.system import FORKS
from wakeline.pipeline.system.forks import without_forks

# Past this much sound, summed over channels, workers save more time than they take to start. That holds for
# forks alone, since each fresh process would need a copy of the array.
BRIEF_ARRAY_S = 4 * 3600

StrPath = str | os.PathLike[str]


def analyze(
    source: StrPath | Sequence[StrPath] | ArrayLike,
    rate_hz: float | None = None,
    *,
    start: datetime | str | float | None = None,
    arrays: bool = False,
    out: StrPath | None = None,
    graph: StrPath | None = None,
    false_per_day: float | None = None,
    model: StrPath | None = None,
    clutter_model: StrPath | None = None,
    prior: str | Sequence[float] | None = None,
    sensors: StrPath | None = None,
    timezone: str | None = None,
    time_format: str | None = None,
    full_scale_db: float | Sequence[float] | None = None,
    calibration: StrPath | None = None,
    full_scale_v: float | None = None,
    gain_db: float | None = None,
    depth_m: float | None = None,
    soundscape: bool = False,
    position: tuple[float, float] | None = None,
    reach_m: float | None = None,
    ais: StrPath | Sequence[StrPath] = (),
    cores: int | None = None,
    cluster: str | None = None,
) -> list[dict[str, Any]]:
    """The vessel passages in files, folders or an array, as the records that `wakeline analyze --json` prints.

    Each line that the command would print about the input is a warning. Where nothing could be analysed, the first is
    raised as an `InputError`. The options that are not listed here are those of the command.

    Args:
        source: A path, several, or an array of (frames,) or (frames, channels): floats with full scale at 1, or
            integers of up to 32 bits at their type's full scale.
        rate_hz: An array's sample rate.
        start: When an array's first sample was taken: a `datetime`, its text, or seconds since 1970. A time that states
            no zone is in `timezone`, or else in UTC.
        arrays: Add to each record its DEMON `spectrum` (bins,) as power, with `spectrum_hz`; and its `waterfall`
            (rows, columns) in dB above the floor, in even steps over the passage, with `waterfall_hz` for the columns.
            They are None where no propeller was heard.

    Example:
        >>> import wakeline
        >>> (passage,) = wakeline.analyze("recording.flac", arrays=True)
        >>> round(passage["shaft_hz"], 1), passage["blades"]
        (2.5, 4)
        >>> passage["spectrum"].shape == passage["spectrum_hz"].shape
        True
    """
    given: dict[str, object] = {
        "timezone": timezone,
        "time_format": time_format,
        "position": position,
        "reach_m": reach_m,
    }
    given |= {"full_scale_db": full_scale_db, "full_scale_v": full_scale_v, "gain_db": gain_db, "depth_m": depth_m}
    given["calibration"] = _path(calibration)
    analysis = Analysis(
        soundscape=soundscape,
        false_per_day=false_per_day,
        model=_path(model),
        clutter_model=_path(clutter_model),
        prior=prior,
        sensors=gather_sensors(_path(sensors), **given),
        ais_logs=_paths(ais) or [],
        out=_path(out),
    )
    if (paths := _paths(source)) is None:
        if out is not None or graph is not None:
            raise InputError("`out` and `graph` are for files. Write the array to one first")
        table = array_source(source, rate_hz, start, timezone)
        with without_forks():
            plain = checked_graph(acoustic_nodes(table, analysis, [SENSOR]))
        direct = table["samples"].size / table["rate_hz"] < BRIEF_ARRAY_S or not FORKS
        outputs = whole_outputs(plain) if arrays else None
        with without_forks() if direct else nullcontext(), Run(plain, direct=direct, outputs=outputs) as run:
            return _passages(run, run, 1)
    if rate_hz is not None or start is not None:
        raise InputError("`rate_hz` and `start` are for an array: a file has its own")
    with without_forks():
        job = Job(paths, analysis, graph=_path(graph), cores=cores, cluster=cluster, watched=arrays)
    # In this process the kernels stay loaded from one call to the next, as in a loop over many short files.
    alone = job.work.workers == 1 and not cluster
    outputs = whole_outputs(job.graph) if arrays else None
    with without_forks() if alone else nullcontext(), Run(job.graph, outputs=outputs, **job.options) as run:
        return _passages(job.results(run, lambda: run.stopped), run, len(job.catalog.streams), job.catalog.notices)


def _path(given: StrPath | None) -> Path | None:
    return None if given is None else Path(given)


def _paths(source: object) -> list[Path] | None:
    items = [source] if isinstance(source, str | os.PathLike) else source
    if hasattr(items, "__array__") or not isinstance(items, Iterable):
        return None
    if isinstance(items, Sequence) and items and not isinstance(items[0], str | os.PathLike):
        return None
    return [Path(item) for item in items]


def _passages(
    messages: Iterable[Message], run: Run, streams: int, early: Sequence[Notice] = ()
) -> list[dict[str, Any]]:
    passages, notices = [], []
    for message, whole in paired(messages):
        if isinstance(message, Notice):
            notices.append(message)
        elif isinstance(message, Record) and message.fields["type"] == "passage":
            passages.append(message.fields | (_arrays(whole) if isinstance(whole, Passage) else {}))
    if run.stopped:
        raise KeyboardInterrupt
    errors = [notice for notice in notices if notice.level == "error"]
    # Beyond those for files that gave no stream, there is an error for each stream of which nothing could be judged.
    if errors and not passages and len(errors) - sum(notice.level == "error" for notice in early) >= streams:
        raise InputError(errors[0].text, place=errors[0].place)
    for notice in notices:
        warnings.warn(f"{notice.place}: {notice.text}", stacklevel=3)
    return passages


def _arrays(passage: Passage) -> dict[str, Any]:
    found: dict[str, Any] = dict.fromkeys(["spectrum", "spectrum_hz", "waterfall", "waterfall_hz"])
    if (spectrum := passage.spectrum) is not None:
        found |= {"spectrum": spectrum.copy(), "spectrum_hz": np.arange(len(spectrum)) * passage.step_hz}
    if (quarter_db := passage.waterfall) is not None:
        columns = quarter_db.shape[1]
        middles_hz = (np.arange(columns) + 0.5) * passage.waterfall_hz / columns
        found |= {"waterfall": quarter_db / np.float32(4), "waterfall_hz": middles_hz}
    return found
