from results import passage
from scenery import SENSORS, voyage

from wakeline.cli.results import print_messages
from wakeline.nodes.fusion.node import Fusion, FusionSettings


def test_a_contact_that_is_withdrawn_is_printed_like_any_other(capsys):
    node = Fusion(FusionSettings(sensors=SENSORS, updates=True))
    messages = [*voyage("radar", "R", 0, 600, p=0.9), passage("P", -10, 600)]
    print_messages([*(out for message in messages for out in node.step(message)), *node.finish()], json=False)
    *_, withdrawn, ended = capsys.readouterr().out.splitlines()
    assert withdrawn.split()[:2] == ["contact", "state=withdrawn"]
    assert "state=ended" in ended and "sensors=pier,radar" in ended and "labels=ferry" in ended
