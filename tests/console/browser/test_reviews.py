import pytest
from playwright.sync_api import expect
from results import fill, passage, record

from wakeline.nodes.messages.acoustic import Candidate
from wakeline.nodes.store import Store


class Form:
    """The review form of passage `a`, which the machine reads as 120.7 RPM and 4 blades."""

    def __init__(self, page, url, folder):
        self.page, self.folder = page, folder
        page.goto(f"{url}#/passage/a")
        form = page.locator("form.review")
        self.rpm, self.vessel, self.note = (form.get_by_label(name, exact=True) for name in ("RPM", "Vessel", "Note"))
        self.blades, self.status = form.get_by_role("combobox"), form.get_by_role("status")
        expect(self.rpm).to_be_visible()

    def press(self, button):
        self.page.get_by_role("button", name=button, exact=True).click()

    def saved(self, said):
        """The stored review, once the form has `said` this."""
        expect(self.status).to_contain_text(said)
        with Store(self.folder) as store:
            review = store.passage("a")["review"]
        return review and tuple(review[name] for name in ("verdict", "shaft_hz", "blades", "vessel", "note"))


@pytest.fixture
def url(serve, tmp_path):
    candidates = [Candidate(shaft_hz=2.012, blades=4, p=0.7), Candidate(shaft_hz=2.5, blades=3, p=0.2)]
    ais = {"status": "matched", "mmsi": 211000002}
    return serve(fill(tmp_path, passage("a", shaft_hz=2.012, blades=4, candidates=candidates, findings={"ais": ais})))


@pytest.fixture
def form(page, url, tmp_path):
    return Form(page, url, tmp_path)


def test_what_the_form_shows_is_what_is_saved(form):
    form.note.fill("Two lines,\nand nothing else")
    form.press("Save")
    assert form.saved("Saved: noted") == ("noted", None, None, None, "Two lines,\nand nothing else")
    form.note.fill("")
    form.press("Confirm")
    assert form.saved("Saved: confirmed, 121 RPM, 4 blades") == ("confirmed", 2.012, 4, None, None)
    form.rpm.fill("96")
    form.blades.select_option("5")
    form.vessel.press("Enter")
    assert form.saved("Saved: corrected, 96 RPM, 5 blades") == ("corrected", 1.6, 5, None, None)

    form.page.locator("button.odds", has_text="150 RPM").click()
    form.vessel.fill("Tern")
    expect(form.status).to_have_text("Not saved yet.")
    form.press("Confirm")
    assert form.saved("Saved") == ("corrected", 1.6, 5, "Tern", None)
    form.press("Use 150 RPM, 3 blades")
    expect(form.rpm).to_have_value("150")
    form.press("Confirm")
    assert form.saved("Saved: corrected, 150") == ("corrected", 2.5, 3, "Tern", None)

    form.page.keyboard.press("r")
    assert form.saved("Saved: not a vessel") == ("rejected", None, None, "Tern", None)
    form.press("Undo")
    assert form.saved("Saved: corrected") == ("corrected", 2.5, 3, "Tern", None)
    form.press("Remove review")
    assert form.saved("The review was removed") is None
    form.press("Not a vessel")
    assert form.saved("Saved: not a vessel") == ("rejected", None, None, None, None)


def test_a_note_changes_no_digit_of_a_correction_and_a_bad_rate_is_not_saved(page, url, tmp_path):
    with Store(tmp_path) as store:
        store.review("a", "corrected", shaft_hz=1.71234)
    form = Form(page, url, tmp_path)
    form.note.fill("seen")
    form.note.press("Control+Enter")
    assert form.saved("Saved") == ("corrected", 1.71234, None, None, "seen")
    form.rpm.fill("5")
    form.press("Confirm")
    assert form.saved("Not saved") == ("corrected", 1.71234, None, None, "seen")


@pytest.mark.parametrize("choice", ["Keep theirs", "Replace it with mine"])
def test_a_page_opened_earlier_shows_both_reviews_and_erases_neither_unasked(form, choice):
    form.vessel.fill("Tern")
    with Store(form.folder) as store:
        store.review("a", "corrected", blades=6, note="counted in dock")
    form.press("Confirm")
    theirs, mine = ("corrected", None, 6, None, "counted in dock"), ("confirmed", 2.012, 4, "Tern", None)
    assert form.saved("Theirscorrected, 6 blades; “counted in dock”Yoursa vessel, 121 RPM, 4 blades; Tern") == theirs
    form.press(choice)
    if choice == "Keep theirs":
        expect(form.note).to_have_value("counted in dock")
    assert form.saved("Saved" * (choice != "Keep theirs")) == (theirs if choice == "Keep theirs" else mine)


def test_next_does_not_drop_unsaved_words_without_saying_so(page, serve, season):
    page.goto(f"{serve(season)}#/passage/{5:016x}")
    page.get_by_label("Note").fill("half a thought")
    page.keyboard.press("Escape")
    page.keyboard.press("n")
    expect(page.locator(".review [role=status]")).to_contain_text("Your changes are not saved")
    page.keyboard.press("n")
    expect(page.locator(".facts code")).to_have_text(f"{4:016x}")


def test_a_run_of_reviews_goes_by_keys_across_pages_and_reloads_and_back_to_its_row(page, serve, season):
    def arrives(number):
        expect(page.locator(".facts code")).to_have_text(f"{number:016x}")

    page.goto(f"{serve(season)}#/history?review=none&descending=false")
    page.locator(".passages tbody a").nth(49).click()
    for number, key in ((49, "n"), (50, "n"), (51, "n"), (52, "cn"), (53, "rn"), (54, "p"), (53, "n"), (54, "")):
        arrives(number)
        if number == 51:
            page.reload()
            arrives(number)
        page.keyboard.type(key)
    expect(page.get_by_role("link", name="Next")).to_be_visible()
    page.go_back()
    expect(page.locator(f".passages a[data-key='{54:016x}']")).to_be_focused()
    expect(page.locator(f".passages a[data-key='{54:016x}']")).to_be_in_viewport()
    expect(page.get_by_text("Passages 51–68 of 68")).to_be_visible()
    with Store(season) as store:
        assert [store.passage(f"{n:016x}")["review"]["verdict"] for n in (52, 53)] == ["confirmed", "rejected"]


def test_an_old_link_leads_to_the_vessel_and_a_review_with_no_passage_is_shown(page, url, tmp_path):
    with Store(fill(tmp_path, passage("gone", 900))) as store:
        store.review("a", "named", vessel="Tern")
        store.review("gone", "rejected", note="a whale")
    fill(tmp_path, passage("again", -30, 90), *(record("passage", id=id, state="withdrawn") for id in ("a", "gone")))
    page.goto(f"{url}#/passage/a")
    expect(page.locator("h1")).to_have_text("Tern")
    assert page.url.endswith("#/passage/again")
    page.get_by_role("link", name="← History").click()
    expect(page.locator(".panel", has_text="fit no passage")).to_contain_text(
        "12:15:00pier · ch 0not a vessel; “a whale”"
    )
    page.goto(f"{url}report")
    expect(page.locator("body")).to_contain_text("pier, channel 0: Rejected. a whale")
