"""Arrays of one bit per site, held in int64 words with site 0 in the lowest bit."""

from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from gmm_mpi.cpu.kernels.memory import Pointer
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, arange, operation, popcounts
from gmm_mpi.rules.vector import Lanes, call_llvm


@operation
def popcount(word: Any) -> Any:
    return types.int64, lambda _, builder, value: builder.ctpop(value)


@operation
def lowest_bit(word: Any) -> Any:
    """The place of the lowest set bit."""
    return types.int64, lambda _, builder, value: builder.cttz(value, cgutils.true_bit)


@operation
def reverse(word: Any) -> Any:
    return types.int64, lambda _, builder, value: call_llvm(builder, "bitreverse", value)


@operation
def funnel(high: Any, low: Any, shift: Any) -> Any:
    """64 bits of the pair (high, low), from bit `shift` mod 64 on."""
    return types.int64, lambda _, builder, *values: call_llvm(builder, "fshr", *values)


@inline
def window(words: Pointer, site: int) -> int:
    """The bits of the 64 sites from `site` on."""
    return funnel(words[(site >> 6) + 1], words[site >> 6], site)


@inline
def set_bits(words: Pointer, site: int, bits: int) -> None:
    """Set 64 `bits`, from `site` on."""
    words[site >> 6] |= bits << (site & 63)
    words[(site >> 6) + 1] |= funnel(0, funnel(0, bits, 1), ~site)


@inline
def first_lanes(count: int) -> int:
    """The bits of the first `count` lanes."""
    return (1 << min(count, LANES)) - 1


@inline
def exchange_where(chosen: int, a: int, b: int) -> tuple[int, int]:
    """a and b, with the bits set in `chosen` exchanged."""
    different = (a ^ b) & chosen
    return a ^ different, b ^ different


@inline
def running_count(bits: int) -> Lanes:
    """Lane i counts the set bits among 0 to i."""
    return popcounts(((2 << arange(LANES, np.int32)) - 1) & bits)
