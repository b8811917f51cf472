"""Chips: every image is brought to one size, heading and range before a network sees it."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image
import PIL.ImageFilter
from numpy.typing import NDArray
from scipy import ndimage

from wakeline.nodes.imagery.heading import Box, find_ship
from wakeline.nodes.imagery.images import Image, read_image
from wakeline.pipeline.errors import InputError

# Whole 14-pixel patches for a vision transformer, at the paper's length.
LENGTH_PX, WIDTH_PX = 224, 56
SOURCES = ("pan", "ms")
# Below this an image holds no ship's shape.
_FEWEST_PIXELS = 16
# Backbones take three bands, so the fourth makes up this much of each.
_FOURTH_BAND = 0.25
# In the image's own pixels. On validation chips it helped turned ones, and cost upright ones nothing.
_SOFTENING_PX = 0.375


@dataclass(frozen=True)
class Chip:
    """A ship lying along the rows, its bow to either side."""

    pixels: NDArray[np.uint8]
    """(`WIDTH_PX`, `LENGTH_PX`, 3), stretched from the 1st to the 99th percentile of the ship's own values."""
    valid: NDArray[np.bool_]
    """(`WIDTH_PX`, `LENGTH_PX`)."""
    bands: int
    """As in the image."""
    length_px: float
    """The ship's length in the image, which says how much detail there is."""
    clear: bool = True
    """Whether the ship was found apart from all else."""

    @property
    def source(self) -> int:
        """The place in `SOURCES` of the sensor."""
        return int(self.bands > 1)


def read_chip(path: Path) -> Chip:
    """The chip of the image at `path`."""
    return make_chip(read_image(path), str(path))


def make_chip(image: Image, place: str) -> Chip:
    """Find the ship, lay it along the rows and stretch its range. `place` names the image in errors."""
    if image.valid.sum() < _FEWEST_PIXELS:
        raise InputError(f"the image has under {_FEWEST_PIXELS} pixels of data", place=place)
    # No-data pixels take their nearest neighbour's value, so that theirs cannot bleed in as the image is resampled.
    pixels = image.pixels if image.valid.all() else image.pixels[_nearest(image.valid)]
    pixels = (pixels / max(abs(float(pixels.min())), abs(float(pixels.max())), 1e-30)).astype(np.float32)
    box = find_ship(pixels, image.valid)
    box = box._replace(width=max(box.width, box.length * WIDTH_PX / LENGTH_PX))
    inside = _cut(image.valid.astype(np.float32), box, 0) > 0.5
    strip = np.dstack([_cut(pixels[..., band], box, None) for band in range(pixels.shape[2])])
    if strip.shape[2] == 4:
        strip = (1 - _FOURTH_BAND) * strip[..., :3] + _FOURTH_BAND * strip[..., 3:]
    low, high = np.percentile(strip[inside], [1, 99]) if inside.any() else (0, 0)
    if high - low < 1e-5:
        raise InputError("the image is blank", place=place)
    # The jagged edge of a turned chip is no hole in it.
    valid = ndimage.maximum_filter(inside, 1 + 2 * min(math.ceil(LENGTH_PX / box.length), 4))
    strip = np.rint(np.clip((strip - low) / (high - low), 0, 1) * 255 * valid[..., None]).astype(np.uint8)
    return Chip(np.repeat(strip, 3 // strip.shape[2], axis=2), valid, pixels.shape[2], float(box.length), box.clear)


def softened(chip: Chip) -> NDArray[np.uint8]:
    """The pixels of `chip`, without the trace of a coarse image's grid, which would change with the heading."""
    if chip.length_px > 0.75 * LENGTH_PX:
        return chip.pixels
    blur = PIL.ImageFilter.GaussianBlur(_SOFTENING_PX * LENGTH_PX / chip.length_px)
    return np.asarray(PIL.Image.fromarray(chip.pixels).filter(blur))


def turn(image: Image, degrees: float) -> Image:
    """`image` turned anticlockwise, at its own resolution, in a frame that holds all of it."""

    def turned(plane: NDArray[Any]) -> NDArray[np.float32]:
        picture = PIL.Image.fromarray(plane.astype(np.float32))
        return np.asarray(picture.rotate(degrees, PIL.Image.Resampling.BILINEAR, expand=True))

    return Image(np.dstack([turned(band) for band in np.moveaxis(image.pixels, 2, 0)]), turned(image.valid) > 0.999)


def vary(chip: Chip, rng: np.random.Generator) -> Chip:
    """`chip` as another pass might have seen it: on another pixel grid, cut a little otherwise, in other light."""
    length = int(np.clip(round(chip.length_px), 16, LENGTH_PX))
    picture = PIL.Image.fromarray(chip.pixels)
    if rng.random() < 0.5:
        picture = _regridded(picture, length, rng)
    along = 1 + rng.uniform(-0.07, 0.07)
    x, y = LENGTH_PX * rng.uniform(0.475, 0.525), WIDTH_PX * rng.uniform(0.45, 0.55)
    box = Box(x, y, LENGTH_PX * along, WIDTH_PX * along * rng.uniform(0.9, 1.1), rng.uniform(-0.035, 0.035))
    levels = np.rint(255 * np.linspace(0, 1, 256) ** math.exp(rng.uniform(-0.35, 0.35))).astype(np.uint8)
    pixels = levels[_cut(np.asarray(picture), box, None)]
    return Chip(pixels, _cut(chip.valid.astype(np.float32), box, None) > 0.5, chip.bands, chip.length_px)


def _regridded(picture: PIL.Image.Image, length: int, rng: np.random.Generator) -> PIL.Image.Image:
    """`picture` after it was sampled, `length` pixels long, at a random heading, and turned back."""
    small = np.asarray(picture.resize((length, length // 4), PIL.Image.Resampling.LANCZOS))
    degrees = rng.uniform(0, 360)
    sampling = PIL.Image.Resampling.NEAREST if rng.random() < 0.5 else PIL.Image.Resampling.BILINEAR
    turned = PIL.Image.fromarray(np.pad(small, ((3, 3), (3, 3), (0, 0)), "edge")).rotate(degrees, sampling, expand=True)
    box = Box(turned.width / 2, turned.height / 2, length, length // 4, -math.radians(degrees))
    return PIL.Image.fromarray(_cut(np.asarray(turned), box, None))


def _cut(pixels: NDArray[Any], box: Box, beyond: float | None) -> NDArray[Any]:
    """`box` resampled to a chip's size. Outside the frame is the value `beyond` or, with None, the frame's edge."""
    pad = 16
    pads = [(pad, pad), (pad, pad), (0, 0)][: pixels.ndim]
    padded = np.pad(pixels, pads, "edge") if beyond is None else np.pad(pixels, pads, constant_values=beyond)
    # A ship longer than the chip is sampled finely and then averaged, so that it does not alias.
    fine = max(round(box.length / LENGTH_PX), 1)
    size = LENGTH_PX * fine, WIDTH_PX * fine
    heading = complex(math.cos(box.angle), math.sin(box.angle))
    right, down = heading * box.length / size[0], 1j * heading * box.width / size[1]
    origin = complex(box.x + pad, box.y + pad) - (right * size[0] + down * size[1]) / 2
    affine = right.real, down.real, origin.real, right.imag, down.imag, origin.imag
    cut = PIL.Image.fromarray(padded).transform(size, PIL.Image.Transform.AFFINE, affine, PIL.Image.Resampling.BICUBIC)
    return np.asarray(cut.reduce(fine))


def _nearest(valid: NDArray[np.bool_]) -> tuple[NDArray[np.int32], ...]:
    """For each pixel, the row and the column of the nearest one with data."""
    return tuple(ndimage.distance_transform_edt(~valid, return_distances=False, return_indices=True))
