import numpy as np
import pytest
from playwright.sync_api import expect
from results import NOON, fill, passage

from wakeline.console.live import Live
from wakeline.nodes.messages.acoustic import Picture


def test_an_arrays_bearings_are_shown_live_in_the_list_and_over_a_passages_picture(page, serve, tmp_path):
    course = [{"offset_s": 15 * n, "bearing_deg": 90.0 + 10 * n, "mirror_deg": None} for n in range(4)]
    findings = {"bearing_deg": 45.2, "bearing_sd_deg": 1.5, "mirror_deg": 314.8, "bearings": course}
    findings["ais"] = {"status": "matched", "mmsi": 1, "bearings": course[:2]}
    pictures = {"bearings": Picture(levels=np.zeros((12, 180), np.uint8), low_hz=0.0, high_hz=360.0)}
    live = Live()
    for n in range(70):
        place = {"type": "bearings", "sensor": "pier", "channel": 0, "clock": True, "time": NOON + 5 * n}
        live.add(place | {"level_db": [-30.0] * 180, "beams_deg": [90.0]})
    page.goto(serve(fill(tmp_path, passage("a", findings=findings, pictures=pictures)), live=live) + "#/live")
    expect(page.get_by_role("img", name="pier · bearings")).to_have_attribute("height", "60")

    page.get_by_role("link", name="History").first.click()
    page.get_by_role("cell", name="045° or 315°").click()
    expect(page.locator(".spot.ais")).to_have_count(2)
    box, spot = page.get_by_role("img", name="Bearings").bounding_box(), page.locator(".spot.own").nth(2).bounding_box()
    across, down = ((spot[at] + spot[size] / 2 - box[at]) / box[size] for at, size in (("x", "width"), ("y", "height")))
    assert (360 * across, 60 * down) == pytest.approx((110, 30), abs=1)
