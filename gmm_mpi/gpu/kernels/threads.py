"""The few instructions that a thread needs beyond lanes and memory."""

from collections.abc import Callable
from typing import Any, NamedTuple, Self

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from gmm_mpi.engine.memory import Narrow
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import operation
from gmm_mpi.rules.vector import Vector, shuffle

# In annotations: NumPy's scalars, which are parameters where Python's would be compiled in.
Whole = Any
Real = Any
wide: Callable[[Any], int] = np.int64  # type: ignore[assignment]
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Divisor(NamedTuple):
    """A GPU has no instruction to divide integers, so the quotient is the top of a product."""

    number: Whole
    multiplier: Whole
    shift: Whole

    @classmethod
    def of(cls, number: int) -> Self:
        shift = 31 + (int(number) - 1).bit_length()
        return cls(np.int32(number), np.uint32(-(-(1 << shift) // int(number))), np.int32(shift))


@operation
def short(number: Any) -> Any:
    """The low 32 bits. A GPU then does no work on the upper half of what led to them."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        # An empty instruction, or LLVM would go back to 64 bits and a mask.
        kept = builder.asm(
            ir.FunctionType(_I32, [_I32]), "", "=r,0", [builder.trunc(value, _I32)], False
        )
        kept.attributes.add("readnone")
        kept.attributes.add("nounwind")
        return builder.zext(kept, _I64)

    return types.int64, emit


@inline
def divide(number: int, by: Divisor) -> tuple[int, int]:
    """Quotient and remainder of a number below 2³¹."""
    quotient = short(short(number) * wide(by.multiplier) >> by.shift)
    return quotient, short(number - quotient * by.number)


@operation
def highest_bit(word: Any) -> Any:
    """The place of the highest set bit among the low 32."""

    def emit(_: Any, builder: Any, value: Any) -> Any:
        zeros = builder.ctlz(builder.trunc(value, _I32), cgutils.true_bit)
        return builder.zext(builder.sub(_I32(31), zeros), _I64)

    return types.int64, emit


@operation
def slid(first: Any, second: Any, count: Any) -> Any:
    """Of two vectors laid end to end, one that begins `count` lanes in."""
    order = range(count.literal_value, count.literal_value + first.count)
    return first, lambda _, builder, a, b, __: shuffle(builder, a, b, order)


@operation
def gathered(pointer: Any, index: Any) -> Any:
    """The element at each lane's index, which is unsigned."""
    kind = Vector(pointer.dtype, index.count)

    def emit(context: Any, builder: Any, base: Any, indices: Any) -> Any:
        result = context.get_constant_undef(kind)
        for lane in map(_I32, range(kind.count)):
            at = builder.zext(builder.extract_element(indices, lane), _I64)
            result = builder.insert_element(result, builder.load(builder.gep(base, [at])), lane)
        return result

    return kind, emit


@operation
def local(count: Any, like: Any) -> Any:
    """Room of the thread's own, not cleared. It ends with the function that asks for it."""

    def emit(context: Any, builder: Any, *_: Any) -> Any:
        with builder.goto_entry_block():
            room = builder.alloca(context.get_value_type(like.dtype), count.literal_value)
        room.align = 16
        return room

    return Narrow(like.dtype), emit


def _atomic(whole: str, real: str) -> Any:
    """Numba would turn the instruction into the processor's loop of compare-and-swap. So this
    only calls a function, which `compiler.py` defines."""

    @operation
    def atomic(pointer: Any, index: Any, x: Any) -> Any:
        def emit(context: Any, builder: Any, base: Any, at: Any, value: Any) -> Any:
            value = context.cast(builder, value, x, pointer.dtype)
            name = (
                f"atomic.{real if isinstance(pointer.dtype, types.Float) else whole}.{value.type}"
            )
            binding.add_symbol(name, 1)  # Numba's own code is linked, but never run
            signature = ir.FunctionType(value.type, [base.type, value.type])
            function = cgutils.get_or_insert_function(builder.module, signature, name)
            return builder.call(function, [builder.gep(base, [at]), value])

        return pointer.dtype, emit

    return atomic


# Each returns what was there.
atomic_add, atomic_min = _atomic("add", "fadd"), _atomic("umin", "fmin")
