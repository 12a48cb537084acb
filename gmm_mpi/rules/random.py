"""Counter-based random numbers: Philox4x32-10 (Salmon, Moraes, Dror and Shaw, SC11).

The 128-bit counter is an index (48 bits), a purpose (16), the step (48) and the place in the
step (16). A block gives two 64-bit halves, low and high, of two 32-bit words each.
"""

from typing import NamedTuple

import numpy as np

from gmm_mpi.rules.approx import log, sincos
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import convert, deinterleave, fma, join_words, sqrt, view
from gmm_mpi.rules.vector import Lanes

INDEX_BITS = 48
LAST_STEP = 2**INDEX_BITS - 1  # its random numbers make the hot start
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
_WORD = 2**32 - 1


class Stream(NamedTuple):
    """The random numbers of one update of one chain."""

    key: int
    moment: int  # step | place << 48


@inline
def _round(words: tuple[Lanes, ...], key: int, turn: int) -> tuple[Lanes, ...]:
    """Words stay in 64-bit lanes, whose upper halves hold rubbish that the multiplier ignores."""
    a, b, c, d = words
    left, right = (a & _WORD) * MULTIPLIERS[0], (c & _WORD) * MULTIPLIERS[1]
    key0, key1 = key + turn * 0x9E3779B9, (key >> 32) + turn * 0xBB67AE85
    return (right >> 32) ^ (b ^ key0), right, (left >> 32) ^ (d ^ key1), left


@inline
def _five_rounds(words: tuple[Lanes, ...], key: int, turn: int) -> tuple[Lanes, ...]:
    # Written out, since LLVM would keep a loop, and make the round keys anew for every block.
    words = _round(_round(words, key, turn), key, turn + 1)
    return _round(_round(_round(words, key, turn + 2), key, turn + 3), key, turn + 4)


@inline
def block_of(counter: tuple[Lanes, ...], key: int) -> tuple[Lanes, Lanes]:
    """The block's low and high halves, from the counter's four words in uint64 lanes.

    A word that is alike in all lanes may be a scalar, which spares work in the first two rounds.
    """
    a, b, c, d = _five_rounds(_five_rounds(counter, key, 0), key, 5)
    return join_words(a, b), join_words(c, d)


@inline
def philox(position: Lanes, moment: Lanes, key: int) -> tuple[Lanes, Lanes]:
    return block_of((position, position >> 32, moment, moment >> 32), key)


@inline
def counter_of(stream: Stream, purpose: int, low: Lanes, high: Lanes) -> tuple[Lanes, ...]:
    """At the index with these two words."""
    return low, high | purpose << INDEX_BITS - 32, stream.moment, stream.moment >> 32


@inline
def word_at(stream: Stream, purpose: int, index: Lanes) -> Lanes:
    """The first word of the block at each lane's index."""
    low = view(index, np.uint64)
    return convert(block_of(counter_of(stream, purpose, low, low >> 32), stream.key)[0], np.uint32)


@inline
def uniform(word: Lanes, like: Lanes) -> Lanes:
    """(k + ½) / 2³¹, where k is the top 31 bits of the word."""
    return fma(convert(word >> 1, like), 2.0**-31, 2.0**-32)


@inline
def normal_pair(words: Lanes, like: Lanes) -> tuple[Lanes, Lanes]:
    """Box-Muller: the low word of each uint64 lane gives the radius, and the high one the angle."""
    low, high = deinterleave(view(words, np.uint32))
    radius = sqrt(-2 * log(uniform(low, like), like))
    sin, cos = sincos(high, like)
    return radius * cos, radius * sin
