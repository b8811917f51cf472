import json
from contextlib import closing
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit

import pytest
from PIL import Image
from playwright.sync_api import expect
from results import passage, record
from scenery import SENSORS, evidence, place, voyage

from wakeline import InputError
from wakeline.jobs.exports.trails import write_trails
from wakeline.nodes.fusion.node import Fusion, FusionSettings
from wakeline.nodes.store import Filter, Store

NAME = "<img src=x onerror=alert(1)>"
MOTION = {"speed_kn": 5.8, "course_deg": 90}


def fuse(folder, *messages):
    with closing(Fusion(FusionSettings(out=folder, sensors=SENSORS))) as node:
        node.step(record("run", graph={"nodes": {"fusion": {"sensors": {"pier": SENSORS["pier"]}}}}))
        for message in messages:
            node.step(message)
        node.finish()
        node.commit(b"")
    return folder


def harbour(folder):
    early = voyage("ais", "7", 0, 600, label=NAME, details={"mmsi": 7, **MOTION})
    heard = passage("P", 7200, 600, findings={"bearings": [{"offset_s": 300, "bearing_deg": 0}]})
    return fuse(
        folder,
        heard,
        *early,
        *voyage("tracks", "T", 7200, 7800, north_m=700, kind="track", details={"dark": True, **MOTION}),
    )


def test_the_chart_shows_any_period_on_the_users_coast_and_a_vessel_opens_its_evidence(page, serve, tmp_path):
    shore = [place(east_m, -300)[::-1] for east_m in (-2000, 2000)]
    (harbour(tmp_path) / "coast.geojson").write_text(json.dumps({"type": "LineString", "coordinates": shore}))
    page.goto(f"{serve(tmp_path)}#/chart")
    expect(page.locator(".vessel")).to_have_text(["No AIS"])
    expect(page.locator("path.land, path.reach, path.sensor, path.trail.dark, path.bearing.dark")).to_have_count(5)
    expect(page.locator("main")).to_contain_text("the half hour up to the last report, 16 Jun 2025, 14:10:00 UTC")
    page.get_by_label("From (UTC)").fill("2025-06-16T11:00")
    page.get_by_label("Until (UTC)").fill("2025-06-16T13:00")
    page.get_by_role("button", name="Show").click()
    expect(page.locator(".vessel")).to_have_text([NAME])
    page.locator(".vessel").click()
    expect(page.locator("aside .contact")).to_contain_text("MMSI 7")
    expect(page.locator("main img")).to_have_count(0)


def test_a_trail_across_the_date_line_is_drawn_as_the_short_line_that_it_is(page, serve, tmp_path):
    crossing = [evidence("ais", "7", t, position=(0.0, east)) for t, east in [(0, 179.99), (300, -179.99)]]
    with closing(Fusion(FusionSettings(out=tmp_path))) as node:
        for message in crossing:
            node.step(message)
        node.commit(b"")
    page.goto(f"{serve(tmp_path)}#/chart")
    expect(page.locator(".graticule-label.top").first).to_contain_text("179°59")


def test_tiles_come_only_from_the_server_that_the_user_names(browser, serve, tmp_path, monkeypatch):
    class OneTile(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            Image.new("RGB", (256, 256), "teal").save(self.wfile, "png")

    # The other tests' pages must ask one server alone, so this one has its own.
    with ThreadingHTTPServer(("127.0.0.1", 0), OneTile) as server, browser.new_context() as context:
        Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("WAKELINE_TILES", f"http://127.0.0.1:{server.server_port}/{{z}}/{{x}}/{{y}}.png")
        page, address, ports = context.new_page(), serve(harbour(tmp_path)), set()
        page.on("request", lambda request: ports.add(urlsplit(request.url).port))
        page.goto(f"{address}#/chart")
        expect(page.locator(".leaflet-tile-loaded").first).to_be_visible()
        server.shutdown()
    assert ports - {None} == {urlsplit(address).port, server.server_port}
    monkeypatch.setenv("WAKELINE_TILES", "http://a; script-src */{z}/{x}/{y}")
    with pytest.raises(InputError, match="WAKELINE_TILES: should be an address"):
        serve(tmp_path)


def test_the_same_trails_are_exported(tmp_path):
    with Store(harbour(tmp_path)) as store:
        features = json.loads(write_trails(store, Filter(), tmp_path / "a").read_text())["features"]
    assert [(one["properties"]["dark"], len(one["geometry"]["coordinates"])) for one in features] == [
        (False, 21),
        (True, 21),
    ]
