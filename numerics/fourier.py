"""Sixteen Fourier transforms side by side, as steps for kernels. They are several times as quick as NumPy's.

The numbers lie in rows. A row holds one complex number for each lane: first the real parts, then the imaginary.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from wakeline.numerics.jit import Floats, Indices, allocating_inner, inner
from wakeline.numerics.lanes import LANES, Lanes, load, pick, spread, store

ROW = 2 * LANES
Row = tuple[Lanes, Lanes]

# The work grows with each prime factor of the length. Past this one, NumPy's other method is quicker.
LARGEST_RADIX = 61
_COS_72, _COS_144 = np.cos(2 * np.pi / 5), np.cos(4 * np.pi / 5)
_SIN_72, _SIN_144 = np.sin(2 * np.pi / 5), np.sin(4 * np.pi / 5)


class Plan(NamedTuple):
    """What `transform` needs for one length."""

    radices: Indices
    roots: Floats
    """(length, 2): the real and imaginary parts of the roots of unity."""
    rows: Indices
    """(length,): the row in which each bin is left."""


def can_transform(length: int) -> bool:
    """Whether its prime factors are small enough."""
    return math.prod(_radices(length)) == length


def _radices(length: int) -> list[int]:
    radices = []
    for radix in (5, 4, 2, *range(3, LARGEST_RADIX + 1, 2)):
        while length % radix == 0:
            radices.append(radix)
            length //= radix
    return radices


@lru_cache(maxsize=16)
def plan_for(length: int) -> Plan:
    """For a length that it `can_transform`."""
    radices = _radices(length)
    roots = np.exp(-2j * np.pi * np.arange(length) / length).astype(np.complex64)
    return Plan(
        np.array(radices, np.int64), roots.view(np.float32).reshape(-1, 2), np.arange(length).reshape(radices).T.ravel()
    )


@allocating_inner
def transform(work: Floats, radices: Indices, roots: Floats) -> None:
    """The transform of the first `len(roots)` rows of `work`, in place, by decimation in frequency."""
    span = length = len(roots)
    pairs = np.empty(LARGEST_RADIX * ROW, np.float32)
    for radix in radices:
        count, turn = span // radix, length // span
        for first in range(0, length, span):
            for i in range(count):
                at, apart = (first + i) * ROW, count * ROW
                if radix == 5:
                    _five(work, at, apart, roots, i * turn)
                elif radix == 4:
                    _four(work, at, apart, roots, i * turn)
                elif radix == 2:
                    _two(work, at, apart, roots, i * turn)
                else:
                    _odd(work, at, apart, roots, i * turn, radix, pairs)
        span = count


@inner
def row_at(values: Floats, at: int) -> Row:
    """The row that begins at this place."""
    return load(values, at), load(values, at + LANES)


@inner
def put_row(values: Floats, at: int, row: Row) -> None:
    """Write the row that begins at this place."""
    store(values, at, row[0])
    store(values, at + LANES, row[1])


@inner
def times(one: Row, other: Row) -> Row:
    """Their product."""
    return one[0] * other[0] - one[1] * other[1], one[0] * other[1] + one[1] * other[0]


@inner
def turned(row: Row, roots: Floats, k: int) -> Row:
    """The row times the `k`th root of unity."""
    return times(row, (pick(roots, 2 * k), pick(roots, 2 * k + 1)))


@inner
def _sum_and_difference(one: Row, other: Row) -> tuple[Row, Row]:
    return (one[0] + other[0], one[1] + other[1]), (one[0] - other[0], one[1] - other[1])


@inner
def _mixed(base: Row, weight: Lanes | float, other: Row) -> Row:
    return base[0] + weight * other[0], base[1] + weight * other[1]


@inner
def _times_minus_i(row: Row, weight: float) -> Row:
    return weight * row[1], -weight * row[0]


@inner
def _two(work: Floats, at: int, apart: int, roots: Floats, k: int) -> None:
    first, second = _sum_and_difference(row_at(work, at), row_at(work, at + apart))
    put_row(work, at, first)
    put_row(work, at + apart, turned(second, roots, k))


@inner
def _odd(work: Floats, at: int, apart: int, roots: Floats, k: int, radix: int, pairs: Floats) -> None:
    """Any odd radix. `pairs` gets the sum and the difference of each row and its mirror image."""
    start = first = row_at(work, at)
    for i in range(1, radix // 2 + 1):
        even, odd = _sum_and_difference(row_at(work, at + i * apart), row_at(work, at + (radix - i) * apart))
        put_row(pairs, i * ROW, even)
        put_row(pairs, (radix - i) * ROW, odd)
        first = _mixed(first, 1.0, even)
    put_row(work, at, first)
    step = len(roots) // radix
    for out in range(1, radix // 2 + 1):
        cosines, sines, root = start, (spread(0), spread(0)), 0
        for i in range(1, radix // 2 + 1):
            root += out * step - (len(roots) if root + out * step >= len(roots) else 0)
            cosines = _mixed(cosines, pick(roots, 2 * root), row_at(pairs, i * ROW))
            sines = _mixed(sines, pick(roots, 2 * root + 1), row_at(pairs, (radix - i) * ROW))
        one, mirror = _sum_and_difference(cosines, _times_minus_i(sines, -1.0))
        put_row(work, at + out * apart, turned(one, roots, out * k))
        put_row(work, at + (radix - out) * apart, turned(mirror, roots, (radix - out) * k))


@inner
def _four(work: Floats, at: int, apart: int, roots: Floats, k: int) -> None:
    even_sum, even_difference = _sum_and_difference(row_at(work, at), row_at(work, at + 2 * apart))
    odd_sum, odd_difference = _sum_and_difference(row_at(work, at + apart), row_at(work, at + 3 * apart))
    first, third = _sum_and_difference(even_sum, odd_sum)
    second, fourth = _sum_and_difference(even_difference, _times_minus_i(odd_difference, 1.0))
    put_row(work, at, first)
    put_row(work, at + apart, turned(second, roots, k))
    put_row(work, at + 2 * apart, turned(third, roots, 2 * k))
    put_row(work, at + 3 * apart, turned(fourth, roots, 3 * k))


@inner
def _five(work: Floats, at: int, apart: int, roots: Floats, k: int) -> None:
    start = row_at(work, at)
    near_even, near_odd = _sum_and_difference(row_at(work, at + apart), row_at(work, at + 4 * apart))
    far_even, far_odd = _sum_and_difference(row_at(work, at + 2 * apart), row_at(work, at + 3 * apart))
    put_row(work, at, _mixed(_mixed(start, 1.0, near_even), 1.0, far_even))
    cosines = _mixed(_mixed(start, _COS_72, near_even), _COS_144, far_even)
    sines = _times_minus_i(_mixed(near_odd, _SIN_144 / _SIN_72, far_odd), _SIN_72)
    second, fifth = _sum_and_difference(cosines, sines)
    put_row(work, at + apart, turned(second, roots, k))
    put_row(work, at + 4 * apart, turned(fifth, roots, 4 * k))
    cosines = _mixed(_mixed(start, _COS_144, near_even), _COS_72, far_even)
    sines = _times_minus_i(_mixed(near_odd, -_SIN_72 / _SIN_144, far_odd), _SIN_144)
    third, fourth = _sum_and_difference(cosines, sines)
    put_row(work, at + 2 * apart, turned(third, roots, 2 * k))
    put_row(work, at + 3 * apart, turned(fourth, roots, 3 * k))
