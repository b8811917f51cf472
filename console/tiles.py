"""The server of map tiles that the user names. Without one, the chart asks no other server for anything."""

import os
import re
from typing import NamedTuple

from wakeline.pipeline.errors import InputError

TILES_VARIABLE = "WAKELINE_TILES"


class Tiles(NamedTuple):
    """An address with `{z}`, `{x}` and `{y}` in it."""

    template: str
    origin: str
    """Its scheme, host and port, from which alone the page may load pictures."""


def named_tiles() -> Tiles | None:
    """From the environment, and not from the store, since a store may come from someone else."""
    if not (template := os.environ.get(TILES_VARIABLE)):
        return None
    found = re.fullmatch(r"(https?://[a-zA-Z\d.-]+(?::\d+)?)/[^\s{}]*(?:\{(?:z|x|-?y)\}[^\s{}]*){3}", template)
    if not found:
        raise InputError("should be an address such as http://localhost:8081/{z}/{x}/{y}.png", place=TILES_VARIABLE)
    return Tiles(template, found[1])
