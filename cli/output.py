"""How commands print: JSON lines or tables on standard output, progress and notices on standard error."""

import json
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

_CONTROLS = dict.fromkeys([*range(32), *range(127, 160)], "\N{REPLACEMENT CHARACTER}")


def print_json(records: Iterable[Mapping[str, Any]]) -> None:
    """One line a record, each as soon as it is known."""
    for record in records:
        print(json.dumps(record, allow_nan=False), flush=True)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], *, title: str | None = None) -> None:
    """A table for people. None shows as a dash, and no cell is read as markup."""
    from rich import box
    from rich.console import Console
    from rich.table import Table

    table = Table(title=title and plain(title), title_justify="left", box=box.SIMPLE_HEAD, pad_edge=False)
    for heading in headings:
        table.add_column(plain(heading), overflow="fold")
    for row in rows:
        table.add_row(*("-" if cell is None else plain(cell) for cell in row))
    # Into a file or a pipe, a row stays on one line.
    width = None if sys.stdout.isatty() else 1000
    Console(markup=False, emoji=False, highlight=False, width=width).print(table)


def say(text: object) -> None:
    """One line on standard error."""
    print(plain(text), file=sys.stderr, flush=True)


def plain(text: object) -> str:
    """`text` without control characters, which a terminal would obey, or bytes that it cannot show."""
    return str(text).translate(_CONTROLS).encode(errors="replace").decode()


@contextmanager
def progress(description: str) -> Iterator[Callable[[float, float], None]]:
    """A bar with the time left, where standard error is a terminal. Yields `report(done, total)`."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task(description, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)
