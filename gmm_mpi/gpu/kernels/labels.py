"""The clusters of a Swendsen-Wang flip, by a union-find that all threads work on at once.

Sites are numbered in natural order, padding included. A *run* is a stretch of bonded sites in a
row, within one aligned word of 32. The label of a run's first site names an earlier site of its
cluster, or itself. A root is thus its cluster's first site, whatever the threads' order.
"""

from typing import NamedTuple

import numpy as np

from gmm_mpi.engine.memory import Pointer, load_like, retyped, shifted, store
from gmm_mpi.gpu.kernels.grid import PAIRS, SITES, Grid, Quad, next_row, quad_at
from gmm_mpi.gpu.kernels.machine import IDLE, Clock
from gmm_mpi.gpu.kernels.threads import (
    Whole,
    atomic_min,
    divide,
    gathered,
    highest_bit,
    local,
    wide,
)
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import arange, bits_of, first_lane, lowest_bit, where
from gmm_mpi.rules.vector import Lanes

WORD = 32


class Graph(NamedTuple):
    plane: Whole  # a byte for each quad, in whole words
    bonds: Pointer  # a plane for each axis, with a bit for the bond to the site before
    starts: Pointer  # a plane, with a bit for each site that begins a run
    # For each site; the last two only where they are needed:
    label: Pointer
    weight: Pointer  # at a root, Σz
    energy: Pointer  # at a root, Σhφ


@inline
def graph_of(grid: Grid, graphs: Graph, chain: int) -> Graph:
    plane, bonds, starts, label, weight, energy = graphs
    bits = shifted(bonds, chain * grid.dim * plane), shifted(starts, chain * plane)
    at = 2 * grid.span * chain
    return Graph(plane, *bits, shifted(label, at), shifted(weight, at), shifted(energy, at))


@inline
def run_start(graph: Graph, site: int) -> int:
    starts = wide(retyped(graph.starts, np.uint32)[site >> 5])
    return (site & -WORD) + highest_bit(starts & (2 << (site & WORD - 1)) - 1)


@inline
def sites_of(quad: Quad) -> Lanes:
    return arange(SITES, np.uint32) + 2 * quad.at


@inline
def settled_roots(graph: Graph, quad: Quad) -> Lanes:
    """Of the quad's sites, once all is merged. They become their labels, as short cuts."""
    first, node, starts = 2 * quad.at, sites_of(quad), graph.starts[quad.number]
    parent = load_like(graph.label, first, node)
    parent = where(node > first, parent, min(wide(first_lane(parent)), run_start(graph, first)))
    while bits_of(parent != node):  # all climb at once, so that the loads overlap
        climbs, node = parent != node, parent
        parent = where(climbs, gathered(graph.label, where(climbs, node, 0)), node)
    roots = local(SITES, graph.label)
    store(roots, 0, node)
    for lane in range(1, SITES):
        roots[lane] = roots[lane] if starts >> lane & 1 else roots[lane - 1]
    node = load_like(roots, 0, node)
    store(graph.label, first, node)
    return node


@inline
def _union(graph: Graph, one: int, other: int) -> None:
    label, a, b = graph.label, run_start(graph, one), run_start(graph, other)
    above_a, above_b = wide(label[a]), wide(label[b])
    # Both climb at once, and halve their paths. A race loses nothing: only sites that are no roots
    # are written, and get an ancestor.
    while above_a != above_b and (above_a != a or above_b != b):
        next_a, next_b = wide(label[above_a]), wide(label[above_b])
        if next_a != above_a:
            label[a] = next_a
        if next_b != above_b:
            label[b] = next_b
        a, above_a, b, above_b = above_a, next_a, above_b, next_b
    a, b = above_a, above_b
    while a != b:
        a, b = max(a, b), min(a, b)
        was = wide(atomic_min(label, a, b))
        a = b if was == a else was  # if another thread came first, go on from its choice


def merge(thread: int, grid: Grid, clock: Clock, graphs: Graph, first: int, apart: int) -> None:
    """Join a quad's runs to those before them, in every so many of all the chains' rows."""
    nth, column = divide(thread, grid.columns)
    chain, row = divide(first + nth * apart, grid.rows)
    if clock.step[chain] == IDLE:
        return
    graph, quad = graph_of(grid, graphs, chain), quad_at(grid, row, column)
    site, byte = 2 * quad.at, quad.number
    starts = wide(graph.starts[byte])
    if graph.bonds[(grid.dim - 1) * graph.plane + byte] & starts & 1:
        _union(graph, site, site - 1 + (0 if column else 2 * grid.pairs))
    for axis in range(grid.dim - 1):
        bonds, before = shifted(graph.bonds, axis * graph.plane), next_row(grid, quad, axis, -1)[0]
        # A bond adds nothing if the one beside it joins the same two runs.
        alike, own = ~(starts | graph.starts[before // PAIRS]), wide(bonds[byte])
        needed = own & ~(alike & (own << 1 | bonds[byte - (alike & 1)] >> SITES - 1))
        while needed:
            lane = lowest_bit(needed)
            _union(graph, site + lane, 2 * before + lane)
            needed &= needed - 1
