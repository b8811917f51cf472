import json

import numpy as np
import pytest

RNG = np.random.default_rng(0)


def rows(centre, name):
    return [[*values.round(2), name] for values in centre + RNG.standard_normal((20, 2))]


def text(table):
    return "".join(",".join(map(str, row)) + "\n" for row in table)


@pytest.fixture(scope="module")
def library(wakeline, tmp_path_factory):
    folder = tmp_path_factory.mktemp("identify")
    (folder / "known.csv").write_text(text([["length", "speed", "label"], *rows(0, "pilot"), *rows(9, "ferry")]))
    shown = wakeline(
        "identify", "train", folder / "known.csv", "--reference", "pilot", "--out", folder / "model"
    ).stdout
    assert "pilot (reference)" in shown
    return folder / "model"


def test_batches_come_in_order_and_a_spreadsheet_gives_the_same(wakeline, library, tmp_path):
    table = [["length", "speed", "batch"], *rows(9, "z"), *rows(0, "a"), [90, -90, "z"]]
    (tmp_path / "clean.csv").write_text(text(table))
    saved = text(row[::-1] for row in table).replace(",", ";").replace(".", ",").replace("speed", "Speed")
    (tmp_path / "saved.csv").write_text(f"Seen today;;\n;;\n{saved};;\n", encoding="utf-8-sig")
    printed = wakeline("identify", "predict", library, tmp_path / "clean.csv", tmp_path / "saved.csv", "--json").stdout
    answers = [json.loads(line) | {"file": None} for line in printed.splitlines()]
    assert answers[:2] == answers[2:]
    assert [(one["batch"], one["label"], one["outliers"]) for one in answers[:2]] == [
        ("z", "ferry", [20]),
        ("a", "pilot", []),
    ]


def test_the_table_names_each_file_and_gives_no_odds_for_a_stranger(wakeline, library, tmp_path):
    for name, centre in ("a.csv", 9), ("b.csv", 40):
        (tmp_path / name).write_text(text([["length", "speed", "batch"], *rows(centre, "z")]))
    lines = wakeline("identify", "predict", library, "a.csv", "b.csv", cwd=tmp_path).stdout.splitlines()
    assert [line.split()[:4] for line in lines if ".csv" in line] == [
        ["a.csv,", "z", "ferry", "ferry"],
        ["b.csv,", "z", "unknown", "-"],
    ]


def test_a_missing_column_is_named(wakeline, library, tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("length,turn\n1,2\n")
    assert "rows.csv, line 1: no column 'speed'" in wakeline("identify", "predict", library, path, status=1).stderr
    assert "no column 'label'" in wakeline("identify", "train", path, "--reference", "a", "--out", "m", status=1).stderr
