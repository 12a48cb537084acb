"""How kernels are compiled, and how they see memory: as bare pointers, with no bounds."""

from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gmm_mpi.cpu.cache import KernelCache, has_feature
from gmm_mpi.rules.jit import OPTIONS, Function
from gmm_mpi.rules.lanes import LANES, operation
from gmm_mpi.rules.vector import Vector, call_llvm

# An array in Python; inside a kernel, after `pointers`, the bare address of its first element.
Pointer = Any
FEW = LANES // 4
# Lanes of 64 bits in two registers: enough to hide latencies, and few enough not to spill.
ABREAST = 16 if has_feature("avx512f") else 8
_I32, _I64 = ir.IntType(32), ir.IntType(64)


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
def shifted(_: Any, pointer: Any, count: Any) -> Any:
    """The address `count` elements further on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.int64), emit


@intrinsic
def retyped(_: Any, pointer: Any, like: Any) -> Any:
    """The same address, holding the type of `like`: a pointer or a NumPy scalar type."""
    kind = types.CPointer(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(kind))

    return kind(pointer, like), emit


@intrinsic
def address(_: Any, pointer: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.ptrtoint(args[0], context.get_value_type(types.int64))

    return types.int64(pointer), emit


def element_address(builder: Any, pointer: Any, index: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector_type.as_pointer())


def loading(count: int) -> Function:
    """A function (pointer, index) that gives so many elements from there on."""

    @operation
    def load(pointer: Any, index: Any) -> Any:
        kind = Vector(pointer.dtype, count)

        def emit(context: Any, builder: Any, base: Any, at: Any) -> Any:
            first = element_address(builder, base, at, context.get_value_type(kind))
            return builder.load(first, align=1)

        return kind, emit

    return load


load, load_few, load_abreast = loading(LANES), loading(FEW), loading(ABREAST)


@operation
def store(pointer: Any, index: Any, x: Any) -> Any:
    """Write the bits of all lanes, from `index` on."""

    def emit(context: Any, builder: Any, base: Any, at: Any, value: Any) -> Any:
        if x.is_real:  # else a choice of old and new lanes becomes a masked store, slow on AMD
            value = call_llvm(builder, "arithmetic.fence", value)
        builder.store(value, element_address(builder, base, at, value.type), align=1)
        return context.get_dummy_value()

    return types.none, emit


@operation
def prefetch(pointer: Any, index: Any) -> Any:
    """Ask for the cache lines that a `load` would read. Any index is safe."""

    def emit(context: Any, builder: Any, base: Any, at: Any) -> Any:
        first = element_address(builder, base, at, ir.IntType(8))
        signature = ir.FunctionType(ir.VoidType(), [first.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", (), signature)
        for line in range(0, LANES * pointer.dtype.bitwidth // 8, 64):
            builder.call(function, [builder.gep(first, [_I64(line)]), _I32(0), _I32(2), _I32(1)])
        return context.get_dummy_value()

    return types.none, emit
