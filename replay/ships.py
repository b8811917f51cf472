"""Drawn ships whose attributes are known, as a panchromatic and a multispectral sensor see them from above."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import PIL.Image
import PIL.ImageDraw
from numpy.typing import NDArray

from wakeline.formats.sheets import write_csv

# What lies amidships decides the class. A ship has at most one of these.
CLASSES = {"cargo": None, "container": "containers", "bulk": "hatches", "tanker": "pipes", "warship": "turrets"}
# Any ship may have any of these.
FITTINGS = ("helipad", "crane", "round_bow")
ATTRIBUTES = (*(load for load in CLASSES.values() if load), *FITTINGS)
# A hull is drawn on this canvas, at twice the panchromatic resolution.
_LENGTH, _WIDTH = 448, 112
# The paper's sensors: 1 m panchromatic and 4 m multispectral pixels.
_COARSER = 4

Colour = tuple[int, ...]


def random_attributes(label: str, rng: np.random.Generator) -> set[str]:
    """The attributes of some ship of the class `label`."""
    return {name for name in ATTRIBUTES if name == CLASSES[label] or (name in FITTINGS and rng.random() < 0.5)}


def draw_ship(attributes: Collection[str], rng: np.random.Generator) -> PIL.Image.Image:
    """A ship with its bow to the right, on a transparent ground. Paint, beam and layout vary, whatever its class."""
    ship = PIL.Image.new("RGBA", (_LENGTH, _WIDTH))
    pen = PIL.ImageDraw.Draw(ship)
    middle, half = _WIDTH / 2, rng.uniform(36, 44)
    deck = _paint(rng, 115, 150, 25)
    light, dark = _paint(rng, 225, 245, 8), _paint(rng, 30, 50, 8)
    if "round_bow" in attributes:
        pen.rounded_rectangle(
            (6, middle - half, 442, middle + half), half - 1, deck, corners=(False, True, True, False)
        )
    else:
        pen.polygon(
            [(6, middle - half), (350, middle - half), (444, middle), (350, middle + half), (6, middle + half)], deck
        )
    bridge = rng.uniform(84, 96)
    pen.rectangle((bridge, middle - half + 4, bridge + 22, middle + half - 4), light)
    if "helipad" in attributes:
        x = rng.uniform(40, 48)
        pen.ellipse((x - 30, middle - 30, x + 30, middle + 30), dark, light, 8)
    if "crane" in attributes:
        x = rng.uniform(312, 326)
        pen.line((x - 18, middle - half - 8, x + 18, middle + half + 8), dark, 22)
        pen.line((x - 18, middle - half - 8, x + 18, middle + half + 8), light, 8)
    _draw_load(pen, attributes, rng.uniform(128, 140), half - 8, light, dark, rng)
    return ship


def _draw_load(
    pen: PIL.ImageDraw.ImageDraw,
    attributes: Collection[str],
    start: float,
    half: float,
    light: Colour,
    dark: Colour,
    rng: np.random.Generator,
) -> None:
    middle = _WIDTH / 2
    if "containers" in attributes:
        for bay, row in np.ndindex(7, 4):
            x, y = start + 21 * bay, middle - half + row * half / 2
            paint = _paint(rng, 170, 220, 45) if (bay + row) % 2 else _paint(rng, 50, 90, 45)
            pen.rectangle((x, y, x + 19, y + half / 2 - 1), paint)
    if "hatches" in attributes:
        for x in start + 52 * np.arange(3):
            pen.rectangle((x, middle - half + 4, x + 36, middle + half - 4), dark)
    if "pipes" in attributes:
        for y in middle - 14, middle + 14:
            pen.line((start, y, start + 146, y), light, 9)
    if "turrets" in attributes:
        for x in start + 16, start + 92:
            pen.line((x, middle, x + 50, middle), dark, 8)
            pen.ellipse((x - 17, middle - 17, x + 17, middle + 17), light)


def photograph(
    ship: PIL.Image.Image, source: str, rng: np.random.Generator, heading_deg: float | None = None
) -> NDArray[np.uint8]:
    """One sensor's image of a drawn ship, in its own light and noise: grey for `pan`, coarse colour for `ms`.

    With no heading the image is cut close around the ship. With one it is a square of open water.
    """
    if heading_deg is not None:
        square = PIL.Image.new("RGBA", (_LENGTH + 64, _LENGTH + 64))
        square.paste(ship, (32, (square.height - _WIDTH) // 2))
        ship = square.rotate(90 - heading_deg, PIL.Image.Resampling.BILINEAR)
    water = tuple(int(level) for level in np.array([25, 50, 65]) * rng.uniform(0.7, 1.2))
    scene = PIL.Image.alpha_composite(PIL.Image.new("RGBA", ship.size, water), ship)
    scene = scene.convert("L").reduce(2) if source == "pan" else scene.convert("RGB").reduce(2 * _COARSER)
    pixels = np.asarray(scene) * rng.uniform(0.7, 1.0)
    return np.asarray(np.clip(pixels + rng.normal(0, 3, pixels.shape), 0, 255), np.uint8)


def write_ships(folder: Path, each: int, seed: int = 0) -> None:
    """Write `each` ships a class as `folder/{pan,ms}/CLASS/NAME.png`, and their `attributes.csv`."""
    rng = np.random.default_rng(seed)
    rows = []
    for label in CLASSES:
        for number in range(each):
            name, attributes = f"{label}_{number:03}", random_attributes(label, rng)
            ship = draw_ship(attributes, rng)
            for source in "pan", "ms":
                (folder / source / label).mkdir(parents=True, exist_ok=True)
                PIL.Image.fromarray(photograph(ship, source, rng)).save(folder / source / label / f"{name}.png")
            rows.append([name, *(int(attribute in attributes) for attribute in ATTRIBUTES)])
    write_csv(folder / "attributes.csv", ["name", *ATTRIBUTES], rows)


def differing_pair(attribute: str, rng: np.random.Generator) -> tuple[PIL.Image.Image, PIL.Image.Image]:
    """Two separately drawn ships, in either order, whose attributes are the same but for `attribute`."""
    others = random_attributes(rng.choice(list(CLASSES)) if attribute in FITTINGS else "cargo", rng)
    ships = draw_ship(others | {attribute}, rng), draw_ship(others - {attribute}, rng)
    return ships if rng.random() < 0.5 else (ships[1], ships[0])


def _paint(rng: np.random.Generator, darkest: int, lightest: int, tint: int) -> Colour:
    return tuple(int(level) for level in np.clip(rng.uniform(darkest, lightest) + rng.uniform(-tint, tint, 3), 0, 255))
