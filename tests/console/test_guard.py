import shutil
import socket

import pytest
from toys import IN_USE

from wakeline.console.door import open_door, token_for
from wakeline.pipeline.errors import InputError

REVIEW = f"/api/passages/{0:016x}/review"
TOKEN = "a-token-of-some-length"


@pytest.mark.parametrize("host", ["localhost", "localhost:8750", "127.0.0.1:9000", "[::1]:8750"])
def test_loopback_is_served_under_any_of_its_names(client, host):
    headers = {"Host": host, "Origin": f"http://{host}", "Sec-Fetch-Site": "same-origin"}
    assert client.put(REVIEW, json={"verdict": "rejected"}, headers=headers).status_code == 200


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Host": "other.example", "Origin": "http://other.example"},
        {"Host": "other.example@localhost"},
        {"Host": "["},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:3000"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
    ],
    ids=str,
)
def test_another_site_can_neither_read_nor_write(client, headers):
    assert client.get("/api/passages", headers=headers).status_code == 403
    assert client.put(REVIEW, json={"verdict": "rejected"}, headers=headers).status_code == 403
    assert client.get("/api/passages?review=any").json()["total"] == 0


def test_a_link_from_another_site_opens_the_page_which_cannot_be_framed(client):
    answer = client.get("/", headers={"Sec-Fetch-Site": "cross-site"})
    assert answer.status_code == 200
    assert "frame-ancestors 'none'" in answer.headers["Content-Security-Policy"]
    assert (
        client.get("/report", headers={"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Mode": "no-cors"}).status_code == 403
    )


def test_with_a_token_nothing_is_served_without_it(connect, season):
    client = connect(season, token=TOKEN)
    for path in ("/", "/?token=wrong", "/?token=é", "/app.js", "/report", f"/api/summary?token={TOKEN}"):
        assert client.get(path).status_code == 401
    assert client.get("/api/summary", headers={"Authorization": "Bearer wrong"}).status_code == 401
    headers = {"Authorization": f"Bearer {TOKEN}", "Host": "station.example"}
    assert client.get("/api/summary", headers=headers).json()["passages"] == 70


def test_a_browser_trades_the_token_for_a_cookie_that_other_sites_cannot_use(connect, season):
    client = connect(season, token=TOKEN)
    answer = client.get(f"/?token={TOKEN}")
    assert (answer.status_code, answer.url.query) == (200, b"")
    assert "HttpOnly" in answer.history[0].headers["Set-Cookie"]
    assert client.get("/api/summary").status_code == 200
    assert client.delete(REVIEW, headers={"Origin": "http://other.example"}).status_code == 403


def test_a_token_leaves_the_address_and_the_rest_of_it_stays(connect, season):
    client = connect(season, token=TOKEN)
    for refused in (client.get("/report?ais=none&token=wrong"), client.post("/report?ais=none", content=b"x" * 9999)):
        assert (refused.status_code, refused.url.query) == (401, b"ais=none&refused=")
        assert "not this console's token" in refused.text
    answer = client.post(refused.url, data={"token": TOKEN})
    assert (answer.status_code, answer.url.raw_path) == (200, b"/report?ais=none")


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.7"])
def test_beyond_loopback_there_is_always_a_token(host):
    assert len({token_for(host, None), token_for(host, None)} - {None}) == 2
    assert token_for(host, TOKEN) == TOKEN


def test_by_default_it_listens_on_loopback_even_where_the_usual_port_is_taken(monkeypatch):
    monkeypatch.delenv("WAKELINE_TOKEN", raising=False)
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        monkeypatch.setattr("wakeline.console.door.USUAL_PORT", port)
        door = open_door(None)
        with door.listener:
            assert (door.listener.getsockname()[0], door.token) == ("127.0.0.1", None)
        with pytest.raises(InputError, match=f"cannot listen on {port}: {IN_USE}$"):
            open_door(str(port))


def test_a_chosen_token_must_be_long_and_is_not_printed(monkeypatch):
    monkeypatch.setenv("WAKELINE_TOKEN", "short")
    with pytest.raises(InputError, match="16 or more"):
        open_door("0")
    monkeypatch.setenv("WAKELINE_TOKEN", TOKEN)
    door = open_door("0")
    with door.listener:
        assert door.token == TOKEN and TOKEN not in door.url


@pytest.mark.parametrize("address", ["", "localhost", "70000", "http://localhost:80/"])
def test_a_mistyped_address_is_refused(address):
    with pytest.raises(InputError, match="PORT or HOST:PORT"):
        open_door(address)


@pytest.mark.parametrize(
    "clip", ["../a.wav", "clips/../../a.wav", "{outside}", "clips/link.wav", "a.wav", "clips/\0.wav", 7]
)
def test_no_file_outside_the_stores_clips_is_served(client, season, add_clip, add_passage, clip):
    add_clip(season)
    outside = shutil.copy(season / "clips" / "a.wav", season.parent)
    shutil.copy(outside, season)
    (season / "clips" / "link.wav").symlink_to(outside)
    add_passage(season, "odd", findings={"clip": outside if clip == "{outside}" else clip})
    assert client.get("/api/passages/heard/audio").status_code == 200
    assert client.get("/api/passages/odd/audio").status_code == 404


@pytest.mark.parametrize("path", ["/results.sqlite", "/%2e%2e/app.py", "/vendor/..%2f..%2fapp.py", "/vendor/"])
def test_only_the_pages_own_files_have_addresses(client, path):
    assert client.get(path).status_code == 404
