from contextlib import suppress

import numpy as np
import pytest
from scipy.io import savemat

from wakeline.nodes.hrrp.files import label_tracks, read_frames
from wakeline.pipeline.errors import InputError

VALUES = np.random.default_rng(0).uniform(0.1, 5, (3, 16)).round(2)
WANTED = VALUES / VALUES.max(1, keepdims=True)
PHASES = np.exp(1j * np.arange(16))
INDEXED = np.c_[np.arange(3), VALUES]


def numbered(name, first=0):
    return ",".join(name.format(first + n) for n in range(16))


def table(separator=",", mark=".", order=1):
    head = ["Track", "time", "lat", "lon", "label", *(f"bin{n}" for n in range(16)), "remarks"]
    rows = [[7 + n, f"2026-01-01T00:00:0{n}Z", 60.5, 5.25, "tug", *row, "ok"] for n, row in enumerate(VALUES)]
    return "\n".join(separator.join(str(cell).replace(".", mark) for cell in row[::order]) for row in [head, *rows])


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.npy", lambda path: np.save(path, VALUES)),
        ("a.npz", lambda path: np.savez(path, profiles=VALUES * PHASES * 1e-60)),
        ("a.npz", lambda path: np.savez(path, hrrp=(VALUES * 100).round().astype(np.uint16))),
        ("a.mat", lambda path: savemat(path, {"profiles": VALUES})),
        ("a.csv", lambda path: np.savetxt(path, VALUES, delimiter=",")),
        ("a.csv", lambda path: np.savetxt(path, VALUES * PHASES, delimiter=",")),
        ("a.csv", lambda path: np.savetxt(path, [np.arange(16), *VALUES], delimiter=";")),
        ("a.csv", lambda path: np.savetxt(path, VALUES, delimiter=",", header=numbered("bin{}"))),
        ("a.csv", lambda path: np.savetxt(path, VALUES, delimiter=",", header=numbered("bin-{}"), comments="")),
        ("a.csv", lambda path: np.savetxt(path, VALUES, delimiter=",", header=numbered("r{}", -8), comments="")),
        ("a.csv", lambda path: np.savetxt(path, INDEXED, delimiter=",", header="," + numbered("{}"), comments="")),
    ],
)
def test_every_kind_of_file_gives_the_same_magnitudes(tmp_path, name, write):
    write(tmp_path / name)
    np.testing.assert_allclose(read_frames(tmp_path / name).profiles, WANTED, rtol=1e-5)


@pytest.mark.parametrize("text", [table(), table(order=-1), "\ufeffRadar log\n\n" + table(";", ",") + "\n;;\n"])
def test_a_table_gives_times_tracks_and_positions(tmp_path, text):
    (tmp_path / "a.csv").write_text(text, encoding="utf-8")
    frames = read_frames(tmp_path / "a.csv")
    np.testing.assert_allclose(frames.profiles, WANTED, rtol=1e-5)
    assert frames.tracks.tolist() == ["7", "8", "9"] and set(frames.labels) == {"tug"}
    assert frames.times.tolist() == [1767225600, 1767225601, 1767225602]
    assert frames.positions.tolist() == [[60.5, 5.25]] * 3


def test_matlab_cells_and_doubles_are_labels_and_tracks(tmp_path):
    savemat(tmp_path / "a.mat", {"X": VALUES, "labels": np.array(["a", "bb", "a"], object), "tracks": [1.0, 2.0, 2.0]})
    frames = read_frames(tmp_path / "a.mat")
    assert (frames.labels.tolist(), frames.tracks.tolist()) == (["a", "bb", "a"], ["1", "2", "2"])


def test_stepped_returns_show_a_scatterer_at_its_range_with_low_side_lobes(tmp_path):
    np.savez(tmp_path / "a.npz", returns=np.exp(-2j * np.pi * np.arange(64) * 10.4 / 64))
    (profile,) = read_frames(tmp_path / "a.npz").profiles
    assert profile.argmax() == 32 + 10
    assert np.delete(profile, range(40, 46)).max() < 0.01


def test_decibels_are_read_when_named_and_refused_otherwise(tmp_path):
    np.save(tmp_path / "a.npy", 20 * np.log10(VALUES) - 60)
    np.testing.assert_allclose(read_frames(tmp_path / "a.npy", "db").profiles, WANTED, rtol=1e-5)
    with pytest.raises(InputError, match="decibels"):
        read_frames(tmp_path / "a.npy")


@pytest.mark.parametrize(
    ("arrays", "cause"),
    [
        ({"profiles": VALUES[:, :5]}, "have 5 bins"),
        ({"profiles": VALUES[:0]}, "one row a frame"),
        ({"profiles": VALUES, "labels": ["a"]}, r"labels is shaped \(1,\), and the profiles are 3 rows"),
        ({"profiles": VALUES, "labels": np.array(["a", "b", "c"], object)}, "Python objects"),
        ({"profiles": VALUES, "times": [0, 1, 1.7e12]}, "frame 2 has the time"),
        ({"profiles": VALUES, "positions": [[0, 0], [95, 0], [0, 0]]}, "frame 1 is at"),
        ({"profiles": VALUES, "lat": [0, 0, 0]}, "both latitude and longitude"),
        ({"a": VALUES, "b": VALUES}, "no array is called profiles"),
    ],
)
def test_bad_arrays_are_refused_with_file_and_cause(tmp_path, arrays, cause):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(InputError, match=f"a.npz: .*{cause}"):
        read_frames(tmp_path / "a.npz")


@pytest.mark.parametrize("name", ["a.npz", "a.npy", "a.mat", "a.csv", "a.wav"])
@pytest.mark.parametrize("content", [b"", b"PK\3\4 cut off", b"words\n" * 40])
def test_a_damaged_file_is_refused_by_name(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=name):
        read_frames(tmp_path / name)


@pytest.mark.parametrize(("name", "save"), [("a.npy", np.save), ("a.npz", np.savez_compressed)])
@pytest.mark.filterwarnings("ignore")
def test_one_wrong_byte_in_a_header_raises_nothing_but_an_input_error(tmp_path, name, save):
    save(path := tmp_path / name, VALUES)
    whole = path.read_bytes()
    for at in [*range(80), *range(len(whole) - 80, len(whole))]:
        path.write_bytes(whole[:at] + b"(" + whole[at + 1 :])
        with suppress(InputError):
            assert len(read_frames(path)) == 3


def test_a_table_labels_some_tracks(tmp_path):
    np.savez(tmp_path / "a.npz", profiles=VALUES, tracks=[7, 8, 9])
    frames, labels = read_frames(tmp_path / "a.npz"), tmp_path / "labels.csv"
    labels.write_text("Label;Track\ntug;9\n;8\nferry;7.0\n")
    assert label_tracks(frames, labels).labels.tolist() == ["ferry", "tug"]
    labels.write_text("track,label\n9,tug\n9,ferry\n")
    with pytest.raises(InputError, match="line 3, column label: track 9 is already labelled tug"):
        label_tracks(frames, labels)


def test_matlab_day_numbers_are_dates(tmp_path):
    savemat(tmp_path / "a.mat", {"profiles": VALUES, "time": 739983 + np.arange(3) / 86400, "file": {"a": 1}})
    assert read_frames(tmp_path / "a.mat").times.tolist() == [1767225600, 1767225601, 1767225602]


def test_a_matlab_file_that_crashes_its_reader_is_refused_by_name(tmp_path):
    savemat(path := tmp_path / "a.mat", {"profiles": VALUES})
    damaged = bytearray(path.read_bytes())
    damaged[damaged.index(b"profiles") + 8] = 0  # the type of the numbers, which SciPy looks up with no check
    path.write_bytes(damaged)
    with pytest.raises(InputError, match=r"a\.mat: not a MATLAB file, or a damaged one"):
        read_frames(path)
