"""The clusters of a Swendsen-Wang flip, by a union-find that all threads work on at once.

Sites are numbered in natural order, padding included. A *run* is a stretch of bonded sites in a
row, within one aligned word of 32. A label names an earlier site of the cluster, unless its own
site is the first: the *root*, whatever the threads' order. Any number from its own on marks a root.
"""

from typing import NamedTuple

import numpy as np

from gmm_mpi.engine.memory import Pointer, load_like, retyped, shifted, store
from gmm_mpi.engine.probes import AXES
from gmm_mpi.gpu.kernels.grid import PAIRS, SITES, Grid, Quad, next_row, quad_at
from gmm_mpi.gpu.kernels.machine import IDLE, Clock
from gmm_mpi.gpu.kernels.threads import (
    Whole,
    atomic_min,
    divide,
    gathered,
    highest_bit,
    local,
    short,
    wide,
)
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import arange, bits_of, splat, total, where
from gmm_mpi.rules.vector import Lanes

WORD = 32
BAND = 4  # rows, within which runs hook on to one another; more would make the trees high


class Graph(NamedTuple):
    plane: Whole  # a byte for each quad, in whole words
    bonds: Pointer  # a plane for each axis, with a bit for the bond to the site before
    starts: Pointer  # a plane, with a bit for each site that begins a run
    label: Pointer  # for each site; a root's may hold its weight, as in `cluster_sums.py`
    energy: Pointer  # likewise, if there is an h: at a root, Σhφ


@inline
def graph_of(grid: Grid, graphs: Graph, chain: int) -> Graph:
    plane, bonds, starts, label, energy = graphs
    bits = shifted(bonds, chain * grid.dim * plane), shifted(starts, chain * plane)
    at = 2 * grid.span * chain
    return Graph(plane, *bits, shifted(label, at), shifted(energy, at))


@inline
def sites_of(quad: Quad) -> Lanes:
    return arange(SITES, np.uint32) + 2 * quad.at


@inline
def _along_runs(values: Lanes, starts: int) -> Lanes:
    """Each lane gets the value of its run's first in the quad."""
    own = local(SITES, values)
    store(own, 0, values)
    for lane in range(1, SITES):
        own[lane] = own[lane] if starts >> lane & 1 else own[lane - 1]
    return load_like(own, 0, values)


@inline
def _hooks(grid: Grid, quad: Quad, starts: int, bonds: int) -> int:
    """Among the `bonds` to the row before, the first of each run that begins in the quad."""
    if grid.dim == 1 or quad.x[grid.dim - 2] % BAND == 0:
        return 0
    passed = ~(bonds | starts >> 1)  # by a carry from the run's start
    return (passed + starts) & ~passed & bonds & 255


@inline
def first_labels(grid: Grid, quad: Quad, starts: int, bonds: int) -> Lanes:
    """A run's hook is in its labels from the outset, which spares an atomic."""
    label, first = local(SITES, np.uint32), 2 * quad.at
    hooks, above = _hooks(grid, quad, starts, bonds), first - SITES * grid.columns.number
    target = np.int32(-1)
    for lane in range(SITES - 1, -1, -1):
        target = np.int32(above + lane) if hooks >> lane & 1 else target
        label[lane] = first + lane if target < 0 else target
        target = np.int32(-1) if starts >> lane & 1 else target
    label[0] = label[0] if starts & 1 else first - 1
    return _along_runs(load_like(label, 0, sites_of(quad)), starts)


@inline
def _earlier(one: Lanes, other: Lanes) -> Lanes:
    return where(one < other, one, other)


@inline
def parents(graph: Graph, quad: Quad) -> Lanes:
    """A root is its own."""
    return _earlier(load_like(graph.label, 2 * quad.at, sites_of(quad)), sites_of(quad))


@inline
def roots_of(graph: Graph, quad: Quad) -> Lanes:
    """Of the quad's sites, once all is merged. Only the first of each run needs to climb."""
    node, starts = sites_of(quad), graph.starts[quad.number]
    is_first = (splat(starts | 1, node) >> arange(SITES, np.uint32)) & 1 != 0
    parent = where(is_first, parents(graph, quad), node)
    while bits_of(parent < node):  # all climb at once, so that the loads overlap
        climbs, node = parent < node, _earlier(parent, node)
        parent = where(climbs, gathered(graph.label, where(climbs, node, 0)), node)
    return _along_runs(node, starts)


@inline
def _run_start(graph: Graph, site: int) -> Whole:
    starts = wide(retyped(graph.starts, np.uint32)[short(site) >> 5])
    return np.uint32((site & -WORD) + highest_bit(starts & (2 << (site & WORD - 1)) - 1))


@inline
def _union(graph: Graph, one: int, other: int) -> None:
    label, a, b = graph.label, _run_start(graph, one), _run_start(graph, other)
    above_a, above_b = label[a], label[b]
    # Both climb at once, and halve their paths. A race loses nothing: only sites that are no roots
    # are written, and get an ancestor.
    while above_a != above_b and (above_a != a or above_b != b):
        next_a, next_b = label[above_a], label[above_b]
        if next_a != above_a:
            label[a] = next_a
        if next_b != above_b:
            label[b] = next_b
        a, above_a, b, above_b = above_a, next_a, above_b, next_b
    a, b = above_a, above_b
    while a != b:
        a, b = max(a, b), min(a, b)
        was = atomic_min(label, a, b)
        a = b if was == a else was  # if another thread came first, go on from its choice


def merge(thread: int, grid: Grid, clock: Clock, graphs: Graph, first: int, apart: int) -> None:
    """Join a quad's runs to those before them, in every so many of all the chains' rows."""
    nth, column = divide(thread, grid.columns)
    chain, row = divide(first + nth * apart, grid.rows)
    if clock.step[chain] == IDLE:
        return
    graph, quad = graph_of(grid, graphs, chain), quad_at(grid, row, column)
    site, byte = 2 * quad.at, quad.number
    starts, last = wide(graph.starts[byte]), grid.dim - 1
    # A byte of bonds for each axis, from the last back, and where the first of each leads. With
    # one loop for all, threads wait less for one another.
    needed = graph.bonds[last * graph.plane + byte] & starts & 1
    places = arange(AXES, np.uint32)
    others = splat(site - 1 + (0 if column else 2 * grid.pairs), places)
    for axis in range(last):
        bonds, before = shifted(graph.bonds, axis * graph.plane), next_row(grid, quad, axis, -1)[0]
        # A bond adds nothing if the one beside it joins the same two runs.
        alike, own = ~(starts | graph.starts[before // PAIRS]), wide(bonds[byte])
        beside = own << 1 | bonds[short(byte - (alike & 1))] >> SITES - 1
        if axis == last - 1:
            own &= ~_hooks(grid, quad, starts, own)
        needed |= (own & ~(alike & beside)) << SITES * (last - axis)
        others = where(places != last - axis, others, 2 * before)
    while needed:
        # Earlier sites first, which keeps the trees low. `lowest_bit` would work on 64 bits.
        bit = highest_bit(needed & -needed)
        place, lane = divmod(bit, SITES)
        _union(graph, site + lane, total(where(places != place, 0, others)) + lane)
        needed = short(needed & needed - 1)
