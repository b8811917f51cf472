import json
import os
import signal
import sqlite3
import threading
import time
import tomllib
from contextlib import closing
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from scenery import SENSORS, place, voyage
from toys import wait_for

from wakeline.nodes.alerts.message import body
from wakeline.nodes.alerts.node import Alert, AlertSettings
from wakeline.nodes.alerts.outbox import MIGRATIONS, Outbox
from wakeline.nodes.alerts.receivers import is_service
from wakeline.nodes.alerts.rule import Rule
from wakeline.nodes.messages.acoustic import Passage
from wakeline.pipeline.codec import dumps, loads
from wakeline.pipeline.conformance import check_node, scripted
from wakeline.pipeline.errors import InputError
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.identity import describe
from wakeline.pipeline.messages import Watermark
from wakeline.pipeline.run import Run

TICK = Watermark(time=0, sensor="mole")


def passage(id="a", ais="none", **given):
    fields = {"time": 1_780_272_000, "sensor": "mole", "state": "ended", "channel": 0, "clock": True, "file": None}
    fields |= {"offset_s": 0, "duration_s": 120, "line_hz": 2.0, "shaft_hz": 2.0, "blades": 4}
    return Passage(id=id, **(fields | {"findings": {"ais": {"status": ais}}} | given))


class Webhook(ThreadingHTTPServer):
    """Answers each post with `answer(alert)`, and keeps those that it took."""

    def __init__(self):
        self.tries, self.taken, self.answer = [], [], lambda alert: 200
        self.times, self.headers, self.says = [], {}, "Cannot POST {path}"
        hook = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                alert = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                hook.times.append(time.time())
                status = hook.answer(alert)
                hook.taken += [alert] if status == 200 else []
                hook.tries.append(self.headers)
                self.do_GET(status)

            def do_GET(self, status=200):
                self.send_response(status)
                self.send_header("Location", "/elsewhere")
                for name, value in hook.headers.items():
                    self.send_header(name, value)
                self.end_headers()
                self.wfile.write(hook.says.format(path=self.path, key=self.headers["X-Key"]).encode())

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/secret-path"

    def ids(self):
        return [alert["id"] for alert in self.taken]


@pytest.fixture
def webhook(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with Webhook() as hook:
        threading.Thread(target=hook.serve_forever, args=[0.01], daemon=True).start()
        yield hook
        hook.shutdown()


@pytest.fixture
def table(webhook, tmp_path):
    return {"url": webhook.url, "outbox": tmp_path / "alerts.sqlite", "ais": "none", "retry_s": 0.01}


def alert_node(table):
    return closing(Alert(AlertSettings(**table)))


def test_it_passes_the_conformance_suite(table):
    output = check_node(
        Alert, lambda folder: table | {"outbox": folder / "a"}, [passage(id, findings={}) for id in "abc"]
    )
    assert [(notice.level, "ais-match" in notice.text) for notice in output] == [("error", True)]


def test_a_passage_that_meets_the_rule_is_posted_once_even_in_a_second_run(webhook, table):
    messages = [passage(state="open"), passage(), passage(), passage("b", "matched"), passage("c", "no coverage")]
    nodes = {"script": {"kind": scripted(messages)}, "fusion": {"inputs": "script"}}
    graph = Graph({"nodes": nodes | {"alert": table | {"inputs": "fusion", "headers": {"X-Key": "hunter2"}}}})
    for _ in range(2):
        list(Run(graph))
    assert webhook.ids() == ["a"] and webhook.tries[0]["X-Key"] == "hunter2"
    assert webhook.taken[0]["passage"] == passage().record()
    sentence = "Vessel passage: mole channel 0, from 2026-06-01 00:00:00 UTC: 120 RPM, 4 blades, no AIS nearby"
    assert webhook.taken[0]["text"] == sentence
    assert "secret-path" not in str(describe(graph)) and "hunter2" not in str(describe(graph))


@pytest.mark.parametrize("status", [500, 404, 302])
def test_a_failed_post_is_tried_again_with_the_same_key_and_reported_once(webhook, table, status):
    webhook.answer = lambda alert: status if len(webhook.tries) < 3 else 200
    with alert_node(table) as node:
        notices = node.step(passage())
        wait_for(lambda: webhook.taken)
        notices += node.finish()
    assert webhook.ids() == ["a"] and len(webhook.tries) == 4
    assert len({headers["Idempotency-Key"] for headers in webhook.tries}) == 1
    assert [notice.level for notice in notices] == ["warning", "info"]
    assert str(status) in notices[0].text and "secret-path" not in notices[0].place


def test_an_alert_that_is_always_refused_holds_up_no_other_and_waits_for_the_next_run(webhook, table):
    webhook.answer = lambda alert: 400 if alert["id"] == "a" else 200
    with alert_node(table) as node:
        for id in "abc":
            node.step(passage(id))
        assert "not delivered: 1" in node.finish()[-1].text
    webhook.answer = lambda alert: 200
    with alert_node(table) as node:
        node.finish()
    assert webhook.ids() == ["b", "c", "a"]


@pytest.fixture(params=["webhook", "Mattermost"])
def either(request, webhook, table):
    """The settings for the plain form, and for a service's."""
    return table if request.param == "webhook" else table | {"url": webhook.url.replace("http:", "mmost:")}


def test_a_service_gets_its_own_form_in_which_a_name_is_only_text(webhook, table):
    with alert_node(table | {"url": webhook.url.replace("http:", "mmost:")}) as node:
        node.step(passage(findings={"ais": {"status": "none", "name": "<!all> @all & [x]"}}))
        assert node.finish() == []
    (post,) = webhook.taken
    assert post.keys() == {"text", "username"} and post["text"].endswith("4 blades, ＜!all＞ ＠all & ［x］")


@pytest.mark.parametrize(
    ("url", "service"),
    [
        ("https://discord.com/api/webhooks/1/x", True),
        ("https://chat.googleapis.com/v1/spaces/x/messages?key=x", True),
        ("https://x.logic.azure.com:443/workflows/x/triggers/manual/paths/invoke?sig=x", True),
        ("https://example.org/discord.com/api/webhooks/", False),
    ],
)
def test_the_web_addresses_of_chat_services_are_told_from_plain_webhooks(url, service):
    assert is_service(url) is service


@pytest.mark.parametrize("status", [400, 302])
def test_a_refusal_is_logged_in_its_own_words_less_the_secrets(webhook, either, status, caplog, capfd):
    webhook.answer, webhook.says = lambda alert: status, "No such\n\x1bchannel: {path} {key}"
    headers = {"X-Key": "Bearer hunter2"} if either["url"] == webhook.url else {}
    with alert_node(either | {"headers": headers}) as node:
        notices = node.step(passage()) + node.finish()
    assert f"it answered {status}: No such channel: /" in notices[0].text
    logged = f"{notices} {caplog.text} {capfd.readouterr()} {either['outbox'].read_bytes()}"
    assert "secret-path" not in logged and "hunter2" not in logged


def test_no_alert_is_sent_before_the_time_that_the_receiver_asks_for(webhook, either):
    webhook.answer, webhook.headers = lambda alert: 200 if webhook.tries else 429, {"Retry-After": "1"}
    with alert_node(either) as node:
        node.step(passage("a"))
        wait_for(lambda: webhook.tries)
        node.step(passage("b"))
        node.finish()
    assert len(webhook.taken) == 2 and webhook.times[1] - webhook.times[0] >= 1


def test_a_service_leaves_the_requests_library_as_it_was(webhook, table):
    import requests

    with alert_node(table | {"url": webhook.url.replace("http:", "mmost:")}) as node:
        node.step(passage())
        node.finish()
    assert webhook.taken and requests.Session.send.__module__ == "requests.sessions"


def test_a_long_wait_that_is_given_as_a_date_leaves_the_alert_for_the_next_run(webhook, table):
    webhook.answer, webhook.headers = lambda alert: 503, {"Retry-After": formatdate(time.time() + 3600, usegmt=True)}
    with alert_node(table) as node:
        node.step(passage("a"))
        node.step(passage("b"))
        assert "not delivered: 2" in node.finish()[-1].text
    assert len(webhook.tries) == 1


def later(seconds):
    return Watermark(time=passage().time + seconds, sensor="mole")


def test_a_passage_that_a_killed_run_left_open_is_judged_by_the_next_runs_rule(webhook, table):
    with alert_node(table | {"min_duration_s": 3600}) as node:
        for message in (later(100), passage("a", state="open"), passage("b", "matched", state="open")):
            node.step(message)
    for _ in range(2):
        with alert_node(table) as node:
            node.step(later(200))
            wait_for(lambda: webhook.taken)
            node.finish()
    assert webhook.ids() == ["a"] and webhook.taken[0]["passage"]["interrupted"]


@pytest.mark.parametrize("saved_after", [1, 3])
def test_a_worker_that_restarts_does_not_take_an_open_passage_for_interrupted(webhook, table, saved_after):
    messages = [later(90), later(100), passage(state="open"), later(110), passage("a", "matched")]
    with alert_node(table) as node:
        states = [node.step(message) or dumps(node.state) for message in messages[:4]]
    with alert_node(table) as node:
        node.state = loads(states[saved_after - 1])
        for message in messages[saved_after:]:
            node.step(message)
        node.finish()
    assert webhook.tries == []


def test_a_continuation_does_not_alert_again_and_a_passage_needs_no_propeller(webhook, table):
    tonal = {"line_hz": None, "shaft_hz": None, "blades": None, "cues": ("tonals",)}
    with alert_node(table) as node:
        node.step(passage("a", **tonal))
        node.step(passage("b", findings={"ais": {"status": "none"}, "continues": "a"}))
        node.finish()
    assert webhook.ids() == ["a"] and webhook.taken[0]["text"].endswith("no propeller heard, no AIS nearby")


@pytest.mark.parametrize(
    ("rule", "alerted"),
    [
        ({"dark": True}, ["dark"]),
        ({"min_speed_kn": 15}, ["fast"]),
        ({"area": "harbour"}, ["inshore"]),
        ({"dark": True, "min_speed_kn": 15}, []),
    ],
)
def test_a_rule_for_contacts_alerts_once_for_each_that_is_dark_fast_or_in_an_area(
    webhook, table, rule, alerted, tmp_path
):
    ring = [place(east_m, north_m)[::-1] for east_m, north_m in [(0, -100), (400, -100), (400, 100), (0, 100)]]
    (tmp_path / "harbour").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    vessels = {"inshore": (0, 6, False), "fast": (1000, 20, False), "dark": (2000, 6, True)}
    reports = [
        report
        for name, (north_m, speed_kn, dark) in vessels.items()
        for report in voyage(
            "tracks", name, 0, 600, north_m=north_m, kind="track", details={"speed_kn": speed_kn, "dark": dark}
        )
    ]
    nodes = {"script": {"kind": scripted(reports)}, "fusion": {"inputs": "script", "updates": True}}
    list(
        Run(Graph({"nodes": nodes | {"alert": table | {"inputs": "fusion", "ais": []} | rule}}, tmp_path), direct=True)
    )
    assert [alert["contact"]["evidence"][0]["track"] for alert in webhook.taken] == alerted
    assert all(" kn" in alert["text"] for alert in webhook.taken)


def test_a_contact_does_not_alert_again_when_earlier_evidence_gives_it_another_id(webhook, table):
    seen = voyage("tracks", "boat", 0, 600, kind="track", details={"speed_kn": 6, "dark": True})
    heard = passage(time=seen[0].time - 60, sensor="pier", duration_s=600)
    fusion = {"inputs": "script", "updates": True, "sensors": SENSORS}
    alert = table | {"inputs": "fusion", "ais": [], "dark": True}
    list(
        Run(
            Graph({"nodes": {"script": {"kind": scripted([*seen, heard])}, "fusion": fusion, "alert": alert}}),
            direct=True,
        )
    )
    assert len(webhook.taken) == 1


def test_an_outbox_and_a_state_of_format_1_go_on(webhook, table):
    with closing(sqlite3.connect(table["outbox"])) as db, db:
        db.executescript(f"{MIGRATIONS[0]} PRAGMA user_version = 1")
        db.execute("INSERT INTO alerts VALUES ('a', ?, 3), ('b', NULL, 1)", [body(passage().record(), "Seen")])
    with alert_node(table) as node:
        node.state = ["ais-match"]
        assert node.step(passage("b")) + node.step(passage("c", findings={})) + node.finish() == []
    assert webhook.ids() == ["a"]


@pytest.mark.linux("forks")
def test_retries_survive_a_kill(webhook, table):
    webhook.answer = lambda alert: 503
    if (pid := os.fork()) == 0:
        try:
            Alert(AlertSettings(**table | {"retry_s": 300})).step(passage())
            signal.pause()
        finally:
            os._exit(1)
    try:
        wait_for(lambda: webhook.tries)
    finally:
        os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)
    webhook.answer = lambda alert: 200
    with alert_node(table) as node:
        wait_for(lambda: webhook.taken)
        node.step(passage())
        node.finish()
    assert webhook.ids() == ["a"]


def test_a_receiver_that_hangs_does_not_hold_up_the_node(webhook, table):
    reached, released = threading.Event(), threading.Event()
    webhook.answer = lambda alert: reached.set() or (released.wait() and 200)
    with alert_node(table) as node:
        node.step(passage("a"))
        reached.wait()
        assert node.step(passage("b")) == node.step(TICK) == [] == webhook.taken
        released.set()
        node.finish()
    assert webhook.ids() == ["a", "b"]


@pytest.mark.parametrize(
    ("rule", "given", "holds"),
    [
        ({}, {}, True),
        ({}, {"state": "open"}, False),
        ({}, {"state": "open", "stationary": True}, True),
        ({"early": True}, {"state": "open"}, True),
        ({"ais": "none"}, {"ais": "no coverage"}, False),
        ({"mmsi": 7}, {"findings": {"ais": {"status": "matched", "mmsi": 7}}}, True),
        ({"sensors": ["mole"], "blades": [3, 4], "min_rpm": 120, "min_duration_s": 120}, {}, True),
        ({"sensors": "mole", "blades": 5}, {}, False),
        ({"min_rpm": 10}, {"shaft_hz": None}, False),
        ({"min_level_db": -30}, {"findings": {"level_db": -20}}, True),
        ({"min_excess_db": 0}, {"findings": {"excess_db": None}}, False),
    ],
)
def test_every_condition_of_a_rule_must_hold(rule, given, holds):
    assert Rule(**rule).holds(passage(**given).record()) is holds


def test_a_vessels_name_cannot_call_a_chat_channel():
    name = "<!channel> @all [x](y)"
    alert = json.loads(body(passage(findings={"ais": {"status": "matched", "name": name}}).record(), "Seen"))
    assert not set("<>@[") & set(alert["text"]) and alert["passage"]["ais"]["name"] == name


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [
        ({"url": "ftp://localhost/hunter2"}, "alert.url: should be an address"),
        ({"url": "https://me:hunter2/"}, "alert.url: should be an address"),
        ({"url": "json://127.0.0.1/hunter2", "headers": {"X-Key": "hunter2"}}, "only a plain webhook takes headers"),
        ({"url": "https://me:hunter2@localhost/"}, "alert.url: put the password in headers"),
        ({"headers": {"X-Key": "hunter2\r\nX-More: 1"}}, "one line"),
        ({"dark": True}, "ais is for passages"),
        ({"ais": "dark"}, "alert.ais"),
    ],
)
def test_a_mistaken_setting_is_named_before_the_run_and_its_secret_is_not(table, wrong, cause):
    with pytest.raises(InputError, match=cause) as raised:
        Graph({"nodes": {"script": {"kind": scripted([])}, "alert": table | wrong | {"inputs": "script"}}})
    assert "hunter2" not in str(raised.value)


def test_an_outbox_is_one_nodes_own_and_no_other_file_is_taken_for_one(table, tmp_path, monkeypatch):
    monkeypatch.setattr("wakeline.nodes.alerts.outbox.LOCK_S", 0)
    with alert_node(table), pytest.raises(InputError, match="give each its own"):
        alert_node(table)
    (tmp_path / "notes.txt").write_text("Not a database, and not to be overwritten.")
    for path in (tmp_path / "notes.txt", tmp_path):
        with pytest.raises(InputError, match="outbox"):
            alert_node(table | {"outbox": path})


def test_the_manuals_example_is_a_sound_rule():
    manual = (Path(__file__).parents[3] / "docs" / "alerts.md").read_text()
    nodes = tomllib.loads(manual.split("```toml")[1].split("```")[0])["nodes"]
    graph = Graph({"nodes": {"ais-match": {"kind": scripted([])}} | nodes})
    assert graph.nodes["no-ais"].settings.holds(passage().record())


def test_an_alert_that_failed_through_a_long_outage_does_not_wait_behind_a_newer_one_that_is_refused(tmp_path):
    with closing(Outbox(tmp_path / "alerts.sqlite")) as outbox:
        outbox.add("old", b"")
        for _ in range(20):
            outbox.tried("old", delivered=False)
        outbox.add("refused", b"")
        turns = []
        for _ in range(4):
            turns.append(outbox.next().id)
            outbox.tried(turns[-1], delivered=False)
    assert turns == ["refused", "old", "refused", "old"]
