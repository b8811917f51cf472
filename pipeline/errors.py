"""Errors that are the user's to mend. They print as one line, with no traceback."""

from importlib.util import find_spec


class InputError(Exception):
    """Bad input or settings. The text names the place, the cause and, where there is one, the mend."""


class NodeError(InputError):
    """A node raised, which ends the run. The text has its name and the cause; a note has the worker's traceback."""


def require(module: str, extra: str) -> None:
    """Raise, with the line that installs it, unless the optional `module` is there. Does not import it."""
    if find_spec(module) is None:
        raise InputError(f'{module} is not installed. In the Wakeline folder, run: pip install ".[{extra}]"')
