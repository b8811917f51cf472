import numpy as np
import pytest

from wakeline.nodes.hrrp.profiles import magnitudes
from wakeline.replay.scatterers import PAPER_SWEEP, Target, echoes


@pytest.mark.parametrize(("aspect_deg", "nearer_m"), [(0, 12), (60, 6), (90, 0), (180, -12)])
def test_a_scatterer_ahead_of_the_centre_shows_at_its_range(aspect_deg, nearer_m):
    body = Target(np.array([[12.0, 0.0]]), np.ones(1), np.zeros(1))
    returns = echoes(body, aspect_deg, PAPER_SWEEP, np.random.default_rng(0), snr_db=10)
    assert magnitudes(returns, "stepped").argmax() == 250 - round(nearer_m / 0.15)
