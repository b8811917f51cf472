"""The page itself, in Debian's Chromium."""

import json
import shutil
import urllib.request
from urllib.parse import urlsplit

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect, sync_playwright

from wakeline.nodes.messages.acoustic import Effort
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.store import Store
from wakeline.pipeline.messages import Notice
from wakeline.replay.season import START
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

CHROMIUM = shutil.which("chromium")
PATIENCE_MS = 120_000
MARKUP = "<img src=x onerror=alert(1)>"

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="chromium is not installed")
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--mute-audio", "--disable-gpu"])


@pytest.fixture
def page(browser):
    """A page whose `log` must be empty at the end, and which must ask no other server for anything."""
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        page, servers = context.new_page(), set()
        page.set_default_timeout(PATIENCE_MS)
        page.log = []
        page.on("console", lambda message: page.log.append(message.text))
        page.on("pageerror", lambda error: page.log.append(error.stack))
        page.on("request", lambda request: servers.add(urlsplit(request.url.removeprefix("blob:")).netloc))
        yield page
        assert page.log == []
        assert len(servers - {""}) == 1


def test_a_person_watches_a_replay_hears_a_passage_and_corrects_it(page, serving, tmp_path):
    vessel = random_vessel(np.random.default_rng(1), shaft_hz=2.0, blades=4, duration_s=60, snr_db=15, approach_db=0)
    minute = Scene(duration_s=60, rate_hz=8000, vessels=[vessel]).samples()
    # One passage that a gap ends, and then one that is under way for as long as the test may take.
    soundfile.write(tmp_path / "MOLE_20260601_120000.wav", minute, 8000, "PCM_16")
    soundfile.write(tmp_path / "MOLE_20260601_120110.wav", np.tile(minute, 90), 8000, "PCM_16")
    words = ["replay", *sorted(tmp_path.iterdir()), "--speed", 40, "--out", tmp_path / "out"]
    with serving(*words, "--console", "--console-address", 0) as (_, url):
        page.goto(url)
        ended = page.locator(".row")
        expect(ended).to_contain_text("12:00:00")
        card = page.locator(".now .card")
        expect(card).to_contain_text("120RPM4blades")
        expect(page.locator(".legend")).to_contain_text("blade rate")
        brightest_hz = page.locator(".falls canvas").evaluate("""canvas => {
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, 4);
            const sums = Array(canvas.width).fill(0);
            data.forEach((value, n) => { if (n % 4 == 1) sums[(n >> 2) % canvas.width] += value; });
            return (sums.indexOf(Math.max(...sums)) + 0.5) / 10;
        }""")
        assert brightest_hz == pytest.approx(2 * max(1, round(brightest_hz / 2)), abs=0.25)
        page.get_by_label("Harmonic cursor").fill("2")
        expect(page.locator("output")).to_contain_text("120 RPM")

        page.get_by_role("link", name="Health").click()
        expect(page.locator(".node", has_text="demon")).to_contain_text("running")
        page.get_by_role("link", name="Live").click()
        ended.press("Enter")
        page.locator("audio").press("Space")
        # Not wait_for_function: the page's policy forbids the eval that it needs.
        page.locator("audio").evaluate(
            "audio => new Promise(heard => { audio.ontimeupdate = () => audio.currentTime > 0 && heard(); })"
        )
        page.get_by_label("Blades").select_option("5")
        page.get_by_label("Vessel").fill("Tern")
        page.get_by_label("RPM").fill("96")
        page.keyboard.press("Enter")
        expect(page.locator(".review [role=status]")).to_have_text("Saved: corrected.")

        page.reload()
        expect(page.locator(".person")).to_contain_text("96 RPM, 5 blades")
        expect(page.locator(".machine")).to_contain_text("120RPM4blades")
        expect(page.locator("h1")).to_contain_text("Tern")
        page.goto("about:blank")
    with Store(tmp_path / "out") as store:
        passage, _ = store.passages()
    assert (passage["blades"], passage["review"]["blades"], passage["review"]["shaft_hz"]) == (4, 5, 1.6)


def test_history_is_filtered_sorted_and_paged_and_the_page_finds_a_restarted_server(page, serving, season):
    rows = page.locator(".passages tbody tr")
    with serving("console", season, "--address", 0) as (_, url):
        page.goto(url)
        expect(page.locator(".lane").first).to_contain_text("216 h listened, 24.0 h not")
        page.get_by_role("button", name="Next").press("Enter")
        expect(rows).to_have_count(20)
        page.get_by_label("AIS").select_option("No AIS")
        page.get_by_role("button", name="RPM").press("Enter")
        page.reload()
        expect(rows).to_have_count(10)
        rpm = [int(text) for text in rows.locator("td:nth-child(4)").all_inner_texts()]
        assert rpm == sorted(rpm, reverse=True)
        assert page.log == []
    expect(page.locator("#state")).to_have_text("Reconnecting")
    with Store(season) as store:
        store.review(f"{3:016x}", "rejected")
    with serving("console", season, "--address", urlsplit(url).port):
        expect(page.locator("#trouble")).to_be_hidden()
        expect(page.locator("tr.rejected")).to_have_count(1)
        page.goto("about:blank")
    page.log[:] = [line for line in page.log if "net::ERR_" not in line]


def test_on_a_phone_every_view_fits_and_names_stay_text(page, serving, tmp_path, add_passage):
    from wakeline.nodes.fusion.node import Fusion, FusionSettings

    name = MARKUP + "W" * 60
    sink = Fusion(FusionSettings(out=tmp_path))
    sink.step(
        Evidence(time=START, sensor=name, kind="hrrp", track=name, label=name, candidates={name: 1}, position=(1, 2))
    )
    sink.finish()
    sink.commit(b"")
    sink.close()
    effort = Effort(time=START, sensor=name, channel=0, clock=True, duration_s=600)
    notice = Notice(time=START, sensor=name, level="error", place=name, text=name)
    findings = {"ais": {"status": "matched", "mmsi": 1, "name": name, "range_m": 5}}
    add_passage(tmp_path, "a", effort, notice, sensor=name, file=name, findings=findings)
    page.set_viewport_size({"width": 360, "height": 700})
    with serving("console", tmp_path, "--address", 0) as (_, url):
        review = json.dumps({"verdict": "named", "vessel": name, "note": name}).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        opener.open(urllib.request.Request(f"{url}api/passages/a/review", review, method="PUT")).close()
        views = {
            "#/history": ".lane",
            "#/passage/a": "h1",
            "#/live": ".row",
            "#/contacts": ".contact",
            "#/health": "table",
        }
        for view, part in (views | {"report": ".passage"}).items():
            page.goto(url + view)
            expect(page.locator(part)).to_contain_text(MARKUP)
            assert page.locator("img[src=x]").count() == 0
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, view
