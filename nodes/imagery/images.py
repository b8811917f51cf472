"""Image files, read with their full range and their no-data pixels marked."""

import io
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
        pixels, no_data, tolerance = _tiff(content, place) if content[:2] in (b"II", b"MM") else _plain(content, place)
    except InputError:
        raise
    except Exception as error:  # Decoders raise errors of every kind on damaged bytes.
        raise InputError("not a PNG, JPEG or TIFF image, or a damaged one", place=place) from error
    pixels = np.atleast_3d(pixels.astype(np.uint8) if pixels.dtype == bool else pixels)
    valid = np.isfinite(pixels).all(axis=2)
    if no_data is not None:
        with np.errstate(over="ignore"):
            valid &= (pixels != no_data).any(axis=2)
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


def _tiff(content: bytes, place: str) -> tuple[NDArray[Any], float | None, int]:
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
        return pixels.reshape(*pixels.shape[:2], -1), None if no_data is None else float(no_data), tolerance


def _plain(content: bytes, place: str) -> tuple[NDArray[Any], None, int]:
    try:
        with warnings.catch_warnings(action="ignore"):
            file = PIL.Image.open(io.BytesIO(content), formats=["PNG", "JPEG"])
    except PIL.Image.DecompressionBombError as error:
        raise InputError(f"the image has over {MOST_PIXELS:,} pixels; cut out one ship", place=place) from error
    _check_size(*file.size, place)
    if file.format != "PNG":
        return np.asarray(file.convert("RGB")), None, _JPEG_LEVELS
    file.verify()
    return imagecodecs.png_decode(content), None, 0  # Pillow would cut 16-bit colour to 8 bits.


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
