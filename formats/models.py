"""Model files: safetensors, with a kind, a format version and a checksum."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from wakeline.pipeline.disk import write_whole
from wakeline.pipeline.errors import InputError

Arrays = dict[str, NDArray[Any]]


def save_model(path: Path, kind: str, version: int, arrays: Mapping[str, NDArray[Any]], facts: dict[str, Any]) -> None:
    """Write `arrays` and the JSON-ready `facts`. An older model at `path` is replaced whole or not at all."""
    check_replaceable(path)
    # safetensors scrambles an array that is not C-contiguous.
    tensors = {name: np.array(array, order="C") for name, array in arrays.items()}
    header = {"kind": kind, "version": version, "facts": facts, "sha256": _checksum(tensors, facts)}
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_whole(path, [save(tensors, {"wakeline": json.dumps(header)})])
    except OSError as error:
        raise InputError(f"the model cannot be written: {error.strerror}", place=path) from error


def check_replaceable(path: Path) -> None:
    """Raise where `path` holds something other than a model, so that a slip of the hand costs no data."""
    if not path.exists() or (path.is_file() and not path.stat().st_size):
        return
    if path.is_file():
        with path.open("rb") as file:
            if b'{"__metadata__":{"wakeline"' in file.read(64):
                return
    raise InputError("this is not a model, so it is not replaced; choose another name", place=path)


def load_model(path: Path, kind: str, version: int) -> tuple[Arrays, dict[str, Any]]:
    """The arrays and facts of a model of this `kind`, in format `version` or an older one."""
    if not path.is_file():
        raise InputError("no such model file", place=path)
    try:
        with safe_open(path, "numpy") as file:  # type: ignore[no-untyped-call, unused-ignore]
            header = json.loads((file.metadata() or {})["wakeline"])
            if header["kind"] != kind:
                raise InputError(f"this is a model for {header['kind']}, and one for {kind} is needed", place=path)
            if header["version"] > version:
                raise InputError(f"model format {header['version']} needs a newer Wakeline", place=path)
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        intact = header["sha256"] == _checksum(arrays, header["facts"])
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise InputError("not a Wakeline model, or a damaged one", place=path) from error
    if not intact:
        raise InputError("the model is damaged: its checksum does not match", place=path)
    return arrays, header["facts"]


def prefixed(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays of one part of a model, named so that they can share a file with the other parts'."""
    return {f"{prefix}/{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Arrays) -> Arrays:
    """The arrays that were `prefixed`, by their own names."""
    return {name.partition("/")[2]: array for name, array in arrays.items() if name.partition("/")[0] == prefix}


def _checksum(arrays: Arrays, facts: dict[str, Any]) -> str:
    digest = hashlib.sha256(json.dumps(facts).encode())
    for name in sorted(arrays):
        digest.update(f"{name}{arrays[name].dtype}{arrays[name].shape}".encode())
        digest.update(arrays[name].tobytes())
    return digest.hexdigest()
