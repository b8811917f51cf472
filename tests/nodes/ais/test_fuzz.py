import re
from functools import reduce
from operator import xor

import numpy as np
import pytest
from fuzzing import damaged, fuzz

from wakeline.formats.arpa import Arpa
from wakeline.nodes.ais.logs import read_log
from wakeline.nodes.ais.playback import NmeaLogSettings
from wakeline.nodes.ais.reports import Batch
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.settings import validate

REPORT = b"!AIVDM,1,1,,A,139>JhOP1T0H@g0RP@81hP01P000,0*00"
LOGS = [
    b"2025-06-16 12:00:00 " + REPORT,
    b"$PGHP,1,2025,6,16,12,0,0,10,338,2,,1,09*00\n" + REPORT,
    b'{"rxuxtime":1750075200,"nmea":["' + REPORT + b'"]}',
    b"$GPRMC,120000,A,6000.0,N,00500.0,E,5,0,160625,,*00\n$RATTM,07,1.5,90,T,10,180,T,,,N,TUG,T,,120000.00,A*00",
    b"$GPZDA,120000.00,16,06,2025,00,00*00\n$RATLL,01,6000.0,N,00500.0,E,TUG,120000,T,*00",
    b"MMSI,BaseDateTime,LAT,LON,SOG,COG,VesselName,Length\n211000001,2025-06-16T12:00:00,60.39,5.32,10.5,45,ADA,120",
]


def with_checksums(log):
    """So that the damage reaches the parsers."""
    return re.sub(rb"([!$])([^*\n]*)\*..", lambda it: it[1] + it[2] + b"*%02X" % reduce(xor, it[2], 0), log)


def test_a_damaged_log_is_refused_or_gives_places_on_earth(tmp_path):
    def parse(log):
        (tmp_path / "log").write_bytes(log)
        list(read_log(tmp_path / "log", batch := Batch(Arpa())))
        assert not (np.abs(np.concatenate([batch.take()[0], batch.take_targets()])[:, 2:4]) > (90, 180)).any()

    fuzz(lambda rng: with_checksums(damaged(rng.choice(LOGS), rng)), parse, InputError, 600)


@pytest.mark.parametrize("wrong", [{"timezone": "Oslo"}, {"time_format": "%d/%m/%Y %H:%m"}])
def test_a_logs_zone_and_time_format_are_checked_before_it_is_read(wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        validate(NmeaLogSettings, {"path": __file__, **wrong})
