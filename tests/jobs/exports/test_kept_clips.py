import pytest

from wakeline.jobs.exports import export
from wakeline.nodes.store import Store
from wakeline.replay.season import write_season


@pytest.mark.parametrize("name", ["results.sqlite", "notes.txt"])
def test_a_file_of_the_store_that_is_not_sound_is_never_copied_as_a_clip(tmp_path, name):
    write_season(tmp_path / "store", passages=1, days=1)
    (tmp_path / "store/notes.txt").write_text("private")
    assert (tmp_path / "store" / name).is_file()
    missed = []
    with Store(tmp_path / "store") as store:
        list(store.query("UPDATE passage_details SET record = json_set(record, '$.clip', ?)", [name]))
        assert next(store.passages())["clip"] == name
        assert not list(export(store, tmp_path / "out", ["clips"], missed=missed.append))
    assert len(missed) == 1
