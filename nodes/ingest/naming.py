"""Which files are one recorder's, and what each sensor is called."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from functools import cache
from typing import NamedTuple

# A year, a month or a day, as folders are named.
_DATE = re.compile(r"[\W\d_年月日]*|(19|20)\d\d[-_ ]?\w{0,9}")


class Claim(NamedTuple):
    """A stretch of time that a file says it holds, for a recorder that may have no name."""

    path: str
    recorder: str
    tag: str
    start: float
    end: float


def name_recorders(claims: Sequence[Claim]) -> list[str]:
    """A name for each. A recorder makes one file at a time, so those that clash are told apart by tag or folder."""
    names = [claim.recorder or _home(_folder(claim)).rpartition("/")[2] or "recorder" for claim in claims]
    tellers: list[Callable[[Claim], str]] = [lambda claim: claim.tag, lambda claim: _home(_folder(claim)), _folder]
    for teller in tellers:
        groups = defaultdict(list)
        for number, name in enumerate(names):
            groups[name].append(number)
        for name, group in groups.items():
            marks = {number: teller(claims[number]) for number in group}
            if len(kinds := set(marks.values())) == 1 or not _clash([(claims[n], marks[n]) for n in group]):
                continue
            top = None if teller is tellers[0] else os.path.commonpath(list(kinds))
            for number, mark in marks.items():
                parts = [name, mark] if top is None else [mark.removeprefix(top).strip("/"), claims[number].recorder]
                names[number] = ("_" if top is None else "/").join(filter(None, parts)) or name
    return names


def name_recordings(paths: Sequence[str], taken: Collection[str]) -> list[str]:
    """A name of its own for each file with no clock: its stem, or as much of its path as it takes."""
    names = [path.rpartition("/")[2].rpartition(".")[0] or path for path in paths]
    for longer in (lambda path: "/".join(path.split("/")[-2:]), str):
        counts = Counter(names)
        pairs = zip(names, paths, strict=True)
        names = [longer(path) if counts[name] > 1 or name in taken else name for name, path in pairs]
    return names


def _folder(claim: Claim) -> str:
    return claim.path.rpartition("/")[0] or "/"


@cache
def _home(folder: str) -> str:
    """The nearest folder that is not named for a date."""
    parent, _, name = folder.rpartition("/")
    return _home(parent) if parent and _DATE.fullmatch(name) else folder


def _clash(marked: list[tuple[Claim, str]]) -> bool:
    """Whether two with different marks share more than half of the shorter."""
    marked.sort(key=lambda pair: pair[0].start)
    latest, latest_mark = marked[0]
    for claim, mark in marked[1:]:
        shared_s = min(latest.end, claim.end) - claim.start
        if mark != latest_mark and 2 * shared_s > min(claim.end - claim.start, latest.end - latest.start):
            return True
        if claim.end > latest.end:
            latest, latest_mark = claim, mark
    return False
