import re

import numpy as np
import pytest

from wakeline.formats.models import load_model, save_model
from wakeline.pipeline.errors import InputError

ARRAYS = {"weights": np.arange(12.0).reshape(3, 4).T}


@pytest.fixture
def path(tmp_path):
    save_model(tmp_path / "model", "blades", 2, ARRAYS, {"labels": ("a", "é")})
    return tmp_path / "model"


def test_a_model_comes_back_whole_even_from_a_transposed_array(path):
    arrays, facts = load_model(path, "blades", 2)
    np.testing.assert_array_equal(arrays["weights"], ARRAYS["weights"])
    assert facts == {"labels": ["a", "é"]}


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda data: data[:-1] + b"\x01", "checksum"),
        (lambda data: data.replace(b'"a', b'"b', 1), "damaged"),
        (lambda data: data[:-9], "damaged"),
        (lambda data: b"", "not a Wakeline model"),
        (lambda data: b"id,label\n1,a\n", "not a Wakeline model"),
    ],
)
def test_a_damaged_model_is_refused_by_name(path, spoil, cause):
    path.write_bytes(spoil(path.read_bytes()))
    with pytest.raises(InputError, match=f"{re.escape(str(path))}.*{cause}"):
        load_model(path, "blades", 2)


@pytest.mark.parametrize(("kind", "version", "cause"), [("hrrp", 2, "for blades"), ("blades", 1, "newer")])
def test_a_model_of_another_kind_or_a_later_format_is_refused(path, kind, version, cause):
    with pytest.raises(InputError, match=cause):
        load_model(path, kind, version)


def test_saving_replaces_a_model_and_never_another_file(path, tmp_path):
    save_model(path, "blades", 2, ARRAYS, {})
    assert load_model(path, "blades", 2)[1] == {}
    (labels := tmp_path / "labels.csv").write_text("id,blades\n")
    for other in (labels, tmp_path):
        with pytest.raises(InputError, match="not a model"):
            save_model(other, "blades", 2, ARRAYS, {})
    assert labels.read_text() == "id,blades\n"
