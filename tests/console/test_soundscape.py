import csv

import pytest
from results import NOON, fill, passage, soundscape_messages

from wakeline.console.report import render
from wakeline.nodes.store import Filter, Store


@pytest.fixture
def folder(tmp_path):
    return fill(tmp_path / "store", *soundscape_messages())


def test_the_spectrogram_has_each_passage_in_its_columns_and_no_shade_where_nothing_was_recorded(connect, folder):
    view = connect(folder).get("/api/soundscape", params={"since": NOON - 600}).json()
    picture = view["picture"]
    assert (view["period"], picture["step_s"]) == ([NOON - 600, NOON + 7200], 60)
    assert {n: id for n, id in enumerate(picture["passages"]) if id} == {40: "loud", 41: "loud", 100: "quiet"}
    assert picture["shades"][0].startswith("A" * 12) and view["chosen"]["density_unit"] == "dB re 1 µPa²/Hz"


def test_a_store_with_no_spectra_says_which_option_makes_them(client, wakeline, season):
    assert "--soundscape" in client.get("/api/soundscape").json()["cause"]
    assert client.get("/api/soundscape/statistics").json() == {}
    assert "--soundscape" in wakeline("export", season, "--format", "share", status=1).stderr


@pytest.mark.parametrize("period", [{"since": 0, "until": 253_402_300_000}, {"since": NOON + 1, "until": NOON + 2}])
def test_any_period_is_answered(connect, folder, period):
    for path in ("/api/soundscape", "/api/soundscape/statistics", "/report"):
        assert connect(folder).get(path, params=period).status_code == 200


def test_the_report_ranks_ships_and_sums_up_by_class_and_speed(folder):
    with Store(fill(folder, passage("unmatched", 6000))) as store:
        html = render(store)
        store.review("loud", "rejected")
        assert "<td>ADA" not in render(store)
    assert html.index("<td>ADA<td>tanker<td>1<td>12.0<td>181.0<td>3.0") < html.index("<td>MMSI 2<td>tanker")
    assert "<td>tanker<td>10 to 15<td>2<td>176.0" in html and "dB re 1 µPa²/Hz" in html and "ISO 17208" in html


def test_the_usual_exports_have_the_tables_of_spectra_and_take_a_step(wakeline, folder, tmp_path):
    def rows(name):
        with (tmp_path / f"{name}.csv").open(encoding="utf-8-sig") as file:
            return list(csv.DictReader(file))

    wakeline("export", folder, "--out", tmp_path, "--step", "minute")
    assert len(rows("decidecades")) == len(rows("presence")) == len({row["start"] for row in rows("share")}) == 120
    assert rows("presence")[30]["minute"] == "2025-06-16T12:30:00.000Z"
    bands = [(row["ais_name"], row["band_hz"], row["radiated_db"]) for row in rows("ships")]
    assert bands[:3] == [("ADA", "100.0", "178.0"), ("ADA", "125.0", ""), ("ADA", "160.0", "178.0")]
    assert rows("passages")[0]["noise_broadband_db"] == "181.0"


def test_python_gets_the_same_as_tables_and_a_dataset(folder):
    with Store(folder) as store:
        assert store.table("share").time_share[0] == pytest.approx(150 / 7200, abs=1e-4)
        assert store.table("presence", step="day").day[0].hour == 0
        assert store.spectra(Filter(until=NOON + 600)).psd.shape[0] == 10
