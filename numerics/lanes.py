"""Sixteen floats side by side, for kernels whose loops the compiler does not make quick by itself.

A value of `Lanes` lives in the processor's vector registers, however wide those are. `+`, `-`, `*` and `/` work on two
of them, or on one and a number. All of this works only inside a kernel. An array must be contiguous, and is counted
through as if it were flat. As everywhere in a kernel, nothing checks that a place lies within it.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core.cgutils import alloca_once, for_range, get_or_insert_function
from numba.extending import lower_builtin, models, register_model, type_callable

from wakeline.numerics.jit import inner

LANES = 16
Lanes = Any
"""For annotations. No Python object has this type."""

_INDEX, _VECTOR = ir.IntType(32), ir.VectorType(ir.FloatType(), LANES)
_BY_OPERATOR = {operator.add: "fadd", operator.sub: "fsub", operator.mul: "fmul", operator.truediv: "fdiv"}

intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = extending.intrinsic


class _LanesType(types.Type):  # type: ignore[misc]
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


class _Code:
    """Writes the instructions of one operation."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def lanes(self, kind: Any, value: Any) -> Any:
        """`value` itself, or a number in every lane."""
        if kind == _LANES:
            return value
        number = self.context.cast(self.builder, value, kind, types.float32)
        first = self.builder.insert_element(ir.Constant(_VECTOR, None), number, _INDEX(0))
        return self.shuffle(first, first, [0] * LANES)

    def shuffle(self, first: Any, second: Any, order: Sequence[int]) -> Any:
        return self.builder.shuffle_vector(first, second, ir.Constant(ir.VectorType(_INDEX, len(order)), list(order)))

    def join(self, first: Any, second: Any) -> Any:
        return self.shuffle(first, second, range(2 * first.type.count))

    def pointer(self, kind: Any, array: Any, at: Any, count: int) -> Any:
        data = self.context.make_array(kind)(self.context, self.builder, array).data
        element = self.context.get_data_type(kind.dtype)
        return self.builder.bitcast(self.builder.gep(data, [at]), ir.VectorType(element, count).as_pointer())

    def load(self, kind: Any, array: Any, at: Any, count: int = LANES) -> Any:
        values = self.builder.load(self.pointer(kind, array, at, count), align=1)
        floats = ir.VectorType(ir.FloatType(), count)
        if isinstance(kind.dtype, types.Integer):
            return (self.builder.sitofp if kind.dtype.signed else self.builder.uitofp)(values, floats)
        return values if kind.dtype == types.float32 else self.builder.fptrunc(values, floats)

    def call(self, name: str, value: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        return self.builder.call(get_or_insert_function(self.builder.module, kind, f"llvm.{name}.v{LANES}f32"), [value])


def _operation(result: Any, *kinds: Any, write: Callable[..., Any]) -> tuple[Any, Any]:
    """What Numba asks of an intrinsic. `write` gets a `_Code` and the arguments' values."""
    if any(isinstance(kind, types.Array) and kind.layout != "C" for kind in kinds):
        raise TypeError("lanes need a contiguous array")
    return result(*kinds), lambda context, builder, _, values: write(_Code(context, builder), *values)


@intrinsic
def spread(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _operation(_LANES, number, write=lambda code, value: code.lanes(number, value))


@intrinsic
def load(_: Any, array: Any, at: Any) -> Any:
    """The `LANES` numbers from place `at`, as floats."""
    return _operation(_LANES, array, types.intp, write=lambda code, data, place: code.load(array, data, place))


@intrinsic
def pick(_: Any, array: Any, at: Any) -> Any:
    """The number at place `at`, in every lane."""

    def write(code: _Code, data: Any, place: Any) -> Any:
        number = code.load(array, data, place, 1)
        return code.shuffle(number, number, [0] * LANES)

    return _operation(_LANES, array, types.intp, write=write)


@intrinsic
def load_some(_: Any, array: Any, at: Any, count: Any, filler: Any) -> Any:
    """Up to `count` numbers from place `at`, and `filler` in the other lanes. It reads nothing past the array's end."""

    def write(code: _Code, data: Any, place: Any, wanted: Any, other: Any) -> Any:
        builder, size = code.builder, code.context.make_array(array)(code.context, code.builder, data).nitems
        lanes, left = alloca_once(builder, _VECTOR), builder.sub(size, place)
        far_from_end = builder.icmp_signed(">=", left, left.type(LANES))
        with builder.if_else(far_from_end, likely=True) as (far, near):
            with far:
                builder.store(code.load(array, data, place), lanes)
            with near, for_range(builder, left) as loop:
                number = builder.extract_element(code.load(array, data, builder.add(place, loop.index), 1), _INDEX(0))
                builder.store(builder.insert_element(builder.load(lanes), number, loop.index), lanes)
        wanted = builder.select(builder.icmp_signed("<", wanted, left), wanted, left)
        numbers = ir.Constant(_VECTOR, list(map(float, range(LANES))))
        kept = builder.fcmp_ordered("<", numbers, code.lanes(types.intp, wanted))
        return builder.select(kept, builder.load(lanes), code.lanes(filler, other))

    return _operation(_LANES, array, types.intp, types.intp, filler, write=write)


@intrinsic
def store(_: Any, array: Any, at: Any, lanes: Any) -> Any:
    """Write the lanes from place `at`, to float32 or to bytes. For bytes they must fit, and lose their fractions."""

    def write(code: _Code, data: Any, place: Any, value: Any) -> None:
        pointer = code.pointer(array, data, place, LANES)
        if isinstance(array.dtype, types.Integer):
            value = code.builder.trunc(code.builder.fptosi(value, ir.VectorType(_INDEX, LANES)), pointer.type.pointee)
        code.builder.store(value, pointer, align=1)

    return _operation(types.void, array, types.intp, lanes, write=write)


@intrinsic
def evens_and_odds(_: Any, array: Any, at: Any) -> Any:
    """Twice `LANES` numbers from place `at`, parted into the first, third and so on, and those between them."""

    def write(code: _Code, data: Any, place: Any) -> Any:
        values = code.load(array, data, place, 2 * LANES)
        parts = [code.shuffle(values, values, range(start, 2 * LANES, 2)) for start in range(2)]
        return code.context.make_tuple(code.builder, types.UniTuple(_LANES, 2), parts)

    return _operation(types.UniTuple(_LANES, 2), array, types.intp, write=write)


@intrinsic
def in_turns(_: Any, evens: Any, odds: Any) -> Any:
    """Two lanes of successive values, taken from these in turn. It undoes `evens_and_odds`."""

    def write(code: _Code, *values: Any) -> Any:
        order = [place // 2 + place % 2 * LANES for place in range(2 * LANES)]
        parts = [code.shuffle(values[0], values[1], half) for half in (order[:LANES], order[LANES:])]
        return code.context.make_tuple(code.builder, types.UniTuple(_LANES, 2), parts)

    return _operation(types.UniTuple(_LANES, 2), evens, odds, write=write)


@intrinsic
def columns(_: Any, array: Any, starts: Any, first: Any, offset: Any) -> Any:
    """Four successive values from each of `LANES` places, as four lanes.

    Lane i of result j is `array[starts[first + i] + offset + j]`.
    """

    def write(code: _Code, data: Any, table: Any, row: Any, shift: Any) -> Any:
        builder, places = code.builder, code.context.make_array(starts)(code.context, code.builder, table).data
        fours = []
        for lane in range(LANES):
            start = builder.load(builder.gep(places, [builder.add(row, row.type(lane))]))
            fours.append(code.load(array, data, builder.add(start, shift), 4))
        a, b, c, d = (code.join(code.join(*fours[i:8:4]), code.join(*fours[8 + i :: 4])) for i in range(4))

        def mix(one: Any, other: Any, *order: int) -> Any:
            """The same shuffle within each four, where places 4 to 7 are the other's."""
            return code.shuffle(one, other, [four + at % 4 + at // 4 * LANES for four in (0, 4, 8, 12) for at in order])

        pairs = [(mix(a, b, *order), mix(c, d, *order)) for order in [(0, 4, 1, 5), (2, 6, 3, 7)]]
        results = [mix(*pair, *order) for pair in pairs for order in [(0, 1, 4, 5), (2, 3, 6, 7)]]
        return code.context.make_tuple(builder, types.UniTuple(_LANES, 4), results)

    return _operation(types.UniTuple(_LANES, 4), array, starts, types.intp, types.intp, write=write)


@intrinsic
def total(_: Any, lanes: Any) -> Any:
    """The sum of the lanes."""

    def write(code: _Code, value: Any) -> Any:
        while half := value.type.count // 2:
            value = code.builder.fadd(*(code.shuffle(value, value, range(start, start + half)) for start in (0, half)))
        return code.builder.extract_element(value, _INDEX(0))

    return _operation(types.float32, lanes, write=write)


@intrinsic
def root(_: Any, lanes: Any) -> Any:
    """The square root of each."""
    return _operation(_LANES, lanes, write=lambda code, value: code.call("sqrt", value))


@intrinsic
def rounded(_: Any, lanes: Any) -> Any:
    """The nearest whole number to each."""
    return _operation(_LANES, lanes, write=lambda code, value: code.call("rint", value))


@intrinsic
def where_less(_: Any, one: Any, other: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where `one < other`, which no NaN is, and `otherwise` in the rest. Any may be a number."""
    kinds = one, other, then, otherwise

    def write(code: _Code, *values: Any) -> Any:
        left, right, *choices = map(code.lanes, kinds, values)
        return code.builder.select(code.builder.fcmp_ordered("<", left, right), *choices)

    return _operation(_LANES, *kinds, write=write)


@inner
def least(one: Lanes, other: Lanes) -> Lanes:
    """The lesser in each lane, or the `other` where one is NaN. Either may be a number."""
    return where_less(one, other, one, other)


@inner
def greatest(one: Lanes, other: Lanes) -> Lanes:
    """The greater in each lane, or the `other` where one is NaN. Either may be a number."""
    return where_less(other, one, one, other)


def _define(function: Any, instruction: str) -> None:
    type_callable(function)(lambda _: lambda left, right: _LANES if _LANES in (left, right) else None)

    def write(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return getattr(builder, instruction)(*map(_Code(context, builder).lanes, signature.args, values))

    for kinds in [(_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)]:
        lower_builtin(function, *kinds)(write)


for _function, _instruction in _BY_OPERATOR.items():
    _define(_function, _instruction)
    _define(getattr(operator, f"i{_function.__name__}"), _instruction)
