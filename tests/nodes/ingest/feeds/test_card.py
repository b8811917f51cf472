import os
import subprocess
import sys

import numpy as np
import pytest

LISTEN = """
import sys
from wakeline.nodes.ingest.feeds.node import Feed
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.pipeline.errors import InputError

feed, frames = Feed(FeedSettings(source=sys.argv[1], rate_hz=8000, channels=2, format="s16le", buffer_s=600)), 0
try:
    for message in feed.read():
        if hasattr(message, "samples"):
            sys.stdout.buffer.write(message.samples.tobytes())
            if (frames := frames + len(message.samples)) >= 8000:
                break
except InputError as error:
    sys.exit(str(error))
feed.close()
"""


@pytest.fixture
def card(sound, tmp_path):
    """Listens, in a process of its own, for a user whose ALSA has an input that reads a file."""
    try:
        import sounddevice  # noqa: F401
    except (ImportError, OSError):
        pytest.skip("PortAudio is not installed")
    if sys.platform != "linux":
        pytest.skip("needs ALSA")
    np.tile(sound, (20, 1)).tofile(tmp_path / "in.raw")
    device = f'pcm.hydrophone {{ type file; slave.pcm {{ type null }}; file "/dev/null"; infile "{tmp_path}/in.raw" }}'
    (tmp_path / ".asoundrc").write_text(device)
    environment = os.environ | {"HOME": str(tmp_path)}
    return lambda source: subprocess.run([sys.executable, "-c", LISTEN, source], env=environment, capture_output=True)


@pytest.mark.linux("makes an ALSA device")
def test_a_card_is_found_by_name_and_its_samples_arrive_unchanged(card, sound):
    heard = card("card:hydro")
    assert heard.stdout[: 8000 * 4] == sound[:8000].tobytes(), heard.stderr


@pytest.mark.linux("makes an ALSA device")
def test_an_unknown_card_is_refused_with_the_names_of_those_there_are(card):
    assert b"hydrophone" in card("card:no such card").stderr.partition(b"The inputs on this machine")[2]
