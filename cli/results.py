"""How `run` and `replay` print what any graph sends."""

import math
from collections.abc import Iterable
from typing import Any

from wakeline.cli.output import plain, print_json
from wakeline.pipeline.messages import Data, Message, Record

_WHERE = ("state", "sensor", "channel", "start", "offset_s", "duration_s")
# What people look for first in a line, by the record's type.
_LEADING = {
    "passage": (*_WHERE, "cues", "line_hz", "shaft_hz", "blades"),
    "contact": ("state", "id", "sensors", "start", "duration_s", "labels", "disagreement"),
    "unassigned": ("state", "id", "sensors", "start", "duration_s", "labels", "could_be"),
}


def print_messages(messages: Iterable[Message], *, json: bool) -> None:
    """A line for each message as it comes: JSON, or its simple fields for people."""
    for message in messages:
        record = _record(message)
        if json:
            print_json([record])
        else:
            if record["type"] in ("contact", "unassigned"):
                record["labels"] = [each["label"] or "unknown" for each in record.get("classes", ())]
            keys = _LEADING.get(record["type"]) or [key for key in record if key != "type"]
            cells = (f"{key}={text}" for key in keys if (text := _text(record.get(key))))
            print(plain(f"{record['type']:<10} {'  '.join(cells)}"), flush=True)


def _record(message: Message) -> dict[str, Any]:
    if isinstance(message, Record):
        fields = message.fields
    elif hasattr(message, "record"):
        fields = message.record()
    else:
        fields = {"type": type(message).__name__.lower(), **vars(message)}
    return {"type": "record"} | {str(key): _jsonable(value) for key, value in fields.items()}


def _jsonable(value: Any) -> Any:
    if isinstance(value, Data):
        value = vars(value)
    if isinstance(value, dict):
        return {str(key): _jsonable(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return [_jsonable(each) for each in value]
    if isinstance(value, bytes):
        return {"bytes": len(value)}
    if hasattr(value, "dtype"):
        if value.shape or value.dtype.kind not in "biuf":
            return {"dtype": str(value.dtype), "shape": list(value.shape)}
        value = value.item()
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _text(value: Any) -> str:
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return ",".join(value)
    if value is None or isinstance(value, dict | list):
        return ""
    return str(round(value, 3) if isinstance(value, float) else value)
