import numpy as np
import pytest

from wakeline.jobs.radar import gather_frames
from wakeline.pipeline.errors import InputError


@pytest.fixture
def record(wakeline, tmp_path):
    def record(**radars):
        for name, arrays in radars.items():
            np.savez(tmp_path / f"{name}.npz", **arrays)
        tables = (f'[nodes.{name}]\nkind = "radar"\nsensor = "{name}"\npath = "{name}.npz"\n' for name in radars)
        (tmp_path / "graph.toml").write_text("".join(tables))
        wakeline("run", "graph.toml", "--record", "night.mcap", cwd=tmp_path)
        return tmp_path / "night.mcap"

    return record


def test_two_radars_keep_their_tracks_apart_and_a_file_named_twice_counts_once(record):
    profiles = np.ones((2, 16))
    night = record(east={"profiles": profiles, "tracks": [1, 2]}, west={"profiles": profiles, "tracks": [2, 3]})
    assert sorted(gather_frames([night, night]).tracks) == ["1", "3", "east/2", "west/2"]


def test_a_recording_with_no_echo_is_refused(record):
    with pytest.raises(InputError, match="no radar frames with an echo"):
        gather_frames([record(east={"profiles": np.zeros((2, 16))})])
