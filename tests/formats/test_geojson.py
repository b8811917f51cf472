import json

import pytest

from wakeline.formats.geojson import Area, feature
from wakeline.pipeline.errors import InputError


def square(west, east):
    return [[west, -1], [east, -1], [east, 1], [west, 1], [west, -1]]


def test_an_area_is_its_polygons_less_their_holes_also_past_the_date_line(tmp_path):
    hole = [[4, -0.5], [6, -0.5], [6, 0.5], [4, 0.5]]
    geometry = {"type": "MultiPolygon", "coordinates": [[square(0, 10), hole], [square(179, 181)]]}
    features = [{"type": "Feature", "geometry": each} for each in (None, geometry)]
    (tmp_path / "a").write_text(json.dumps({"type": "FeatureCollection", "features": features}), "utf-8-sig")
    assert [Area(tmp_path / "a").holds(0, east) for east in (2, 5, 11, -179.5)] == [True, False, False, True]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("{", "not GeoJSON"),
        ('{"type": "Point", "coordinates": [5, 60]}', "no Polygon"),
        ('{"type": "Polygon", "coordinates": [[[500000, 6e6], [500100, 6e6], [500100, 6.1e6]]]}', "in degrees"),
    ],
)
def test_a_file_that_is_no_area_is_named(text, cause, tmp_path):
    (tmp_path / "a").write_text(text)
    with pytest.raises(InputError, match=cause):
        Area(tmp_path / "a")


def test_a_trail_is_cut_at_the_date_line():
    lines = feature([(10, 179), (12, -179)], {})["geometry"]["coordinates"]
    assert lines == [[[179, 10], [180, 11]], [[-180, 11], [-179, 12]]]
