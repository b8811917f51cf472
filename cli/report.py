"""`wakeline report`."""

from pathlib import Path

from wakeline.cli.output import say


def report(
    store: Path,
    *,
    out: Path | None = None,
    title: str | None = None,
    timezone: str | None = None,
    since: str | None = None,
    until: str | None = None,
    sensor: str | None = None,
) -> None:
    """Write a result store as one HTML file, to send or to print.

    Example: wakeline report results --out june.html --since 2026-06-01 --until 2026-07-01

    Parameters
    ----------
    store
        The folder that --out named when the results were made.
    out
        The file to write. By default, report.html in the store's folder.
    title
        The heading, such as the station's name.
    timezone
        The zone of the report's days and hours, and of --since and --until, such as Europe/Oslo. UTC by default.
    since
        Leave out what began before this date or time. Any date leaves out undated recordings.
    until
        Leave out what began from this date or time on.
    sensor
        Report on this sensor alone.
    """
    from wakeline.cli.choice import chosen
    from wakeline.console.report import render
    from wakeline.formats.sheets import write_file
    from wakeline.formats.times import time_zone
    from wakeline.nodes.store import Store
    from wakeline.pipeline.errors import InputError

    zone = time_zone(timezone)
    out = out or store / "report.html"
    if out.suffix.lower() not in (".html", ".htm"):
        if out.is_file():
            raise InputError(f"{out}: this file is already there, and is no HTML file; choose another name")
        if out.suffix[1:].isalpha():
            raise InputError(f"{out}: the report is HTML, so end its name with .html. A browser can print it as PDF")
    with Store(store) as results:
        html = render(results, chosen(results, sensor, since, until, zone), zone=zone, title=title)
    write_file(out, [html.encode()])
    say(f"Wrote {out}")
