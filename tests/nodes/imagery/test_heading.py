import io

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from wakeline.nodes.imagery.chips import make_chip
from wakeline.nodes.imagery.heading import find_ship, smallest_box
from wakeline.nodes.imagery.images import decode_image
from wakeline.replay.ships import draw_ship, photograph

SHIP = draw_ship({"hatches", "helipad"}, np.random.default_rng(0))


def likeness(one, other):
    """The correlation of two chips, with the bow to whichever side fits."""
    first, second = one.pixels.mean(axis=2), other.pixels.mean(axis=2)
    return max(np.corrcoef(first.ravel(), view.ravel())[0, 1] for view in (second, second[::-1, ::-1]))


def saved(picture, kind="PNG"):
    file = io.BytesIO()
    picture.save(file, kind, quality=95)
    return make_chip(decode_image(file.getvalue(), "chip"), "chip")


def test_an_upright_chip_is_its_own_box():
    assert smallest_box(np.ones((14, 56), bool))[:5] == pytest.approx((28, 7, 56, 14, 0))


@given(st.floats(0, 360), st.sampled_from(["pan", "ms"]), st.sampled_from(["black", "white"]))
def test_a_turned_chip_is_laid_straight_again(degrees, source, fill):
    picture = PIL.Image.fromarray(photograph(SHIP, source, np.random.default_rng(1)))
    turned = picture.rotate(degrees, PIL.Image.Resampling.BILINEAR, expand=True, fillcolor=fill)
    assert likeness(saved(picture), saved(turned)) > 0.9


def test_a_turned_jpeg_is_laid_straight_again():
    picture = PIL.Image.fromarray(photograph(SHIP, "pan", np.random.default_rng(1)))
    assert likeness(saved(picture), saved(picture.rotate(57, PIL.Image.Resampling.BILINEAR, expand=True), "JPEG")) > 0.9


@pytest.mark.parametrize("heading_deg", [0, 33, 90, 141, 250])
@pytest.mark.parametrize("source", ["pan", "ms"])
def test_a_ship_in_open_water_is_found_at_any_heading(chip_of, source, heading_deg):
    rng = np.random.default_rng(2)
    assert likeness(chip_of(SHIP, source, rng), chip_of(SHIP, source, rng, heading_deg)) > 0.8


def test_a_large_image_gives_the_chip_of_a_small_one():
    picture = PIL.Image.fromarray(photograph(SHIP, "pan", np.random.default_rng(1), 60))
    assert likeness(saved(picture), saved(picture.resize((1100, 1100), PIL.Image.Resampling.BICUBIC))) > 0.9


def test_with_no_open_water_the_heading_is_that_of_the_edges():
    rows, columns = np.indices((120, 120))
    stripes = np.sin((rows * np.cos(0.5) - columns * np.sin(0.5)) / 4).astype(np.float32)[..., None]
    assert find_ship(stripes, np.ones((120, 120), bool)).angle == pytest.approx(0.5, abs=0.03)
