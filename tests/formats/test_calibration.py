import numpy as np
import pytest

from wakeline import InputError
from wakeline.formats.calibration import Curve, read_curve
from wakeline.formats.sensors import gather_sensors

CLEAN = Curve(hz=(10, 1000, 20_000), db=((-180.5, -170, -171),), per_volt=True)


def read(tmp_path, text):
    (tmp_path / "curve.csv").write_text(text)
    return read_curve(tmp_path / "curve.csv")


@pytest.mark.parametrize(
    "text",
    [
        "frequency_hz,sensitivity_db\n10,-180.5\n1000,-170\n20000,-171\n",
        "Hydrophone 1266\n\nFreq (kHz);Sensitivity [dB re 1 V/µPa]\n0,01;-180,5\n1;-170\n\n20;-171\n",
        "Hz\tOCV dB\tPhase (deg)\tUncertainty\n10\t−180.5\t3\t0.5\n1000\t−170\t0\t0.5\n20000\t−171\t1\t0.5\n",
        "Frequency,Sensitivity\nkHz,dB re 1 V/µPa\n0.01,-180.5\n1,-170\n20,-171\n",
        "f / Hz,FF Sensitivity,Operator\n10,-180.5,AB\n1000,-170,\n20000,-171,AB\n",
    ],
)
def test_a_curve_reads_the_same_however_it_was_saved(tmp_path, text):
    assert read(tmp_path, text) == CLEAN


def test_columns_go_to_the_channels_that_they_name(tmp_path):
    curve = read(tmp_path, "frequency,Ch 2,Ch 1\n10,172,162\n1000,174,164\n")
    levels_db = [curve.full_scale_db(channel, np.array([100.0])) for channel in range(3)]
    assert levels_db == [pytest.approx([163]), pytest.approx([173]), None]


def test_a_sensitivity_re_full_scale_needs_no_volts(tmp_path):
    assert read(tmp_path, "Hz,dB re FS/µPa\n10,-172\n100,-171\n") == Curve(hz=(10, 100), db=((172, 171),))


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("hz,db\n100,-170\n10,-171\n", "line 3, column hz: the frequencies must rise"),
        ("hz,db\n10,-50\n100,-51\n", "line 2, column db: -50 is in other units"),
        ("hz,db\n10,0.5\n100,-1\n", "other units"),
        ("hz,µV/Pa\n10,112\n100,115\n", "give it in dB re 1 V/µPa"),
        ("hz,sensor,preamp\n10,-200,30\n100,-200,30\n", "2 columns could be the calibration"),
        ("hz,dB re 1 V/µPa\n10,170\n100,171\n", "line 2, .*minus sign"),
        ("hz,dB re 1 µPa/V\n10,170\n100,171\n", "give it in dB re 1 V/µPa"),
        ("hz,dB re µPa/count\n10,80\n100,81\n", "give it in dB re 1 V/µPa"),
        ("frequency,db\n0.01,-170\n150,-171\n", "may be Hz or kHz"),
        ("hz,db\n10,-170\n", "from 2 to"),
        ("hz,db\n10,-170\n100,\n", "line 3, column db"),
    ],
)
def test_a_curve_that_cannot_be_trusted_is_refused_with_the_place(tmp_path, text, fault):
    with pytest.raises(InputError, match=fault):
        read(tmp_path, text)


def test_the_sensors_file_names_a_curve_beside_it(tmp_path):
    read(tmp_path, "hz,db\n10,-170\n1000,-170\n")
    path = tmp_path / "sensors.toml"
    path.write_text('[pier]\ncalibration = "curve.csv"\nfull_scale_v = 2.5\ngain_db = 12\n')
    assert gather_sensors(path)["pier"].full_scale(0, np.array([100.0])) == pytest.approx([166], abs=0.05)
    path.write_text('[pier]\ncalibration = "curve.csv"\n')
    with pytest.raises(InputError, match="full_scale_v"):
        gather_sensors(path)
