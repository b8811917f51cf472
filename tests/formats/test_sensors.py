import numpy as np
import pytest

from wakeline.formats.sensors import find_sensor, gather_sensors, read_sensors
from wakeline.pipeline.errors import InputError


def read(tmp_path, text):
    (tmp_path / "sensors.toml").write_text(text)
    return read_sensors(tmp_path / "sensors.toml")


def test_the_table_for_all_and_then_the_options_fill_in_what_a_recorder_leaves_out(tmp_path):
    read(tmp_path, '["*"]\nreach_m = 5000\nfull_scale_db = 170\n[North]\nfull_scale_db = [171, 172]')
    sensors = gather_sensors(tmp_path / "sensors.toml", reach_m=1, position=(1, 2), timezone=None)
    north = find_sensor(sensors, "north")
    assert (north.full_scale_db, north.reach_m, north.position) == ((171, 172), 5000, (1, 2))
    assert find_sensor(sensors, "south").full_scale_db == (170,)


def test_a_recorders_own_curve_is_read_from_beside_the_file_and_replaces_the_figure_for_all(tmp_path):
    (tmp_path / "curve.csv").write_text("frequency_hz,sensitivity_db\n10,-170\n1000,-160\n")
    sensors = read(tmp_path, '["*"]\nfull_scale_db = 0\n[a]\ncalibration = "curve.csv"\nfull_scale_v = 10\ngain_db = 5')
    assert sensors["a"].full_scale(0, np.array([100.0])) == pytest.approx([20 - 5 + 165])
    assert sensors["*"].full_scale(3, np.array([100.0])) == [0]
    with pytest.raises(InputError, match="needs full_scale_v"):
        read(tmp_path, '[a]\ncalibration = "curve.csv"')


def test_the_clock_error_is_spread_evenly_over_the_deployment(tmp_path):
    text = '[a]\ndeployed = 2024-01-01\nrecovered = "2024-01-11 00:00:00"\nclock_error_s = [2, 12]'
    sensor = read(tmp_path, text)["a"]
    for days, error_s in [(0, 2), (5, 7), (10, 12)]:
        time = 1704067200 + 86400 * days
        assert sensor.true_time(time + error_s) == pytest.approx(time, abs=1e-4)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[a]\npostion = [1, 2]", r"a.postion: no such setting. Did you mean position"),
        ("[a]\nposition = [123, 48]", "position"),
        ("[a]\nfull_scale_db = -170", "full_scale_db"),
        ("[a]\nfull_scale_db = 170\ngain_db = 12", "already includes the gain"),
        ("[a]\nclock_error_s = [0, 3]", "needs both deployed and recovered"),
        ("[a]\ndeployed = 2024-02-01\nrecovered = 2024-01-01", "not after"),
        ('[a]\ndeployed = "01/02/2024"', "day first"),
        ('[a]\ntimezone = "Nowhere"', "not a time zone"),
        ("[AMAR173.4]\nchannels = 0", r'\["AMAR173.4"\]'),
        ("channels = 0", "needs a recorder's name"),
        ("[a", "not TOML"),
    ],
)
def test_a_mistake_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=rf"sensors\.toml: .*{cause}"):
        read(tmp_path, text)
