"""How kernels are compiled, and how they see memory."""

from collections.abc import Callable
from typing import Any

import numba
from numba import types
from numba.extending import intrinsic

from gmm_mpi.kernels.cache import KernelCache
from gmm_mpi.spec import BadInput

if numba.config.DISABLE_JIT:
    raise BadInput("the kernels exist only as compiled code: unset NUMBA_DISABLE_JIT")

# An array in Python; inside a kernel, after `pointers`, the bare address of its first element.
Pointer = Any
Function = Callable[..., Any]

# No fastmath: every lane must round alike on every machine. No reference counts: nothing allocates.
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}


def inline(function: Function) -> Function:
    """A piece of a kernel, merged into its caller."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)


def kernel(function: Function) -> Function:
    """A loop that other compiled code calls."""
    return numba.njit(function, forceinline=False, no_cpython_wrapper=True, **_OPTIONS)


def entry(function: Function) -> Function:
    """Compiled code that Python calls, and that is kept for later runs."""
    dispatcher = numba.njit(function, nogil=True, **_OPTIONS)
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
