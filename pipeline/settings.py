"""Settings from a user's table, and what is wrong with them in the user's words."""

from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from wakeline.pipeline.errors import InputError

Model = TypeVar("Model", bound=BaseModel)


def validate(
    model: type[Model], table: Mapping[str, Any], within: str = "", folder: Path | None = None, also: Iterable[str] = ()
) -> Model:
    """`table` as a `model`. Raises `InputError`, with the `key` at fault and a cause in the user's words.

    Args:
        within: The dotted key of the table itself.
        folder: Where its relative paths start.
        also: Further keys to suggest for a wrong one.
    """
    try:
        return model.model_validate(_anchored(model, table, folder) if folder else table)
    except ValidationError as error:
        faults = error.errors()
    # A mistyped key also shows as a missing one. The typing error is the one to mend.
    fault = next((fault for fault in faults if fault["type"] == "extra_forbidden"), faults[0])
    key = [*filter(None, within.split(".")), *(str(part) for part in fault["loc"] if "[" not in str(part))]
    raise InputError(_cause(fault, [*model.model_fields, *also]), key=key)


def _cause(fault: ErrorDetails, known: list[str]) -> str:
    match fault["type"]:
        case "extra_forbidden":
            return f"no such setting. {suggest(str(fault['loc'][-1]), known if len(fault['loc']) == 1 else [])}".strip()
        case "missing":
            return "this setting is needed"
        case "path_not_file":
            return f"no such file: {fault['input']}"
        case "path_not_directory":
            return f"no such folder: {fault['input']}"
        case "value_error":
            return str(fault["ctx"]["error"])
    return f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r:.80}"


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
