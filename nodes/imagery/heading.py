"""Where the ship lies in an image. Bow and stern are not told apart: later steps look at a ship both ways round."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import ConvexHull

# Data this many times longer than wide was already cut around a ship.
_CUT_ASPECT = 3.0
# A shape stouter than this is a ship together with its quay or its neighbours.
_SHIP_ASPECT = 2.0
# Finding a ship needs no more pixels along a side than this.
_SEARCH_PX = 160
# A chip has its ship in the middle, and what clings to the ship pulls the shape aside. These are shares of the shape's
# length: the first for one that runs out of the frame, as a wake or a quay does, or is as stout as two ships.
_SUSPECT_OFF_CENTRE, _OFF_CENTRE = 0.04, 0.1


class Box(NamedTuple):
    """A rectangle, in pixels from the image's top left corner. `angle` is in radians from x toward y."""

    x: float
    y: float
    length: float
    width: float
    angle: float
    clear: bool = True
    """False where it may hold a wake, a quay or another ship too, or no ship at all."""


def find_ship(pixels: NDArray[np.float32], valid: NDArray[np.bool_]) -> Box:
    """The box around the ship in `pixels` (rows, columns, bands).

    It is the outline of the data where that is long and narrow, else the shape that stands out from the water, else
    a band through the middle along the strongest edges.
    """
    footprint = smallest_box(valid)
    if footprint.length >= _CUT_ASPECT * footprint.width:
        return footprint
    step = math.ceil(max(valid.shape) / _SEARCH_PX)
    pixels = ndimage.uniform_filter(pixels, (step, step, 1))[step // 2 :: step, step // 2 :: step]
    valid = valid[step // 2 :: step, step // 2 :: step]
    if not valid.any():
        return footprint
    shape = _standing_out(pixels, valid)
    if shape.any():
        x, y, length, width, angle, _ = smallest_box(shape)
        if length >= _SHIP_ASPECT * width and length * step >= footprint.length / 8:
            off_centre = math.hypot(x * step - footprint.x, y * step - footprint.y) / (length * step)
            suspect = (shape & _rim(valid)).any() or length < _CUT_ASPECT * width
            clear = bool(off_centre <= (_SUSPECT_OFF_CENTRE if suspect else _OFF_CENTRE))
            return Box(x * step, y * step, length * step, width * step, angle, clear)
    angle = _edge_angle(pixels.mean(axis=2), valid)
    across = angle - footprint.angle
    length = 1 / max(abs(math.cos(across)) / footprint.length, abs(math.sin(across)) / footprint.width)
    ship_shaped = footprint.length >= _SHIP_ASPECT * footprint.width
    return Box(footprint.x, footprint.y, length, length / _CUT_ASPECT, angle, bool(ship_shaped))


def smallest_box(mask: NDArray[np.bool_]) -> Box:
    """The rectangle of least area around the True pixels. One of its sides lies along a side of their hull."""
    rows = np.flatnonzero(mask.any(axis=1))
    first, last = mask[rows].argmax(axis=1), mask.shape[1] - 1 - mask[rows, ::-1].argmax(axis=1)
    centres = np.concatenate([first, last]) + 0.5 + 1j * (np.tile(rows, 2) + 0.5)
    # Small squares in place of points give even one pixel a hull.
    points = (centres[:, None] + 0.05 * np.array([1 + 1j, 1 - 1j, -1 + 1j, -1 - 1j])).ravel()
    hull = points[ConvexHull(np.column_stack([points.real, points.imag])).vertices]
    angles = np.angle(hull - np.roll(hull, 1))
    turned = hull * np.exp(-1j * angles)[:, None]
    lengths, widths = np.ptp(turned.real, axis=1), np.ptp(turned.imag, axis=1)
    best = (lengths * widths).argmin()
    angle, length, width = angles[best], lengths[best], widths[best]
    corner = complex(turned[best].real.min(), turned[best].imag.min())
    centre = (corner + complex(length, width) / 2) * np.exp(1j * angle)
    if length < width:
        angle, length, width = angle + np.pi / 2, width, length
    # Pixel centres come close to a slanted edge, and stay half a pixel from one that follows the grid.
    margin = 0.9 if abs(math.sin(2 * angle)) < 1e-6 else 0.0
    return Box(centre.real, centre.imag, length + margin, width + margin, (angle + np.pi / 2) % np.pi - np.pi / 2)


def _standing_out(pixels: NDArray[np.float32], valid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """The connected shape near the middle that differs from the water, which is what most of the rim shows."""
    rim = _rim(valid)
    contrast = np.abs(pixels - np.median(pixels[rim], axis=0)).mean(axis=2) * valid
    contrast = ndimage.gaussian_filter(contrast, 0.7)
    apart = contrast > max(2.5 * np.median(contrast[rim]), 0.15 * np.percentile(contrast[valid], 99))
    shapes, count = ndimage.label(ndimage.binary_opening(ndimage.binary_fill_holes(apart), np.ones((2, 2), bool)))
    weights = np.bincount(shapes.ravel(), _centre_weight(valid.shape).ravel(), count + 2)
    return np.asarray(shapes == 1 + weights[1:].argmax())


def _rim(valid: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray(valid & ~ndimage.binary_erosion(valid, iterations=2))


def _edge_angle(grey: NDArray[np.float32], valid: NDArray[np.bool_]) -> float:
    """The direction of the edges near the middle, from the structure tensor at the scale of a hull's side."""
    scale = max(grey.shape) / 50
    slope = ndimage.gaussian_filter(grey, scale, order=(0, 1)) + 1j * ndimage.gaussian_filter(grey, scale, order=(1, 0))
    return float(np.angle(-(slope**2 * _centre_weight(grey.shape) * valid).sum()) / 2)


def _centre_weight(shape: tuple[int, ...]) -> NDArray[np.float64]:
    return np.outer(*(np.hanning(size + 2)[1:-1] for size in shape))
