"""`wakeline track`."""

from pathlib import Path
from typing import Any

from wakeline.cli.output import print_json, print_table, progress, say
from wakeline.cli.passages import Signed
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.messages import Notice, Record


def track(
    *paths: Path,
    sensors: Path | None = None,
    position: Signed = None,
    timezone: Signed = None,
    geojson: Path | None = None,
    json: bool = False,
) -> int:
    """Follow vessels in radar plots, bearings, or NMEA logs of ARPA targets and AIS.

    Example: wakeline track plots.csv --sensors sensors.toml --geojson tracks.geojson

    Parameters
    ----------
    paths
        Tables of plots and NMEA logs, which are followed together.
    sensors
        A TOML file with each sensor's range_sd_m, bearing_sd_deg, reach_m and position.
    position
        The radar's latitude and longitude, such as 54.51,10.25, where the files do not give them.
    timezone
        The zone of the files' times, where they name none. By default UTC.
    geojson
        Write each track's line to this file.
    json
        Print a JSON line for each track at each whole second.
    """
    from wakeline.formats.geojson import write_features
    from wakeline.formats.sensors import gather_sensors
    from wakeline.jobs.tracking import Voyage, tracking_graph
    from wakeline.pipeline.run import Run

    if not paths:
        raise InputError("name a table of plots or an NMEA log, as in: wakeline track plots.csv")
    known = gather_sensors(sensors, position=position.split(",") if position else None)
    voyages: dict[str, Voyage] = {}
    with (
        progress("Tracking") as report,
        Run(tracking_graph(paths, known, timezone), direct=True, progress=report) as run,
    ):
        for message in run:
            if isinstance(message, Notice):
                say(f"{message.level}: {message.place}: {message.text}")
            elif isinstance(message, Record):
                fields = message.fields
                voyages.setdefault(fields["track"], Voyage(fields, fields)).add(fields)
                if json:
                    print_json([fields])
    if geojson:
        write_features(geojson, (voyage.feature() for voyage in voyages.values()))
    if not json:
        _print([voyage.summary() for voyage in voyages.values()])
    return run.exit_status


def _print(tracks: list[dict[str, Any]]) -> None:
    if not tracks:
        print("No vessel under way was found.")
        return
    rows = [
        (
            one["track"],
            str(one["start"]).replace("T", " ").removesuffix(".000Z"),
            f"{one['duration_s']} s",
            one["mean_speed_kn"],
            f"{one['course_deg']:.0f}°",
            one["name"] or one["mmsi"] or ("no AIS" if one["dark"] else None),
        )
        for one in tracks
    ]
    print_table(("Track", "Start (UTC)", "Length", "Knots", "Last course", "Vessel"), rows)
