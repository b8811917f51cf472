"""Rows in groups: by a key, or by the lengths of the parts that they were joined from."""

from collections.abc import Hashable, Iterable, Sized
from itertools import accumulate, pairwise
from typing import Any, TypeVar

from numpy.typing import NDArray

Key = TypeVar("Key", bound=Hashable)


def members_by(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """The numbers of the rows that have each key, in order of first appearance."""
    members: dict[Key, list[int]] = {}
    for number, key in enumerate(keys):
        members.setdefault(key, []).append(number)
    return members


def split_like(joined: NDArray[Any], parts: Iterable[Sized]) -> list[NDArray[Any]]:
    """The rows of `joined`, in pieces as long as the `parts`."""
    return [joined[first:end] for first, end in pairwise(accumulate(map(len, parts), initial=0))]
