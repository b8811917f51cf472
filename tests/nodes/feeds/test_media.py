import re
import shutil
import socket
import ssl
import subprocess
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest

from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Notice


def tone(ffmpeg, *words, rate_hz=16_000, seconds=6, **options):
    return ffmpeg("-f", "lavfi", "-i", f"sine=1000:r={rate_hz}:d={seconds}", *words, **options)


def pitch_hz(audio):
    samples = np.concatenate([block.samples[:, 0] for block in audio])
    return np.abs(np.fft.rfft(samples)).argmax() * audio[0].rate_hz / len(samples)


@pytest.fixture
def segments(ffmpeg, tmp_path):
    """Six segments of a second, and a function that offers some as a live playlist."""
    tone(ffmpeg, "-c:a", "aac", "-f", "hls", "-hls_time", 1, "-hls_list_size", 0, tmp_path / "all.m3u8").wait()

    def offer(count):
        lines = [f"#EXTINF:1,\nall{number}.ts\n" for number in range(count)]
        (tmp_path / "new").write_text("#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXT-X-MEDIA-SEQUENCE:0\n" + "".join(lines))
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


def serve(handle):
    """A server for one connection, and its port."""
    server = socket.create_server(("127.0.0.1", 0))

    def run():
        with server, server.accept()[0] as connection, connection.makefile("rwb", 0) as file:
            handle(file)

    threading.Thread(target=run, daemon=True).start()
    return server.getsockname()[1]


def request_lines(file):
    lines = []
    while line := file.readline().strip():
        lines.append(line.decode())
    return lines


def test_icecast_with_metadata_and_a_change_of_rate(ffmpeg, listen):
    words = "-c:a", "aac", "-f", "adts", "-"
    sound = b"".join(
        tone(ffmpeg, *words, rate_hz=hz, seconds=3, stdout=subprocess.PIPE).communicate()[0] for hz in (16_000, 32_000)
    )

    def icecast(file):
        header = b"HTTP/1.0 200 OK\r\nContent-Type: audio/aac\r\nicy-metaint: 4000\r\n\r\n"
        assert "Icy-MetaData: 1" in request_lines(file)
        file.write(header + b"\x01StreamTitle='a';".join(sound[at : at + 4000] for at in range(0, len(sound), 4000)))

    feed = listen(source=f"http://me:secret@127.0.0.1:{serve(icecast)}/live", once=True).to_the_end()
    assert feed.causes == ["rate change", "end"]
    for rate_hz in (16_000, 32_000):
        audio = [block for block in feed.of(Audio) if block.rate_hz == rate_hz]
        assert pitch_hz(audio) == pytest.approx(1000, abs=2)
        assert sum(len(block.samples) for block in audio) / rate_hz == pytest.approx(3, abs=0.2)


def test_rtsp_relayed_from_ffmpeg_arrives_whole(ffmpeg, wav, sound, listen):
    with socket.socket(type=socket.SOCK_DGRAM) as relay:
        relay.bind(("127.0.0.1", 0))
        target = f"rtp://127.0.0.1:{relay.getsockname()[1]}?localaddr=127.0.0.1&rtcpport={relay.getsockname()[1]}"
        sender = ffmpeg(
            "-i", wav, "-c:a", "pcm_s16be", "-rtpflags", "skip_rtcp", "-f", "rtp", target, stdout=subprocess.PIPE
        )
        description = sender.communicate()[0].partition(b"\n")[2]
        packets = []
        while sum(len(packet) - 12 for packet in packets) < sound.nbytes:
            packets.append(relay.recv(2000))

    def camera(file):
        while lines := request_lines(file):
            body = description if lines[0].startswith("DESCRIBE") else b""
            number = re.search(r"CSeq: \d+", "\n".join(lines))[0]
            more = f"Session: 1\r\nTransport: RTP/AVP/TCP;unicast;interleaved=0-1\r\nContent-Length: {len(body)}"
            file.write(f"RTSP/1.0 200 OK\r\n{number}\r\n{more}\r\n\r\n".encode() + body)
            if lines[0].startswith("PLAY"):
                file.write(b"".join(b"$\0" + len(packet).to_bytes(2) + packet for packet in packets))
                return

    feed = listen(source=f"rtsp://127.0.0.1:{serve(camera)}/hydrophone", once=True).to_the_end()
    np.testing.assert_array_equal(feed.samples, sound)


def test_a_server_error_is_told_without_the_password(served, listen):
    feed = listen(source=served.replace("//", "//me:secret@") + "/none?key=secret").told("404")
    assert "secret" not in repr(feed.of(Notice))


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_https_is_heard_only_from_a_server_with_a_trusted_certificate(wav, sound, tmp_path, monkeypatch, listen):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost"
    subprocess.run([*make.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        source = f"https://localhost:{server.server_port}/{wav.name}"
        assert listen(source=source).told("SSL_CERT_FILE").frames == 0
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        np.testing.assert_array_equal(listen(source=source).to_the_end().samples, sound)
        server.shutdown()
