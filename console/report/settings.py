"""A run's settings, fit to be sent to others: with no password, no query, and no path of the machine that ran it."""

import json
import re
from pathlib import PureWindowsPath
from typing import Any

from wakeline.formats.network import public
from wakeline.nodes.store import Fields

LONGEST = 300
_ADDRESS = re.compile(r"\w+://\S+")
# A path begins at the root, at the home folder, at a drive or at a Windows share.
_ROOT = r"(?:[A-Za-z]:|~)?[/\\]"
# In a sentence, a path ends at punctuation. The group is its last part.
_PATH_WITHIN = re.compile(rf"(?<![\w:/\\]){_ROOT}[^:,;]*[/\\]([^/\\:,;]*)")
# A whole setting may have a scheme before its path, such as `ipc://`.
_PATH = re.compile(rf"(\w{{2,}}://|\w{{2,}}:(?!//))?({_ROOT}.*)", re.DOTALL)


def shown(value: Any) -> str:
    """A setting as text."""
    value = _discreet(value)
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text if len(text) <= LONGEST else f"{text[:LONGEST]}…"


def sentence(text: str) -> str:
    """A notice's text, with any address or path within it cut as a setting is."""
    return shown(_PATH_WITHIN.sub(lambda found: f"…/{found[1]}", _ADDRESS.sub(lambda found: public(found[0]), text)))


def changes(runs: list[Fields]) -> list[Fields]:
    """The runs that changed something, each with the `changes` that still show once paths are cut."""
    visible = (
        run | {"changes": {key: pair for key, pair in run["changes"].items() if _differs(*pair)}} for run in runs
    )
    return [run for run in visible if run["changes"]]


def _differs(old: Any, new: Any) -> bool:
    return bool(_discreet(old) != _discreet(new))


def _discreet(value: Any) -> Any:
    if isinstance(value, dict):
        return {_discreet(key): _discreet(each) for key, each in value.items() if each is not None}
    if isinstance(value, list):
        return [_discreet(each) for each in value]
    if not isinstance(value, str):
        return value
    text = _ADDRESS.sub(lambda found: public(found[0]), value)
    if path := _PATH.fullmatch(text):
        return f"{path[1] or ''}…/{PureWindowsPath(path[2]).name}"  # that class knows both kinds of slash
    return text
