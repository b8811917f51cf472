import io
import subprocess
import sys

import imagecodecs
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st

from wakeline.nodes.imagery.chips import make_chip, read_chip
from wakeline.nodes.imagery.files import find_images
from wakeline.nodes.imagery.images import decode_image, read_image
from wakeline.pipeline.errors import InputError


def noise(bands, top=2047, dtype=np.uint16, shape=(14, 56)):
    return np.random.default_rng(bands).integers(1, top, (*shape, bands)).astype(dtype)


def tiff(pixels, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, pixels.squeeze(), **options)
    return file.getvalue()


def png(pixels):
    return bytes(imagecodecs.png_encode(np.ascontiguousarray(pixels.squeeze())))


@pytest.mark.parametrize("bands", [1, 3, 4])
@pytest.mark.parametrize(("top", "dtype"), [(250, np.uint8), (2047, np.uint16)])
@pytest.mark.parametrize("encode", [png, tiff, lambda pixels: tiff(pixels, compression="lzw")])
def test_every_value_of_every_band_is_read(bands, top, dtype, encode):
    pixels = noise(bands, top, dtype)
    image = decode_image(encode(pixels), "chip")
    assert image.pixels.dtype == dtype
    np.testing.assert_array_equal(image.pixels, pixels)
    assert image.valid.all()


def test_bands_stored_one_after_another_are_read_alike():
    pixels = noise(4)
    content = tiff(np.moveaxis(pixels, 2, 0), photometric="minisblack", planarconfig="separate")
    np.testing.assert_array_equal(decode_image(content, "chip").pixels, pixels)


def test_grey_saved_as_colour_is_one_band():
    file = io.BytesIO()
    PIL.Image.fromarray(noise(1, 250, np.uint8).repeat(3, axis=2)).save(file, "JPEG")
    assert decode_image(file.getvalue(), "chip").pixels.shape == (14, 56, 1)


def test_gain_and_offset_do_not_change_the_chip():
    pixels = noise(3, 250)
    plain, scaled = (make_chip(decode_image(tiff(each), "chip"), "chip") for each in (pixels, 200 * pixels + 3000))
    assert np.abs(plain.pixels.astype(int) - scaled.pixels).max() <= 1


def test_no_data_is_ignored_however_it_is_marked_and_whatever_it_holds():
    pixels, hole = noise(3, 250, np.uint8), np.zeros((14, 56, 1), bool)
    hole[2:12, 20:36] = True
    contents = [
        png(np.dstack([pixels, np.where(hole, 0, 255).astype(np.uint8)])),
        tiff(np.where(hole, 65535, pixels.astype(np.uint16)), extratags=[(42113, "s", 0, "65535")]),
        tiff(np.where(hole, -9999, pixels.astype(np.int16)), photometric="rgb", extratags=[(42113, "s", 0, "-9999")]),
        tiff(np.where(hole, np.nan, pixels).astype(np.float32), photometric="rgb"),
    ]
    images = [decode_image(content, "chip") for content in contents]
    chips = [make_chip(image, "chip") for image in images]
    for image, chip in zip(images, chips, strict=True):
        np.testing.assert_array_equal(image.valid, ~hole[..., 0])
        np.testing.assert_array_equal(chip.pixels, chips[0].pixels)
    assert not chips[0].valid[28, 112]


def test_a_palette_s_no_data_value_is_a_place_in_it():
    places, colours = noise(1, 250, np.uint8), np.random.default_rng(0).integers(0, 65536, (3, 256), np.uint16)
    places[2:12, 20:36] = 255
    content = tiff(places, photometric="palette", colormap=colours, extratags=[(42113, "s", 0, "255")])
    image = decode_image(content, "chip")
    np.testing.assert_array_equal(image.valid, places[..., 0] != 255)
    np.testing.assert_array_equal(image.pixels[0], colours.T[places[0, :, 0]])


def test_padding_is_no_data_and_a_black_shadow_is_not():
    pixels = noise(1, 250, np.uint8)
    pixels[4:9, 10:20] = 0
    valid = decode_image(png(np.pad(pixels, ((21, 21), (3, 3), (0, 0)))), "chip").valid
    np.testing.assert_array_equal(valid, np.pad(np.ones((14, 56), bool), ((21, 21), (3, 3))))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"not a picture", "not a PNG, JPEG or TIFF"),
        (png(noise(3))[:900], "damaged"),
        (tiff(noise(5), photometric="minisblack", planarconfig="contig"), "5 bands"),
        (png(noise(2)), "2 bands"),
        (tiff(noise(1).astype(np.complex64)), "real numbers"),
        (png(np.zeros((20, 20), np.uint8)), "blank"),
        (png(noise(1, shape=(3, 3))), "under 16 pixels"),
        (png(np.zeros((4100, 4100), np.uint8)), "4100 × 4100 is over"),
        (png(noise(1, shape=(2, 100_000))), "over 16,384 pixels long"),
        (tiff(np.zeros((4100, 4100), np.uint8), compression="zlib"), "4100 × 4100 is over"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_image_is_named_with_its_cause(content, cause):
    with pytest.raises(InputError, match=f"^chip: .*{cause}"):
        make_chip(decode_image(content, "chip"), "chip")


@given(st.integers(5, 400), st.integers(5, 400), st.sampled_from([1, 3, 4]))
def test_any_size_gives_a_chip(rows, columns, bands):
    chip = make_chip(decode_image(tiff(noise(bands, shape=(rows, columns))), "chip"), "chip")
    assert (chip.pixels.shape, chip.bands) == ((56, 224, 3), bands)


def test_images_are_found_in_any_case_and_depth_and_hidden_ones_are_not(tmp_path):
    for name in "a.PNG", "deep/b.tif", "._a.PNG", ".trash/c.png", "notes.txt":
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "deep/loop").symlink_to(tmp_path)
    (tmp_path / "current").symlink_to(tmp_path / "deep")
    assert find_images(tmp_path) == [tmp_path / "a.PNG", tmp_path / "deep/b.tif"]


@pytest.mark.realdata
def test_the_real_16_bit_pair_keeps_its_range_and_gives_one_view_of_the_ship(real_data):
    paths = real_data / "geotiff/ship_pan_uint16.tif", real_data / "geotiff/ship_ms_uint16.tif"
    for path in paths:
        image = read_image(path)
        np.testing.assert_array_equal(image.pixels.squeeze(), tifffile.imread(path))
        assert image.pixels.max() > 1800
        assert image.valid.all()
    pan, ms = map(read_chip, paths)
    assert (pan.bands, ms.bands) == (1, 4)
    assert np.corrcoef(pan.pixels.mean(axis=2).ravel(), ms.pixels.mean(axis=2).ravel())[0, 1] > 0.6


def masked(pixels, hole):
    file = io.BytesIO()
    with tifffile.TiffWriter(file) as writer:
        writer.write(pixels, metadata=None)
        writer.write(~hole, subfiletype=4, photometric="mask", metadata=None)
    return file.getvalue()


def tagged(value, text, dtype, bands=slice(None)):
    def encode(pixels, hole):
        pixels = pixels.astype(dtype)
        pixels[hole, bands] = value
        return tiff(pixels, photometric="rgb", extratags=[(42113, "s", 0, text)])

    return encode


@pytest.mark.parametrize(
    "encode",
    [
        masked,
        tagged(-9999, "-9999", np.int16, bands=1),
        tagged(0, "0", np.uint16, bands=2),
        tagged(np.finfo(np.float32).min, "-3.40282e+38", np.float32),
        tagged(np.finfo(np.float32).min, "-3.4028235e+38", np.float32),
    ],
)
def test_a_mask_one_band_and_a_rounded_tag_all_mark_no_data(encode):
    hole = np.zeros((14, 56), bool)
    hole[2:12, 20:36] = True
    np.testing.assert_array_equal(decode_image(encode(noise(3, 250, np.uint8), hole), "chip").valid, ~hole)


def test_a_dark_pixel_that_reaches_zero_in_one_band_is_data():
    hole = np.eye(14, 56, dtype=bool)
    assert decode_image(tagged(0, "0", np.uint8, bands=0)(noise(3, 250), hole), "chip").valid.all()


def test_a_tag_that_tifffile_cannot_parse_prints_nothing(tmp_path):
    content = tagged(0, "-3.4028235e+38", np.float32)(noise(3), np.zeros((14, 56), bool))
    reader = "import sys, wakeline.nodes.imagery.images as images; images.decode_image(sys.stdin.buffer.read(), '')"
    assert subprocess.run([sys.executable, "-c", reader], input=content, capture_output=True, check=True).stderr == b""
