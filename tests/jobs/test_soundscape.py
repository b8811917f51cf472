import numpy as np
import pytest
import soundfile
import xarray
from scipy import signal

import wakeline
from wakeline.nodes.soundscape.reference import reference_db
from wakeline.numerics.decades import from_db, millidecades
from wakeline.replay.simulate.radiated import KNOT_M_S, ShipPass

NOON, FULL_SCALE_DB = 1_714_564_800, 170
QUIET_S, PASS_S, SPEED_KN = 240, 480, 14


def bulker_db(hz):
    return reference_db(hz, "bulker", 190, SPEED_KN) - 10 * np.log10(0.231 * hz)


def analysed_pass(folder, range_m, depth_m, rate_hz, seed=0, source_depth_m=7.0):
    """The passages of a bulker that fades in after a quiet sea, with AIS that gives its draught as 10 m."""
    rng, time_s = np.random.default_rng(seed), np.arange(PASS_S * rate_hz) / rate_hz
    depths = {"source_depth_m": source_depth_m, "hydrophone_depth_m": depth_m, "wave_height_m": 0.25}
    ship = ShipPass(source_db=bulker_db, closest_s=PASS_S / 2, range_m=range_m, speed_kn=SPEED_KN, **depths)
    beat = 1 + sum(depth * np.cos(2 * np.pi * 1.8 * order * time_s) for order, depth in ((1, 0.1), (4, 0.3), (8, 0.1)))
    fade = np.clip(np.minimum(time_s, PASS_S - time_s) / 60, 0, 1) ** 2
    # 60 dB at 1 kHz, as in a moderate wind, and falling by 6 dB an octave above 200 Hz.
    sea = signal.lfilter(*signal.butter(1, 200, fs=rate_hz), rng.standard_normal((2 * QUIET_S + PASS_S) * rate_hz))
    sound = sea * 10 ** (74 / 20) * np.sqrt(rate_hz / 2)
    sound[QUIET_S * rate_hz :][: len(time_s)] += ship.received(rng, PASS_S, rate_hz) * np.sqrt(beat) * fade
    soundfile.write(folder / "pier_20240501_120000.wav", sound / 10 ** (FULL_SCALE_DB / 20), rate_hz, "PCM_24")

    closest = NOON + QUIET_S + PASS_S // 2
    rows = (
        f"{closest + since_s},211000001,{range_m / 110_574:.6f},{since_s * SPEED_KN * KNOT_M_S / 111_320:.6f}"
        for since_s in range(-900, 900, 10)
    )
    lines = (f"{row},{SPEED_KN},90,ADA,70,190,10\n" for row in rows)
    (folder / "ais.csv").write_text(
        "timestamp,MMSI,LAT,LON,SOG,COG,VesselName,VesselType,Length,Draft\n" + "".join(lines)
    )
    sensor = {"full_scale_db": FULL_SCALE_DB, "position": (0, 0), "depth_m": depth_m}
    options = {"soundscape": True, "ais": folder / "ais.csv", "out": folder / "results"}
    return wakeline.analyze(folder / "pier_20240501_120000.wav", **sensor, **options)


def test_a_matched_passage_has_its_ship_s_source_level(tmp_path):
    (passage,) = analysed_pass(tmp_path, 400, 60, 8000)
    noise = passage["noise"]
    assert (noise["withheld"], noise["ship_class"]) == (None, "bulker")
    errors_db = (np.array(noise["source_db"], float) - noise["reference_db"])[noise["hz"].index(100) :]
    assert np.mean(np.abs(errors_db) < 2) >= 0.8 and abs(noise["over_reference_db"]) < 1
    with wakeline.Store(tmp_path / "results") as store:
        assert store.passage(passage["id"])["noise"] == noise


def test_spectra_are_the_same_however_the_job_is_split_or_resumed(tmp_path):
    samples = np.random.default_rng(0).normal(0, 300, (3, 2710 * 1000)).astype("i2")
    (tmp_path / "in").mkdir()
    for name, part in zip(("120020", "124530", "133040"), samples, strict=True):
        soundfile.write(tmp_path / "in" / f"pier_20240501_{name}.wav", part, 1000)
        wakeline.analyze(tmp_path / "in", out=tmp_path / "by file", soundscape=True, cores=1)
    wakeline.analyze(tmp_path / "in", out=tmp_path / "at once", soundscape=True, cores=2)
    with wakeline.Store(tmp_path / "by file") as by_file, wakeline.Store(tmp_path / "at once") as at_once:
        xarray.testing.assert_identical(by_file.spectra(), spectra := at_once.spectra())
    assert spectra.effort.sum() == 3 * 2710 and len(spectra.time) == 136
    power = from_db(spectra.psd.values).mean(0) @ np.diff(millidecades(len(spectra.frequency)).edges_hz)
    assert power == pytest.approx((300 / 32768) ** 2, rel=0.01)
