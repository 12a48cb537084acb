"""Connected components of the bonds on one rank.

Sites are numbered in natural (row-major) order, 32 to a word. A *single* is a site without bonds,
and needs no label. The others form *runs*: stretches of bonded sites along the last axis, cut at
the end of each word. A run with a bond to an earlier row inherits a label through it; any other
run is a *seed*, with a new label. Only the remaining bonds need a union-find, over the seeds. A
cluster's root is its first seed, which begins at its smallest site.
"""

from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import MARGIN, window
from gmm_mpi.cpu.kernels.compress import append, running_count
from gmm_mpi.cpu.kernels.memory import FEW, kernel, load_few
from gmm_mpi.engine.memory import Pointer, retyped, shifted, store
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import (
    LANES,
    arange,
    last_lane,
    lowest_bit,
    mask_of,
    popcount,
    reversed_bits,
    splat,
    where,
)
from gmm_mpi.rules.vector import Lanes

CHUNK = 64  # words labelled at a time, so that the lists stay in the first-level cache
# A chunk's marks, a row of words each. Of each run one site is chosen, through which it is new or
# inherits. The last three rows repeat for each axis but the last.
_CHOSEN, _NEW, _BACK_STARTS, _INHERITS, _NEEDS_UNION = range(0, 5 * CHUNK, CHUNK)
_AXIS_MARKS = 3 * CHUNK
MARKS = _BACK_STARTS + 3 * _AXIS_MARKS


class Graph(NamedTuple):
    dim: int
    words: int
    extent: Pointer  # for each axis, in sites
    stride: Pointer
    # Bits, with a MARGIN after each axis's:
    bonds: Pointer  # [axis, word]: the site is bonded to the one before it on this axis
    edge: Pointer  # [axis, word]: the site has none before it on this rank
    # It is a single if it has no bond in `bonds`. So are those that fill the last word, but not
    # those in an axis's last layer.
    may_be_single: Pointer
    up: Pointer  # z = +1


class Forest(NamedTuple):
    # For each word, with a MARGIN of zeros before the first:
    singles: Pointer  # their bits
    starts: Pointer  # the bits of the sites that begin a run
    runs_before: Pointer
    # For each seed:
    parent: Pointer  # lies LANES·(words + 1) elements before `label`, so one index can reach both
    site: Pointer
    weight: Pointer  # Σ z of the runs with its label
    # For each run:
    label: Pointer
    # For one chunk: the two runs of each bond that needs a union, and running sums of z.
    near: Pointer
    far: Pointer
    totals: Pointer
    marks: Pointer


@inline
def of_axis(graph: Graph, bits: Pointer, axis: int) -> Pointer:
    return shifted(bits, axis * (graph.words + MARGIN))


@inline
def run_of(forest: Forest, site: int) -> int:
    """The last that begins at `site` or before it."""
    word = site >> 5
    return forest.runs_before[word] + popcount(forest.starts[word] & (2 << (site & 31)) - 1) - 1


@inline
def seed_of(forest: Forest, site: int) -> int:
    """One that is nearer to the root than its label."""
    return forest.parent[forest.label[run_of(forest, site)]]


@inline
def find(parent: Pointer, node: int) -> int:
    # Nearly all trees are this shallow, so the loop's branch is predictable.
    node = parent[node]
    while parent[node] != node:
        parent[node] = parent[parent[node]]
        node = parent[node]
    return node


@inline
def unite(parent: Pointer, a: int, b: int) -> None:
    """No parent comes after its child."""
    root_a, root_b = find(parent, a), find(parent, b)
    parent[root_a] = parent[root_b] = parent[a] = parent[b] = min(root_a, root_b)


@inline
def _inner_bonds(graph: Graph, axis: int, word: int) -> Lanes:
    bonds, edge = of_axis(graph, graph.bonds, axis), of_axis(graph, graph.edge, axis)
    return load_few(bonds, word) & ~load_few(edge, word)


@inline
def _one_site_per_run(starts: Lanes, bonded: Lanes) -> Lanes:
    """Each run's last `bonded` site, or else its first site.

    In the reversed word, a carry sets out from each run's end, and stops at the first such site.
    """
    stops, ends = reversed_bits(starts | bonded), reversed_bits(starts) << 1 | 1
    return reversed_bits((~stops + ends) & stops)


@inline
def _find_runs(graph: Graph, forest: Forest, begin: int, end: int) -> None:
    """Set `singles` and `starts`."""
    for word in range(begin, end, FEW):
        singles = load_few(graph.may_be_single, word)
        for axis in range(graph.dim):
            bonds = of_axis(graph, graph.bonds, axis)
            ahead = min(LANES * word + graph.stride[axis], LANES * graph.words)
            singles &= ~(load_few(bonds, word) | window(bonds, ahead))
        store(forest.singles, word, singles)
        store(forest.starts, word, (~_inner_bonds(graph, graph.dim - 1, word) | 1) & ~singles)


@inline
def _mark(graph: Graph, forest: Forest, begin: int, end: int) -> None:
    for word in range(begin, end, FEW):
        marks, singles = shifted(forest.marks, word - begin), load_few(forest.singles, word)
        starts, bonded = load_few(forest.starts, word), splat(0, singles)
        for axis in range(graph.dim - 1):
            bonded |= _inner_bonds(graph, axis, word)
        chosen = _one_site_per_run(starts | singles, bonded) & ~singles
        store(marks, _CHOSEN, chosen)
        store(marks, _NEW, chosen & ~bonded)
        for axis in range(graph.dim - 1):
            own, bonds = shifted(marks, axis * _AXIS_MARKS), _inner_bonds(graph, axis, word)
            back = window(forest.starts, max(LANES * word - graph.stride[axis], -LANES * MARGIN))
            store(own, _BACK_STARTS, back)
            store(own, _INHERITS, bonds & chosen)
            # A bond adds nothing if the next one joins the same two runs.
            store(own, _NEEDS_UNION, bonds & ~chosen & ~((bonds & ~starts & ~back) >> 1))
            chosen &= ~bonds


@inline
def _list_runs(
    graph: Graph, forest: Forest, begin: int, end: int, runs: int, seeds: int
) -> tuple[int, int, int]:
    """List where each run gets its label, and the unions. Return the runs, seeds and unions."""
    last = graph.dim - 1
    along, edge = of_axis(graph, graph.bonds, last), of_axis(graph, graph.edge, last)
    for word in range(begin, end):
        forest.runs_before[word] = runs
        runs += popcount(forest.starts[word])
    unions = 0
    for word in range(begin, end):
        marks, before = shifted(forest.marks, word - begin), forest.runs_before[word]
        forest.near[unions], forest.far[unions] = before, before - 1
        unions += along[word] & ~edge[word] & 1
        near = running_count(forest.starts[word]) + (before - 1)
        source = running_count(marks[_NEW]) + (seeds - 1 - LANES * (graph.words + 1))
        seeds = append(forest.site, seeds, arange(LANES, np.int32) + LANES * word, marks[_NEW])
        for axis in range(graph.dim - 1):
            own = shifted(marks, axis * _AXIS_MARKS)
            behind = run_of(forest, max(LANES * word - graph.stride[axis] - 1, -1))
            far, needed = running_count(own[_BACK_STARTS]) + behind, own[_NEEDS_UNION]
            source = where(mask_of(own[_INHERITS]), far, source)
            append(forest.far, unions, far, needed)
            unions = append(forest.near, unions, near, needed)
        append(forest.label, before, source, marks[_CHOSEN])
    return runs, seeds, unions


@inline
def _list_totals(graph: Graph, forest: Forest, begin: int, end: int) -> None:
    """Running sums of z at the ends of the runs, after a first of 0."""
    forest.totals[0], count, totals = 0, 1, splat(0, np.int32)
    for word in range(begin, end):
        singles, up = forest.singles[word], graph.up[word]
        change = running_count(up & ~singles) - running_count(~up & ~singles)
        ends = ((forest.starts[word] | singles) >> 1 | 1 << 31) & ~singles
        count = append(forest.totals, count, totals + change, ends)
        totals += last_lane(change)


@inline
def _unite_listed(forest: Forest, count: int) -> None:
    """In two loops, since only the second must wait for its own last turn."""
    near, far, parent, label = forest.near, forest.far, forest.parent, forest.label
    ends, count_apart = forest.totals, 0
    for bond in range(count):
        a, b = parent[label[near[bond]]], parent[label[far[bond]]]
        ends[count_apart], ends[count_apart + 1] = a, b
        count_apart += 2 * (a != b)
    for bond in range(0, count_apart, 2):
        unite(parent, ends[bond], ends[bond + 1])


@kernel
def label_runs(graph: Graph, forest: Forest, weighs: bool) -> int:
    """Label the runs, with the block's edges open. Return the number of seeds.

    Unless it `weighs`, all weights are 0.
    """
    label, runs, seeds = forest.label, 0, 0
    for begin in range(0, graph.words, CHUNK):
        end, first_run, first_seed = min(begin + CHUNK, graph.words), runs, seeds
        _find_runs(graph, forest, begin, end)
        _mark(graph, forest, begin, end)
        runs, seeds, unions = _list_runs(graph, forest, begin, end, runs, seeds)
        for seed in range(first_seed, seeds, LANES):
            store(forest.parent, seed, arange(LANES, np.int32) + seed)
            store(forest.weight, seed, splat(0, np.int32))
        if weighs:
            _list_totals(graph, forest, begin, end)
            totals = shifted(forest.totals, -first_run)
            for run in range(first_run, runs):
                own = label[run] = label[label[run]]
                forest.weight[own] += totals[run + 1] - totals[run]
        else:
            for run in range(first_run, runs):
                label[run] = label[label[run]]
        _unite_listed(forest, unions)
    return seeds


@kernel
def edge_bonds(graph: Graph, axis: int, sites: Pointer) -> int:
    """List the sites whose bond leaves the block backward on this axis, and return how many."""
    bonds = retyped(of_axis(graph, graph.bonds, axis), np.int64)
    edge, count = retyped(of_axis(graph, graph.edge, axis), np.int64), 0
    for word in range((graph.words + 1) >> 1 if axis else (graph.stride[0] + 63) >> 6):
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
        unite(forest.parent, seed_of(forest, sites[bond]), seed_of(forest, sites[bond] + around))


@inline
def gather_at_roots(parent: Pointer, sums: Pointer, count: int) -> None:
    """Move each node's sum to its root."""
    for node in range(count):
        root = parent[node] = parent[parent[node]]
        own, sums[node] = sums[node], 0
        sums[root] += own
