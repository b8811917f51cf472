"""`wakeline scan`."""

from collections import defaultdict
from pathlib import Path
from typing import Any

from wakeline.cli.output import print_json, print_table, progress, say
from wakeline.cli.passages import Signed, clock_face, moment
from wakeline.pipeline.errors import InputError

# A duty-cycled archive has a gap after every file.
LISTED = 20


def scan(
    *paths: Path,
    json: bool = False,
    files: bool = False,
    sensors: Path | None = None,
    timezone: Signed = None,
    time_format: str | None = None,
) -> int:
    """Show an archive's span, effort, gaps, overlaps and bad files, from the headers alone.

    Example: wakeline scan /data/deployment --timezone Europe/Oslo

    The exit status is 1 where some file could not be analysed.

    Parameters
    ----------
    paths
        Recordings, or folders of them.
    json
        Print JSON lines: one for each file, gap, sensor and notice.
    files
        List every file, with its start and where that was read.
    sensors
        A TOML file with each recorder's channels, time in the water and clock error.
    timezone
        The zone of the times in the files' names, such as Europe/Oslo or UTC-7. By default UTC.
    time_format
        How the names give the time, such as %d%m%y_%H%M%S, where no known recorder names its files so.
    """
    from wakeline.formats.sensors import gather_sensors
    from wakeline.jobs.archive.survey import survey

    if not paths:
        raise InputError("name a folder or a recording, as in: wakeline scan /data/deployment")
    known = gather_sensors(sensors, timezone=timezone, time_format=time_format)
    found: dict[str, list[dict[str, Any]]] = defaultdict(list)
    with progress("Reading headers") as report:
        for record in survey(paths, known, report):
            if json:
                print_json([record])
            if record["type"] == "notice" or not (json or (record["type"] == "file" and not files)):
                found[record["type"]].append(record)
    if found["file"]:
        _print_files(found["file"])
    if found["sensor"]:
        _print_sensors(found["sensor"])
    if gaps := found["gap"]:
        longest = sorted(
            sorted(gaps, key=lambda gap: -gap["duration_s"])[:LISTED], key=lambda gap: (gap["sensor"], gap["start"])
        )
        rows = [
            [it["sensor"], it["cause"], moment(it["start"]), _length(it["duration_s"]), Path(it["file"]).name]
            for it in longest
        ]
        title = "Breaks" if len(gaps) <= LISTED else f"The {LISTED} longest of {len(gaps)} breaks; --json lists all"
        print_table(["Sensor", "Kind", "Start", "Length", "Next file"], rows, title=title)
    for notice in found["notice"]:
        say(f"{notice['level']}: {notice['place']}: {notice['text']}")
    return int(any(notice["level"] == "error" for notice in found["notice"]))


def _print_files(files: list[dict[str, Any]]) -> None:
    rows = [
        [Path(it["file"]).name, it["start"], it["time_from"], it["duration_s"], it["rate_hz"], it["channels"]]
        for it in files
    ]
    print_table(["File", "Start", "From", "Seconds", "Hz", "Channels"], rows)


def _print_sensors(sensors: list[dict[str, Any]]) -> None:
    rows = []
    for it in sensors:
        span = [it[end] and moment(it[end]) for end in ("start", "end")]
        sound = [" ".join(map(str, it["rates_hz"])), len(it["channels"])]
        rows.append([it["sensor"], it["files"], *span, _length(it["effort_s"]), it["gaps"], it["overlaps"], *sound])
    print_table(["Sensor", "Files", "Start", "End", "Effort", "Gaps", "Overlaps", "Hz", "Channels"], rows)


def _length(seconds: float) -> str:
    return clock_face(seconds) if seconds >= 60 else f"{seconds:.3g} s"
