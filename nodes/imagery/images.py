"""Image files, read with their full range and their no-data pixels marked."""

import io
import logging
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import PIL.Image
import tifffile
from numpy.typing import NDArray
from scipy import ndimage

from wakeline.nodes.imagery.files import read_bytes
from wakeline.pipeline.errors import InputError

# A 400 m ship at 0.15 m a pixel fits at any heading. Anything larger is a scene.
MOST_PIXELS = 4096 * 4096
# Cutting a chip takes memory as the square of the longer side, however narrow the image is.
LONGEST_PX = 16_384
# How far JPEG's ringing moves a flat fill beside an edge, in 8-bit levels.
_JPEG_LEVELS = 10
# One value on this much of the border is padding: noise keeps real water from being so flat.
_FILL_SHARE = 0.25
_GDAL_NODATA = 42113
# Writers round that tag to as few as six digits, as in -3.40282e+38.
_TAG_ROUNDING = 5e-6
_FULL_BYTE = 255
# An image, its mask, and a pair for each overview.
_MOST_PAGES = 32

# tifffile reports such a tag on standard error unless its log has a handler. What matters is raised, or handled here.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

Decoded = tuple[NDArray[Any], NDArray[np.bool_] | bool, int]
"""Pixels, where the file says that they are data, and how far lossy coding may have moved them."""


@dataclass(frozen=True)
class Image:
    """Pixels as the file holds them."""

    pixels: NDArray[Any]
    """(rows, columns, bands), in the file's own type and range."""
    valid: NDArray[np.bool_]
    """(rows, columns): False where there is no data."""


def read_image(path: Path) -> Image:
    """The PNG, JPEG or TIFF image at `path`."""
    return decode_image(read_bytes(path), str(path))


def decode_image(content: bytes, place: str) -> Image:
    """The image in a file's bytes. `place` names it in errors. Three equal bands, as viewers save grey, are one."""
    try:
        pixels, stated, tolerance = (_tiff if content[:2] in (b"II", b"MM") else _plain)(content, place)
    except InputError:
        raise
    except Exception as error:  # Decoders raise errors of every kind on damaged bytes.
        raise InputError("not a PNG, JPEG or TIFF image, or a damaged one", place=place) from error
    pixels = np.atleast_3d(pixels.astype(np.uint8) if pixels.dtype == bool else pixels)
    valid = np.asarray(np.isfinite(pixels).all(axis=2) & stated)
    if pixels.shape[2] in (2, 4) and _is_alpha(pixels[..., -1]):
        valid &= pixels[..., -1] == pixels[..., -1].max()
        pixels = pixels[..., :-1]
    if pixels.shape[2] not in (1, 3, 4):
        raise InputError(f"the image has {pixels.shape[2]} bands; one, three or four are needed", place=place)
    if valid.all():
        valid = _inside_padding(pixels, tolerance)
    if not valid.any():
        raise InputError("the image is blank", place=place)
    if pixels.shape[2] == 3 and (pixels == pixels[..., :1]).all(axis=2)[valid].all():
        pixels = pixels[..., :1]
    return Image(pixels, valid)


def _tiff(content: bytes, place: str) -> Decoded:
    with tifffile.TiffFile(io.BytesIO(content)) as file:
        series = file.series[0]
        page = series.keyframe
        _check_size(page.imagewidth, page.imagelength, place)
        bands = series.size // (page.imagewidth * page.imagelength)
        if bands > 4:
            raise InputError(f"the image has {bands} bands; one, three or four are needed", place=place)
        if series.dtype.kind not in "buif":
            raise InputError(f"the pixels are {series.dtype}; real numbers are needed", place=place)
        pixels = np.moveaxis(series.asarray(), (series.axes.index("Y"), series.axes.index("X")), (0, 1))
        no_data = page.tags.valueof(_GDAL_NODATA)
        if page.photometric == tifffile.PHOTOMETRIC.PALETTE and page.colormap is not None:
            # There the no-data value is a place in the palette, and no colour.
            palette = page.colormap.T.astype(np.float32)
            if no_data is not None:
                palette[np.arange(len(palette)) == float(no_data)] = np.nan
            pixels, no_data = palette[pixels], None
        tolerance = _JPEG_LEVELS * (page.compression == tifffile.COMPRESSION.JPEG)
        pixels = pixels.reshape(*pixels.shape[:2], -1)
        stated = np.ones(pixels.shape[:2], bool) if no_data is None else ~_holds_no_data(pixels, float(no_data))
        # GDAL writes a mask as a further page of the same size.
        for mask in file.pages[1:_MOST_PAGES]:
            if isinstance(mask, tifffile.TiffPage) and mask.is_mask and mask.shape == stated.shape:
                stated &= mask.asarray() != 0
        return pixels, stated, tolerance


def _holds_no_data(pixels: NDArray[Any], no_data: float) -> NDArray[np.bool_]:
    """Where any band has the no-data value."""
    if pixels.dtype.kind == "f":
        marked = np.isclose(pixels.astype(np.float64), no_data, rtol=_TAG_ROUNDING, atol=0)
    else:
        marked = pixels == no_data
    if no_data in (0, _FULL_BYTE):
        # Shadow and glare reach these values too. So they count in all bands at once, or in whole blocks of one.
        blocks = ndimage.binary_opening(marked & (marked.sum(axis=2, keepdims=True) == 1), np.ones((3, 3, 1), bool))
        return np.asarray(marked.all(axis=2) | blocks.any(axis=2))
    return np.asarray(marked.any(axis=2))


def _plain(content: bytes, place: str) -> Decoded:
    try:
        with warnings.catch_warnings(action="ignore"):
            file = PIL.Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"the image has over {MOST_PIXELS:,} pixels; cut out one ship", place=place) from error
    _check_size(*file.size, place)
    if file.format != "PNG":
        return np.asarray(file.convert("RGB")), True, _JPEG_LEVELS
    file.verify()
    return imagecodecs.png_decode(content), True, 0  # Pillow would cut 16-bit colour to 8 bits.


def _check_size(width: int, height: int, place: str) -> None:
    if width * height > MOST_PIXELS:
        raise InputError(f"{width} × {height} is over {MOST_PIXELS:,} pixels; cut out one ship", place=place)
    if max(width, height) > LONGEST_PX:
        raise InputError(f"{width} × {height} is over {LONGEST_PX:,} pixels long; cut out one ship", place=place)


def _is_alpha(band: NDArray[Any]) -> bool:
    """Whether a last band is a mask. Writers often mark near infrared as alpha, so its values decide."""
    opaque = (band == 255) | (band == 65535)
    return bool(2 * opaque.sum() >= np.count_nonzero(band))


def _inside_padding(pixels: NDArray[Any], tolerance: int) -> NDArray[np.bool_]:
    """Where an image with no stated mask has data: all but the flat fill that turning or padding left around it."""
    border = np.concatenate([pixels[0], pixels[-1], pixels[:, 0], pixels[:, -1]])
    values, counts = np.unique(border, axis=0, return_counts=True)
    if counts.max() < _FILL_SHARE * len(border):
        return np.ones(pixels.shape[:2], bool)
    fill = values[counts.argmax()].astype(np.float64)
    data = ((pixels < fill - tolerance) | (pixels > fill + tolerance)).any(axis=2)
    if tolerance:
        data = ndimage.binary_opening(data, np.ones((3, 3), bool))
    # A shadow of the fill's value is data, since it has data on both sides.
    return _between(data) | _between(data.T).T


def _between(mask: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """From each column's first True to its last."""
    return np.logical_and(np.logical_or.accumulate(mask), np.logical_or.accumulate(mask[::-1])[::-1])
