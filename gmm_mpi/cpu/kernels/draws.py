"""Buffers of random numbers."""

import numpy as np

from gmm_mpi.cpu.kernels.memory import ABREAST, align_stack, entry, kernel, pointers
from gmm_mpi.engine.memory import Pointer, load, loading, retyped, shifted, store
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, arange, interleave, splat
from gmm_mpi.rules.random import Stream, block_of, counter_of, normal_pair, word_at
from gmm_mpi.rules.vector import Lanes

BLOCKS = 2 * ABREAST  # in flight, since each round of Philox must wait for the one before
load_blocks = loading(BLOCKS)


@inline
def _draw_blocks(
    stream: Stream, purpose: int, lanes: Lanes, block: int, low: Pointer, high: Pointer
) -> None:
    halves = block_of(counter_of(stream, purpose, lanes + block, block >> 32), stream.key)
    store(low, 2 * block, halves[0])
    store(high, 2 * block, halves[1])


@kernel
def draw(stream: Stream, purpose: int, first: int, count: int, low: Pointer, high: Pointer) -> None:
    """Two words each, low and high, for `count` items; items 2k and 2k + 1 share block k.

    Item `first` lands at index `first & 1`. Up to 64 words beyond the last are overwritten.
    """
    align_stack()
    block, end = first >> 1, (first + count + 1) >> 1
    low, high = shifted(low, -2 * block), shifted(high, -2 * block)
    while block < end:  # twice, if the index carries into its second word
        stop = min((block | 2**32 - 1) + 1, end)
        while block + ABREAST < stop:
            _draw_blocks(stream, purpose, arange(BLOCKS, np.uint64), block, low, high)
            block += BLOCKS
        if block < stop:
            _draw_blocks(stream, purpose, arange(ABREAST, np.uint64), block, low, high)
        block = stop


@kernel
def fill_normals(words: Pointer, count: int, normals: Pointer) -> None:
    """Words 2k and 2k + 1 make normals 2k and 2k + 1."""
    for at in range(0, count, 2 * LANES):
        even, odd = normal_pair(load(retyped(words, np.uint64), at >> 1), splat(0, normals))
        store(normals, at, interleave(even, odd))


@entry
def fill_words(key: int, indices: Pointer, words: Pointer) -> None:
    """One uint32 word for each int64 index. The length of both is a multiple of LANES."""
    for at in range(0, len(indices), LANES):
        store(pointers(words), at, word_at(Stream(key, 0), 0, load(pointers(indices), at)))
