"""Labelled chips: a folder laid out as `{pan,ms}/CLASS/NAME`, and an optional table of attributes."""

import math
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from wakeline.formats.tables import Row, Table, open_table
from wakeline.nodes.imagery.chips import SOURCES, Chip, read_chip
from wakeline.nodes.imagery.files import SUFFIXES, find_images
from wakeline.pipeline.errors import InputError

Skip = Callable[[InputError], None]
"""Is told of each file or class that is left out. The work goes on unless it raises."""

MOST_ATTRIBUTES = 64
_NAME, _CLASS = ("name", "file", "filename", "chip", "image", "id"), ("class", "label")
_WORDS = {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0}


def refuse(error: InputError) -> None:
    """The `Skip` that leaves nothing out."""
    raise error


@dataclass(frozen=True)
class Example:
    """A chip of a known class. `source` is its folder's place in `SOURCES`."""

    path: Path
    label: str
    source: int
    chip: Chip


def read_labelled(folder: Path, skip: Skip = refuse) -> list[Example]:
    """The readable chips of each class that both sources show. A source's band count is that of most of its chips."""
    if not folder.is_dir():
        raise InputError("no such folder", place=folder)
    examples = [example for source in range(len(SOURCES)) for example in _read_source(folder, source, skip)]
    shown = {(example.label, example.source) for example in examples}
    for label, source in sorted(shown):
        if (label, 1 - source) not in shown:
            skip(InputError(f"class {label!r} is in {SOURCES[source]} only, and is left out", place=folder))
    examples = [example for example in examples if (example.label, 1 - example.source) in shown]
    if len({example.label for example in examples}) < 2:
        raise InputError("at least two classes must have chips in both pan and ms", place=folder)
    return examples


def _read_source(folder: Path, source: int, skip: Skip) -> list[Example]:
    name = SOURCES[source]
    root = next((path for path in sorted(folder.iterdir()) if path.name.lower() == name and path.is_dir()), None)
    if root is None:
        raise InputError(f"no folder {name!r}; lay the chips out as pan/CLASS/NAME and ms/CLASS/NAME", place=folder)
    examples = []
    for path in find_images(root):
        try:
            if path.parent == root:
                raise InputError(f"the chip has no class; move it to {name}/CLASS/", place=path)
            label = unicodedata.normalize("NFC", path.relative_to(root).parts[0])
            examples.append(Example(path, label, source, read_chip(path)))
        except InputError as error:
            skip(error)
    if not examples:
        raise InputError(f"{root}: no readable PNG, JPEG or TIFF chips in class folders")
    bands = Counter(example.chip.bands for example in examples).most_common(1)[0][0]
    if (bands > 1) != source:
        raise InputError(f"{root}: most chips have {bands} bands; pan chips need one, and ms chips three or four")
    # Colour chips of a grey scene have one band.
    for example in examples:
        if example.chip.bands not in (1, bands):
            skip(
                InputError(f"{example.path}: the chip has {example.chip.bands} bands, and most in {name} have {bands}")
            )
    return [example for example in examples if example.chip.bands in (1, bands)]


def read_attributes(path: Path, examples: list[Example], skip: Skip = refuse) -> tuple[list[str], NDArray[np.float32]]:
    """The attributes' names, and their values (examples, attributes): 0, 1, or NaN where the table does not say.

    A row names a ship's file, with or without its folders and extension, and holds for both of its chips.
    """
    by_name = defaultdict(list)
    for i, example in enumerate(examples):
        by_name[_key(example.path.name)].append(i)
    with open_table(path, _NAME) as table:
        name_column, class_column = table.column(_NAME), table.find(_CLASS)
        columns = [i for i, name in enumerate(table.names) if name and i not in (name_column, class_column)]
        if not 1 <= len(columns) <= MOST_ATTRIBUTES:
            raise InputError(f"{len(columns)} attribute columns; from 1 to {MOST_ATTRIBUTES} are needed", place=path)
        names = [table.names[table.column(table.names[i])] for i in columns]
        values = np.full((len(examples), len(columns)), np.nan, np.float32)
        for row in table:
            *folders, name = table.text(row, name_column).replace("\\", "/").split("/")
            label = folders[-1] if folders else "" if class_column is None else row.cells[class_column]
            named = [i for i in by_name.get(_key(name), []) if _key(label) in ("", _key(examples[i].label))]
            if not named:
                skip(table.error(row, name_column, f"there is no chip called {name!r}"))
                continue
            if len({examples[i].label for i in named}) > 1:
                raise table.error(row, name_column, f"several classes have a chip {name!r}; write it as CLASS/NAME")
            flags = np.array([_flag(table, row, column) for column in columns])
            if (np.abs(values[named] - flags) == 1).any():
                raise table.error(row, name_column, f"an earlier row gives {name!r} other attributes")
            values[named] = np.fmax(values[named], flags)
    for name, column in zip(names, values.T, strict=True):
        if not ((column == 0).any() and (column == 1).any()):
            raise InputError(
                f"{name!r} needs ships marked 1 and ships marked 0; an empty cell means unknown", place=path
            )
    return names, values


def _key(name: str) -> str:
    """A name in one spelling, without an image's extension."""
    name = unicodedata.normalize("NFC", name).casefold()
    return Path(name).stem if Path(name).suffix in SUFFIXES else name


def _flag(table: Table, row: Row, column: int) -> float:
    word = row.cells[column].casefold()
    with suppress(InputError):
        value = _WORDS[word] if word in _WORDS else table.number(row, column, missing=True)
        if value in (0, 1) or math.isnan(value):
            return value
    raise table.error(
        row, column, f"{row.cells[column][:40]!r} is not 0 or 1; remove any column that is not an attribute"
    )
