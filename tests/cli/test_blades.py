import json
from functools import partial

import numpy as np
import pytest
from sound import scene, vessel

from wakeline.cli.blades import app
from wakeline.jobs.blades import labelled, shipped
from wakeline.nodes.blades.tables import read_labels, read_spectra
from wakeline.pipeline.errors import InputError

HZ = np.arange(0, 50, 0.1)


def spectrum(rng, shaft_hz, heights):
    lines = sum(height * np.exp(-0.5 * ((HZ - k * shaft_hz) / 0.06) ** 2) for k, height in enumerate(heights, 1))
    return rng.gamma(20, 1 / 20, len(HZ)) + lines


def write(path, rows, separator=","):
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


def records(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


@pytest.fixture
def spectra(tmp_path):
    power = spectrum(np.random.default_rng(0), 2.0, [4, 2, 1, 1, 15, 0, 0, 0, 0, 5])
    return write(tmp_path / "spectra.csv", [["id", *HZ.round(1)], ["ferry", *power.round(4)], ["dead", *0 * power]])


def test_predict_reads_each_row(wakeline, spectra):
    ferry, dead = records(wakeline("blades", "predict", "--json", spectra))
    assert (ferry["id"], ferry["shaft_hz"], ferry["blades"]) == ("ferry", pytest.approx(2, rel=0.01), 5)
    assert (dead["blades"], dead["candidates"]) == (None, [])


def test_a_spreadsheet_s_spectra_equal_clean_ones(spectra, tmp_path):
    header, *rows = (line.replace(",", ";").replace(".", ",") for line in spectra.read_text().splitlines())
    saved = tmp_path / "saved.csv"
    saved.write_text(
        "\r\n".join(["Spectra of March", "", header.replace(";", " Hz;") + " Hz", *rows, ";;;"]), "utf-8-sig"
    )
    np.testing.assert_equal(list(read_spectra(saved)), list(read_spectra(spectra)))


def test_decibels_are_never_taken_for_power(tmp_path):
    path = write(tmp_path / "db.csv", [["id", *HZ.round(1)], ["a", *np.where(HZ == 2, -10, -30)]])
    with pytest.raises(InputError, match=r"line 2.*--db"):
        list(read_spectra(path))
    ((_, power, _),) = read_spectra(path, db=True)
    assert power[20] / power[30] == pytest.approx(100)


def test_frequencies_that_crowd_into_one_bin_are_refused(tmp_path):
    path = write(tmp_path / "odd.csv", [["id", *np.arange(1, 12) * 1e-9, 10], ["a", *[1] * 12]])
    with pytest.raises(InputError, match="line 1: most steps are 1e-09 Hz"):
        list(read_spectra(path))


@pytest.mark.parametrize(
    ("row", "cause"),
    [("a,X,2.0,9", "classes are 3 to 7"), ("a,X,140,4", "RPM"), ("a,X,,", "no row"), ("a,X,fast,4", "fast")],
)
def test_bad_labels_name_their_cause(tmp_path, row, cause):
    with pytest.raises(InputError, match=cause):
        read_labels(write(tmp_path / "labels.csv", [["id,vessel,shaft_hz,blades"], [row]]))


def test_labels_may_be_in_rpm_and_name_a_vessel_in_any_case(tmp_path):
    labels = read_labels(write(tmp_path / "labels.csv", [["File;Ship;RPM;Blades"], ["a;Tern;120;4"], ["b;TERN;;5"]]))
    assert [label[:4] for label in labels] == [("a", "tern", 2, 4), ("b", "tern", None, 5)]


def test_training_learns_a_fleet_that_the_shipped_model_misreads(wakeline, tmp_path, monkeypatch, capsys):
    """This fleet's five-bladed propellers show most strongly at their fourth harmonic."""
    rng, rows, labels = np.random.default_rng(0), [["id", *HZ.round(1)]], [["id", "vessel", "shaft_hz", "blades"]]
    for number in range(24):
        shaft_hz = round(rng.uniform(1.5, 3.5), 3)
        rows.append([f"s{number}", *spectrum(rng, shaft_hz, [5, 0, 2, 8, 3]).round(4)])
        labels.append([f"s{number}", f"v{number % 2}", shaft_hz, 5])
    files, model = (write(tmp_path / "labels.csv", labels), write(tmp_path / "spectra.csv", rows)), tmp_path / "model"
    # Most of the time would go to MECOC's search, which `test_mecoc` covers, and to simulating spectra.
    monkeypatch.setattr(shipped, "Mecoc", partial(shipped.Mecoc, costs=(10,), sigmas=(1.5,)))
    monkeypatch.setattr(labelled, "REHEARSED_SPECTRA", 600)
    monkeypatch.setattr(labelled, "REHEARSED_ROWS", 100)
    app(["train", *map(str, files), "--out", str(model), "--json"], result_action="return_value")
    before, after = map(json.loads, capsys.readouterr().out.splitlines())
    assert before["recall"][2] < 0.5 < 0.8 < after["recall"][2]
    assert sum(after["confusion"][2]) == 24
    assert "trained on all these vessels" in wakeline("blades", "evaluate", *files, "--model", model, status=1).stderr


def test_evaluate_takes_recordings_and_says_which_held_no_vessel(wakeline, tmp_path):
    scene(30, vessel(2.1, 5, duration_s=30)).write(tmp_path / "a.flac")
    scene(10).write(tmp_path / "b.wav")
    labels = write(tmp_path / "labels.csv", [["file,vessel,blades"], ["a.flac,A,5"], ["b.wav,B,4"]])
    done = wakeline("blades", "evaluate", labels)
    assert "no vessel was heard in b.wav" in done.stderr
    assert ["5", "0", "0", "1", "0", "0", "100.0%"] in [line.split() for line in done.stdout.splitlines()]


def test_a_file_that_is_no_model_is_refused_by_name(wakeline, spectra):
    assert (
        f"{spectra}: not a Wakeline model"
        in wakeline("blades", "predict", spectra, "--model", spectra, status=1).stderr
    )


def test_simulate_writes_a_vessel_that_analyze_reads_and_replaces_no_file(wakeline, tmp_path):
    path = tmp_path / "scene.flac"
    (truth,) = records(wakeline("simulate", path, "--duration", 40, "--blades", 6, "--shaft-hz", 1.8, "--json"))
    assert truth == json.loads(path.with_suffix(".truth.jsonl").read_text())
    (passage,) = records(wakeline("analyze", path, "--json"))
    assert (passage["shaft_hz"], passage["blades"]) == (pytest.approx(1.8, rel=0.01), 6)
    assert "--force" in wakeline("simulate", path, status=1).stderr


@pytest.mark.realdata
def test_the_real_cruise_ship_has_six_blades(wakeline, real_data):
    (passage,) = records(wakeline("analyze", "--json", real_data / "audio/MB02_03_CruiseShip_20190927T002033Z.mp4"))
    assert (passage["shaft_hz"], passage["blades"]) == (pytest.approx(1.69, rel=0.02), 6)
