import doctest
import inspect
import re
import subprocess
import sys
from importlib import metadata
from pathlib import Path

import matplotlib
import numpy as np
import pytest
import soundfile
from matplotlib.figure import Figure
from sound import RATE, scene, vessel

import wakeline

matplotlib.use("Agg")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("notebook")
    scene(40, vessel(shaft_hz=2.5)).write(folder / "recording.flac")
    wakeline.analyze(folder / "recording.flac", out=folder / "results")
    return folder


@pytest.fixture(scope="module")
def spectrum(folder):
    return wakeline.demon_spectrum(*wakeline.load(folder / "recording.flac"))


@pytest.mark.parametrize("name", wakeline.__all__)
def test_each_public_name_has_an_example_that_runs(name, folder, monkeypatch):
    monkeypatch.chdir(folder)
    public = getattr(wakeline, name)
    example = doctest.DocTestParser().get_doctest(public.__doc__, dict(vars(inspect.getmodule(public))), name, None, 0)
    failed, tried = doctest.DocTestRunner().run(example)
    assert tried and not failed


def test_the_page_s_example_runs(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    page = (Path(__file__).parents[2] / "docs" / "python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], {})
    assert re.fullmatch(r"2\.[12]\d* 5 [\d.]+\n2027-06-01T12:00:0.* 2\.[12]\d* 5\n", capsys.readouterr().out)
    assert all(f"`{name}`" in page for name in dir(wakeline))


def test_the_package_lists_its_names_without_loading_them():
    code = "import sys, wakeline; print(*dir(wakeline), wakeline.__version__); assert 'numpy' not in sys.modules"
    *names, version = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert {"analyze", "count_blades", "Store", "__version__"} <= set(names) and version == metadata.version("wakeline")


@pytest.mark.parametrize(("subtype", "channels"), [("PCM_16", 1), ("PCM_24", 3), ("FLOAT", 2)])
def test_a_file_loads_as_libsndfile_reads_it(tmp_path, subtype, channels):
    soundfile.write(tmp_path / "a.wav", np.random.default_rng(0).uniform(-1, 1, (RATE, channels)), RATE, subtype)
    wanted = soundfile.read(tmp_path / "a.wav", dtype="float32")[0]
    np.testing.assert_array_equal(wakeline.load(tmp_path / "a.wav")[0], wanted, strict=True)
    np.testing.assert_array_equal(wakeline.load(tmp_path / "a.wav", offset_s=0.5, duration_s=9)[0], wanted[RATE // 2 :])


def test_a_spectrum_is_of_the_channel_that_is_asked_for(folder, spectrum):
    samples = wakeline.load(folder / "recording.flac")[0]
    both = np.column_stack([samples[::-1] * 0, samples])
    np.testing.assert_array_equal(wakeline.demon_spectrum(both, RATE, channel=1).power, spectrum.power)
    for channel in None, 2:
        with pytest.raises(wakeline.InputError, match="channel: choose one from 0 to 1"):
            wakeline.demon_spectrum(both, RATE, channel=channel)


def test_plots_draw_on_the_axes_that_they_are_given(spectrum):
    above, below = Figure().subplots(2)
    assert (spectrum.plot_waterfall(above), spectrum.plot(below)) == (above, below)
    assert above.images[0].get_array().shape == (4, len(spectrum.hz)) and below.lines


def test_blades_are_counted_on_any_bins_and_scale(spectrum):
    hz = np.arange(0.5, 60, 0.013)
    reading = wakeline.count_blades(list(hz), 1e-20 * np.interp(hz, spectrum.hz, spectrum.power))
    assert (reading.shaft_hz, reading.blades) == (pytest.approx(2.5, rel=0.01), 4)


@pytest.mark.parametrize(
    ("call", "fault"),
    [
        (lambda: wakeline.count_blades([1, 2, 3], [1, 2]), "should both be"),
        (lambda: wakeline.count_blades(np.arange(99) / 5, np.full(99, -30)), "For decibels"),
        (lambda: wakeline.count_blades(np.arange(99)[::-1], np.ones(99)), "hz: should rise"),
        (lambda: wakeline.count_blades(np.arange(99) * 5, np.ones(99)), "steps of 5 Hz"),
        (lambda: wakeline.count_blades(np.arange(99) / 5, np.ones(99), prior="tugs"), "prior: give mixed"),
        (lambda: wakeline.harmonic_features(np.arange(99) / 5, np.ones(99), 0), "shaft_hz: should be from"),
        (lambda: wakeline.demon_spectrum(np.ones(RATE), RATE), "needs 3 s of sound"),
        (lambda: wakeline.simulate(blades=9), "blades: should be from 3 to 7"),
        (lambda: wakeline.simulate(sounds="gulls"), "no sound 'gulls'"),
        (lambda: wakeline.load("missing.wav"), "missing.wav: No such file"),
    ],
)
def test_bad_input_is_named(call, fault):
    with pytest.raises(wakeline.InputError, match=fault):
        call()
