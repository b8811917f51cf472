"""`wakeline analyze`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from wakeline.cli.output import progress, say
from wakeline.cli.passages import PassageOptions, Signed, clock_face, print_passages, records
from wakeline.cli.running import RunOptions, logging_errors, running
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message


def analyze(
    *paths: Path,
    choices: PassageOptions | None = None,
    timezone: Signed = None,
    time_format: str | None = None,
    ais: Annotated[list[Path] | None, Parameter(negative=())] = None,
    ais_timezone: Signed = None,
    ais_time_format: str | None = None,
    plot: Path | None = None,
    cores: int | None = None,
    cluster: str | None = None,
    options: RunOptions | None = None,
) -> int:
    """Find vessel passages in recordings, each with its shaft rate, blade count and level.

    Example: wakeline analyze recording.flac

    Example: wakeline analyze /data/deployment --out results --sensors sensors.toml --ais /data/ais

    With --out, the same command goes on after an interruption, and later analyses only what is new. The exit status
    is 1 where some file could not be analysed.

    Parameters
    ----------
    paths
        Recordings, or folders of them: WAV, FLAC, MP3, MP4, MPEG-TS, AIFF or Ogg.
    timezone
        The zone of the times in the files' names, such as Europe/Oslo or UTC-7. By default UTC.
    time_format
        How the names give the time, such as %d%m%y_%H%M%S, where no known recorder names its files so.
    ais
        An NMEA log or a CSV export of AIS reports, or a folder of them. May be repeated.
    ais_timezone
        The zone of the AIS logs' times, where they are not UTC and do not say.
    ais_time_format
        How the AIS logs write dates, such as "%d/%m/%Y %H:%M", where those can be read two ways.
    plot
        Save a picture of each passage in this folder.
    cores
        How many cores to use. By default, all.
    cluster
        The address of a Dask scheduler whose workers see the same files, such as tcp://head:8786.
    """
    from wakeline.jobs.archive.job import Job

    if not paths:
        raise InputError("name a recording or a folder, as in: wakeline analyze recording.flac")
    choices, options = choices or PassageOptions(), options or RunOptions()
    analysis = choices.analysis(timezone=timezone, time_format=time_format)
    analysis = replace(analysis, ais_logs=ais or (), ais_timezone=ais_timezone, ais_time_format=ais_time_format)
    if plot:
        plot.mkdir(parents=True, exist_ok=True)
    with logging_errors(options, "analyze"), progress("Reading headers") as report:
        job = Job(paths, analysis, cores=cores, cluster=cluster, whole=bool(options.record), progress=report)
    if done := job.files_done:
        say(f"{choices.out}: {done} of the files are already in it")
    more: dict[str, Any] = job.options | ({"outputs": ["fusion", "blades"]} if plot else {})
    with (
        ExitStack() as bar,
        running(job.graph, options, progress=bar.enter_context(progress("Analysing")), **more) as run,
    ):
        output = job.results(run, lambda: run.stopped)
        found = records(_plotting(output, plot) if plot else output)
        if not choices.json:
            found = iter(list(found))
            bar.close()
        count = print_passages(found, json=choices.json)
        if run.stopped:
            say("Stopped before the end." + " The same command goes on from here." * bool(choices.out))
        elif not choices.json and job.sound_s:
            sound = f"{clock_face(job.sound_s)} of {'new ' * bool(done)}sound"
            print(f"{count or 'No'} passage{'s' * (count > 1)} in {sound}.")
    return 130 if run.stopped else run.exit_status


def _plotting(messages: Iterable[Message], folder: Path) -> Iterator[Message]:
    from wakeline.formats.times import iso_utc
    from wakeline.nodes.blades.plot import plot_passage
    from wakeline.nodes.clips.shelf import file_name
    from wakeline.nodes.messages.acoustic import Passage

    for message in messages:
        if isinstance(message, Passage) and message.state == "ended":
            start = re.sub(r"[-:]|\.\d+", "", iso_utc(message.time)) if message.clock else f"{message.offset_s:.0f}s"
            name = f"{message.sensor}_ch{message.channel}_{start}_{message.line_hz:.2f}Hz"
            plot_passage(message, folder / file_name(name, ".png"))
        yield message
