"""What vectors do beyond operators: conversion, and moves between lanes.

Each function is typed on its arguments and emits a few LLVM instructions. A `like` argument is a
NumPy scalar type, a pointer or a vector, and gives only the type of the lanes.
"""

import inspect
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gmm_mpi.rules.jit import Function
from gmm_mpi.rules.vector import Vector, as_vector, call_llvm, common_vector, shuffle

LANES = 32  # two registers or more, so that the processor has independent work to overlap
_I32, _I64 = ir.IntType(32), ir.IntType(64)


def operation(define: Function) -> Function:
    """Turn `define(*types) -> (result type, emit(context, builder, *values))` into an intrinsic."""

    def typer(_: Any, *kinds: Any) -> Any:
        result, emit = define(*kinds)
        return result(*kinds), lambda context, builder, _, args: emit(context, builder, *args)

    names = ["typing_context", *inspect.signature(define).parameters]
    parameters = [inspect.Parameter(n, inspect.Parameter.POSITIONAL_OR_KEYWORD) for n in names]
    typer.__dict__["__signature__"] = inspect.Signature(parameters)
    typer.__name__, typer.__doc__ = define.__name__, define.__doc__
    return intrinsic(prefer_literal="count" in names)(typer)


def _lanewise(name: str, *kinds: Any) -> Any:
    kind = common_vector(*kinds)

    def emit(context: Any, builder: Any, *args: Any) -> Any:
        pairs = zip(args, kinds, strict=True)
        return call_llvm(builder, name, *(as_vector(context, builder, *p, kind) for p in pairs))

    return kind, emit


@operation
def fma(a: Any, b: Any, c: Any) -> Any:
    """a·b + c, rounded once."""
    return _lanewise("fma", a, b, c)


@operation
def sqrt(x: Any) -> Any:
    return _lanewise("sqrt", x)


@operation
def floor(x: Any) -> Any:
    return _lanewise("floor", x)


@operation
def reversed_bits(x: Any) -> Any:
    return _lanewise("bitreverse", x)


def from_libm(name: str) -> Function:
    """The C library's function of this name, applied to each lane."""
    return operation(lambda x: _lanewise(name, x))


@operation
def where(mask: Any, chosen: Any, other: Any) -> Any:
    kind = common_vector(chosen, other)

    def emit(context: Any, builder: Any, condition: Any, *values: Any) -> Any:
        pairs = zip(values, (chosen, other), strict=True)
        return builder.select(condition, *(as_vector(context, builder, *p, kind) for p in pairs))

    return kind, emit


@operation
def splat(value: Any, like: Any) -> Any:
    """`value` in every lane."""
    kind = Vector(like.dtype, getattr(like, "count", LANES))
    return kind, lambda context, builder, x, _: as_vector(context, builder, x, value, kind)


@operation
def arange(count: Any, like: Any) -> Any:
    """0, 1, ..., count − 1."""
    kind = Vector(like.dtype, count.literal_value)
    return kind, lambda context, *_: context.get_value_type(kind)(list(range(kind.count)))


@operation
def convert(x: Any, like: Any) -> Any:
    """The same numbers in another type. Reals are cut towards zero, and integers wrap."""
    kind = Vector(like.dtype, x.count)
    if x.is_real != kind.is_real:
        instruction = "fptosi" if x.is_real else "sitofp"
    elif kind.dtype.bitwidth > x.dtype.bitwidth:
        instruction = "fpext" if x.is_real else "sext" if x.is_signed else "zext"
    else:
        instruction = "fptrunc" if x.is_real else "trunc"

    def emit(context: Any, builder: Any, value: Any, _: Any) -> Any:
        return getattr(builder, instruction)(value, context.get_value_type(kind))

    return kind, emit


@operation
def view(x: Any, like: Any) -> Any:
    """The same bits in another type."""
    kind = Vector(like.dtype, x.count * x.dtype.bitwidth // like.dtype.bitwidth)
    return kind, lambda context, builder, x, _: builder.bitcast(x, context.get_value_type(kind))


@operation
def mask_of(bits: Any) -> Any:
    """Lane i is bit i, for the low LANES bits."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        low = builder.trunc(value, ir.IntType(LANES))
        return builder.bitcast(low, ir.VectorType(ir.IntType(1), LANES))

    return Vector(types.boolean, LANES), emit


@operation
def bits_of(mask: Any) -> Any:
    """Bit i is lane i."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        return builder.zext(builder.bitcast(value, ir.IntType(mask.count)), _I64)

    return types.int64, emit


@operation
def popcount(word: Any) -> Any:
    return types.int64, lambda _, builder, x: builder.zext(builder.ctpop(x), _I64)


@operation
def lowest_bit(word: Any) -> Any:
    """The place of the lowest set bit of an int64."""
    return types.int64, lambda _, builder, value: builder.cttz(value, ir.IntType(1)(1))


@operation
def interleave(even: Any, odd: Any) -> Any:
    """even[0], odd[0], even[1], ..."""
    order = [i // 2 + i % 2 * even.count for i in range(2 * even.count)]
    return Vector(even.dtype, len(order)), lambda _, builder, a, b: shuffle(builder, a, b, order)


@operation
def deinterleave(x: Any) -> Any:
    """The even lanes, and the odd."""
    kind = types.UniTuple(Vector(x.dtype, x.count // 2), 2)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = [shuffle(builder, value, value, range(at, x.count, 2)) for at in (0, 1)]
        return context.make_tuple(builder, kind, parts)

    return kind, emit


@operation
def join_words(low: Any, high: Any) -> Any:
    """The uint64 lanes whose two words are the low words of `low` and of `high`."""
    order = [i - i % 2 + i % 2 * 2 * low.count for i in range(2 * low.count)]

    def emit(_: Any, builder: Any, *values: Any) -> Any:
        a, b = (builder.bitcast(value, ir.VectorType(_I32, len(order))) for value in values)
        return builder.bitcast(shuffle(builder, a, b, order), values[0].type)

    return low, emit


@operation
def halves(x: Any) -> Any:
    """The first half of the lanes, and the second."""
    half = x.count // 2
    kind = types.UniTuple(Vector(x.dtype, half), 2)

    def emit(context: Any, builder: Any, value: Any) -> Any:
        parts = [shuffle(builder, value, value, range(at, at + half)) for at in (0, half)]
        return context.make_tuple(builder, kind, parts)

    return kind, emit


@operation
def first_lane(x: Any) -> Any:
    return x.dtype, lambda _, builder, value: builder.extract_element(value, _I32(0))


@operation
def last_lane(x: Any) -> Any:
    return x.dtype, lambda _, builder, value: builder.extract_element(value, _I32(x.count - 1))


@operation
def total(x: Any) -> Any:
    """The sum of the lanes."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        add = builder.fadd if x.is_real else builder.add
        while (half := value.type.count // 2) > 0:
            value = add(*(shuffle(builder, value, value, range(i, i + half)) for i in (0, half)))
        return builder.extract_element(value, _I32(0))

    return x.dtype, emit


@operation
def running_total(x: Any) -> Any:
    """Lane i is the sum of the integer lanes 0 to i."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        for step in (1 << power for power in range(x.count.bit_length() - 1)):
            order = range(x.count - step, 2 * x.count - step)
            value = builder.add(value, shuffle(builder, value.type(None), value, order))
        return value

    return x, emit
