import csv
from functools import cache

import numpy as np
import pytest
import soundfile
from arrays import LINE, RATE, RING, TETRAHEDRON, apart, heard_on, ship
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal
from sound import blocks

import wakeline
from wakeline.formats.arrays import Array
from wakeline.nodes.beams.node import ArraySettings, Beams, Hydrophone
from wakeline.nodes.beams.tracks import Arrival, follow
from wakeline.nodes.beams.weights import beam_weights
from wakeline.nodes.messages.acoustic import Audio
from wakeline.nodes.messages.bearings import Bearings
from wakeline.pipeline.messages import Notice


def settings(elements_m, **given):
    return {"sensors": {"*": {"elements_m": elements_m.tolist(), **given}}}


def through(samples, elements_m, kind=Bearings, **given):
    node = Beams(ArraySettings(**settings(elements_m, **given)))
    return [made for audio in blocks(samples, RATE) for made in node.step(audio) if isinstance(made, kind)]


@cache
def one_ship():
    return heard_on(RING, ship(77, 3, 5))


def test_the_nodes_conform():
    samples = (heard_on(TETRAHEDRON, ship(200, 6, 12.3)) * 2**15).astype("i2")
    sent = wakeline.check_node(Beams, settings(TETRAHEDRON), blocks(samples, RATE, 30_000), blocks(samples, RATE, 7001))
    beam = [message for message in sent if isinstance(message, Audio) and message.sensor != "buoy"]
    assert [(audio.first, len(audio.samples)) for audio in beam] == [(0, 80_000), (80_000, 80_000), (160_000, 36_800)]
    (audio, _) = wakeline.check_node(Hydrophone, settings(TETRAHEDRON, reference_channel=2), blocks(samples, RATE))
    assert audio.channels == (2,) and (audio.samples[:, 0] == samples[:, 2]).all()


def test_a_recorder_that_is_no_array_passes_unchanged():
    messages = blocks(one_ship(), RATE, 30_000)
    assert [made for message in messages for made in Beams(ArraySettings()).step(message)] == messages


@pytest.mark.parametrize("elements_m", [RING, TETRAHEDRON, LINE], ids=["ring", "tetrahedron", "line"])
def test_a_vessel_15_db_under_another_has_its_bearing_and_the_sea_has_none(elements_m):
    (block,) = through(heard_on(elements_m, ship(30, 15, 5, turn_deg_s=0.2), ship(70, 0, 5)), elements_m)
    found = [min(it.bearing_deg, it.mirror_deg or 360) for it in block.beams]
    assert found == pytest.approx([30, 70], abs=0.7)
    assert through(heard_on(elements_m, duration_s=5), elements_m)[0].beams == []


def test_a_line_gives_both_bearings_and_a_heading_turns_them():
    ((beam,),) = (it.beams for it in through(heard_on(LINE, ship(20, 0, 5)), LINE, heading_deg=100))
    assert sorted([beam.bearing_deg, beam.mirror_deg]) == pytest.approx([120, 260], abs=0.7)


@pytest.mark.parametrize(
    ("spoil", "fault"),
    [
        (lambda sound: 0 * sound, "dead"),
        (lambda sound: np.nan * sound, "dead"),
        (lambda sound: (1000 * sound).clip(-1, 1), "clipping"),
        (lambda sound: -sound, "wired in reverse"),
    ],
)
def test_a_faulty_hydrophone_is_left_out_with_a_notice(spoil, fault):
    samples = one_ship().copy()
    samples[:, 0] = spoil(samples[:, 0])
    notice, _, hydrophone, block = through(samples, RING, (Notice, Audio, Bearings))
    assert (notice.place, f"is {fault} from" in notice.text) == ("a.wav, channel 0", True)
    assert [beam.bearing_deg for beam in block.beams] == pytest.approx([77], abs=0.5)
    assert hydrophone.channels == (0,) and (hydrophone.samples[:, 0] == samples[:, 1]).all()


def test_unequal_gains_and_lost_packets_leave_the_bearing():
    samples = one_ship() * np.geomspace(1, 4, 8, dtype="f4") + 0.1
    samples[np.repeat(np.random.default_rng(0).random(500) < 0.04, 160)] = np.nan
    beam, _, block = through(samples, RING, (Audio, Bearings))
    assert block.beams[0].bearing_deg == pytest.approx(77, abs=0.5)
    assert (np.isnan(beam.samples[320:, 0]) == np.isnan(samples[:-320, 0])).all()  # a beam is one hop late


def test_channels_with_no_common_clock_give_no_bearing():
    shifts = np.random.default_rng(0).integers(-100, 100, 8)
    samples = np.column_stack([np.roll(sound, shift) for sound, shift in zip(one_ship().T, shifts, strict=True)])
    assert through(samples, RING)[0].beams == []


@pytest.mark.parametrize(
    ("elements_m", "fault"),
    [
        (RING[:7], "elements_m: it has 7 hydrophones, and the sound has 8 channels"),
        (RING[[0, 1, 2, 3, 4, 5, 6, 1]], "hydrophones 1 and 7 are at the same place"),
        (RING[:, :2], r"should be \(hydrophones, 3\)"),
        (RING * 1000, "200 m is the most"),
    ],
)
def test_a_wrong_geometry_is_named(elements_m, fault):
    with pytest.raises(wakeline.InputError, match=fault):
        wakeline.bearing_time(one_ship(), RATE, elements_m)


@given(st.floats(0, 360), st.floats(30, 330))
def test_a_beam_keeps_its_own_direction_and_nulls_another(bearing_deg, away_deg):
    array, hz = Array(tuple(map(tuple, RING.tolist()))), np.linspace(3000, 7000, 20)
    weights = beam_weights(array, hz, bearing_deg, 0, [Arrival(bearing_deg + away_deg, 0, 0, 30)])
    own, other = (
        np.abs((weights.conj() * array.steering(hz, it, 0)).sum(1)) ** 2 for it in (bearing_deg, bearing_deg + away_deg)
    )
    assert own.mean() > 8 * 10**-0.2 and other.max() < 0.01  # within 2 dB of the whole gain, and 29 dB down


def test_two_tracks_keep_their_names_through_a_crossing():
    tracks = []
    for block in range(40):
        bearings_deg = [(340 + block) % 360, (20 - block) % 360]
        merged = apart(*bearings_deg) < 5
        tracks = follow(tracks, [Arrival(it, 0, 0.1, 1) for it in ([0] if merged else bearings_deg)], str(block))
    assert [(it.name, round(it.bearing_deg)) for it in tracks] == [("0.0", 19), ("0.1", 341)]


@pytest.mark.realdata
def test_the_real_array_s_bearing_is_that_of_plain_cross_correlation(real_data):
    with (real_data / "array" / "elements.csv").open() as file:
        elements_m = np.array([row[1:] for row in list(csv.reader(file))[1:]], float)
    sounds, rates_hz = zip(*map(soundfile.read, sorted((real_data / "array").glob("*.flac"))), strict=True)
    samples, rate_hz = np.column_stack([sound[: min(map(len, sounds))] for sound in sounds]), rates_hz[0]
    record = wakeline.bearing_time(samples, rate_hz, elements_m, sound_speed_m_s=1484)

    # The phase transform of each pair from 1 to 5 kHz, and the plane wave that best fits their delays.
    hz, _, spectra = signal.stft(samples.T, rate_hz, nperseg=1024)
    phases, pairs = spectra / np.abs(spectra) * ((hz > 1000) & (hz < 5000))[:, None], np.triu_indices(6, 1)
    correlations = np.fft.irfft((phases[pairs[1]] * phases[pairs[0]].conj()).mean(2), 4096)
    delays = (correlations.argmax(1) + 2048) % 4096 - 2048
    east, north, _ = np.linalg.lstsq(elements_m[pairs[0]] - elements_m[pairs[1]], delays)[0]
    assert all(apart(row[0], np.degrees(np.arctan2(east, north))) < 1 for row in record.sources_deg)
