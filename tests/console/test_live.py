import base64
from types import SimpleNamespace

from wakeline.console import live
from wakeline.console.live import Live


def spectrum(time, channel=0, bins=10):
    place = {"type": "spectrum", "sensor": "a", "channel": channel, "clock": True, "time": time}
    return place | {"step_hz": 0.1, "lines_hz": [2.0], "quarter_db": bytes([time % 256]) * bins}


def times(view):
    return [[row["time"] for row in channel["rows"]] for channel in view["channels"]]


def test_a_page_gets_each_row_once():
    held = Live()
    held.add(spectrum(5))
    first = held.view(None, 0, 4)
    held.add(spectrum(10))
    second = held.view(first["cursor"], 0, 4)
    assert (times(first), times(second), times(held.view(second["cursor"], 0, 4))) == ([[5]], [[10]], [[]])
    assert base64.b64decode(second["channels"][0]["rows"][0]["quarter_db"]) == bytes([10]) * 10


def test_a_page_that_watched_an_earlier_run_starts_again():
    old, new = Live(), Live()
    for time in (5, 10):
        old.add(spectrum(time))
        new.add(spectrum(time))
    view = new.view(old.view(None, 0, 4)["cursor"], 0, 4)
    assert (view["continues"], times(view)) == (False, [[5, 10]])


def test_many_channels_share_a_bounded_memory_and_come_in_pages(monkeypatch):
    monkeypatch.setattr(live, "WATERFALL_BYTES", 3000)
    held = Live()
    for time in range(200):
        for channel in range(100):
            held.add(spectrum(time, channel))
    view = held.view(None, 98, 4)
    assert (view["total"], [channel["channel"] for channel in view["channels"]]) == (100, [98, 99])
    assert times(view) == [[197, 198, 199]] * 2


def test_a_radar_track_shows_its_latest_profile_until_it_has_long_been_silent():
    held = Live()
    for time, track in ((0, "gone"), (100, "here"), (130, "here")):
        held.add({"type": "profile", "sensor": "radar", "track": track, "time": time})
    assert [(one["track"], one["time"]) for one in held.view(None, 0, 4)["profiles"]] == [("here", 130)]


def test_a_channel_says_how_long_it_has_sent_nothing(monkeypatch):
    held, clock = Live(), SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(live, "time", clock)
    held.add(spectrum(5))
    clock.monotonic = lambda: 145
    assert held.view(None, 0, 4)["channels"][0]["idle_s"] == 45
