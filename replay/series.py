"""The files of one recording: `night.mcap`, then `night.0002.mcap`. Other recordings may have such names too."""

import re
from pathlib import Path

from wakeline.pipeline.errors import InputError
from wakeline.replay.recording import Part


def numbered(base: Path, number: int) -> Path:
    """The name of a recording's file."""
    return base.with_name(f"{base.stem}.{number:04}{base.suffix}") if number > 1 else base


def models_folder(base: Path) -> str:
    """The name of the folder, beside a recording, that keeps its models."""
    return f"{base.stem}.models"


def series(base: Path, *, certain: bool = False) -> dict[int, Path]:
    """The files that there are of the recording `base`, by number, in order.

    One that cannot be read is among them, so that whoever reads it says what is wrong, unless they must be `certain`.
    """
    pattern = re.compile(rf"{re.escape(base.stem)}(?:\.(\d{{4,9}}))?{re.escape(base.suffix)}")
    paths = base.parent.iterdir() if base.parent.is_dir() else ()
    numbers = ((int(found[1] or 1), path) for path in paths if (found := pattern.fullmatch(path.name)))
    named = {number: path for number, path in sorted(numbers) if path == numbered(base, number)}
    members: dict[int, Path] = {}
    for number, path in named.items():
        try:
            facts = Part.open(path).facts
        except (InputError, OSError):
            belongs = not certain
        else:
            if "number" in facts or number == 1:
                belongs = facts.get("number", 1) == number or (number == 1 and not certain)
            else:
                # The first release wrote no number. Such a file must stand in a row, and not be a recording by itself.
                in_a_row = number - 1 in members or (facts["follows"] is not None and number + 1 in named)
                belongs = in_a_row and facts["models_folder"] != models_folder(path)
        if belongs:
            members[number] = path
    return members
