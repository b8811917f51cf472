from playwright.sync_api import expect
from results import fill, soundscape_messages


def test_a_person_zooms_into_the_spectrogram_and_opens_a_ship_from_it(page, serve, tmp_path):
    def at(share):
        box = page.get_by_role("img", name="Long-term spectrogram").bounding_box()
        return box["x"] + share * box["width"], box["y"] + 50

    page.goto(serve(fill(tmp_path, *soundscape_messages())) + "#/soundscape")
    expect(page.locator(".period")).to_contain_text("12:00:00 to 16 Jun 2025, 14:00:00")
    expect(page.locator(".keys").first).to_have_text("3 minutes with a vessel117 minutes without")
    page.mouse.move(*at(0.01))
    page.mouse.down()
    page.mouse.move(*at(0.51))
    page.mouse.up()
    expect(page.locator(".period")).to_contain_text("to 16 Jun 2025, 13:01")
    page.mouse.click(*at(0.5))
    expect(page.locator("h1")).to_have_text("ADA")
    expect(page.locator(".panel", has_text="The ship's noise")).to_contain_text("181.0 dB re 1 µPa m")
    expect(page.get_by_role("img", name="The ship's noise").locator("canvas")).to_be_visible()
