import os

import pytest

from wakeline.formats.folders import Watch, find_files


def touch(folder, *names, written=None):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
        if written:
            os.utime(folder / name, (written, written))


def is_png(name):
    return name.endswith(".png")


@pytest.mark.linux("makes symbolic links")
def test_every_folder_of_the_user_is_searched_once_and_none_of_a_system(tmp_path):
    own = ["$2 site/a.png", "@home/a.png", "clips/a.png", "real/a.png"]
    others = ["$RECYCLE.BIN/a.png", "@eaDir/a.png", ".Trashes/a.png", "._a.png", "out/clips/a.png", "a.txt"]
    touch(tmp_path / "top", *own, *others, "out/results.sqlite")
    touch(tmp_path, "disk/a.png")
    for name, target in {"linked": "../disk", "also real": "real", "loop": ".", "b.png": "nowhere"}.items():
        (tmp_path / "top" / name).symlink_to(target)
    found = [os.path.relpath(path, tmp_path / "top") for path in find_files(tmp_path / "top", is_png)]
    assert sorted(found) == sorted([*own, "linked/a.png", "b.png"])


def test_a_watch_tells_what_has_changed_and_how_long_each_file_has_been_quiet(tmp_path):
    touch(tmp_path, "old.png", written=1e9)
    touch(tmp_path, "ahead.png", written=4e9)
    old, ahead = (tmp_path / "old.png").as_posix(), (tmp_path / "ahead.png").as_posix()
    watch = Watch(tmp_path, is_png, beside=lambda path: [f"{path}.json"])
    assert watch.due and watch.look() == {old, ahead}
    assert watch.quiet_s(old) > 1e8 and watch.quiet_s(ahead) == 0
    assert watch.look() == set()
    touch(tmp_path, "old.png.json", written=1e9)
    (tmp_path / "ahead.png").unlink()
    assert watch.look() == {old} == set(watch.marks) and watch.quiet_s(old) == 0
