"""What a command is given by its shell, and what it writes to."""

import glob
import os
import sys
from collections.abc import Collection
from io import TextIOWrapper
from itertools import pairwise


def prepare_output() -> None:
    """No character fails to print. On Windows a pipe or a file gets UTF-8 as elsewhere, and not the local code page."""
    for stream, errors in ((sys.stdout, "replace"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, TextIOWrapper):
            if sys.platform == "win32" and not stream.isatty():
                stream.reconfigure(encoding=None if "PYTHONIOENCODING" in os.environ else "utf-8", newline="\n")
            stream.reconfigure(errors=errors)


def command_words(patterns: Collection[str] = ()) -> list[str]:
    """The command line. Windows' shells leave `*.wav` to the program, which spares what follows one of `patterns`."""
    words = []
    for before, word in pairwise(sys.argv):
        wild = sys.platform == "win32" and before not in patterns and ("*" in word or "?" in word)
        words += (wild and sorted(glob.glob(word.replace("[", "[[]")))) or [word]  # noqa: PTH207
    return words
