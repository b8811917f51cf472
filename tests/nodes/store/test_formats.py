"""Stores of format 1. The archive is what release 0.2.0 made of two simulated vessels, with its own reading of it."""

import json
import os
import re
import tarfile
from pathlib import Path

import pytest
from results import fill, passage

from wakeline.nodes import store as package
from wakeline.nodes.store import LINES, Filter, Store, Writer
from wakeline.pipeline.disk import take_lock
from wakeline.pipeline.errors import InputError


@pytest.fixture
def released(tmp_path):
    with tarfile.open(Path(__file__).with_name("format_1.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    return json.loads((tmp_path / "answers.json").read_text())


def test_a_store_of_the_last_release_opens_whole(tmp_path, released):
    added = {"cues": ["propeller"], "tones": [], "closest_s": None, "closest": None}
    with Store(tmp_path) as store:
        assert next(store.query("PRAGMA user_version"))[0] == 2
        assert list(store.passages(Filter(cue="propeller"))) == [one | added for one in released["passages"]]
        assert (store.effort(), list(store.levels())) == (released["effort"], released["levels"])
        assert (store.counts(), store.runs()) == (released["counts"], released["runs"])
        arrays = store.arrays(released["passages"][0]["id"])
    assert (arrays["waterfall"].sum(), arrays["pictures"]) == (released["waterfall_sum"], {})


def test_it_goes_on_and_its_reviews_follow_their_vessels(tmp_path, released):
    first, second = released["passages"]
    lines = (tmp_path / LINES).read_text()
    fill(tmp_path, passage("again", time=first["time"] - 20, duration_s=170, line_hz=first["line_hz"]))
    assert (tmp_path / LINES).read_text().startswith(lines)
    with Writer(tmp_path) as writer:
        writer.withdraw([first["id"]])
        writer.commit()
    with Store(tmp_path) as store:
        reviews = {one["id"]: one["review"] for one in store.passages()}
    assert reviews == {"again": first["review"], second["id"]: second["review"]}


def test_a_reader_does_not_change_the_format_under_a_run_of_the_last_release(tmp_path, released, monkeypatch):
    monkeypatch.setattr("wakeline.pipeline.disk.LOCK_WAIT_S", 0)
    with (tmp_path / "run.lock").open("a") as lock:
        assert take_lock(lock.fileno())
        with pytest.raises(InputError, match="an earlier Wakeline is writing"):
            Store(tmp_path)
    Store(tmp_path).close()


def test_a_read_only_one_is_copied_once_and_takes_no_review_that_would_be_lost(tmp_path, released, monkeypatch):
    monkeypatch.setattr(os, "access", lambda *_: False)
    with Store(tmp_path) as first, Store(tmp_path) as second:
        assert len({next(store.query("PRAGMA database_list"))["file"] for store in (first, second)} - {""}) == 1
        with pytest.raises(InputError, match="readonly"):
            second.review(released["passages"][0]["id"], None)


def test_no_sql_is_newer_than_sqlite_3_34():
    newer = re.compile(r"\b(RETURNING|MATERIALIZED|DROP COLUMN|(RIGHT|FULL) JOIN|IS (NOT )?DISTINCT)\b|\) STRICT|->>")
    sources = [path for path in Path(package.__file__).parents[2].rglob("*.py") if ".venv" not in path.parts]
    assert len(sources) > 100
    assert [path.name for path in sources if path.name != "test_formats.py" and newer.search(path.read_text())] == []
