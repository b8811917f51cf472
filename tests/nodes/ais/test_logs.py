import gzip
import json
import zipfile
from contextlib import suppress
from datetime import UTC, datetime

import numpy as np
import pytest
import pyzstd
from hypothesis import given
from hypothesis import strategies as st
from pyais import encode_dict
from pyais.util import compute_checksum

from wakeline.nodes.ais import index
from wakeline.nodes.ais.logs import find_logs, read_log
from wakeline.nodes.ais.nmea import Nmea
from wakeline.nodes.ais.reports import Batch
from wakeline.pipeline.errors import InputError


def read(path, **options):
    batch = Batch()
    list(read_log(path, batch, **options))
    return *batch.take(), batch


def utc(time, form):
    return datetime.fromtimestamp(time, UTC).strftime(form)


@pytest.mark.parametrize(
    "form",
    [
        "\\s:shore,c:%s*00\\{}",
        "\\c:%s000*00\\{}",
        "%s {}",
        "%s.000,{}",
        "%Y-%m-%d %H:%M:%S {}",
        "[%Y-%m-%dT%H:%M:%SZ]\t{}",
        "{},b003669953,%s",
        "{},d-080,S2118,t120000.00,r003660000,%s,1714560000",
        "{},s28234,T12.3,D08MN-XY,%s,1714560000,1714569999",
        "211000001,%s,{}",
        "{},%s,970123456",
        "%Y%m%d%H%M%S {}",
        "%Y-%m-%d %H:%M:%S,000 {}",
        "%Y-%m-%d,%H:%M:%S,{}",
        "pier;%Y-%m-%d %H:%M:%S;A;{}",
        "{} ( MSG: 1, REPEAT: 0, MMSI: 970123456, signalpower: -11.3, ppm: -2.6, timestamp: %Y%m%d%H%M%S)",
        "Jun 17 12:18:40 pi AIS-catcher[586]: {} ( MSG: 1, MMSI: 211000001, timestamp: %Y%m%d%H%M%S, ID: 1234567890)",
        "%s {} ( MSG: 1, REPEAT: 0, MMSI: 970123456)",
        '{{"class":"AIS","rxtime":"%Y%m%d%H%M%S","ipv4":1714560000,"mmsi":970123456,"nmea":["{}"]}}',
        '{{"class":"AIS","nmea":["{}"],"rxuxtime":%s.000000,"radio":1714560000}}',
        '{{"encodetime":"20240501000000","msgs":[{{"rxuxtime":1714560000,"toa":%s,"nmea":["{}"]}}]}}',
        "{};%Y-%m-%d %H:%M:%S",
        "$GPZDA,1*00\r\n$PGHP,1,%Y,%m,%d,%H,%M,%S,0,338,2,,1,09*17\r\n{}",
    ],
)
def test_each_way_of_logging_the_time_gives_the_same_reports(form, traffic, tmp_path):
    traffic.sail(211000001, 0, 500, span_s=200)
    lines = [utc(time, form.replace("%s", str(time))).format(sentence) for time, sentence in traffic.sentences()]
    (tmp_path / "log").write_text("\n".join(lines))
    rows, _, batch = read(tmp_path / "log")
    np.testing.assert_allclose(rows, traffic.rows(), rtol=0, atol=1e-5)
    assert batch.skipped == 0


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("MMSI,BaseDateTime,LAT,LON,SOG,COG,VesselName", "211000001,2024-05-01T12:00:00,54.5,10.25,9.5,90,ANNA"),
        (
            "# Timestamp,Type of mobile,MMSI,Latitude,Longitude,SOG,COG,Name",
            "01/05/2024 12:00:00,Class A,211000001,54.5,10.25,9.5,90,ANNA",
        ),
        (
            "\ufeffMay\n\nmmsi;date_time_utc;lon;lat;sog;cog;name",
            "211000001;2024-05-01 14:00:00+02:00;10,25;54,5;9,5;90;ANNA",
        ),
        ("Date,Time,MMSI,Lat,Long,SOG,Course,Ship name", "2024-05-01,12:00,211000001,54.5,10.25,9.5,90,ANNA"),
    ],
)
def test_the_common_exports_are_read(header, row, tmp_path):
    (tmp_path / "export.csv").write_text(f"{header}\n{row}\n")
    rows, names, _ = read(tmp_path / "export.csv")
    assert (rows.tolist(), names) == ([[1714564800, 211000001, 54.5, 10.25, 9.5, 90]], {211000001: "ANNA"})


def test_a_date_that_can_be_read_two_ways_needs_a_format(tmp_path):
    (tmp_path / "a.csv").write_text("mmsi,time,lat,lon\n211000001,01/05/2024 12:00,54,10\n")
    with pytest.raises(InputError, match=r"line 2.*time format"):
        read(tmp_path / "a.csv")
    assert read(tmp_path / "a.csv", time_format="%d/%m/%Y %H:%M", timezone="+02:00")[0][0, 0] == 1714557600


def checked(body):
    return f"{body}*{compute_checksum(f'{body}*'):02X}"


def position(**fields):
    return encode_dict({"type": 1, "mmsi": 211000001, "lat": 54, "lon": 10} | fields)[0]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("{},1714564800,1714560000", "several times"),
        ("{},970123456", "no times"),
        ("{} ( MSG: 1, REPEAT: 0, MMSI: 970123456)", "no times"),
        ('{{"mmsi":970123456,"nmea":["{}"]}}', "no times"),
        ('{{"rxtime":"20241301000000","nmea":["{}"]}}', "not AIS-catcher's JSON"),
    ],
)
def test_a_time_is_never_guessed(line, cause, tmp_path):
    (tmp_path / "log").write_text(line.format(position()))
    with pytest.raises(InputError, match=cause):
        read(tmp_path / "log")


def test_ais_catchers_time_is_utc_in_any_zone_and_its_json_is_found_in_a_folder(tmp_path):
    name = encode_dict({"type": 5, "mmsi": 211000001, "shipname": "ANNA"})
    messages = [{"rxtime": "20240501120000", "nmea": sentences} for sentences in (name, [position()])]
    (tmp_path / "a.json").write_text("\n".join(map(json.dumps, messages)))
    (tmp_path / "metadata.json").write_text('{"station": "pier"}')
    (log,) = find_logs([tmp_path])
    rows, names, _ = read(log, timezone="+02:00")
    assert (rows[:, 0].tolist(), names) == ([1714564800], {211000001: "ANNA"})


@pytest.mark.parametrize("talker", ["!AIVDM", "!B1VDM", "!BSVDM", "!S2VDO", "$ABVDM"])
def test_any_talker_is_read_and_a_last_part_may_be_empty(talker, tmp_path):
    name = "".join(part.split(",")[5] for part in encode_dict({"type": 5, "mmsi": 211000001, "shipname": "ANNA"}))
    bodies = f"2,1,3,A,{name},2", "2,2,3,A,,0", f"1,1,,A,{position().split(',')[5]},0"
    (tmp_path / "log").write_text("".join(f"1714564800 {checked(f'{talker},{body}')}\n" for body in bodies))
    rows, names, batch = read(tmp_path / "log")
    assert (len(rows), names, batch.skipped) == (1, {211000001: "ANNA"}, 0)


@pytest.mark.parametrize(
    ("time_column", "written", "course"),
    [("BaseDateTime", -139.6, 270), ("BaseDateTime", -49.6, np.nan), ("time", -90, 270)],
)
def test_a_negative_course_is_read_as_its_export_means_it(time_column, written, course, tmp_path):
    (tmp_path / "a.csv").write_text(f"MMSI,{time_column},LAT,LON,COG\n211000001,2020-05-01T12:00:00,54,10,{written}\n")
    np.testing.assert_equal(read(tmp_path / "a.csv")[0][0, -1], course)


@pytest.mark.parametrize(
    "text",
    [
        "mmsi,time,lat,lon\n",
        "mmsi,time,lat,lon\n211000001,2024-05-01 12:00,91,181\n",
        f"1714564800 {position(lat=91, lon=181)}\n",
        f"1714564800 {encode_dict({'type': 24, 'mmsi': 211000001, 'partno': 0, 'shipname': 'ANNA'})[0]}\n",
    ],
)
def test_a_log_with_no_usable_position_is_an_error(text, tmp_path):
    (tmp_path / "log").write_text(text)
    with pytest.raises(InputError, match="no usable position"):
        read(tmp_path / "log")


@pytest.mark.parametrize(("suffix", "compress"), [("gz", gzip.compress), ("zst", pyzstd.compress)])
def test_a_compressed_log_is_read_through_all_its_frames_and_a_cut_one_is_an_error(suffix, compress, traffic, tmp_path):
    plain = traffic.sail(211000001, 0, 500).csv(tmp_path / "a.csv").read_bytes()
    (log := tmp_path / f"a.csv.{suffix}").write_bytes(packed := compress(plain[:999]) + compress(plain[999:]))
    np.testing.assert_array_equal(read(log)[0], traffic.rows())
    log.write_bytes(packed[:-50])
    with pytest.raises(InputError, match=log.name):
        read(log)


def test_the_logs_in_a_zip_file_are_read(traffic, tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(traffic.sail(211000001, 0, 500).csv(tmp_path / "a.csv"), "a.csv")
        archive.writestr("about.json", "{}")
    np.testing.assert_array_equal(read(tmp_path / "a.zip")[0], traffic.rows())


def test_bad_sentences_are_counted_and_unknown_values_are_not_numbers(tmp_path):
    name = encode_dict({"type": 5, "mmsi": 211000001, "shipname": "=ANNA"})
    good = [name[0], position(speed=102.3, course=360), name[1], position(lat=91, lon=181)]
    bad = [name[1], position()[:-2] + "00", position()[:30], "!AIVDM,1,1,,B,,0*25", "\xff\x00"]
    (tmp_path / "log").write_text("".join(f"1714564800 {line}\n" for line in good + bad))
    rows, names, batch = read(tmp_path / "log")
    np.testing.assert_array_equal(rows, [[1714564800, 211000001, 54, 10, np.nan, np.nan]])
    assert (names, batch.skipped, batch.first_fault[:7]) == ({211000001: "=ANNA"}, 5, "line 5:")


@given(st.lists(st.tuples(st.sampled_from("1345BCEHK"), st.text("0123456789:;<=>?@ABCW`abcw~", max_size=72))))
def test_any_payload_is_read_or_refused(payloads):
    nmea = Nmea(batch := Batch())
    for kind, rest in payloads:
        with suppress(ValueError):
            nmea.add(checked(f"!AIVDM,1,1,,A,{kind}{rest},0").encode(), 1e9)
    assert (np.abs(batch.take()[0][:, 2:4]) <= (90, 180)).all()


def test_the_index_reads_each_log_once_and_forgets_one_that_is_gone(traffic, tmp_path, monkeypatch):
    (logs := tmp_path / "logs").mkdir()
    traffic.sail(211000001, 0, 500).csv(logs / "a.csv")
    reads = []
    monkeypatch.setattr(index, "read_log", lambda path, *rest: reads.append(path.name) or read_log(path, *rest))

    def vessels():
        made = index.Index([logs], [traffic.pier], 1e4, path=tmp_path / "ais.sqlite")
        found = set(made.between(0, 2e9)[:, 1])
        made.close()
        return found

    assert vessels() == {211000001}
    traffic.reports.clear()
    traffic.sail(211000002, 0, 500).csv(logs / "b.csv")
    assert (vessels(), reads) == ({211000001, 211000002}, ["a.csv", "b.csv"])
    traffic.sail(211000003, 0, 500).csv(logs / "b.csv")
    assert (len(vessels()), reads) == (3, ["a.csv", "b.csv", "b.csv"])
    (logs / "a.csv").unlink()
    assert vessels() == {211000002, 211000003}


@pytest.mark.realdata
def test_real_logs_give_their_times_or_the_cause(real_data):
    folder = real_data / "recorders" / "ais"
    rows, names, _ = read(folder / "tagblock.nmea")
    assert (rows[:, 0].tolist(), len(names)) == ([1418172113, 1418171722, 1418171561], 1)
    assert [utc(time, "%F") for time in read(folder / "timestamped.ais")[0][:, 0]] == ["2008-05-09", "2009-05-09"]
    with pytest.raises(InputError, match="no times"):
        read(folder / "nmea_data_sample.txt")


@pytest.mark.parametrize("line_end", [b"\r", b"\r\n"])
def test_no_report_is_lost_whatever_ends_the_lines(line_end, traffic, tmp_path):
    traffic.sail(211000001, 0, 500, span_s=200)
    (tmp_path / "log").write_bytes(line_end.join(f"{time} {text}".encode() for time, text in traffic.sentences()))
    np.testing.assert_allclose(read(tmp_path / "log")[0], traffic.rows(), rtol=0, atol=1e-5)
