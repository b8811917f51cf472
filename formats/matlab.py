"""MATLAB files. Damaged bytes can crash SciPy's reader, so it runs in a process of its own."""

import io
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wakeline.pipeline.errors import InputError

# The reader's exit status for a file of version 7.3, which is HDF5.
_TOO_NEW = 73


def read_matlab(path: Path) -> dict[str, NDArray[Any]]:
    """The variables by name, without their axes of length 1. Cells become text."""
    with path.open("rb") as file:
        reader = subprocess.run([sys.executable, "-P", "-m", __name__], stdin=file, capture_output=True, check=False)
    if reader.returncode == _TOO_NEW:
        raise InputError("this is a version 7.3 file; in MATLAB, save it again with '-v7'", place=path)
    if reader.returncode:
        raise InputError("not a MATLAB file, or a damaged one", place=path)
    with np.load(io.BytesIO(reader.stdout)) as arrays:
        return {name.removesuffix("_"): array for name, array in arrays.items()}


def _convert() -> None:
    """A MATLAB file on standard input becomes a NumPy file on standard output."""
    from scipy.io.matlab import loadmat

    file: Any = io.BytesIO(sys.stdin.buffer.read())
    try:
        variables = loadmat(file, squeeze_me=True)
    except NotImplementedError:
        sys.exit(_TOO_NEW)
    arrays: dict[str, Any] = {}
    for name, value in variables.items():
        if not name.startswith("__"):
            array = np.asarray(value)
            # The underscore keeps a variable called `file` apart from the argument of that name.
            arrays[f"{name}_"] = np.array([str(cell) for cell in array.flat]) if array.dtype.hasobject else array
    np.savez(converted := io.BytesIO(), **arrays)
    sys.stdout.buffer.write(converted.getbuffer())


if __name__ == "__main__":
    _convert()
