"""How commands print: JSON lines or tables on standard output, progress and notices on standard error."""

import json
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import zip_longest
from typing import Any

from wakeline.pipeline.progress import Progress, quiet

_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], "\N{REPLACEMENT CHARACTER}")
_GAP = "   "
_JSON = json.JSONEncoder(allow_nan=False, check_circular=False)


def print_json(records: Iterable[Mapping[str, Any]], *, flush: bool = True) -> None:
    """One line a record, each as soon as it is known. Many that are all known already are quicker with no `flush`."""
    for record in records:
        print(_JSON.encode(record), flush=flush)
    sys.stdout.flush()


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None) -> None:
    """A table for people. None shows as a dash. A row stays on one line, unless the terminal is too narrow for it."""
    from rich.cells import cell_len

    head, *body = (["-" if cell is None else plain(cell) for cell in row] for row in (headings, *rows))
    widths = [max(map(cell_len, column)) for column in zip_longest(head, *body, fillvalue="")]
    width = sum(widths) + len(_GAP) * (len(widths) - 1)
    if title:
        print(plain(title))
    if sys.stdout.isatty() and width >= shutil.get_terminal_size().columns:
        _print_folded(head, body)
        return

    # Rich takes twenty times as long, which tells on a row for each of a night's radar frames.
    def line(row: list[str]) -> str:
        padded = (cell + " " * (room - cell_len(cell)) for cell, room in zip(row, widths, strict=False))
        return f" {_GAP.join(padded)}".rstrip()

    print("", line(head), f" {'─' * width}", *map(line, body), "", sep="\n", flush=True)


def _print_folded(head: list[str], body: list[list[str]]) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table

    table = Table(*(Column(heading, overflow="fold") for heading in head), box=box.SIMPLE_HEAD, pad_edge=False)
    for row in body:
        table.add_row(*row)
    Console(markup=False, emoji=False, highlight=False).print(table)


def say(text: object) -> None:
    """One line on standard error."""
    print(plain(text), file=sys.stderr, flush=True)


def plain(text: object) -> str:
    """`text` without control characters, which a terminal would obey, or bytes that it cannot show."""
    return str(text).translate(_CONTROLS).encode(errors="replace").decode()


@contextmanager
def progress(description: str) -> Iterator[Progress]:
    """A bar with the time left, where standard error is a terminal. Yields `report(done, total)`."""
    if not sys.stderr.isatty():
        yield quiet
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress as Bar

    # What is printed meanwhile passes through this console, which must not break a line of JSON or a path.
    console = Console(stderr=True, soft_wrap=True)
    with Bar(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(escape(plain(description)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
