import re
import socket
import subprocess
import threading

import numpy as np
import pytest
from tones import pitch_hz, tone

from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Notice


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


def test_https_is_heard_only_from_a_trusted_server(wav, sound, certificate, serve_folder, monkeypatch, listen):
    file, context = certificate("own")
    source = f"{serve_folder(context).url}/{wav.name}"
    assert listen(source=source).told("SSL_CERT_FILE").frames == 0
    monkeypatch.setenv("SSL_CERT_FILE", file)
    feed = listen(source=source).to_the_end()
    np.testing.assert_array_equal(feed.samples, sound)
    assert not any(audio.clock for audio in feed.of(Audio))


@pytest.mark.parametrize("codec", ["libvorbis", "libopus", "flac"])
def test_a_new_link_in_a_chained_ogg_stream_is_no_gap(codec, ffmpeg, listen):
    words = "-c:a", codec, "-f", "ogg", "-"
    links = [tone(ffmpeg, *words, rate_hz=48_000, seconds=2, stdout=subprocess.PIPE).communicate()[0] for _ in range(3)]

    def icecast(file):
        request_lines(file)
        file.write(b"HTTP/1.0 200 OK\r\nContent-Type: application/ogg\r\n\r\n" + b"".join(links))

    feed = listen(source=f"http://127.0.0.1:{serve(icecast)}/live", once=True).to_the_end()
    assert feed.causes == ["end"]
    assert feed.frames / 48_000 == pytest.approx(6, abs=0.05)
