"""A passage's waterfall as a small PNG with its axes. It is drawn on the way to the store, so it has to be quick."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

WIDTH, HEIGHT = 800, 300
LEFT, TOP, RIGHT, BOTTOM = 52, 8, 24, 20
# The full scale of colour, in the waterfall's quarters of a dB.
BRIGHTEST = 4 * 15
# Dark blue through teal to yellow, rising in lightness.
RAMP = ((8, 12, 48), (30, 80, 140), (40, 170, 150), (250, 235, 80))
INK, PAPER = 254, 255


def _ticks(span: float) -> list[float]:
    """Up to eight round numbers from 0 to `span`."""
    decade = 10.0 ** np.floor(np.log10(span / 7))
    step = next(factor * decade for factor in (1, 2, 5, 10) if span / (factor * decade) < 8)
    return [number * step for number in range(int(span / step) + 1)]


def waterfall_png(waterfall: NDArray[np.uint8], top_hz: float, duration_s: float) -> bytes:
    """`waterfall` is (rows, columns): time runs down from the passage's start, and frequency across to `top_hz`."""
    # The greatest of the columns under each pixel, since a line is one column wide.
    columns = np.maximum.reduceat(waterfall, np.arange(WIDTH) * waterfall.shape[1] // WIDTH, axis=1)
    pixels = np.full((TOP + HEIGHT + BOTTOM, LEFT + WIDTH + RIGHT), PAPER, np.uint8)
    pixels[TOP:-BOTTOM, LEFT:-RIGHT] = np.minimum(columns, BRIGHTEST)[np.arange(HEIGHT) * len(waterfall) // HEIGHT]
    palette = np.zeros((256, 3), np.uint8)
    for colour, stops in enumerate(zip(*RAMP, strict=True)):
        palette[: BRIGHTEST + 1, colour] = np.interp(range(BRIGHTEST + 1), np.linspace(0, BRIGHTEST, len(RAMP)), stops)
    palette[PAPER] = 255
    image = Image.fromarray(pixels)
    image.putpalette(palette.tobytes())
    draw = ImageDraw.Draw(image)
    for hz in _ticks(top_hz):
        x = LEFT + hz / top_hz * (WIDTH - 1)
        draw.line([(x, TOP + HEIGHT), (x, TOP + HEIGHT + 3)], INK)
        draw.text((x, TOP + HEIGHT + 5), f"{hz:g} Hz", INK, anchor="ma")
    for seconds in _ticks(duration_s):
        y = TOP + seconds / duration_s * (HEIGHT - 1)
        draw.line([(LEFT - 4, y), (LEFT - 1, y)], INK)
        draw.text((LEFT - 7, y), f"{seconds:g} s", INK, anchor="rm")
    png = io.BytesIO()
    image.save(png, "PNG", compress_level=1)
    return png.getvalue()
