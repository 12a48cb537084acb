"""From bits to lists and counts, without branches, in the best way that the processor has."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gmm_mpi.engine.cache import PROCESSOR, has_feature
from gmm_mpi.engine.memory import element_address
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, bits_of, operation, splat
from gmm_mpi.rules.vector import Vector, as_vector, call_llvm, shuffle

_I8, _I32, _I64 = map(ir.IntType, (8, 32, 64))
# A row of 8 for each value of a byte:
_IS_SET = np.arange(256)[:, None] >> np.arange(8) & 1
_PLACES, _COUNTS = np.argsort(-_IS_SET, stable=True), _IS_SET.cumsum(axis=1)
# For each value of 4 bits, the bytes of those 32-bit lanes.
_BYTES = (4 * _PLACES[:16, :4, None] + np.arange(4)).reshape(16, 16)


def _field(builder: Any, bits: Any, first: int, width: int) -> Any:
    return builder.trunc(builder.lshr(bits, bits.type(first)), ir.IntType(width))


def _row(context: Any, builder: Any, table: np.ndarray, number: Any) -> Any:
    """Emit the load of a row of bytes."""
    data, width = table.astype(np.uint8).tobytes(), table.shape[1]
    rows = context.insert_const_bytes(builder.module, data, f"table{hash(data)}")
    first = builder.mul(builder.zext(number, _I64), _I64(width))
    return builder.load(element_address(builder, rows, first, ir.VectorType(_I8, width)), align=1)


def _wide_row(context: Any, builder: Any, table: np.ndarray, byte: Any) -> Any:
    return builder.zext(_row(context, builder, table, byte), ir.VectorType(_I32, 8))


def _call(builder: Any, name: str, lanes: Any, order: Any) -> Any:
    signature = ir.FunctionType(order.type, [order.type] * 2)
    function = builder.module.declare_intrinsic(name, (), signature)
    moved = builder.call(function, [builder.bitcast(lanes, order.type), order])
    return builder.bitcast(moved, lanes.type)


def _by_avx512(context: Any, builder: Any, lanes: Any, bits: Any) -> Any:
    mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), bits.type.width))
    return call_llvm(builder, "x86.avx512.mask.compress", lanes, lanes, mask)


def _by_avx2(context: Any, builder: Any, lanes: Any, bits: Any) -> Any:
    return _call(builder, "llvm.x86.avx2.permd", lanes, _wide_row(context, builder, _PLACES, bits))


def _by_neon(context: Any, builder: Any, lanes: Any, bits: Any) -> Any:
    order = _row(context, builder, _BYTES, bits)
    return _call(builder, "llvm.aarch64.neon.tbl1.v16i8", lanes, order)


def _one_lane(context: Any, builder: Any, lanes: Any, bits: Any) -> Any:
    return lanes


@operation
def append(pointer: Any, length: Any, x: Any, bits: Any) -> Any:
    """Add the lanes named by `bits` to a list, and return its new length.

    Up to 16 elements beyond the end are overwritten.
    """
    compress, width = _one_lane, 1
    if has_feature("avx512f"):
        compress, width = _by_avx512, 512 // x.dtype.bitwidth
    elif has_feature("avx2") and x.dtype.bitwidth == 32:
        compress, width = _by_avx2, 8
    elif has_feature("neon") and x.dtype.bitwidth == 32:
        compress, width = _by_neon, 4

    def emit(context: Any, builder: Any, base: Any, end: Any, value: Any, wanted: Any) -> Any:
        end = context.cast(builder, end, length, types.int64)
        for first in range(0, x.count, width):
            lanes = shuffle(builder, value, value, range(first, first + width))
            chosen = _field(builder, wanted, first, width)
            packed = compress(context, builder, lanes, chosen)
            builder.store(packed, element_address(builder, base, end, packed.type), align=1)
            end = builder.add(end, builder.ctpop(builder.zext(chosen, _I64)))
        return end

    return types.int64, emit


@operation
def running_count(bits: Any) -> Any:
    """Lane i counts the set bits among 0 to i."""
    kind = Vector(types.int32, LANES)

    def by_instruction(context: Any, builder: Any, word: Any) -> Any:
        lanes = as_vector(context, builder, word, bits, kind)
        up_to = lanes.type([(2 << lane) - 1 for lane in range(LANES)])
        return call_llvm(builder, "ctpop", builder.and_(lanes, up_to))

    def by_table(context: Any, builder: Any, word: Any) -> Any:
        parts: list[Any] = []
        for first in range(0, LANES, 8):
            own = _wide_row(context, builder, _COUNTS, _field(builder, word, first, 8))
            if parts:
                own = builder.add(own, shuffle(builder, parts[-1], parts[-1], [7] * 8))
            parts.append(own)
        low, high = (shuffle(builder, parts[at], parts[at + 1], range(16)) for at in (0, 2))
        return shuffle(builder, low, high, range(LANES))

    return kind, by_instruction if has_feature("avx512vpopcntdq") else by_table


@operation
def _pdep(bits: Any, places: Any) -> Any:
    def emit(context: Any, builder: Any, *values: Any) -> Any:
        pairs = zip(values, (bits, places), strict=True)
        words = [context.cast(builder, *pair, types.int64) for pair in pairs]
        return _call(builder, "llvm.x86.bmi.pdep.64", *words)

    return types.int64, emit


# Before Zen 3, AMD's instruction takes a few cycles for each bit.
_HAS_PDEP = has_feature("bmi2") and PROCESSOR.name not in ("bdver4", "znver1", "znver2")


def _by_counts(bits: int, places: int) -> int:
    return bits_of(splat(bits, np.int32) >> running_count(places << 1) << 31 < 0) & places


# The low `bits`, in order, at the `places` that are set in a word.
deposit = _pdep if _HAS_PDEP else inline(_by_counts)
