"""Appending chosen lanes to a list, without branches, in the best way that the processor has."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from gmm_mpi.cpu.cache import HAS_AVX2, HAS_AVX512
from gmm_mpi.cpu.kernels.memory import element_address
from gmm_mpi.rules.lanes import operation
from gmm_mpi.rules.vector import call_llvm, shuffle

_I64 = ir.IntType(64)


def _by_instruction(context: Any, builder: Any, lanes: Any, bits: Any) -> Any:
    mask = builder.bitcast(bits, ir.VectorType(ir.IntType(1), bits.type.width))
    return call_llvm(builder, "x86.avx512.mask.compress", lanes, lanes, mask)


def _by_table(context: Any, builder: Any, lanes: Any, bits: Any) -> Any:
    is_set = np.arange(256)[:, None] >> np.arange(8) & 1
    orders = np.argsort(-is_set, axis=1, stable=True).astype(np.uint8).tobytes()
    table = context.insert_const_bytes(builder.module, orders, "compress_orders")
    row = builder.shl(builder.zext(bits, _I64), _I64(3))
    order = builder.load(element_address(builder, table, row, ir.VectorType(bits.type, 8)), align=1)
    signature = ir.FunctionType(lanes.type, [lanes.type] * 2)
    permute = builder.module.declare_intrinsic("llvm.x86.avx2.permd", (), signature)
    return builder.call(permute, [lanes, builder.zext(order, lanes.type)])


def _one_lane(context: Any, builder: Any, lanes: Any, bits: Any) -> Any:
    return lanes


@operation
def append(pointer: Any, length: Any, x: Any, bits: Any) -> Any:
    """Add the lanes named by `bits` to a list, and return its new length.

    Up to 16 elements beyond the end are overwritten.
    """
    compress, width = _one_lane, 1
    if HAS_AVX512:
        compress, width = _by_instruction, 512 // x.dtype.bitwidth
    elif HAS_AVX2 and x.dtype.bitwidth == 32:
        compress, width = _by_table, 8

    def emit(context: Any, builder: Any, base: Any, end: Any, value: Any, wanted: Any) -> Any:
        for first in range(0, x.count, width):
            lanes = shuffle(builder, value, value, range(first, first + width))
            chosen = builder.trunc(builder.lshr(wanted, _I64(first)), ir.IntType(width))
            packed = compress(context, builder, lanes, chosen)
            builder.store(packed, element_address(builder, base, end, packed.type), align=1)
            end = builder.add(end, builder.ctpop(builder.zext(chosen, _I64)))
        return end

    return types.int64, emit
