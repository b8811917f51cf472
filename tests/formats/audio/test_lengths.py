import av
import numpy as np
import pytest

from wakeline.formats.audio.container import decode_container, length_by_times


def encoded(path, codec, rate_hz, frames):
    sound = np.random.default_rng(frames).normal(0, 0.1, (1, frames)).astype("f4")
    frame = av.AudioFrame.from_ndarray(sound, format="fltp", layout="mono")
    frame.sample_rate, frame.pts = rate_hz, 0
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=rate_hz, layout="mono")
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return str(path)


@pytest.mark.parametrize(("name", "codec"), [("a.mp3", "mp3"), ("a.m4a", "aac"), ("a.ts", "aac"), ("a.aac", "aac")])
def test_the_length_by_times_is_the_decoded_length(tmp_path, name, codec):
    for rate_hz, frames in [(48_000, 5_000), (48_000, 61_001), (44_100, 50_000), (16_000, 40_123)]:
        path = encoded(tmp_path / name, codec, rate_hz, frames)
        decoded = np.concatenate([chunk.samples for chunk in decode_container(av.open(path))])
        together = [chunk.samples for chunk in decode_container(av.open(path), together=20_000)]
        np.testing.assert_array_equal(np.concatenate(together), decoded)
        inexact_times = name == "a.ts" and rate_hz == 44_100
        assert length_by_times(av.open(path)) == (None if inexact_times else len(decoded))
