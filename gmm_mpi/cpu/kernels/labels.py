"""Connected components of the bonds on one rank.

Sites are numbered in natural (row-major) order, 64 to a word. A *run* is a stretch of bonded sites
along the last axis, cut at the end of each word. A run with a bond to an earlier row inherits a
label through it; any other run is a *seed*, with a new label. Only the remaining bonds need a
union-find, over the seeds. A cluster's root is its first seed, which begins at its smallest site.
"""

from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import funnel, lowest_bit, popcount, reverse, running_count, window
from gmm_mpi.cpu.kernels.compress import append
from gmm_mpi.cpu.kernels.memory import Pointer, kernel, load, shifted, store
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, arange, mask_of, where
from gmm_mpi.rules.vector import Lanes

CHUNK = 32  # words labelled at a time, so that the lists stay in the first-level cache


class Graph(NamedTuple):
    dim: int
    words: int
    extent: Pointer  # for each axis, in sites
    stride: Pointer
    # Bits, [axis, word], with `words + 2` words to an axis:
    bonds: Pointer  # the site is bonded to the one before it on this axis
    edge: Pointer  # the site has none before it on this rank


class Forest(NamedTuple):
    # For each word, from −1 on:
    starts: Pointer  # the bits of the sites that begin a run
    runs_before: Pointer
    # For each seed:
    parent: Pointer  # lies 64·(words + 1) elements before `label`, so one index can reach both
    site: Pointer
    # For each run:
    label: Pointer
    # For one chunk: the two runs of each bond that needs a union.
    near: Pointer
    far: Pointer
    sources: Pointer


@inline
def of_axis(graph: Graph, bits: Pointer, axis: int) -> Pointer:
    return shifted(bits, axis * (graph.words + 2))


@inline
def run_before(forest: Forest, site: int) -> int:
    """The run that holds the site before `site`."""
    word = site >> 6
    return forest.runs_before[word] + popcount(forest.starts[word] & ~(-1 << (site & 63))) - 1


@inline
def run_of(forest: Forest, site: int) -> int:
    word = site >> 6
    return forest.runs_before[word] + popcount(forest.starts[word] << (~site & 63)) - 1


@inline
def find(parent: Pointer, node: int) -> int:
    # Nearly all trees are this shallow, so the loop's branch is predictable.
    node = parent[parent[node]]
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inline
def unite(parent: Pointer, a: int, b: int) -> None:
    root_a, root_b = find(parent, a), find(parent, b)
    parent[root_a] = parent[root_b] = parent[a] = parent[b] = min(root_a, root_b)


@inline
def _numbers(before: int, bits: int, lane: int) -> Lanes:
    """Counting on from `before` at each set bit, the numbers at the LANES sites from `lane` on."""
    return running_count(bits >> lane) + (before + popcount(bits & ~(-1 << lane)))


@inline
def _inner_bonds(graph: Graph, axis: int, word: int) -> int:
    return of_axis(graph, graph.bonds, axis)[word] & ~of_axis(graph, graph.edge, axis)[word]


@inline
def _one_site_per_run(starts: int, bonded: int) -> int:
    """Each run's last `bonded` site, or else its first site.

    In the reversed word, a carry sets out from each run's end, and stops at the first such site.
    """
    stops, ends = reverse(starts | bonded), reverse(starts) << 1 | 1
    return reverse((~stops + ends) & stops)


@inline
def _scan_word(
    graph: Graph, forest: Forest, word: int, runs: int, seeds: int, unions: int
) -> tuple[int, int, int]:
    """List where this word's runs get their labels, and which of its bonds need a union."""
    last, sources = graph.dim - 1, forest.sources
    along = _inner_bonds(graph, last, word)
    starts = ~along | 1
    forest.starts[word], forest.runs_before[word] = starts, runs
    forest.near[unions], forest.far[unions] = runs, runs - 1
    unions += along & 1

    bonded = 0
    for axis in range(last):
        bonded |= _inner_bonds(graph, axis, word)
    chosen = _one_site_per_run(starts, bonded)
    new, unplaced = chosen & ~bonded, chosen & bonded
    store(forest.parent, seeds, arange(64, np.int32) + seeds)
    append(forest.site, seeds, arange(64, np.int32) + 64 * word, new)
    for lane in range(0, 64, LANES):
        store(sources, lane, _numbers(seeds - 1 - 64 * (graph.words + 1), new, lane))

    for axis in range(last):
        bonds, back = _inner_bonds(graph, axis, word), max(64 * word - graph.stride[axis], -64)
        back_starts, back_run = window(forest.starts, back), run_before(forest, back)
        inherits = unplaced & bonds
        unplaced ^= inherits
        # A bond adds nothing if the next one joins the same two runs.
        needed = bonds & ~inherits & ~funnel(0, bonds & ~starts & ~back_starts, 1)
        for lane in range(0, 64, LANES):
            far = _numbers(back_run, back_starts, lane)
            store(sources, lane, where(mask_of(inherits >> lane), far, load(sources, lane)))
            append(forest.far, unions, far, needed >> lane)
            unions = append(forest.near, unions, _numbers(runs - 1, starts, lane), needed >> lane)

    for lane in range(0, 64, LANES):
        runs = append(forest.label, runs, load(sources, lane), chosen >> lane)
    return runs, seeds + popcount(new), unions


@kernel
def label_runs(graph: Graph, forest: Forest) -> int:
    """Label the runs, with the block's edges open. Return the number of seeds."""
    label, runs, seeds = forest.label, 0, 0
    for chunk in range(0, graph.words, CHUNK):
        first_run, unions = runs, 0
        for word in range(chunk, min(chunk + CHUNK, graph.words)):
            runs, seeds, unions = _scan_word(graph, forest, word, runs, seeds, unions)
        for run in range(first_run, runs):
            label[run] = label[label[run]]
        for bond in range(unions):
            unite(forest.parent, label[forest.near[bond]], label[forest.far[bond]])
    return seeds


@kernel
def edge_bonds(graph: Graph, axis: int, sites: Pointer) -> int:
    """List the sites whose bond leaves the block backward on this axis, and return how many."""
    bonds, edge = of_axis(graph, graph.bonds, axis), of_axis(graph, graph.edge, axis)
    count = 0
    for word in range(graph.words if axis else (graph.stride[0] + 63) >> 6):
        leaving = bonds[word] & edge[word]
        while leaving:
            sites[count] = 64 * word + lowest_bit(leaving)
            count += 1
            leaving &= leaving - 1
    return count


@kernel
def close_axis(graph: Graph, forest: Forest, axis: int, sites: Pointer) -> None:
    """Join the clusters around an axis that lies whole on this rank."""
    around = (graph.extent[axis] - 1) * graph.stride[axis]
    for bond in range(edge_bonds(graph, axis, sites)):
        near, far = run_of(forest, sites[bond]), run_of(forest, sites[bond] + around)
        unite(forest.parent, forest.label[near], forest.label[far])


@inline
def flatten(parent: Pointer, count: int) -> None:
    """Point every node at its root. No parent comes after its child."""
    for node in range(count):
        parent[node] = parent[parent[node]]
