import pytest
import soundfile
from sound import RATE, scene, vessel

from wakeline.nodes.ais.source import AisSettings
from wakeline.nodes.ingest.feeds.settings import FeedSettings
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.settings import validate

SECRET = "hunter2"
PLACES = [
    "me:{}@camera:554/live",
    "{}@camera/live",
    "camera/user=admin&password={}&channel=1",
    "camera/{}/live.m3u8",
    "camera/live?key={}",
    "camera?{}",
    "camera#{}",
    "camera/live;auth=a@{}",
    "me:{}/x@camera/live",
    "me:{}?@camera/live",
    "me:x#{}@camera/live",
    "me:[{}]@camera/live",
    "me:x@{}@camera:554",
    "camera:{}",
    "127.0.0.1:1/{}",
]


@pytest.mark.parametrize("model", [FeedSettings, AisSettings])
@pytest.mark.parametrize(
    "scheme", ["rtsp://", "https://", "tcp://", "udp://", "zmq://", "RTSP://", "rtmp://", "rtsp:/"]
)
def test_no_part_of_an_address_that_may_be_secret_is_in_a_name_the_settings_or_an_error(model, scheme):
    more = {"rate_hz": 8000, "format": "s16le"} if model is FeedSettings else {}
    for place in PLACES:
        try:
            settings = validate(model, {"source": scheme + place.format(SECRET), **more})
            shown = f"{settings.model_dump()} {getattr(settings, 'name', '')}"
        except InputError as error:
            shown = str(error)
        assert SECRET not in shown, place


def test_a_password_of_digits_that_was_not_escaped_is_not_taken_for_a_port():
    with pytest.raises(InputError, match="%23") as refusal:
        validate(FeedSettings, {"source": "rtsp://admin:1234#5@camera/live"})
    assert "1234" not in str(refusal.value)


def test_two_paths_on_one_server_are_two_sensors_and_a_new_password_makes_no_new_one():
    paths = "password=a&channel=1", "password=b&channel=1", "password=a&channel=2"
    first, same, other = (FeedSettings(source=f"rtsp://camera:554/{path}").name for path in paths)
    assert first == same != other and first.startswith("camera:554-")


def test_a_password_in_a_path_reaches_no_file_and_no_log(served, wakeline, tmp_path):
    name, kept = f"user=admin&password={SECRET}&channel=1", tmp_path / "kept"
    samples = scene(40, vessel(duration_s=40, snr_db=12, depth=0.4)).samples()
    soundfile.write(tmp_path / name, samples, RATE, format="WAV")
    source = f"{served}/{name}?{'x' * 300}"
    runs = [
        wakeline("listen", source, "--out", kept, "--record", kept / "n.mcap", "--log", "json"),
        wakeline("export", kept, "--format", "csv"),
        wakeline("report", kept, "--out", kept / "report.html"),
    ]
    assert served.removeprefix("http://") in runs[1].stdout
    assert not any(SECRET in run.stdout + run.stderr for run in runs)
    assert not [path for path in kept.rglob("*") if path.is_file() and SECRET.encode() in path.read_bytes()]
