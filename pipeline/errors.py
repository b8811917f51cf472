"""Errors that are the user's to mend. They print as one line, with no traceback."""

import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path


class InputError(Exception):
    """Bad input or settings. It prints as `place: key: cause`, without the parts that it lacks.

    Args:
        cause: What is wrong, and how to correct it.
        place: The file, or the line of a file, where the fault lies.
        key: The path of the setting at fault, such as `("nodes", "tracker", "false_per_day")`.

    Example:
        >>> print(InputError("should be above 0", place="pier.toml", key=("pier", "reach_m")))
        pier.toml: pier.reach_m: should be above 0
    """

    def __init__(self, cause: str = "", *, place: object = "", key: Iterable[str] = ()) -> None:
        super().__init__(cause)
        self.cause, self.place, self.key = cause, str(place), tuple(key)

    def __str__(self) -> str:
        return ": ".join(part for part in (self.place, ".".join(self.key), self.cause) if part)


class NodeError(InputError):
    """A node raised, which ends the run. The text has its name and the cause; a note has the worker's traceback."""


@contextmanager
def naming(place: object) -> Iterator[None]:
    """Put `place` before the text of any `InputError`."""
    try:
        yield
    except InputError as error:
        places = f"{place}: {error.place}" if error.place else place
        raise InputError(error.cause, place=places, key=error.key) from error


def described(error: BaseException, module: str) -> str:
    """A fault in a node's code on one line: its kind, its text, and the last line of `module` on its way."""
    lines = [
        f" ({Path(frame.f_code.co_filename).name}, line {line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_globals.get("__name__") == module
    ]
    text = str(error).partition("\n\n")[0]
    return f"{type(error).__name__}: {text}{lines[-1] if lines else ''}"


def require(module: str, extra: str) -> None:
    """Raise, with the line that installs it, unless the optional `module` is there. Does not import it."""
    if find_spec(module) is None:
        raise InputError(f'{module} is not installed. Run: {sys.executable} -m pip install "wakeline[{extra}]"')
