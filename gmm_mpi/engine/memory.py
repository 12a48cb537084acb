"""How kernels see memory: as bare pointers, with no bounds."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic, models, register_model

from gmm_mpi.rules.jit import Function
from gmm_mpi.rules.lanes import LANES, operation
from gmm_mpi.rules.vector import Vector, call_llvm

# An array in Python; inside a kernel, the bare address of its first element.
Pointer = Any
_I32, _I64 = ir.IntType(32), ir.IntType(64)


class Narrow(types.CPointer):
    """A GPU's pointer. Its vectors have four lanes where others have LANES, and are aligned."""

    count = 4

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.name = f"narrow {dtype}*"


register_model(Narrow)(models.PointerModel)


def _lanes(like: Any) -> int:
    return getattr(like, "count", LANES)


def _alignment(pointer: Any, lanes: int) -> int:
    return min(16, lanes * pointer.dtype.bitwidth // 8) if isinstance(pointer, Narrow) else 1


@operation
def width(pointer: Any) -> Any:
    """The lanes that `load` gives."""
    return types.int64, lambda context, *_: context.get_constant(types.int64, _lanes(pointer))


@intrinsic
def shifted(_: Any, pointer: Any, count: Any) -> Any:
    """The address `count` elements further on."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.gep(args[0], [args[1]])

    return pointer(pointer, types.int64), emit


@intrinsic
def retyped(_: Any, pointer: Any, like: Any) -> Any:
    """The same address, holding the type of `like`: a pointer or a NumPy scalar type."""
    kind = type(pointer)(like.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.bitcast(args[0], context.get_value_type(kind))

    return kind(pointer, like), emit


def element_address(builder: Any, pointer: Any, index: Any, vector_type: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [index]), vector_type.as_pointer())


def _load(pointer: Any, lanes: int) -> Any:
    kind = Vector(pointer.dtype, lanes)

    def emit(context: Any, builder: Any, base: Any, at: Any, *_: Any) -> Any:
        first = element_address(builder, base, at, context.get_value_type(kind))
        return builder.load(first, align=_alignment(pointer, lanes))

    return kind, emit


@operation
def load(pointer: Any, index: Any) -> Any:
    return _load(pointer, _lanes(pointer))


@operation
def load_like(pointer: Any, index: Any, like: Any) -> Any:
    """As many elements as the vector `like` has."""
    return _load(pointer, like.count)


def loading(count: int) -> Function:
    """A function (pointer, index) that gives so many elements from there on."""
    return operation(lambda pointer, index: _load(pointer, count))


@operation
def store(pointer: Any, index: Any, x: Any) -> Any:
    """Write the bits of all lanes, from `index` on."""

    def emit(context: Any, builder: Any, base: Any, at: Any, value: Any) -> Any:
        # Else a choice of old and new lanes becomes a masked store, which is slow on AMD.
        if x.is_real and not isinstance(pointer, Narrow):
            value = call_llvm(builder, "arithmetic.fence", value)
        first = element_address(builder, base, at, value.type)
        builder.store(value, first, align=_alignment(pointer, x.count))
        return context.get_dummy_value()

    return types.none, emit


@operation
def prefetch(pointer: Any, index: Any) -> Any:
    """Ask for the cache lines that a `load` would read. On a CPU any index is safe."""

    def emit(context: Any, builder: Any, base: Any, at: Any) -> Any:
        first = element_address(builder, base, at, ir.IntType(8))
        signature = ir.FunctionType(ir.VoidType(), [first.type, _I32, _I32, _I32])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", (), signature)
        for line in range(0, _lanes(pointer) * pointer.dtype.bitwidth // 8, 64):
            builder.call(function, [builder.gep(first, [_I64(line)]), _I32(0), _I32(2), _I32(1)])
        return context.get_dummy_value()

    return types.none, emit
