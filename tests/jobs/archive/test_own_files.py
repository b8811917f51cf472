import numpy as np
import pytest
import soundfile

from wakeline import InputError
from wakeline.jobs.acoustic import Analysis
from wakeline.jobs.archive.job import Job


def test_a_users_folder_called_job_is_never_removed(tmp_path):
    soundfile.write(tmp_path / "sea.wav", np.random.default_rng(0).normal(0, 0.1, 8000), 8000)
    (notes := tmp_path / "out/job/notes.txt").parent.mkdir(parents=True)
    notes.write_text("mine")
    Job([tmp_path / "sea.wav"], Analysis(out=tmp_path / "out"))
    with pytest.raises(InputError, match="job: the job needs this name"):
        Job([tmp_path / "sea.wav"], Analysis(out=tmp_path / "out"), recorded=True)
    assert notes.read_text() == "mine"
