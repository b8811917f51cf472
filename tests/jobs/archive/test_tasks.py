from itertools import pairwise

import pytest

from wakeline.formats.audio import Header
from wakeline.jobs.archive.tasks import Portion, plan_tasks
from wakeline.nodes.ingest.streams import Piece, Stream
from wakeline.pipeline.node import CUT_GRID_S

RATE = 8000


def portion(sensor, hours, channels=1, decoder="pcm", files=1):
    frames = round(hours * 3600 * RATE / files)
    header = Header(path=sensor, rate_hz=RATE, channels=channels, frames=frames, decoder=decoder)
    pieces = [
        Piece(id=f"{sensor}{n}", header=header, offset=0, frames=frames, time=0.0, named=0.0, first=n * frames)
        for n in range(files)
    ]
    form = {"rate_hz": RATE, "channels": tuple(range(channels)), "pace": 1.0, "settings": {}}
    return Portion(Stream(sensor=sensor, clock=False, pieces=pieces, **form), 0)


@pytest.mark.parametrize(
    ("hours", "channels", "workers", "wanted"),
    [
        ([4], 1, 2, [(120, True)] * 2),
        ([10], 1, 2, [(150, True)] * 4),
        ([4], 1, 16, [(60, True)] * 4),
        ([1], 1, 2, [(20, False)] * 3),
        ([4], 1, 1, [(20, False)] * 12),
        ([1, 1, 1], 1, 2, [(60, True)] * 2 + [(20, False)] * 3),
        ([0.1] * 7, 1, 2, [(18, False)] * 2 + [(6, False)]),
        ([2], 8, 16, [(480, True)] * 2),
        ([2], 64, 16, [(128, False)] * 60),
    ],
)
def test_tasks_keep_all_workers_busy_to_the_end_within_bounded_memory(hours, channels, workers, wanted):
    tasks = plan_tasks([portion(f"s{n}", length, channels) for n, length in enumerate(hours)], [], (), workers)
    assert [(round(task.size / 60), task.long) for task in tasks] == wanted


@pytest.mark.parametrize("decoder", ["pcm", "av"])
def test_tasks_cover_a_stream_once_and_begin_on_the_grid_and_near_the_start_of_a_compressed_file(decoder):
    whole = portion("buoy", 7.3, decoder=decoder, files=9)
    stretches = [stretch for task in plan_tasks([whole], [], (), 1) for stretch in task.stretches]
    assert (stretches[0].first, stretches[-1].stop) == (0, whole.stream.stop)
    assert [stretch.closes for stretch in stretches] == [False] * (len(stretches) - 1) + [True]
    for before, stretch in pairwise(stretches):
        assert before.stop == stretch.first and stretch.first % (CUT_GRID_S * RATE) == 0
        assert decoder == "pcm" or stretch.first - stretch.stream.first < CUT_GRID_S * RATE
