import csv
import os
from contextlib import suppress

import numpy as np
import pytest
import soundfile
from archives import RATE, chunk, noise, wav, write
from hypothesis import given, settings
from hypothesis import strategies as st

from wakeline.formats.audio import check_rate, read_header, read_samples, read_start
from wakeline.pipeline.errors import InputError
from wakeline.replay.simulate.scene import Scene


def read(path, *span, **options):
    blocks = read_samples(read_header(path), *span, **options)
    return np.concatenate(
        [block / 2.0 ** (8 * block.itemsize - 1) if block.dtype.kind == "i" else block for block in blocks]
    )


@pytest.mark.parametrize(
    ("form", "subtype", "endian"),
    [
        *(("WAV", subtype, "FILE") for subtype in ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "DOUBLE", "ULAW"]),
        *(("WAV", subtype, "BIG") for subtype in ["PCM_16", "PCM_24", "FLOAT"]),
        *((form, "PCM_24", "FILE") for form in ["WAVEX", "RF64", "W64", "FLAC", "AIFF", "CAF"]),
        ("FLAC", "PCM_16", "FILE"),
    ],
)
def test_each_format_reads_as_libsndfile_reads_it(tmp_path, form, subtype, endian):
    samples = np.random.default_rng(0).uniform(-0.9, 0.9, (5001, 3))
    path = write(tmp_path / "sound", samples, subtype=subtype, format=form, endian=endian)
    wanted = soundfile.read(path)[0]
    np.testing.assert_allclose(read(path), wanted, rtol=1e-7)
    np.testing.assert_allclose(read(path, 1234, 4321), wanted[1234:4321], rtol=1e-7)
    assert read_header(path).damage is None


@pytest.mark.parametrize("extension", ["mp3", "mp4", "ts"])
def test_compressed_files_have_their_length_and_read_the_same_from_any_sample(tmp_path, extension):
    Scene(duration_s=3, rate_hz=16000).write(path := tmp_path / f"sound.{extension}")
    whole = read(path)
    assert len(whole) == pytest.approx(48000, abs=2100)
    assert read_header(path).frames == pytest.approx(len(whole), abs=1100)
    np.testing.assert_array_equal(read(path, 20000, 30000), whole[20000:30000])


@pytest.mark.parametrize("claimed", [0, 2000, 10**9])
def test_every_sample_of_an_unfinished_wav_is_read(tmp_path, claimed):
    samples = noise(1)
    (path := tmp_path / "a.wav").write_bytes(wav(samples, claimed=claimed)[:-1])
    np.testing.assert_array_equal(read(path) * 32768, samples[:-1])
    assert "unfinished" in read_header(path).damage


def test_metadata_after_the_samples_is_not_sound(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav(noise(1), after=chunk(b"iXML", b"odd") + chunk(b"id3 ", b"x" * 99)))
    assert (read_header(path).frames, read_header(path).damage) == (RATE, None)


def test_zeros_that_fill_the_last_sector_are_not_sound(tmp_path):
    (path := tmp_path / "a.wav").write_bytes(wav(noise(1)) + bytes(340))
    assert (read_header(path).frames, read_header(path).damage) == (RATE, None)


def test_every_whole_frame_of_a_cut_flac_is_read(tmp_path):
    samples = noise(10)
    data = (path := write(tmp_path / "a.flac", samples)).read_bytes()
    path.write_bytes(data[: len(data) // 2])
    got = read(path) * 32768
    assert 5 * RATE - 4096 < len(got) <= 5 * RATE
    np.testing.assert_array_equal(got, samples[: len(got)])


@pytest.mark.parametrize("last", [1, 100, 192, 256, 576, 1000, 2304, 4096])
def test_a_flac_header_is_believed_only_where_the_last_frame_has_its_length(tmp_path, last):
    frames = 2 * 4096 + last
    data = (path := write(tmp_path / "a.flac", noise(frames / RATE))).read_bytes()
    assert read_header(path).decoder == "soundfile"
    path.write_bytes(data[:22] + (2 * 4096 + 2000).to_bytes(4) + data[26:])
    assert (read_header(path).frames, len(read(path))) == (frames, frames)


def test_sound_after_a_bad_sector_keeps_its_place(tmp_path):
    samples, causes = noise(10), []
    data = bytearray((path := write(tmp_path / "a.flac", samples)).read_bytes())
    data[50000:54096] = bytes(4096)
    path.write_bytes(data)
    got = read(path, damaged=causes.append) * 32768
    lost = np.isnan(got)
    assert 0 < lost.sum() <= 2 * 4096 and "cannot be read" in causes[0]
    np.testing.assert_array_equal(got[~lost], samples[~lost])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "No such file"),
        (b"", "empty"),
        (bytes(5000), "zeros"),
        (b"time,level\n" * 500, "not audio"),
        (b"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n", "not audio"),
        (b"RIFF\0\0\0\0WAVEfmt ", "cut off"),
        (b"fLaC\0\0", "cut off"),
        (b"\x89MCAP0\r\n", "wakeline replay"),
        (wav(noise(0)), "no samples"),
        (wav(noise(0.1), rate=500), "500 Hz is too low"),
    ],
    ids=range(10),
)
def test_a_file_that_cannot_be_used_is_named_with_the_cause(tmp_path, content, cause):
    if content is not None:
        (tmp_path / "bad.wav").write_bytes(content)
    with pytest.raises(InputError, match=rf"bad\.wav: .*{cause}"):
        check_rate(read_header(tmp_path / "bad.wav").rate_hz, "bad.wav")


@pytest.mark.linux("makes a named pipe")
def test_a_pipe_is_refused_without_waiting(tmp_path):
    os.mkfifo(tmp_path / "a.wav")
    with pytest.raises(InputError, match="pipe"):
        read_header(tmp_path / "a.wav")


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz")
    extras = chunk(b"harp", bytes(56) + bytes([21, 6, 10, 3, 0, 0, 0, 0, 0, 0, 0, 0, 99]) + bytes(19))
    files = [write(folder / f"a.{form}", noise(0.6)).read_bytes() for form in ("flac", "w64", "rf64")]
    return folder / "fuzzed", [wav(noise(0.1), before=extras), *files]


@settings(max_examples=150)
@given(st.integers(0, 3), st.dictionaries(st.integers(4, 150), st.integers(0, 255), max_size=6), st.integers(5, 12000))
def test_a_spoilt_header_is_read_or_refused(originals, number, changes, length):
    path, files = originals
    path.write_bytes(bytes(changes.get(at, byte) for at, byte in enumerate(files[number][:length])))
    with suppress(InputError):
        header = read_header(path)
        read_start(header)
        stop = min(header.frames, 10000)
        assert sum(map(len, read_samples(header, 0, stop))) == stop


@pytest.mark.realdata
def test_real_recorder_files_give_all_their_samples(real_data):
    with (real_data / "recorders/manifest.csv").open() as manifest:
        rows = [row for row in csv.DictReader(manifest) if row["pyav_frames_read"]]
    for row in rows:
        path = real_data / "recorders" / row["file"]
        if frames := max(int(row[f"{reader}_frames_read"].split()[0]) for reader in ("soundfile", "pyav")):
            assert len(read(path)) == (80000 if "80000 frames" in row["variant"] else frames), path
        else:
            with pytest.raises(InputError, match=path.name):
                read_header(path)
