"""Arrays of one bit per site, held in uint32 words with site 0 in the lowest bit.

A word thus has the sites of one vector. Work on whole words goes FEW at a time, and may reach
MARGIN words beyond either end of an array.
"""

import numpy as np

from gmm_mpi.cpu.kernels.memory import FEW, load_few
from gmm_mpi.engine.memory import Pointer, store
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, arange, convert, where
from gmm_mpi.rules.vector import Lanes, Mask

MARGIN = 2 * FEW
# Moving the upper half of ever smaller fields up, and keeping these bits, parts 16 bits by gaps.
_GAPS = ((8, 0x00FF00FF), (4, 0x0F0F0F0F), (2, 0x33333333), (1, 0x55555555))
_NO_GAPS = ((1, 0x33333333), (2, 0x0F0F0F0F), (4, 0x00FF00FF), (8, 0x0000FFFF))


@inline
def first_lanes(count: int) -> int:
    """The bits of the first `count` lanes."""
    return (1 << min(count, LANES)) - 1


@inline
def within(count: int) -> Mask:
    """The first `count` lanes. From their bits, LLVM would build this lane by lane for AVX2."""
    return arange(LANES, np.int32) < count


@inline
def first_bits(count: int) -> Lanes:
    """FEW words, of which the first `count` bits are set."""
    own = count - LANES * arange(FEW, np.int32)
    return convert(where(own < LANES, (1 << (where(own > 0, own, 0) & 31)) - 1, -1), np.uint32)


@inline
def window(words: Pointer, site: int) -> Lanes:
    """FEW words, with the bits from `site` on."""
    low, high, shift = load_few(words, site >> 5), load_few(words, (site >> 5) + 1), site & 31
    return low >> shift | high << 1 << 31 - shift


@inline
def copy_bits(target: Pointer, site: int, source: Pointer, count: int) -> None:
    """The first `count` of `source` go to `target`, from `site` on."""
    for at in range(-(site & 31), count, LANES * FEW):
        old, chosen = load_few(target, site + at >> 5), first_bits(count - at) ^ first_bits(-at)
        store(target, site + at >> 5, old ^ (old ^ window(source, at)) & chosen)


@inline
def exchange_where(chosen: Lanes, a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """a and b, with the bits set in `chosen` exchanged."""
    different = (a ^ b) & chosen
    return a ^ different, b ^ different


@inline
def to_even_bits(halves: Lanes) -> Lanes:
    """Bit i of each uint16 becomes bit 2i of a word."""
    words = convert(halves, np.uint32)
    for shift, kept in _GAPS:
        words = (words | words << shift) & kept
    return words


@inline
def from_even_bits(words: Lanes) -> Lanes:
    words &= 0x55555555
    for shift, kept in _NO_GAPS:
        words = (words | words >> shift) & kept
    return convert(words, np.uint16)
