"""Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC11).

The 128-bit counter is an index (48 bits), a purpose (16), the step (48) and the place in the
step (16). A block gives two 64-bit halves, low and high, of two 32-bit words each.
"""

from typing import NamedTuple

import numpy as np

from gmm_mpi.kernels.approx import log, sincos
from gmm_mpi.kernels.jit import Pointer, entry, inline, kernel, pointers, retyped
from gmm_mpi.kernels.simd import (
    HAS_AVX512,
    LANES,
    arange,
    convert,
    fma,
    interleave,
    join_words,
    load,
    splat,
    sqrt,
    store,
    view,
)
from gmm_mpi.kernels.vector import Lanes

INDEX_BITS = 48
_WORD = 2**32 - 1
# Blocks in flight: enough to hide the multiplier's latency, few enough to stay in registers.
_BLOCKS = 32 if HAS_AVX512 else 8


class Stream(NamedTuple):
    """The random numbers of one update of one chain."""

    key: int
    moment: int  # step | place << 48


@inline
def _round(words: tuple[Lanes, ...], key: int, turn: int) -> tuple[Lanes, ...]:
    """Words stay in 64-bit lanes, whose upper halves hold rubbish that the multiplier ignores."""
    a, b, c, d = words
    left, right = (a & _WORD) * 0xD2511F53, (c & _WORD) * 0xCD9E8D57
    key0, key1 = key + turn * 0x9E3779B9, (key >> 32) + turn * 0xBB67AE85
    return (right >> 32) ^ (b ^ key0), right, (left >> 32) ^ (d ^ key1), left


@inline
def _five_rounds(words: tuple[Lanes, ...], key: int, turn: int) -> tuple[Lanes, ...]:
    # Written out, since LLVM would keep a loop, and make the round keys anew for every block.
    words = _round(_round(words, key, turn), key, turn + 1)
    return _round(_round(_round(words, key, turn + 2), key, turn + 3), key, turn + 4)


@inline
def philox(position: Lanes, moment: Lanes, key: int) -> tuple[Lanes, Lanes]:
    """The block's low and high halves at each uint64 lane of the counter (position, moment)."""
    counter = position, position >> 32, moment, moment >> 32
    a, b, c, d = _five_rounds(_five_rounds(counter, key, 0), key, 5)
    return join_words(a, b), join_words(c, d)


@inline
def word_at(stream: Stream, purpose: int, index: Lanes) -> Lanes:
    """The first word of the block at each lane's index."""
    position = view(index, np.uint64) | (purpose << INDEX_BITS)
    return convert(philox(position, splat(stream.moment, position), stream.key)[0], np.uint32)


@kernel
def draw(stream: Stream, purpose: int, first: int, count: int, low: Pointer, high: Pointer) -> None:
    """Two words each, low and high, for `count` items; items 2k and 2k + 1 share block k.

    Item `first` lands at index `first & 1`. Up to 64 words beyond the last are overwritten.
    """
    position = arange(_BLOCKS, np.uint64) + ((first >> 1) | (purpose << INDEX_BITS))
    for at in range(0, count + (first & 1), 2 * _BLOCKS):
        halves = philox(position, splat(stream.moment, position), stream.key)
        store(low, at, halves[0])
        store(high, at, halves[1])
        position += _BLOCKS


@inline
def uniform(word: Lanes, like: Lanes) -> Lanes:
    """(k + ½) / 2³¹, where k is the top 31 bits of the word."""
    return fma(convert(word >> 1, like), 2.0**-31, 2.0**-32)


@kernel
def fill_normals(words: Pointer, count: int, normals: Pointer) -> None:
    """Box-Muller: words 2k and 2k + 1 are the radius and angle of normals 2k and 2k + 1."""
    like = splat(0, normals)
    for at in range(0, count, 2 * LANES):
        pairs = load(retyped(words, np.uint64), at >> 1)
        radius = sqrt(-2 * log(uniform(convert(pairs, np.uint32), like), like))
        sin, cos = sincos(convert(pairs >> 32, np.uint32), like)
        store(normals, at, interleave(radius * cos, radius * sin))


@entry
def fill_words(key: int, indices: Pointer, words: Pointer) -> None:
    """One uint32 word for each int64 index. The length of both is a multiple of LANES."""
    for at in range(0, len(indices), LANES):
        store(pointers(words), at, word_at(Stream(key, 0), 0, load(pointers(indices), at)))
