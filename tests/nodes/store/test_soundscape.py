import numpy as np
import pytest
import xarray
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from wakeline import Filter, InputError, Store
from wakeline.jobs.exports.netcdf import write_netcdf
from wakeline.nodes.messages.acoustic import Passage
from wakeline.nodes.messages.soundscape import BAD, DOUBTFUL, GOOD, MinuteSpectrum
from wakeline.nodes.store import Writer, soundscape, spectra
from wakeline.nodes.store.datasets import spectra_dataset

MIDNIGHT, BANDS = 1_714_521_600, 1100
PIER = spectra.Series("pier", 0, True, True)


def minute(offset_s, level_db=80.0, duration_s=60.0, **given):
    fields = {"sensor": "pier", "channel": 0, "clock": True, "calibrated": True, "effort_s": duration_s, "flag": GOOD}
    fields |= {"step_times": np.zeros(0), "step_levels_db": np.zeros((0, 0), "f4")}
    psd_db = np.full(given.pop("bands", BANDS), level_db, "f4")
    return MinuteSpectrum(time=MIDNIGHT + offset_s, duration_s=duration_s, psd_db=psd_db, **fields | given)


def passage(offset_s, duration_s):
    place = {"sensor": "pier", "channel": 0, "clock": True, "file": None, "offset_s": 0, "line_hz": 2.0}
    return Passage(id=f"p{offset_s}", state="ended", time=MIDNIGHT + offset_s, duration_s=duration_s, **place)


@pytest.fixture
def stored(tmp_path):
    def store(*messages):
        with Writer(tmp_path / "store") as writer:
            for message in messages:
                writer.add(message)
            writer.commit()
        stores.append(Store(tmp_path / "store"))
        return stores[-1]

    stores = []
    yield store
    for each in stores:
        each.close()


def read(store):
    return spectra.minute_spectra(store.query, PIER, 0, 2e9)


@given(arrays("f4", st.integers(1, 50), elements=st.floats(-400, 400, width=32) | st.just(np.nan)))
def test_packing_keeps_each_level_to_a_twentieth_of_a_decibel(level_db):
    row = (0, 60, GOOD, spectra._packed(level_db))
    np.testing.assert_allclose(spectra._levels([row], spectra._unpacked).level_db[0], level_db, atol=0.0501)


def test_the_parts_of_a_minute_are_one_mean_by_effort(stored):
    found = read(stored(minute(0, 80, 30), minute(50, 90, 10, flag=DOUBTFUL), minute(60, bands=900)))
    assert (found.effort_s.tolist(), found.flag.tolist()) == ([40, 60], [DOUBTFUL, GOOD])
    assert found.level_db[:, 0] == pytest.approx([85.12, 80], abs=0.01)
    assert np.isnan(found.level_db).sum(1).tolist() == [0, BANDS - 900]


@pytest.mark.parametrize("order", [1, -1])
def test_a_minute_that_was_heard_in_part_and_then_whole_counts_once(stored, order):
    for each in [minute(0, 70, 20), minute(30, 70, 30), minute(0, 80), minute(0, 80)][::order]:
        store = stored(each)
    assert (read(store).effort_s.tolist(), read(store).level_db[0, 0]) == ([60], 80)
    assert next(store.query("SELECT count(*) FROM spectra"))[0] == 1


@pytest.mark.parametrize(("columns", "step_s"), [(180, 60), (60, 180), (3, 3600)])
def test_the_long_term_spectrogram_is_the_mean_power_and_shows_gaps(stored, columns, step_s):
    store = stored(*(minute(60 * number, 90 if number % 3 else 70) for number in (*range(60), *range(120, 180))))
    picture = soundscape.long_term(store, PIER, MIDNIGHT, MIDNIGHT + 3 * 3600, columns)
    assert (picture.since, picture.step_s, len(picture.edges_hz)) == (MIDNIGHT, step_s, picture.level_db.shape[1] + 1)
    first, second, third = (10 * np.log10(np.mean(10 ** (hour / 10), 0)) for hour in np.split(picture.level_db, 3))
    np.testing.assert_allclose([first, third], 88.26, atol=0.06)
    assert np.isnan(second).all()


def test_vessels_share_of_time_and_energy(stored):
    # Two whole minutes at ten times the sea's power, and half a minute at nineteen times.
    levels_db = [80, 80, 90, 90, 80, 80, 90, 80, 80, 80]
    minutes = (minute(60 * number, level_db) for number, level_db in enumerate(levels_db))
    store = stored(*minutes, passage(120, 120), passage(370, 30), passage(480, 60))
    store.review("p480", "rejected")
    share = soundscape.vessel_share(store, PIER, MIDNIGHT, MIDNIGHT + 600)
    assert (share.effort_s, share.time_share) == (600, 0.25)
    np.testing.assert_allclose(share.energy_share, (20 + 9.5) / 37, atol=0.003)
    np.testing.assert_allclose(share.excess_db, 10, atol=0.1)
    with_vessels, without = soundscape.percentiles(store, PIER, MIDNIGHT, MIDNIGHT + 600)
    assert (with_vessels.minutes, without.minutes) == (3, 7)
    assert (set(with_vessels.level_db.flat), set(without.level_db.flat)) == ({90}, {80})

    headings, rows = soundscape.share_table(store, Filter(), 3600)
    row = dict(zip(headings, next(rows), strict=True))
    assert (row["start"], row["band_hz"], row["excess_db"]) == ("2024-05-01T00:00:00.000Z", 10, 10)


def test_decidecades_are_the_sums_of_their_bands(stored):
    headings, rows = soundscape.decidecade_table(stored(minute(0), minute(60, calibrated=False)), Filter())
    relative, calibrated = (dict(zip(headings, row, strict=True)) for row in rows)
    assert (calibrated["band_1000_db"], calibrated["unit"]) == (103.6, "dB re 1 µPa")
    assert relative["unit"] == "dB re full scale"


def test_netcdf_has_a_file_for_each_channel_and_day(stored, tmp_path):
    dead = minute(86_400 + 120, np.nan, effort_s=0, flag=BAD)
    store = stored(minute(86_340), minute(86_400, 70.5), dead, minute(0, sensor="../a", calibrated=False))
    paths = list(write_netcdf(store, Filter(), tmp_path / "out"))
    assert [path.relative_to(tmp_path / "out").name for path in paths] == [
        *("_a_ch0_uncalibrated_20240501.nc", "pier_ch0_20240501.nc", "pier_ch0_20240502.nc"),
    ]
    with xarray.open_dataset(paths[0]) as relative, xarray.open_dataset(paths[2]) as day:
        assert "re full scale" in relative.psd.units and "re full scale" in relative.title
        assert day.psd.dims == day.quality_flag.dims == ("time", "frequency")
        assert day.psd.sel(time="2024-05-02T00:00", frequency=100) == 70.5
        assert (day.effort.values.tolist(), day.quality_flag[:, 0].values.tolist()) == ([60, 0, 0], [1, 2, 4])
        assert day.time.encoding["units"].startswith("seconds since 1970-01-01")


def test_a_dataset_is_of_one_channel(stored):
    store = stored(minute(0), minute(60), minute(0, channel=1))
    assert dict(spectra_dataset(store, Filter(channel=0)).psd.sizes) == {"time": 2, "frequency": BANDS}
    with pytest.raises(InputError, match="choose one channel"):
        spectra_dataset(store, Filter())


def test_a_store_with_no_spectra_says_which_option_makes_them(stored, tmp_path):
    with pytest.raises(InputError, match="--soundscape"):
        list(write_netcdf(stored(passage(0, 60)), Filter(), tmp_path))
