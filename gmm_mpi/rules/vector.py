"""A SIMD vector type for Numba, with Python's operators acting lane by lane.

LLVM maps it to whatever the processor has, and every lane rounds as IEEE 754 says, so results do
not depend on the instruction set. A scalar operand takes the vector's type: float32 stays float32.
"""

import operator
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

# In annotations: a vector of numbers, and a vector of booleans.
Lanes = Any
Mask = Any


class Vector(types.Type):
    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype, self.count = dtype, count
        super().__init__(f"Vector({dtype}, {count})")

    @property
    def is_real(self) -> bool:
        return isinstance(self.dtype, types.Float)

    @property
    def is_signed(self) -> bool:
        return getattr(self.dtype, "signed", False)


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Vector) -> None:
        lane = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(lane, kind.count))


def shuffle(builder: Any, first: Any, second: Any, order: Any) -> Any:
    """Emit a choice of lanes from two vectors laid end to end."""
    order = list(order)
    indices = ir.Constant(ir.VectorType(ir.IntType(32), len(order)), order)
    return builder.shuffle_vector(first, second, indices)


def as_vector(context: Any, builder: Any, value: Any, kind: Any, wanted: Vector) -> Any:
    """Emit `value` as a `wanted`, spreading a scalar over the lanes."""
    if isinstance(kind, Vector):
        return value
    empty = ir.Constant(context.get_value_type(wanted), ir.Undefined)
    scalar = context.cast(builder, value, kind, wanted.dtype)
    first = builder.insert_element(empty, scalar, ir.IntType(32)(0))
    return shuffle(builder, first, empty, [0] * wanted.count)


def call_llvm(builder: Any, name: str, *args: Any) -> Any:
    """Emit a call of an LLVM intrinsic whose result has the type of its first argument."""
    kind = args[0].type
    is_vector = isinstance(kind, ir.VectorType)
    suffix = f"v{kind.count}{kind.element.intrinsic_name}" if is_vector else kind.intrinsic_name
    signature = ir.FunctionType(kind, [arg.type for arg in args])
    function = cgutils.get_or_insert_function(builder.module, signature, f"llvm.{name}.{suffix}")
    return builder.call(function, args)


def common_vector(*kinds: Any) -> Any:
    """The one vector type among `kinds`, if the others are scalars; else None."""
    vectors = {kind for kind in kinds if not isinstance(kind, types.Number | types.Boolean)}
    found = vectors.pop() if len(vectors) == 1 else None
    return found if isinstance(found, Vector) else None


def _define_binary(function: Any, emit: Any, compares: bool = False) -> None:
    @type_callable(function)
    def _type(_: Any) -> Any:
        def typer(left: Any, right: Any) -> Any:
            kind = common_vector(left, right)
            return Vector(types.boolean, kind.count) if kind and compares else kind

        return typer

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    @lower_builtin(function, types.Number, Vector)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = common_vector(*signature.args)
        pairs = zip(args, signature.args, strict=True)
        return emit(builder, kind, *(as_vector(context, builder, *pair, kind) for pair in pairs))


def _define_arithmetic(name: str, real: str, signed: str, unsigned: str) -> None:
    def emit(builder: Any, kind: Vector, left: Any, right: Any) -> Any:
        instruction = real if kind.is_real else signed if kind.is_signed else unsigned
        return getattr(builder, instruction)(left, right)

    for form in (name, "i" + name):
        _define_binary(getattr(operator, f"__{form}__"), emit)


def _define_comparison(function: Any, symbol: str) -> None:
    def emit(builder: Any, kind: Vector, left: Any, right: Any) -> Any:
        integer = builder.icmp_signed if kind.is_signed else builder.icmp_unsigned
        return (builder.fcmp_ordered if kind.is_real else integer)(symbol, left, right)

    _define_binary(function, emit, compares=True)


def _define_unary(function: Any, emit: Any) -> None:
    type_callable(function)(lambda _: lambda operand: common_vector(operand))

    @lower_builtin(function, Vector)
    def _lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return emit(builder, signature.return_type, args[0])


def _negate(builder: Any, kind: Vector, value: Any) -> Any:
    return builder.fneg(value) if kind.is_real else builder.sub(value.type(None), value)


_define_arithmetic("add", "fadd", "add", "add")
_define_arithmetic("sub", "fsub", "sub", "sub")
_define_arithmetic("mul", "fmul", "mul", "mul")
_define_arithmetic("truediv", "fdiv", "", "")
_define_arithmetic("floordiv", "", "", "udiv")
_define_arithmetic("and", "", "and_", "and_")
_define_arithmetic("or", "", "or_", "or_")
_define_arithmetic("xor", "", "xor", "xor")
_define_arithmetic("lshift", "", "shl", "shl")
_define_arithmetic("rshift", "", "ashr", "lshr")
_define_comparison(operator.lt, "<")
_define_comparison(operator.gt, ">")
_define_comparison(operator.ne, "!=")
_define_unary(operator.neg, _negate)
_define_unary(operator.invert, lambda builder, _, value: builder.not_(value))
_define_unary(abs, lambda builder, _, value: call_llvm(builder, "fabs", value))
