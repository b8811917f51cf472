import subprocess
import sys

import pytest

from wakeline.cli.main import COMMANDS


@pytest.mark.parametrize("words", [[], ["--help"], ["-h"], ["help"]])
def test_the_overview_lists_every_command(wakeline, words):
    lines = wakeline(*words).stdout.splitlines()
    assert [line.split()[0] for line in lines if line.startswith("  ")] == list(COMMANDS)


def test_a_command_s_help_comes_either_way_and_also_from_the_module(wakeline):
    module = subprocess.check_output([sys.executable, "-m", "wakeline", "help", "scan"], text=True)
    assert "Example: wakeline scan" in module
    assert module == wakeline("scan", "--help").stdout
