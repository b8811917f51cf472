import json
import subprocess

import pytest
from warm import WAKELINE

from wakeline.bench.soak import CHECKS
from wakeline.cli.soak import Check


def test_a_small_soak_runs_every_check_and_passes_those_that_do_not_depend_on_speed():
    scale = ["--kills", "3", "--channels", "4", "--seconds", "1", "--days", "0.01"]
    done = subprocess.run([*WAKELINE, "soak", *scale, "--json"], capture_output=True, text=True)
    found = {record["check"]: record for record in map(json.loads, done.stdout.splitlines())}
    assert tuple(found) == tuple(CHECKS) == Check.__args__, done.stderr
    for check in ("kills", "replay", "keys"):
        assert found[check]["passed"], found[check]
    overload = found["overload"]
    assert overload["sent_s"] == pytest.approx(overload["heard_s"] + overload["dropped_s"], abs=0.01)
    assert (overload["unbalanced"], found["capacity"]["dropped_s"]) == ([], 0)
    assert found["latency"]["results"] and found["endurance"]["passages"]
    assert done.returncode == any(not record["passed"] for record in found.values())
