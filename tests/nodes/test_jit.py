import subprocess
import sys

from wakeline.nodes.jit import FIRST_RUN

SCRIPT = """
import os
from wakeline.nodes.jit import announce, kernel

@kernel
def double(x):
    return 2 * x

announce(double)
child = os.fork()
assert double(2) == 4
if child:
    os.wait()
"""


def test_compiling_is_explained_once_however_many_workers_do_it_and_never_again(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    run = [subprocess.run([sys.executable, script], capture_output=True, text=True) for _ in range(2)]
    assert [(done.returncode, done.stderr) for done in run] == [(0, FIRST_RUN + "\n"), (0, "")]
