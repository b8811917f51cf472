"""`wakeline analyze`."""

import gc
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from cyclopts import Parameter

from wakeline.cli.output import print_table, progress, say
from wakeline.cli.passages import COLUMNS, PassageOptions, Signed, clock_face, print_passages, records
from wakeline.cli.results import print_messages
from wakeline.cli.running import RunOptions, logging_errors, running
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Message, Record

# The types of record that the shipped graph gives. Any other comes from a user's node, and is printed as `run` does.
_USUAL = ("passage", "rejected", "unheard", "contact", "unassigned")


def analyze(
    *paths: Path,
    choices: PassageOptions | None = None,
    timezone: Signed = None,
    time_format: str | None = None,
    ais: Annotated[list[Path] | None, Parameter(negative=())] = None,
    ais_timezone: Signed = None,
    ais_time_format: str | None = None,
    soundscape: bool = False,
    calibration: Path | None = None,
    full_scale_v: float | None = None,
    gain_db: float | None = None,
    depth_m: float | None = None,
    graph: Path | None = None,
    explain: bool = False,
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
    soundscape
        Also store each minute's spectrum in hybrid millidecade bands, and with AIS each ship's radiated noise.
    calibration
        A table of the hydrophone's sensitivity against frequency.
    full_scale_v
        The voltage of a sample at full scale, for a calibration in dB re 1 V/µPa.
    gain_db
        The gain between the hydrophone and the recorder.
    depth_m
        The hydrophone's depth, for ships' source levels.
    graph
        Run this graph file in place of the shipped one. Any PATHS replace those of its audio node.
    explain
        Also give what was heard and rejected, each with the reason.
    plot
        Save a picture of each passage in this folder, and of each named recording that has none. With --explain, also
        of each rejected candidate.
    cores
        How many cores to use. By default, all.
    cluster
        The address of a Dask scheduler whose workers see the same files, such as tcp://head:8786.
    """
    from wakeline.jobs.archive.job import Job
    from wakeline.jobs.archive.whole import paired, whole_outputs

    if not (paths or graph):
        raise InputError("name a recording or a folder, as in: wakeline analyze recording.flac")
    choices, options = choices or PassageOptions(), options or RunOptions()
    hydrophone = {"calibration": calibration, "full_scale_v": full_scale_v, "gain_db": gain_db, "depth_m": depth_m}
    analysis = choices.analysis(timezone=timezone, time_format=time_format, **hydrophone)
    analysis = replace(analysis, ais_logs=ais or (), ais_timezone=ais_timezone, ais_time_format=ais_time_format)
    # The picture of a recording with no passage shows what was rejected.
    analysis = replace(analysis, soundscape=soundscape, explain=explain or bool(plot))
    if plot:
        plot.mkdir(parents=True, exist_ok=True)
    with logging_errors(options, "analyze"), progress("Reading headers") as report:
        recorded, watched = bool(options.record), bool(plot or options.console or options.console_address)
        job = Job(
            paths,
            analysis,
            graph=graph,
            cores=cores,
            cluster=cluster,
            recorded=recorded,
            watched=watched,
            progress=report,
        )
    if done := job.files_done:
        say(f"{job.out}: {done} of the files are already in it")
    gc.freeze()  # what is loaded stays, so no search for garbage need go through it again
    more: dict[str, Any] = job.options | {"outputs": whole_outputs(job.graph) if plot else None}
    with (
        ExitStack() as bar,
        running(job.graph, options, progress=bar.enter_context(progress("Analysing")), **more) as run,
    ):
        output = job.results(run, lambda: run.stopped)
        if plot:
            from wakeline.jobs.plots import plotted

            output = plotted(paired(output), plot, () if done else paths, explain=explain)
        if choices.json:
            print_messages(output, json=True)
        else:
            messages = list(output)
            bar.close()
            count = _print_tables(messages)
            if job.sound_s and not run.stopped:
                sound = f"{clock_face(job.sound_s)} of {'new ' * bool(done)}sound"
                found = f"{count or 'No'} passage{'s' * (count > 1)} in" if job.finds_passages else "Read"
                print(f"{found} {sound}.")
        if run.stopped:
            say("Stopped before the end." + " The same command goes on from here." * bool(job.out))
    return 130 if run.stopped else run.exit_status


def _print_tables(messages: list[Message]) -> int:
    """Returns the number of passages."""
    print_messages((it for it in messages if not (isinstance(it, Record) and it.fields["type"] in _USUAL)), json=False)
    if rejected := [record for record in records(messages) if record["type"] == "rejected"]:
        names = ["Sensor", "Ch", "Start", "Length", "Line Hz"]
        rows = [[*(COLUMNS[name](record) for name in names), record["reason"]] for record in rejected]
        print_table([*names, "Reason"], rows, title="Heard, and rejected")
    return print_passages(records(messages), json=False)
