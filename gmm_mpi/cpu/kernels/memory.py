"""How the processor's kernels are compiled, and how they come by pointers and reach the cache."""

from typing import Any

import numba
from numba import types
from numba.extending import intrinsic

from gmm_mpi.engine.cache import KernelCache, has_feature
from gmm_mpi.engine.memory import loading
from gmm_mpi.rules.jit import OPTIONS, Function
from gmm_mpi.rules.lanes import LANES, operation

FEW = LANES // 4
# Lanes of 64 bits in two registers: enough to hide latencies, and few enough not to spill.
ABREAST = 16 if has_feature("avx512f") else 8
load_few, load_abreast = loading(FEW), loading(ABREAST)


def kernel(function: Function) -> Function:
    """A loop that other compiled code calls."""
    return numba.njit(function, forceinline=False, no_cpython_wrapper=True, **OPTIONS)


def entry(function: Function) -> Function:
    """Compiled code that Python calls, and that is kept for later runs."""
    dispatcher = numba.njit(function, nogil=True, **OPTIONS)
    dispatcher._cache = KernelCache(function.__name__)
    return dispatcher


def _pointer_type(kind: Any) -> Any:
    if isinstance(kind, types.Array):
        return types.CPointer(kind.dtype)
    if isinstance(kind, types.BaseNamedTuple):
        members = [_pointer_type(member) for member in kind]
        return types.BaseTuple.from_types(members, kind.instance_class)
    return kind


@intrinsic
def pointers(_: Any, value: Any) -> Any:
    """`value` with each array, also within named tuples, replaced by its address.

    An address is one word to pass where an array is seven, and is indexed without a test for sign.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def strip(kind: Any, held: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.make_array(kind)(context, builder, held).data
            if isinstance(kind, types.BaseNamedTuple):
                members = [strip(m, builder.extract_value(held, i)) for i, m in enumerate(kind)]
                return context.make_tuple(builder, _pointer_type(kind), members)
            return held

        return strip(value, args[0])

    return _pointer_type(value)(value), emit


@intrinsic
def address(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], context.get_value_type(types.int64))

    return types.int64(pointer), emit


@operation
def align_stack() -> Any:
    """For a kernel that runs out of registers: else LLVM spills vectors across cache lines."""

    def emit(context: Any, builder: Any) -> Any:
        builder.function.attributes.alignstack = 64
        builder.function.attributes.add("noinline")
        return context.get_dummy_value()

    return types.none, emit
