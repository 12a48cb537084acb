"""A tile's bits, between the order of its vectors and the natural order of the sites."""

import numpy as np

from gmm_mpi.cpu.kernels.bits import (
    MARGIN,
    copy_bits,
    exchange_where,
    from_even_bits,
    to_even_bits,
    window,
)
from gmm_mpi.cpu.kernels.layout import WORDS, Layout, Scratch, odd_pairs
from gmm_mpi.cpu.kernels.memory import FEW, load_few
from gmm_mpi.engine.memory import Pointer, retyped, shifted, store
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES


@inline
def of_colour(scratch: Scratch, colour: int) -> Pointer:
    """Room for a bit of each of a tile's pairs."""
    return shifted(retyped(scratch.wide, np.uint32), colour * (WORDS + MARGIN))


@inline
def _halves(words: Pointer) -> Pointer:
    """The bits of 16 pairs make a word of sites."""
    return retyped(words, np.uint16)


@inline
def to_natural(layout: Layout, tile: int, scratch: Scratch, bits: Pointer) -> None:
    """From `of_colour` into the rank's array of `bits`."""
    zero, one = _halves(of_colour(scratch, 0)), _halves(of_colour(scratch, 1))
    words = of_colour(scratch, 2)
    odd, sites = _halves(odd_pairs(layout, tile, 0)), 2 * layout.tiles.length[tile]
    for word in range(0, (sites + 31) >> 5, FEW):
        first, second = exchange_where(
            load_few(odd, word), load_few(zero, word), load_few(one, word)
        )
        store(words, word, to_even_bits(first) | to_even_bits(second) << 1)
    copy_bits(bits, 2 * layout.tiles.local[tile], words, sites)


@inline
def from_natural(layout: Layout, tile: int, bits: Pointer, scratch: Scratch) -> None:
    """The reverse. The bits beyond the tile's end are rubbish."""
    odd, site = _halves(odd_pairs(layout, tile, 0)), 2 * layout.tiles.local[tile]
    for word in range(0, (layout.tiles.length[tile] + 15) >> 4, FEW):
        sites = window(bits, site + LANES * word)
        zero, one = exchange_where(
            load_few(odd, word), from_even_bits(sites), from_even_bits(sites >> 1)
        )
        store(_halves(of_colour(scratch, 0)), word, zero)
        store(_halves(of_colour(scratch, 1)), word, one)
