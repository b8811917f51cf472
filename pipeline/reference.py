"""The settings reference, from the settings themselves: `python -m wakeline.pipeline.reference > docs/settings.md`."""

import ast
import inspect
import json
import textwrap
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, get_args

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from wakeline.pipeline.graph import kinds, node_class, settings_class
from wakeline.pipeline.messages import MARKS

_OPENING = """# Settings

Each kind of node, and the settings of its table in a [graph file](graphs.md).
`python -m wakeline.pipeline.reference` writes this page from the code."""


def reference() -> str:
    """A Markdown page of every installed kind of node."""
    blocks, nested = [_OPENING], dict[type[BaseModel], None]()
    for kind in sorted(kinds()):
        cls = node_class(kind)
        edges = [
            f"{verb} {', '.join(f'`{each.__name__}`' for each in named)}."
            for verb, types in (("Takes", cls.accepts), ("Sends", cls.emits))
            if (named := [each for each in types if each not in MARKS])
        ]
        facts = " ".join([_summary(cls), *edges, *(["It may have `shards`."] if cls.by_channel else [])])
        blocks += [f"## {kind}", textwrap.fill(facts, 120), _table(settings_class(cls))]
        nested |= dict.fromkeys(_within(settings_class(cls)))
    for model in nested:
        blocks += [f"## The table {model.__name__}", _summary(model), _table(model)]
    return "\n\n".join(block for block in blocks if block)


def _within(model: type[BaseModel]) -> Iterator[type[BaseModel]]:
    """The tables that its settings hold, at any depth."""
    for field in model.model_fields.values():
        for inner in _models(field.annotation):
            yield inner
            yield from _within(inner)


def _summary(cls: type) -> str:
    return " ".join((cls.__doc__ or "").partition("\n\n")[0].split())


def _table(model: type[BaseModel]) -> str:
    texts = {name: text for base in reversed(model.__mro__[:-2]) for name, text in _field_texts(base)}
    rows = [
        f"| `{name}` | {_default(field)} | {' '.join([texts.get(name, ''), *_links(field)]).strip()} |"
        for name, field in model.model_fields.items()
    ]
    return "\n".join(["| Setting | Default | Meaning |", "|---|---|---|", *rows]) if rows else ""


def _field_texts(cls: type) -> Iterator[tuple[str, str]]:
    (definition,) = ast.parse(textwrap.dedent(inspect.getsource(cls))).body
    assert isinstance(definition, ast.ClassDef)
    for pair in pairwise(definition.body):
        match pair:
            case ast.AnnAssign(target=ast.Name(id=name)), ast.Expr(value=ast.Constant(value=str(text))):
                yield name, " ".join(text.split()).replace("|", r"\|")


def _default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    value = field.get_default(call_default_factory=True)
    return "" if value in (None, "", [], (), {}) else f"`{json.dumps(value, default=str, ensure_ascii=False)}`"


def _links(field: FieldInfo) -> Iterator[str]:
    return (f"See [{model.__name__}](#the-table-{model.__name__.lower()})." for model in _models(field.annotation))


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)


if __name__ == "__main__":
    print(reference())
