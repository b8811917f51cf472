import numpy as np
import pytest

from wakeline.nodes.messages.acoustic import Place
from wakeline.nodes.tracker import related
from wakeline.nodes.tracker.comb import Comb
from wakeline.nodes.tracker.confirm import Standing
from wakeline.nodes.tracker.waterfall import Waterfall
from wakeline.numerics.loggrid import CELLS, cell_of


def comb(spacing_hz, orders=(1, 2, 3, 4), height=50, start_s=30.0, **standing):
    lines, recent = cell_of(spacing_hz * np.array(orders)), np.ones((1, CELLS), np.float32)
    recent[0, lines] = height
    start = Place(stream_s=start_s, time=start_s, file=None, offset_s=start_s)
    spectra = {"recent": recent, "recent_count": 3, "total": recent, "floor": recent[0], "waterfall": Waterfall()}
    shape = {"cell": int(cell_of(spacing_hz)), "lines": lines, "score": 100, "group": 0}
    return Comb(
        id="", first_s=start_s, start=start, heard_until_s=90, standing=Standing(**standing), **spectra, **shape
    )


VESSEL = comb(2.5, start_s=0, confirmed=True)
BLADE_LINES = comb(10, start_s=0, confirmed=True)
CLUTTER = comb(2.5, height=1e5, start_s=0, latest=-9, reason="clicks")


@pytest.mark.parametrize(
    ("rule", "new", "old"),
    [
        ("_same_speed", comb(2.56), VESSEL),
        ("_twin_harmonic", comb(10.2, start_s=0), VESSEL),
        ("_on_its_harmonics", comb(7.5), VESSEL),
        ("_its_shaft", comb(2.5, (1, 2, 3)), BLADE_LINES),
        ("_between_blade_lines", comb(7.5, (1, 2), height=10, start_s=0), BLADE_LINES),
        ("_machinery_line", comb(33.7, (1,), height=30), VESSEL),
        ("_distortion", comb(33.7, (1, 2)), CLUTTER),
    ],
)
def test_each_rule_alone_knows_one_kind_of_remnant(rule, new, old):
    assert [it.__name__ for it in related.RELATIONS + related.WEAKNESSES if it(new, old)] == [rule]
    assert related.relation(new, [old])


@pytest.mark.parametrize("spacing_hz", [3.3, 10.2])
def test_a_strong_comb_that_sets_in_later_is_another_vessel_even_near_a_harmonic(spacing_hz):
    assert not related.relation(comb(spacing_hz), [VESSEL])


def test_a_comb_on_the_harmonics_of_a_beat_lies_there_by_chance():
    assert related.relation(comb(7.5), [comb(2.5, latest=-9, reason="clicks")])
    assert not related.relation(comb(7.5), [comb(2.5, latest=-9, reason="tones")])


@pytest.mark.parametrize(("start_s", "orders", "segments"), [(30, (1, 2), 3), (0, (1, 2, 3), 4), (0, (1, 2), 9)])
def test_a_second_comb_must_last_the_longer_the_more_it_is_like_an_engine(start_s, orders, segments):
    apart = [related.stands_apart(comb(34, orders, start_s=start_s, apart=count), [VESSEL]) for count in range(12)]
    assert apart.index(True) == segments
