import os
import shutil
import ssl
import subprocess
import threading
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile

from wakeline.nodes.ingest.feeds.node import Feed
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.nodes.messages.acoustic import Audio
from wakeline.pipeline.messages import Gap, Notice


class Listener:
    """A feed, read a little at a time, and all that it has said."""

    def __init__(self, state=None, scratch=None, **settings):
        self.node = Feed(FeedSettings(**settings))
        self.node.state, self.node.scratch = state or self.node.state, scratch
        self._messages = self.node.read()
        self.heard = []

    def until(self, condition):
        while not condition(self):
            self.heard.append(next(self._messages))
        return self

    def to_the_end(self):
        self.heard += [*self._messages, *self.node.finish()]
        return self

    def told(self, text):
        return self.until(lambda _: any(text in notice.text for notice in self.of(Notice)))

    def port(self):
        return int(self.told("listening").of(Notice)[0].text.split()[-1])

    def of(self, kind):
        return [message for message in self.heard if isinstance(message, kind)]

    @property
    def frames(self):
        return sum(len(audio.samples) for audio in self.of(Audio))

    @property
    def samples(self):
        return np.concatenate([audio.samples for audio in self.of(Audio)])

    @property
    def troubles(self):
        return [(notice.trouble, notice.level) for notice in self.of(Notice) if notice.trouble]

    @property
    def causes(self):
        return [gap.cause for gap in self.of(Gap)]


@pytest.fixture
def listen():
    listeners = []
    yield lambda **settings: listeners.append(Listener(**settings)) or listeners[-1]
    for listener in listeners:
        listener.node.close()


@pytest.fixture(scope="session")
def sound():
    """Two seconds of stereo noise at 8 kHz."""
    return np.random.default_rng(0).integers(-8000, 8000, (16_000, 2), np.int16)


@pytest.fixture
def wav(sound, tmp_path):
    soundfile.write(tmp_path / "sound.wav", sound, 8000)
    return tmp_path / "sound.wav"


@pytest.fixture
def ffmpeg():
    if not shutil.which("ffmpeg"):
        pytest.skip("ffmpeg is not installed")
    started = []

    def start(*words, **options):
        started.append(subprocess.Popen(["ffmpeg", "-nostdin", "-v", "error", *map(str, words)], **options))
        return started[-1]

    yield start
    for process in started:
        with process:
            process.kill()


@pytest.fixture
def stdin():
    """Makes a descriptor this process's standard input."""
    saved = os.dup(0)
    yield lambda descriptor: os.dup2(descriptor, 0)
    os.dup2(saved, 0)
    os.close(saved)


@pytest.fixture
def pipe(stdin):
    """The writing end of a pipe to standard input."""
    reading, writing = os.pipe()
    stdin(reading)
    os.close(reading)
    with os.fdopen(writing, "wb", buffering=0) as file:
        yield file


@pytest.fixture
def serve_folder(tmp_path):
    """Starts a web server for the test's folder. It has its `url`, and the paths that it was `asked` for."""

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            self.server.asked.append(self.path)
            if self.server.login in (None, self.headers["Authorization"]):
                return super().do_GET()
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="pier"')
            return self.end_headers()

        def log_message(self, *_):
            pass

    def start(context=None, login=None):
        server = servers.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=tmp_path)))
        server.asked, server.login, server.url = [], login, f"http://127.0.0.1:{server.server_port}"
        if context:
            server.socket = context.wrap_socket(server.socket, server_side=True)
            server.url = f"https://localhost:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        servers.callback(server.shutdown)
        return server

    with ExitStack() as servers:
        yield start


@pytest.fixture
def served(serve_folder):
    """The address of a web server for the test's folder."""
    return serve_folder().url


@pytest.fixture
def certificate(tmp_path):
    """Makes a self-signed one for localhost, and gives its file and a server's context."""
    if not shutil.which("openssl"):
        pytest.skip("openssl is not installed")

    def make(name):
        key, file = tmp_path / f"{name}.key", tmp_path / f"{name}.pem"
        words = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=localhost"
        subprocess.run([*words.split(), "-keyout", key, "-out", file], check=True, capture_output=True)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(file, key)
        return str(file), context

    return make
