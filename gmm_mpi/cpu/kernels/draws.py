"""Buffers of random numbers."""

import numpy as np

from gmm_mpi.cpu.cache import has_feature
from gmm_mpi.cpu.kernels.memory import (
    Pointer,
    entry,
    kernel,
    load,
    loading,
    pointers,
    retyped,
    store,
)
from gmm_mpi.rules.lanes import LANES, arange, interleave, splat
from gmm_mpi.rules.random import Stream, block_of, counter_of, normal_pair, word_at

# Blocks in flight: enough to hide the multiplier's latency, few enough to stay in registers.
BLOCKS = 16 if has_feature("avx512f") else 8
load_blocks = loading(BLOCKS)


@kernel
def draw(stream: Stream, purpose: int, first: int, count: int, low: Pointer, high: Pointer) -> None:
    """Two words each, low and high, for `count` items; items 2k and 2k + 1 share block k.

    Item `first` lands at index `first & 1`. Up to 64 words beyond the last are overwritten.
    """
    block, end = first >> 1, (first + count + 1) >> 1
    while block < end:  # twice, if the index carries into its second word
        upper, stop = block >> 32, min((block | 2**32 - 1) + 1, end)
        lower, start = arange(BLOCKS, np.uint64) + block, 2 * block - (first & ~1)
        for at in range(start, start + 2 * (stop - block), 2 * BLOCKS):
            halves = block_of(counter_of(stream, purpose, lower, upper), stream.key)
            store(low, at, halves[0])
            store(high, at, halves[1])
            lower += BLOCKS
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
