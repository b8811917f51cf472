"""A node's settings, from a table of a graph file."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError

from wakeline.pipeline.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def validate(model: type[Model], table: Mapping[str, Any], place: str, folder: Path, also: Iterable[str] = ()) -> Model:
    """`table` as a `model`, with its paths taken from `folder`. `also` has further keys to suggest for a wrong one."""
    values = _anchored(model, table, folder)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        # A mistyped key also shows as a missing one. The typing error is the one to mend.
        faults = error.errors()
        fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    key = ".".join([place, *(str(part) for part in fault["loc"] if "[" not in str(part))])
    if fault["type"] == "extra_forbidden":
        known = [*model.model_fields, *also] if len(fault["loc"]) == 1 else []
        raise InputError(f"{key}: no such setting. {suggest(str(fault['loc'][-1]), known)}".strip())
    if fault["type"] == "missing":
        raise InputError(f"{key}: this setting is needed")
    if fault["type"] in ("path_not_file", "path_not_directory"):
        raise InputError(f"{key}: no such {'file' if fault['type'] == 'path_not_file' else 'folder'}: {fault['input']}")
    if fault["type"] == "value_error":
        raise InputError(f"{key}: {fault['ctx']['error']}")
    raise InputError(f"{key}: {fault['msg'].removeprefix('Input ')}, not {fault['input']!r:.80}")


def suggest(word: str, known: Iterable[str]) -> str:
    """The mend for a mistyped `word`: the nearest of `known`, or all of them."""
    known = sorted(known)
    if near := get_close_matches(word.lower(), known, n=1):
        return f"Did you mean {near[0]}?"
    return f"Choose from: {', '.join(known)}" if known else ""


def _anchored(annotation: Any, value: Any, folder: Path) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if annotation is Path:
        return folder / Path(value).expanduser() if isinstance(value, str | Path) else value
    if origin is Annotated:
        return _anchored(arguments[0], value, folder)
    if origin in (Union, UnionType):
        for choice in () if str in arguments and isinstance(value, str) else arguments:
            value = _anchored(choice, value, folder)
        return value
    if origin in (list, tuple) and arguments:
        # One path where a list is wanted is a list of one.
        if isinstance(value, str | Path):
            return [path] if isinstance(path := _anchored(arguments[0], value, folder), Path) else value
        return [_anchored(arguments[0], each, folder) for each in value] if isinstance(value, list | tuple) else value
    if not isinstance(value, Mapping):
        return value
    if origin is dict:
        return {key: _anchored(arguments[1], each, folder) for key, each in value.items()}
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        fields = annotation.model_fields
        return {
            key: _anchored(fields[key].annotation, each, folder) if key in fields else each
            for key, each in value.items()
        }
    return value
