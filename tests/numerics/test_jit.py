import subprocess
import sys

import pytest

from wakeline.numerics.jit import FIRST_RUN, NOT_KEPT

SCRIPT = """
import os
from wakeline.numerics.jit import announce, kernel

@kernel
def double(x):
    return 2 * x

announce(double)
child = os.fork()
assert double(2) == 4
if child:
    os.wait()
"""


@pytest.mark.linux("forks")
def test_compiling_is_explained_once_however_many_workers_do_it_and_never_again(tmp_path):
    (script := tmp_path / "script.py").write_text(SCRIPT)
    run = [subprocess.run([sys.executable, script], capture_output=True, text=True) for _ in range(2)]
    assert [(done.returncode, done.stderr) for done in run] == [(0, FIRST_RUN + "\n"), (0, "")]


@pytest.mark.linux("forks")
def test_where_kernels_cannot_be_kept_the_line_says_so():
    done = subprocess.run([sys.executable, "-c", SCRIPT], capture_output=True, text=True)  # it has no file to be beside
    assert (done.returncode, done.stderr) == (0, NOT_KEPT + "\n")


def test_a_kernel_is_compiled_anew_when_a_constant_that_it_imports_changes(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from factors import FACTOR\nfrom wakeline.numerics.jit import kernel\n"
        "@kernel\ndef scaled(x):\n    return FACTOR * x\nprint(scaled(1))"
    )
    for factor in (2, 30):
        (tmp_path / "factors.py").write_text(f"FACTOR = {factor}")
        assert int(subprocess.check_output([sys.executable, script])) == factor


def test_a_kernel_that_is_kept_runs_without_the_compiler(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys, numpy\nfrom wakeline.numerics.jit import allocating_inner, kernel\n"
        "@allocating_inner\ndef squares(count):\n    return numpy.arange(count) ** 2\n"
        "@kernel\ndef total(count):\n    return squares(count).sum()\n"
        "print(total(4), 'numba.np.arraymath' in sys.modules)"
    )
    printed = [subprocess.check_output([sys.executable, script], text=True) for _ in range(2)]
    assert printed == ["14 True\n", "14 False\n"]


def test_a_kernel_is_compiled_anew_when_a_step_in_another_file_changes(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "from steps import step\nfrom wakeline.numerics.jit import kernel\n"
        "@kernel\ndef stepped(x):\n    return step(x)\nprint(stepped(1))"
    )
    for factor in (2, 30):
        step = f"from wakeline.numerics.jit import inner\n@inner\ndef step(x):\n    return {factor} * x"
        (tmp_path / "steps.py").write_text(step)
        assert int(subprocess.check_output([sys.executable, script])) == factor


def test_a_kernel_of_samples_is_kept_for_16_bits_whatever_it_first_meets(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys, numpy\nfrom wakeline.numerics.jit import sample_kernel\n"
        "@sample_kernel\ndef first(samples, at):\n    return samples[at]\n"
        "print(first(numpy.ones(2, sys.argv[1]), 0), len(first.stats.cache_misses))"
    )
    printed = [subprocess.check_output([sys.executable, script, kind], text=True) for kind in ("f4", "i2")]
    assert printed == ["1.0 2\n", "1 0\n"]
