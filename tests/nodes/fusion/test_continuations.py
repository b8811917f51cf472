import pytest
from results import passage
from scenery import SENSORS, evidence, fuse, tracks, voyage

from wakeline.nodes.fusion.continuations import Continuations
from wakeline.nodes.fusion.node import Fusion
from wakeline.nodes.store import Store
from wakeline.pipeline.conformance import check_node, scripted
from wakeline.pipeline.graph import Graph
from wakeline.pipeline.messages import Record
from wakeline.pipeline.run import Run


def cut(id, start_s, duration_s, **fields):
    return passage(id, start_s, duration_s, hold_s=90, **fields)


def marks(*passages):
    continuations = Continuations()
    return [continuations.mark(each).findings.get("continues") for each in passages]


@pytest.mark.parametrize(
    ("after", "continues"),
    [
        (passage("Q", 360), "P"),
        (passage("Q", 360, line_hz=8.2), "P"),
        (passage("Q", 360, line_hz=None), "P"),
        (passage("Q", 420), None),
        (passage("Q", 360, line_hz=2.9), None),
        (passage("Q", 360, channel=1), None),
        (passage("Q", 360, clock=False), None),
    ],
)
def test_a_passage_carries_on_one_that_a_short_gap_cut_on_its_channel_at_a_related_rate(after, continues):
    assert marks(cut("P", 0, 300), after) == [None, continues]


@pytest.mark.parametrize(("bearing_deg", "continues"), [(20, "P"), (90, None)])
def test_a_passage_on_another_bearing_carries_none_on(bearing_deg, continues):
    def on(*points):
        return {"findings": {"bearings": [{"offset_s": at, "bearing_deg": degrees} for at, degrees in points]}}

    assert (
        marks(cut("P", 0, 300, **on((260, 340), (300, 355))), passage("Q", 360, **on((0, bearing_deg))))[1] == continues
    )


def test_a_passage_that_faded_by_itself_is_not_carried_on():
    assert marks(passage("P", 0, 300), passage("Q", 320)) == [None, None]


def test_each_of_two_vessels_is_carried_on_once_and_names_its_first_passage():
    first = cut("P", 0, 300), cut("Q", 100, 200, line_hz=2.15)
    second = cut("R", 320, 30, line_hz=2.15, state="open"), cut("S", 320, 80), cut("R", 320, 80, line_hz=2.15)
    assert marks(*first, *second, passage("T", 420, line_hz=2.15)) == [None, None, "Q", "P", "Q", "Q"]


def test_a_continuation_is_marked_in_the_output_and_joins_its_contact():
    scene = [cut("P", 0, 300), passage("Q", 320, 200), evidence("pier", "Q", 330, 30, kind="identify", label="Ada")]
    _, second, contact = (one.fields for one in check_node(Fusion, {"sensors": SENSORS}, scene, stores=False))
    assert (second["continues"], tracks([contact]), contact["name"]) == ("P", ["P Q"], "Ada")


def test_a_cut_passage_that_two_objects_could_own_is_one_unassigned_report():
    seen = [*voyage("radar", "R1", 0, 600), *voyage("radar", "R2", 0, 600, north_m=700)]
    found = fuse([*seen, cut("P", 0, 300), passage("Q", 320, 280)])
    assert (tracks(found), tracks(found, "unassigned")) == (["R1", "R2"], ["P Q"])


def run(folder, messages):
    fusion = {"inputs": "source", "out": folder, "sensors": SENSORS}
    graph = Graph({"nodes": {"source": {"kind": scripted(messages)}, "fusion": fusion}})
    return [one.fields for one in Run(graph, checkpoints=folder / "checkpoints") if isinstance(one, Record)]


def test_a_clean_restart_makes_no_second_contact_for_a_ship_that_is_still_there(tmp_path):
    ship = voyage("ais", "7", 0, 600, label="ADA", details={"mmsi": 7})
    _, before = run(tmp_path, [*ship[:11], cut("P", 0, 300)])
    heard, after = run(tmp_path, [*ship[11:], passage("Q", 320, 280)])
    with Store(tmp_path) as store:
        (stored,) = store.records("contact")
    assert (heard["continues"], before["id"], tracks([stored])) == ("P", after["id"], ["7 P Q"])
    assert (stored["name"], stored["mmsi"], stored["duration_s"]) == ("ADA", 7, 600)


@pytest.mark.parametrize("clock", [True, False])
def test_the_same_input_gives_the_same_output_in_a_second_run(clock, tmp_path):
    scene = [cut("P", 0, 30, clock=clock), cut("Q", 40, 30, clock=clock)]
    assert run(tmp_path, scene) == run(tmp_path, scene)
