import numpy as np
import pytest
from sound import blocks, stepped

from wakeline import InputError
from wakeline.formats.calibration import Curve
from wakeline.nodes.levels.loudness import Loudness, LoudnessSettings
from wakeline.nodes.levels.node import Levels, LevelsSettings


def test_a_curve_that_only_loudness_has_is_refused():
    powers = stepped(Levels(LevelsSettings()), blocks(np.random.default_rng(0).normal(0, 0.1, 99_000).astype("f4")))
    sensors = {"*": {"calibration": Curve(hz=(10, 2000), db=((170, 170),))}}
    with pytest.raises(InputError, match="`levels` needs the same `sensors`"):
        stepped(Loudness(LoudnessSettings(sensors=sensors)), powers)
