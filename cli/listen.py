"""`wakeline listen`."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from wakeline.cli.output import plain, print_json, say
from wakeline.cli.passages import COLUMNS, Fields, PassageOptions, Signed, records, vessel
from wakeline.cli.running import RunOptions, log, logging_errors, running
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.system.signals import on_stop

# Rows are printed as they come, so their widths cannot follow from their contents.
WIDTHS = {"Ch": 3, "State": 6, "Start": 21, "Length": 8, "Heard by": 24}
WIDTHS |= {"Line Hz": 8, "Shaft Hz": 9, "Blades": 7, "Level": 6, "AIS": 0}


def listen(
    source: Annotated[str, Parameter(allow_leading_hyphen=True)],
    /,
    *,
    rate: int | None = None,
    channels: int | None = None,
    format: Literal["u8", "s16le", "s16be", "s24le", "s24be", "s32le", "s32be", "f32le", "f32be"] | None = None,
    sensor: str | None = None,
    allow: list[str] | None = None,
    start: str | None = None,
    once: bool = False,
    timeout: float | None = None,
    files: str | None = None,
    timezone: Signed = None,
    time_format: str | None = None,
    ais: list[str] | None = None,
    clips_mb: float | None = None,
    soundscape: bool = False,
    choices: PassageOptions | None = None,
    options: RunOptions | None = None,
) -> int:
    """Find vessel passages in a live feed, until it ends or Ctrl-C drains it. A feed that fails is reconnected.

    Example: wakeline listen card: --out results --console

    Example: arecord -t raw -f S16_LE -r 48000 | wakeline listen - --rate 48000

    Parameters
    ----------
    source
        A dash for standard input, tcp://HOST:PORT (add ?listen to be called), udp://HOST:PORT, rtp://HOST:PORT,
        zmq://HOST:PORT, zmq+pull://HOST:PORT, an HLS, Icecast or RTSP address, card: or card:NAME, or a folder that a
        recorder fills.
    rate
        The sample rate of raw samples or of the sound card, in Hz.
    channels
        How many channels are interleaved. By default 1.
    format
        The type of raw samples. By default s16le.
    sensor
        The feed's name in the results.
    allow
        An address or network that may send. Needed to listen beyond loopback. May be repeated.
    start
        The time of the first sample, where the feed is a recording, such as 2024-05-01T12:00:00Z.
    once
        End when the sender closes, or when a folder's files are read.
    timeout
        How many seconds the feed may be silent before that is a gap.
    files
        In a folder, a pattern for the names to take.
    timezone
        In a folder, the zone of the times in the names. By default UTC.
    time_format
        In a folder, how the names give the time, such as %d%m%y_%H%M%S.
    ais
        A live AIS receiver, as tcp://HOST:PORT or udp://HOST:PORT, or a log. May be repeated.
    clips_mb
        With --out, the most disk that clips may take, in MB. By default 2000.
    soundscape
        With --out, also store each minute's spectrum in hybrid millidecade bands.
    """
    choices, options = choices or PassageOptions(), options or RunOptions()
    with _stop_is_no_error(), logging_errors(options, "listen"):
        from wakeline.formats.sensors import ANY
        from wakeline.jobs.live import live_graph

        # An address may be too long for a file's name, and the error that says so would repeat its password.
        if os.path.isfile(source):  # noqa: PTH113
            raise InputError(f"{source}: this is a file. `wakeline analyze` reads it, and `wakeline replay` paces it")
        receivers = [each for each in ais or () if "://" in each]
        if len(receivers) > 1:
            raise InputError("--ais: give one live receiver. A graph file can have more")
        feed = {
            **({"folder": Path(source)} if os.path.isdir(source) else {"source": source}),  # noqa: PTH112
            "rate_hz": rate,
            "channels": channels,
            "format": format,
            "sensor": sensor,
            "allow": allow,
            "start": start,
            "once": once,
            "timeout_s": timeout,
            "files": files,
            "timezone": timezone,
            "time_format": time_format,
        }
        analysis = replace(
            choices.analysis(),
            ais_logs=[Path(each) for each in ais or () if each not in receivers],
            ais_feed={"source": receivers[0], "allow": allow or []} if receivers else None,
            clips={} if clips_mb is None else {"disk_mb": clips_mb},
            soundscape=soundscape,
            updates=choices.updates or not choices.json,
        )
        try:
            graph = live_graph({key: value for key, value in feed.items() if value is not None}, analysis)
        except InputError as error:
            if error.key[:1] != ("feed",):
                raise
            raise InputError(error.cause, place=_option(error.key[1]) if error.key[1:] else "") from None
    name, entries = graph.nodes["audio"].settings.name, analysis.sensors.keys() - {ANY}  # type: ignore[attr-defined]
    if entries and name.casefold() not in map(str.casefold, entries):
        text = f"it has no table for this feed, {name}: give --sensor with one of {', '.join(sorted(entries))}"
        log(options, "warning", str(choices.sensors), text)
    with running(graph, options, out=choices.out) as run:
        if choices.json:
            print_json(records(run))
        else:
            _print_rows(records(run), updates=choices.updates)
    return run.exit_status


@contextmanager
def _stop_is_no_error() -> Iterator[None]:
    """A signal is how listening usually ends. Until the graph runs there is nothing to drain, so it ends at once."""
    with on_stop(lambda *_: sys.exit(0)):
        yield


def _option(setting: str) -> str:
    """The option that gives one of the feed's settings."""
    return "--" + setting.removesuffix("_hz").removesuffix("_s").replace("_", "-")


def _print_rows(found: Iterable[Fields], *, updates: bool) -> None:
    """A row for each passage as it ends, and a word on standard error as it begins."""

    def row(cells: Iterable[object]) -> None:
        padded = (
            str("-" if cell is None else cell).ljust(width) for cell, width in zip(cells, WIDTHS.values(), strict=True)
        )
        print(plain(" ".join(padded)), flush=True)

    under_way, ended, headed = set(), 0, False
    for record in found:
        if record["type"] == "unheard":
            print(plain(f"Within reach by AIS at {record['closest']}, and not heard: {vessel(record)}"), flush=True)
        if record["type"] != "passage":
            continue
        if record["state"] == "open" and not updates:
            if record["id"] not in under_way:
                under_way.add(record["id"])
                say(f"channel {record['channel']}: a passage is under way, since {COLUMNS['Start'](record)}")
            continue
        if not headed:
            headed = True
            say(f"Levels are in {record['level_unit']}. A value with ? is only the best candidate.")
            row(WIDTHS)
        under_way.discard(record["id"])
        ended += record["state"] == "ended"
        row(COLUMNS[name](record) for name in WIDTHS)
    print(f"{ended or 'No'} passage{'s' * (ended > 1)}.")
