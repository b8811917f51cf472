import shutil

import numpy as np
import pytest
import tifffile

from wakeline.nodes.imagery.labelled import read_attributes, read_labelled
from wakeline.pipeline.errors import InputError


def test_bad_chips_and_a_class_of_one_source_are_reported_and_the_rest_is_read(few):
    shutil.rmtree(few / "ms/tanker")
    (few / "pan/bulk/torn.png").write_bytes(b"\x89PNG")
    shutil.copy(few / "pan/bulk/bulk_000.png", few / "pan/loose.png")
    tifffile.imwrite(few / "ms/bulk/four.tif", np.random.default_rng(0).integers(1, 999, (14, 56, 4), np.uint16))
    errors = []
    examples = read_labelled(few, errors.append)
    assert len(examples) == 16
    causes = [
        "torn.png: not a PNG",
        "loose.png: the chip has no class",
        "four.tif: the chip has 4",
        "'tanker' is in pan only",
    ]
    assert all(cause in str(error) for cause, error in zip(causes, errors, strict=True))


def test_swapped_or_missing_sources_are_refused(few):
    (few / "pan").rename(few / "grey")
    with pytest.raises(InputError, match="no folder 'pan'"):
        read_labelled(few)
    (few / "ms").rename(few / "PAN")
    with pytest.raises(InputError, match="pan chips need one"):
        read_labelled(few)


def test_attributes_are_read_as_people_write_them(few):
    (few / "a.csv").write_text(
        "Survey\n\nFile;Crane;Heli pad\nBULK_000.PNG;yes;0\npan\\cargo\\cargo_001;FALSE;\ntanker_000;1,0;1\n"
    )
    examples = read_labelled(few)
    names, values = read_attributes(few / "a.csv", examples)
    assert names == ["Crane", "Heli pad"]
    given = {"bulk_000": [1, 0], "cargo_001": [0, np.nan], "tanker_000": [1, 1]}
    np.testing.assert_array_equal(values, [given.get(example.path.stem, [np.nan] * 2) for example in examples])


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("bulk_001,2", "line 2, column crane: '2' is not 0 or 1"),
        ("bulk_001,1\nghost,0", "line 3.*no chip called 'ghost'"),
        ("bulk_001,1\nbulk_001,0", "line 3.*an earlier row"),
        ("bulk_001,1\ncargo_000,1", "'crane' needs ships marked 1 and ships marked 0"),
        ("bulk_000,1", "several classes have a chip 'bulk_000'"),
    ],
)
def test_a_bad_attribute_table_is_named_with_its_line(few, rows, cause):
    shutil.copy(few / "pan/bulk/bulk_000.png", few / "pan/cargo")
    (few / "a.csv").write_text(f"name,crane\n{rows}\n")
    with pytest.raises(InputError, match=cause):
        read_attributes(few / "a.csv", read_labelled(few))
