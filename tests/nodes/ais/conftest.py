import math

import numpy as np
import pytest
from pyais import encode_dict

NOON = 1714564800
PIER = (54.0, 10.0)
# Metres in a degree at 54° north, from the WGS 84 tables.
NORTH_M, EAST_M = 111_304.96, 65_575.77


class Traffic:
    """Vessels on straight courses past a pier, and the logs of them."""

    noon, pier = NOON, PIER

    def __init__(self):
        self.reports = []

    def sail(self, mmsi, abeam_s, north_m, speed_kn=10.0, every_s=60, span_s=3000):
        """A vessel going east, which passes `north_m` north of the pier `abeam_s` after noon."""
        for since_s in range(-span_s + 7, span_s, every_s):
            latitude = PIER[0] + north_m / NORTH_M
            longitude = PIER[1] + since_s * speed_kn * 1852 / 3600 / EAST_M
            self.reports.append(
                (NOON + abeam_s + since_s, mmsi, round(latitude, 5), round(longitude, 5), speed_kn, 90.0)
            )
        self.reports.sort()
        return self

    def rows(self):
        return np.array(self.reports, float)

    def sentences(self):
        for time, mmsi, lat, lon, speed, course in self.reports:
            fields = {"type": 1, "mmsi": mmsi, "lat": lat, "lon": lon, "course": course}
            yield time, encode_dict(fields | {"speed": 102.3 if math.isnan(speed) else speed}, sentence_type="VDM")[0]

    def csv(self, path):
        lines = [",".join(map(str, (*report, f"SHIP {report[1] % 10}"))) for report in self.reports]
        path.write_text("\n".join(["timestamp,mmsi,lat,lon,sog,cog,name", *lines]))
        return path


@pytest.fixture
def traffic():
    return Traffic()
