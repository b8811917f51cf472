from collections import defaultdict

import numpy as np
import pytest

from wakeline.nodes.tracks.node import Tracks, TracksSettings
from wakeline.numerics.geodesy import moved, offsets
from wakeline.pipeline.messages import Notice, Record


class Harbour:
    """Vessels in metres east and north of a radar, and what the tracker makes of them."""

    noon = 1_750_075_200
    origin = (60.0, 5.0)

    def places(self, *offsets_m):
        return moved(self.origin, np.reshape(offsets_m, (-1, 2)).astype(float))

    def follow(self, messages, **sensors):
        """For each second after noon, its `position` records, with `at` in metres. Notices are kept in `notices`."""
        node, found = Tracks(TracksSettings(positions=True, sensors=sensors)), defaultdict(list)
        output = [*(each for message in messages for each in node.step(message)), *node.finish()]
        self.notices = [each.text for each in output if isinstance(each, Notice)]
        for record in (each for each in output if isinstance(each, Record)):
            at = offsets(self.origin, np.array([[record.fields["latitude"], record.fields["longitude"]]]))[0]
            found[record.time - self.noon].append(record.fields | {"at": at})
        return found

    def names(self, found):
        return list(dict.fromkeys(one["track"] for second in found.values() for one in second))


@pytest.fixture
def harbour():
    return Harbour()
