import json
import shutil
from itertools import islice

import pytest

from wakeline.nodes.imagery.node import Chips, ChipsSettings, Imagery
from wakeline.nodes.messages.evidence import Evidence
from wakeline.nodes.messages.imagery import ChipFile
from wakeline.pipeline.conformance import check_node, check_source
from wakeline.pipeline.messages import Gap, Notice, Record, Watermark


@pytest.fixture
def inbox(ships, tmp_path):
    folder = tmp_path / "inbox"
    folder.mkdir()
    shutil.copy(ships / "test/pan/tanker/tanker_000.png", folder / "a.png")
    (folder / "a.json").write_text(json.dumps({"Time": "2026-05-01T12:00:00Z", "LAT": 59.9, "lon": 10.7, "track": 7}))
    shutil.copy(ships / "test/pan/bulk/bulk_000.png", folder / "b_20260501T110000Z.png")
    (folder / "torn.png").write_bytes(b"\x89PNG")
    return folder


@pytest.mark.parametrize("sidecar", ["a.json", "a.JSON"])
def test_chips_come_in_order_of_time_with_what_is_known_of_them(inbox, sidecar):
    (inbox / "a.json").rename(inbox / sidecar)
    torn, bulk, tanker = check_source(Chips, {"folder": str(inbox), "watch": False})
    assert (torn.clock, torn.content) == (False, b"\x89PNG")
    assert (bulk.clock, bulk.time, bulk.position) == (True, 1777633200, None)
    assert (tanker.time, tanker.position, tanker.track) == (1777636800, (59.9, 10.7), "7")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("{", "Invalid JSON"), ('{"lat": 91, "lon": 0}', "lat: "), ('{"lat": 1}', "both"), ('{"time": "soon"}', "soon")],
)
def test_a_bad_sidecar_is_reported_and_the_other_chips_are_sent(inbox, text, cause):
    (inbox / "a.json").write_text(text)
    notice, *chips = Chips(ChipsSettings(folder=inbox, watch=False)).read()
    assert notice.place == str(inbox / "a.json")
    assert cause in notice.text
    assert len(chips) == 2


def test_a_watched_folder_sends_each_chip_once_it_is_whole_and_not_again_after_a_restart(inbox):
    settings = ChipsSettings(folder=inbox, settle_s=0)
    source = Chips(settings)
    messages = source.read()
    assert len(list(islice((message for message in messages if isinstance(message, ChipFile)), 3))) == 3
    again = Chips(settings)
    again.state = source.state
    messages = again.read()
    assert isinstance(next(messages), Gap)
    for size in 1, 2, 3:
        (inbox / "new.png").write_bytes(b"x" * size)
        assert isinstance(next(messages), Watermark)
    assert next(message for message in messages if isinstance(message, ChipFile)).content == b"xxx"


def test_the_node_gives_evidence_and_matches_and_goes_on_past_a_bad_chip(inbox, ships):
    chips = list(Chips(ChipsSettings(folder=inbox, watch=False)).read())
    output = check_node(Imagery, {"model": str(ships / "model"), "gallery": str(ships / "test/ms"), "top": 2}, chips)
    assert [type(message) for message in output] == [Notice, Record, Evidence, Record, Evidence]
    record, evidence = output[3:]
    assert (evidence.kind, evidence.label, evidence.track, evidence.position) == (
        "imagery",
        "tanker",
        "7",
        (59.9, 10.7),
    )
    assert sum(evidence.candidates.values()) == pytest.approx(1)
    assert ["/tanker/" in match["file"] for match in record.fields["matches"]] == [True, True]
