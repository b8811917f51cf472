import base64
import time

import numpy as np
import pytest
from tones import pitch_hz, tone

from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Notice

HLS = "-c:a", "aac", "-f", "hls", "-hls_time", 1, "-hls_list_size", 0


@pytest.fixture
def segments(ffmpeg, tmp_path):
    """Six segments of a second, and a function that offers some as a live playlist."""
    tone(ffmpeg, *HLS, tmp_path / "all.m3u8").wait()

    def offer(count, first=0, number=None, folder="", end=""):
        lines = [f"#EXTINF:1,\n{folder}all{each}.ts\n" for each in range(first, count)]
        head = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:{first if number is None else number}\n"
        (tmp_path / "new").write_text(head + "".join(lines) + end)
        (tmp_path / "new").replace(tmp_path / "live.m3u8")

    return offer


def test_a_missing_hls_segment_is_a_gap_of_its_length(segments, served, tmp_path, listen):
    (tmp_path / "all2.ts").unlink()
    feed = listen(source=f"{served}/all.m3u8").to_the_end()
    assert feed.causes == ["missing", "end"]
    assert feed.of(Gap)[0].duration_s == pytest.approx(1, abs=0.07)
    assert feed.frames == pytest.approx(5 * 16_000, abs=2048)
    assert pitch_hz(feed.of(Audio)) == pytest.approx(1000, abs=2)


def test_a_playlist_that_stalls_is_noticed_and_no_segment_is_heard_twice(segments, served, listen):
    segments(2)
    feed = listen(source=f"{served}/live.m3u8", timeout_s=1.5).until(lambda feed: feed.causes).told("trying again")
    before = feed.frames
    feed.until(lambda feed: sum("trying again" in notice.text for notice in feed.of(Notice)) > 1)
    assert feed.frames == before <= 17_000
    segments(3)
    feed.until(lambda feed: feed.frames > before + 8000)
    assert feed.of(Gap)[-1].duration_s > 0


def test_a_restarted_worker_carries_on_in_a_recording(segments, served, listen):
    whole = listen(source=f"{served}/all.m3u8").to_the_end()
    first = listen(source=f"{served}/all.m3u8").until(lambda feed: feed.frames)
    rest = listen(source=f"{served}/all.m3u8", state=first.node.state).to_the_end()
    np.testing.assert_array_equal(np.concatenate([first.samples, rest.samples]), whole.samples)


def test_a_playlist_cannot_name_a_local_file(segments, served, tmp_path, listen):
    (tmp_path / "local.m3u8").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nfile://{tmp_path}/all0.ts\n")
    assert listen(source=f"{served}/local.m3u8", timeout_s=1).told("trying again").frames == 0


def after_the_last_gap(feed):
    last = max(at for at, message in enumerate(feed.heard) if isinstance(message, Gap) and message.cause != "end")
    return [message for message in feed.heard[last:] if isinstance(message, Audio)]


def test_live_segments_join_with_no_gap_or_click_though_a_cache_offers_an_old_playlist(segments, serve_folder, listen):
    server = serve_folder()
    whole = listen(source=f"{server.url}/all.m3u8").to_the_end().samples
    segments(1)
    feed = listen(source=f"{server.url}/live.m3u8", once=True).until(lambda feed: feed.frames)
    for count in (4, 2):
        segments(count)
        loads = server.asked.count("/live.m3u8")
        feed.until(lambda _, loads=loads: server.asked.count("/live.m3u8") > loads + 1)
    segments(6, end="#EXT-X-ENDLIST")
    assert feed.to_the_end().causes == ["end"]
    np.testing.assert_array_equal(feed.samples, whole[: feed.frames])
    assert feed.frames > 5.9 * 16_000 and feed.of(Audio)[0].clock


@pytest.mark.parametrize(("heard", "first_number"), [(6, 0), (2, 0), (6, 1_700_000_000)])
def test_an_encoders_restart_loses_none_of_its_segments(
    heard, first_number, segments, ffmpeg, served, tmp_path, listen
):
    segments(heard)
    feed = listen(source=f"{served}/live.m3u8", once=True).until(lambda feed: feed.frames)
    tone(ffmpeg, *HLS, tmp_path / "all.m3u8", hz=2000).wait()
    segments(5, number=first_number, end="#EXT-X-ENDLIST")
    audio = after_the_last_gap(feed.to_the_end())
    assert sum(len(block.samples) for block in audio) / 16_000 == pytest.approx(5, abs=0.1)
    assert pitch_hz(audio) == pytest.approx(2000, abs=2)


def test_segments_that_waited_through_an_outage_keep_their_true_time(segments, served, tmp_path, listen):
    segments(1)
    feed = listen(source=f"{served}/live.m3u8", timeout_s=0.5).until(lambda feed: feed.frames)
    (tmp_path / "live.m3u8").unlink()
    feed.until(lambda feed: feed.causes and feed.heard[-1].time > feed.of(Gap)[0].time + 1.5)
    segments(6, first=1)
    audio = after_the_last_gap(feed.until(lambda feed: feed.frames > 5.5 * 16_000))
    assert audio[0].time <= max(feed.of(Gap)[0].time, time.time() - 5) + 1e-3


@pytest.mark.parametrize(
    "variants",
    [
        "#EXT-X-STREAM-INF:BANDWIDTH=9\nlow.m3u8\n#EXT-X-STREAM-INF:BANDWIDTH=99\nall.m3u8\n",
        "#EXT-X-STREAM-INF:BANDWIDTH=9,RESOLUTION=8x8\nall.m3u8\n#EXT-X-STREAM-INF:BANDWIDTH=99,RESOLUTION=9x9\nhd\n",
        '#EXT-X-MEDIA:TYPE=AUDIO,GROUP-ID="a",NAME="a",URI="all.m3u8"\n#EXT-X-STREAM-INF:BANDWIDTH=9\nvideo\n',
    ],
)
def test_a_master_playlist_fetches_one_variant(variants, segments, serve_folder, tmp_path, listen):
    (tmp_path / "master.m3u8").write_text(f"#EXTM3U\n{variants}")
    server = serve_folder()
    assert listen(source=f"{server.url}/master.m3u8").to_the_end().frames >= 6 * 16_000
    assert all(path.startswith(("/master", "/all")) for path in server.asked)


@pytest.mark.parametrize(
    "form", ["-hls_segment_type fmp4", "-hls_flags single_file", "-hls_enc 1 -hls_enc_key 0123456789abcdef"]
)
def test_other_forms_of_segment_give_the_same_sound(form, ffmpeg, serve_folder, tmp_path, listen):
    tone(ffmpeg, *HLS, *form.split(), "all.m3u8", cwd=tmp_path).wait()
    server = serve_folder(login=f"Basic {base64.b64encode(b'me:p@ss').decode()}")
    feed = listen(source=f"{server.url.replace('//', '//me:p%40ss@')}/all.m3u8").to_the_end()
    assert (feed.causes, feed.frames) == (["end"], pytest.approx(6 * 16_000, abs=2048))
    assert pitch_hz(feed.of(Audio)) == pytest.approx(1000, abs=2)


def test_segments_need_a_trusted_certificate_too(segments, certificate, serve_folder, monkeypatch, listen):
    (file, trusted), (_, unknown) = certificate("trusted"), certificate("unknown")
    monkeypatch.setenv("SSL_CERT_FILE", file)
    home, other = serve_folder(trusted), serve_folder(unknown)
    segments(2, folder=f"{other.url}/", end="#EXT-X-ENDLIST")
    assert listen(source=f"{home.url}/live.m3u8").told("certificate is not trusted").frames == 0
    assert not other.asked
    segments(2, folder=f"{home.url}/", end="#EXT-X-ENDLIST")
    assert listen(source=f"{home.url}/live.m3u8").to_the_end().frames > 30_000


def test_a_segment_that_is_no_sound_is_told_and_the_stream_goes_on(segments, served, tmp_path, listen):
    (tmp_path / "all0.ts").write_text("<html>Try later</html>")
    segments(1)
    feed = listen(source=f"{served}/live.m3u8?token=secret", timeout_s=1).told("trying again")
    segments(3)
    feed.until(lambda feed: feed.frames > 16_000)
    assert "secret" not in repr(feed.of(Notice))
