"""A real station on a real socket, with real outages, as its own console and one beside it show them."""

import json
import re
import signal
import socket
import subprocess
import threading
import time
from contextlib import contextmanager

import httpx
import numpy as np
import psutil
import pytest
from playwright.sync_api import expect
from sound import scene, vessel
from toys import kill, wait_for
from warm import WAKELINE

from wakeline.nodes.store import Filter, Store, station

RATE_HZ, BLOCK = 8000, 400

pytestmark = pytest.mark.linux("stops the station with SIGINT")


class Station:
    """`wakeline listen` on a UDP port of the system's choosing, and a sender that keeps to real time."""

    def __init__(self, process, samples):
        self.process, self.sending, self.over = process, True, False
        self.url = self.says(r"Console: (\S+)")
        self.port = int(self.says(r"listening.* (\d+)$"))
        self.sender = threading.Thread(target=self._send, args=(samples,))
        self.sender.start()

    def says(self, pattern):
        return next(found[found.lastindex or 0] for line in self.process.stderr if (found := re.search(pattern, line)))

    def pid(self, name):
        nodes = httpx.get(f"{self.url}api/health", trust_env=False, timeout=120).json()["run"]["nodes"]
        return next(node["pid"] for node in nodes if node["name"] == name)

    def server_pid(self):
        children = psutil.Process(self.process.pid).children(recursive=True)
        return next(child.pid for child in children if "wakeline-console" in child.cmdline())

    def _send(self, samples):
        began, sent = time.monotonic(), 0
        with socket.socket(type=socket.SOCK_DGRAM) as out:
            while not self.over:
                if self.sending:
                    out.sendto(samples[sent % len(samples) :][:BLOCK].tobytes(), ("127.0.0.1", self.port))
                sent += BLOCK
                time.sleep(max(0, began + sent / RATE_HZ - time.monotonic()))


@pytest.fixture(scope="module")
def stereo():
    """A loud vessel of 150 RPM that stays, and a dead second channel."""
    sound = scene(60, vessel(duration_s=60, snr_db=15, approach_db=0), rate_hz=RATE_HZ).samples().ravel()
    return np.column_stack([sound / np.abs(sound).max() * 20_000, 0 * sound]).astype("<i2")


@pytest.fixture
def listening(tmp_path):
    @contextmanager
    def listen(samples, *words):
        words = ["udp://127.0.0.1:0", "--rate", RATE_HZ, "--sensor", "pier", "--out", tmp_path, *words]
        command = [*WAKELINE, "listen", "--console-address", "0", *map(str, words)]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
            try:
                running = Station(process, samples)
                try:
                    yield running
                finally:
                    running.over = True
                    running.sender.join()
            finally:
                process.send_signal(signal.SIGINT)
                assert "Traceback" not in process.stderr.read()

    return listen


def test_every_view_tells_of_silence_outages_deaths_and_restarts(opened, listening, serve, wakeline, stereo, tmp_path):
    with opened() as own, opened() as beside:
        with listening(stereo, "--channels", 2) as pier:
            own.goto(pier.url)
            expect(own.locator(".now .card")).to_contain_text("150RPM")
            beside.goto(serve(tmp_path) + "#/live")

            for page in (own, beside):
                expect(page.locator("#state")).to_have_text("A channel is silent")
                expect(page.locator(".scope", has_text="pier · ch 1")).to_contain_text("Silent")

            kill(pier.pid("fusion"))
            with Store(tmp_path) as store:
                (before,) = store.passages()
                # No reading in between may have it as ended.
                wait_for(lambda: store.count(Filter(state="ended")) or _has_grown(store, before))
                assert store.count(Filter(state="ended")) == 0

            kill(pier.server_pid())
            pier.says("console: its server was killed, and is started again")
            own.get_by_role("link", name="Health").click()
            expect(own.locator(".node", has_text="fusion")).to_contain_text("Restarts1")

            pier.sending = False
            pier.says("nothing has arrived")
            for page in (own, beside):
                expect(page.locator("#state")).to_have_text("A feed is quiet")
                expect(page.locator("#troubles")).to_contain_text("pier: nothing is arriving")
            expect(beside.locator(".now")).to_contain_text("Not everything is being listened to")
            expect(own.locator(".node", has_text="audio")).to_contain_text(re.compile(r"Quiet\d+ s"))
            expect(own.locator(".panel", has_text="Gaps")).to_contain_text(re.compile(r"\d+ s so far"))
            (status,) = map(json.loads, wakeline("status", tmp_path, "--json", status=1).stdout.splitlines())
            assert [trouble["kind"] for trouble in status["troubles"]] == ["quiet"]
            assert status["nodes"][0]["state"] == "quiet"
            expect(own.locator(".node", has_text="audio")).to_contain_text("Rate0.0/s")

            pier.sending = True
            expect(beside.locator("#troubles")).not_to_contain_text("nothing is arriving")
            expect(beside.locator(".now .card")).to_contain_text("Continuation")
            with Store(tmp_path) as store:
                assert (store.count(), store.totals()["passages"]) == (2, 1)

        expect(beside.locator("#state")).to_have_text("Stored results")
        with listening(stereo, "--channels", 2):
            beside.get_by_role("link", name="Health").click()
            expect(beside.locator(".panel", has_text="Gaps")).to_contain_text(re.compile(r"pier\d+ srestart"))
            expect(beside.locator(".panel", has_text="Notices")).to_contain_text("its worker was killed")


def _has_grown(store, before):
    return store.passage(before["id"])["duration_s"] > before["duration_s"] + 5


def test_a_rate_warning_stands_beside_the_figures_that_it_spoils(page, listening, stereo, tmp_path, monkeypatch):
    with listening(stereo[:, [0, 0]].copy()) as pier:
        page.goto(pier.url)
        card = page.locator(".now .card").first
        expect(card).to_contain_text("These figures may be wrong: samples arrive at about")
        expect(card).not_to_contain_text("How sure")
        expect(page.locator("#state")).to_have_text("Check the rate")
        page.get_by_role("link", name="History").click()
        expect(page.locator(".passages tbody tr").first).to_contain_text("Check the rate")
        page.locator(".passages tbody a").first.click()
        expect(page.locator(".panel", has_text="Propeller").first).to_contain_text("These figures may be wrong")
        page.goto("about:blank")
        pier.process.kill()
    monkeypatch.setattr(station, "LOST_S", 0)
    assert [trouble["kind"] for trouble in station.station(tmp_path)["troubles"]] == ["lost"]
