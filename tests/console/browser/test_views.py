import json
import urllib.request
from urllib.parse import urlsplit

import numpy as np
import pytest
import soundfile
from playwright.sync_api import expect
from results import NOON, effort, fill, passage, record
from scenery import fuse, voyage

from wakeline.console.live import Live
from wakeline.nodes.messages.acoustic import Effort, Picture, Tone
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.store import Store
from wakeline.pipeline.messages import Notice
from wakeline.replay.season import START
from wakeline.replay.simulate.scene import Scene
from wakeline.replay.simulate.vessels import random_vessel

MARKUP = "<img src=x onerror=alert(1)>"
PHONE = {"width": 360, "height": 700}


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
        page.get_by_role("combobox", name="Blades").select_option("5")
        page.get_by_label("Vessel").fill("Tern")
        page.get_by_label("RPM", exact=True).fill("96")
        page.keyboard.press("Enter")
        expect(page.locator(".review [role=status]")).to_have_text("Saved: corrected, 96 RPM, 5 blades.")

        page.reload()
        expect(page.locator(".person")).to_contain_text("96 RPM, 5 blades")
        expect(page.locator(".machine")).to_contain_text("120RPM4blades")
        expect(page.locator("h1")).to_contain_text("Tern")
        page.goto("about:blank")
    with Store(tmp_path / "out") as store:
        first, _ = store.passages()
    assert (first["blades"], first["review"]["blades"], first["review"]["shaft_hz"]) == (4, 5, 1.6)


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
    expect(page.locator("#state")).to_have_text("Reconnecting")
    with Store(season) as store:
        store.review(f"{3:016x}", "rejected")
    with serving("console", season, "--address", urlsplit(url).port):
        expect(page.locator("#trouble")).to_be_hidden()
        expect(page.locator("tr.rejected")).to_have_count(1)
        page.goto("about:blank")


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
    listened = Effort(time=START, sensor=name, channel=0, clock=True, duration_s=600)
    notice = Notice(time=START, sensor=name, level="error", place=name, text=name)
    findings = {"ais": {"status": "matched", "mmsi": 1, "name": name, "range_m": 5}}
    add_passage(tmp_path, "a", listened, notice, sensor=name, file=name, findings=findings)
    page.set_viewport_size(PHONE)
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


def undated(sensor, start_s=20):
    listened = Effort(time=0, sensor=sensor, channel=0, clock=False, duration_s=300)
    return listened, passage(sensor, time=start_s, clock=False, sensor=sensor)


def test_a_day_in_a_local_zone_is_the_same_in_history_and_its_report(page, serve, tmp_path):
    midnight_s = 10 * 3600  # in Oslo, ten hours after noon UTC
    spans = {"across": (midnight_s - 60, 600), "early": (midnight_s + 1800, 60), "next": (midnight_s + 86_400, 60)}
    heard = [passage(id, *span) for id, span in spans.items()]
    page.goto(serve(fill(tmp_path, *heard, effort(0, midnight_s + 7200), *undated("tape"))))
    page.get_by_label("Time zone").select_option("Europe/Oslo")
    page.get_by_label("From").fill("2025-06-17T00:00")
    page.get_by_label("To", exact=True).fill("2025-06-18T00:00")
    expect(page.locator(".passages tbody a")).to_have_text(["17 Jun 2025, 00:30:00"])
    expect(page.locator(".figures b").first).to_have_text("1")
    expect(page.locator(".remark")).to_contain_text("no date: 1 recording, with 1 passage")
    page.reload()
    expect(page.get_by_label("From")).to_have_value("2025-06-17T00:00")
    report = page.get_by_role("link", name="Report").get_attribute("href")
    page.get_by_role("button", name="Show them").click()
    expect(page.locator(".passages tbody a")).to_have_text(["0:00:20"])
    page.goto(page.url.partition("#")[0] + report)
    expect(page.locator("#period")).to_have_text("17 Jun 2025, 00:00 to 18 Jun 2025, 00:00")
    expect(page.locator("#passages")).to_have_text("1")


def test_the_timeline_shows_first_the_channels_that_listened_and_pages_through_the_rest(page, serve, tmp_path):
    url = serve(fill(tmp_path, *(effort(600 * n, 600, f"buoy {n:02}") for n in range(12))))
    page.goto(f"{url}#/history?since={NOON + 6000}")
    lanes = page.locator(".lane .unbroken")
    expect(lanes).to_have_text([f"buoy {n:02} · ch 0" for n in (10, 11, 0, 1, 2, 3, 4, 5)])
    page.locator(".timeline").get_by_role("button", name="Next").click()
    expect(lanes).to_have_text([f"buoy {n:02} · ch 0" for n in (6, 7, 8, 9)])


def test_search_and_filters_find_what_a_row_shows(page, serve, tmp_path):
    ship = passage("a", findings={"ais": {"status": "matched", "mmsi": 211000002}})
    page.goto(serve(fill(tmp_path, ship, passage("b", 99), passage("c", 180, findings={"continues": "b"}))))
    vessels = page.locator(".passages td.vessel")
    expect(vessels).to_have_text(["Continuation", "", "MMSI 211000002"])
    expect(page.locator(".figures div").first).to_have_text("2passages, and 1 continuation")
    page.get_by_label("Search").fill("MMSI 211000002")
    expect(vessels).to_have_text(["MMSI 211000002"])
    page.get_by_label("Search").fill("")
    page.get_by_label("AIS").select_option("Not checked")
    expect(vessels).to_have_count(2)


def test_a_report_that_two_ships_could_own_names_and_links_them(page, serve, tmp_path):
    ships = [*voyage("ais", "211000001", 0, 600, label="ADA"), *voyage("ais", "211000002", 0, 600, north_m=700)]
    contacts = fuse([*ships, passage("P", 30, 570, channel=1)])
    page.goto(serve(fill(tmp_path, *(record(**contact) for contact in contacts))) + "#/contacts")
    unassigned = page.locator(".contact", has=page.get_by_text("Unassigned", exact=True))
    expect(unassigned.locator(".evidence")).to_contain_text("12:00:30 · pier · ch 1")
    expect(unassigned.get_by_role("link", name="MMSI 211000002")).to_be_visible()
    unassigned.get_by_role("link", name="ADA (MMSI 211000001)").click()
    expect(page.locator(".contact .evidence")).to_have_text(["AISADA, MMSI 21100000112:00:00 · ais"])


def test_a_restart_with_fewer_channels_does_not_leave_live_on_an_empty_page(page, serve, season):
    def run_with(count):
        fresh = Live()
        for channel in range(count):
            place = {"type": "spectrum", "sensor": "pier", "channel": channel, "clock": True, "time": START}
            fresh.add(place | {"step_hz": 0.1, "lines_hz": [], "quarter_db": bytes(600)})
        live.view = fresh.view

    live = Live()
    run_with(6)
    page.goto(f"{serve(season, live=live)}#/live")
    page.get_by_role("button", name="Next").click()
    expect(page.locator(".scope h2")).to_have_text(["pier · ch 4", "pier · ch 5"])
    run_with(1)
    expect(page.locator(".scope h2")).to_have_text(["pier · ch 0"])


def test_on_a_phone_undated_recordings_can_be_told_apart(page, serve, tmp_path):
    names = [f"SanctSound_CI01_02_671883305_take_{n}" for n in (1, 2)]
    page.set_viewport_size(PHONE)
    page.goto(serve(fill(tmp_path, *(message for name in names for message in undated(name)))))
    shown = page.locator(".passages .narrow .unbroken")
    expect(shown.locator(":scope > :last-child")).to_have_text(["_take_2 · ch 0", "_take_1 · ch 0"])
    for name in (shown.first, page.locator(".lane .unbroken").first):
        box, end = name.bounding_box(), name.locator(":scope > :last-child").bounding_box()
        assert box["height"] < 25 and end["x"] + end["width"] <= box["x"] + box["width"] + 1 <= PHONE["width"]
    page.goto(page.url.partition("#")[0] + "report")
    assert page.get_by_role("cell", name=names[0], exact=True).bounding_box()["height"] < 30
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]


def test_a_stray_click_does_not_trap_the_harmonic_cursor_and_escape_clears_it(page, serve, season):
    page.goto(f"{serve(season)}#/passage/{0:016x}")
    page.get_by_label("Range").select_option("25")
    comb, cursor = page.locator(".comb"), page.get_by_label("Harmonic cursor")
    width = comb.bounding_box()["width"]
    comb.click(position={"x": 3, "y": 50})
    comb.click(position={"x": width / 5, "y": 50})
    assert float(cursor.input_value()) == pytest.approx(5, abs=0.1)
    page.keyboard.press("Escape")
    expect(cursor).to_have_value("")


BRIGHTEST = """(canvas, across) => {
    const { width, height } = canvas, { data } = canvas.getContext("2d").getImageData(0, 0, width, height);
    const sums = Array(across ? width : height).fill(0);
    for (let n = 0; n < width * height; n++) sums[across ? n % width : Math.floor(n / width)] += data[4 * n];
    return (sums.indexOf(Math.max(...sums)) + 0.5) / sums.length;
}"""


def test_a_passage_with_no_propeller_is_shown_by_its_lofar_view_and_spectrogram(page, serve, tmp_path):
    levels = np.zeros((20, 100), np.uint8)
    levels[:, 74] = 80
    (tmp_path / "clips").mkdir()
    sound = np.sin(2 * np.pi * 3000 * np.arange(16_000) / 8000) + np.random.default_rng(0).normal(0, 0.3, 16_000)
    soundfile.write(tmp_path / "clips" / "a.wav", 0.1 * sound, 8000)
    cues = {"line_hz": None, "cues": ("tonals", "level"), "tones": [Tone(hz=305.0, excess_db=20)], "closest_s": 30.0}
    pictures = {"lofar": Picture(levels=levels, low_hz=10.0, high_hz=1000.0, logarithmic=True)}
    url = serve(fill(tmp_path, passage("a", **cues, pictures=pictures, score=9.0, findings={"clip": "clips/a.wav"})))
    page.goto(f"{url}#/live")
    page.get_by_role("link", name="No propeller heard").click()
    expect(page.locator(".machine")).to_contain_text("Found by its tones and level")
    expect(page.locator(".facts").last).to_contain_text("Closest12:00:30Tones305.0 Hz")
    lofar, spectrogram = (page.get_by_role("img", name=name) for name in ("LOFAR", "Spectrogram"))
    expect(spectrogram).to_have_attribute("height", "256")
    box, mark = lofar.bounding_box(), page.locator(".tones span").bounding_box()
    marked = (mark["x"] + mark["width"] / 2 - box["x"]) / box["width"]
    assert lofar.evaluate(BRIGHTEST, True) == pytest.approx(marked, abs=0.01)
    assert 4000 * (1 - spectrogram.evaluate(BRIGHTEST, False)) == pytest.approx(3000, abs=40)
    page.keyboard.press("c")
    expect(page.locator(".review [role=status]")).to_have_text("Saved: confirmed.")
    page.goto(f"{url}report")
    expect(page.locator(".passage h4")).to_have_text(["LOFAR", "Spectrogram of its clip"])
