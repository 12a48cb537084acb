"""Integer sums over clusters, added at their roots.

Threads that add at one place wait in line, and nearly all would add at the largest cluster's root.
So a thread *holds back* its sum for the earliest root that it meets, which tends to be that one.
`add_held` then adds the held sums of many threads at once.

A cluster's *weight* Σz is kept in its root's label, added to the number of sites. That is never
below the root's own number, since no site of the cluster comes before it.
"""

import numpy as np

from gmm_mpi.engine.flips import energies
from gmm_mpi.engine.memory import Pointer, load, load_like, store
from gmm_mpi.engine.wells import drawn_mirror, load_all
from gmm_mpi.gpu.kernels.grid import SITES, Grid, Quad, in_site_order, own_patch, quad_in
from gmm_mpi.gpu.kernels.labels import Graph, graph_of, parents, roots_of, sites_of
from gmm_mpi.gpu.kernels.machine import IDLE, UNMEASURED, Machine, fields_of, stream_of
from gmm_mpi.gpu.kernels.threads import atomic_add, local, wide
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import convert, splat, view, where
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.rules.wells import Components, dot

Held = tuple[int, int]  # a root, and its sum
_NOTHING = 2**62, 0


@inline
def _add(sums: Pointer, root: int, amount: int, held: Held) -> Held:
    earliest, kept = held
    if root == earliest:
        return earliest, kept + amount
    if root < earliest:
        earliest, kept, root, amount = root, amount, earliest, kept
    if amount:
        atomic_add(sums, root, amount)
    return earliest, kept


@inline
def _add_sites(sums: Pointer, roots: Lanes, values: Lanes, held: Held) -> Held:
    root, value, amount = local(SITES, roots), local(SITES, values), 0
    store(root, 0, roots)
    store(value, 0, values)
    for lane in range(SITES):
        amount += value[lane]
        if lane == SITES - 1 or root[lane + 1] != root[lane]:
            held, amount = _add(sums, wide(root[lane]), amount, held), 0
    return held


@inline
def _leave(grid: Grid, slots: Pointer, thread: int, chain: int, held: Held) -> None:
    slots[2 * thread], slots[2 * thread + 1] = 2 * grid.span * chain + held[0], held[1]


def add_held(thread: int, slots: Pointer, count: int, each: int, sums: Pointer) -> None:
    """Empties `each` of the slots. Their roots are counted through all chains."""
    held = _NOTHING
    for slot in range(each * thread, min(each * thread + each, count)):
        if slots[2 * slot + 1]:
            held = _add(sums, slots[2 * slot], slots[2 * slot + 1], held)
            slots[2 * slot + 1] = 0
    root, amount = held
    if amount:
        atomic_add(sums, root, amount)


@inline
def _energies(m: Machine, chain: int, normal: Components, quad: Quad, colour: int) -> Lanes:
    (field, couplings), span, at = fields_of(m, chain), m.grid.span, colour * m.grid.span + quad.at
    phi, h = load_all(m.wells, field.phi, span, at), load_all(m.wells, couplings.h, span, at)
    own = energies(dot(phi, normal), dot(h, normal), m.numbers.energy_unit[chain])
    return where(quad.inside, own, 0)


def sum_energies(thread: int, m: Machine, graphs: Graph, place: int, slots: Pointer) -> None:
    """A patch's part of each cluster's Σhφ. Its labels become roots."""
    grid = m.grid
    chain, patch = own_patch(grid, thread)
    if m.clock.step[chain] == IDLE or not m.numbers.energy_unit[chain]:
        return
    graph, held = graph_of(grid, graphs, chain), _NOTHING
    normal = drawn_mirror(m.wells, stream_of(m, chain, place), splat(0, m.h)).normal
    for turn in range(patch.depth):
        quad = quad_in(grid, patch, turn)
        zero, one = _energies(m, chain, normal, quad, 0), _energies(m, chain, normal, quad, 1)
        roots = roots_of(graph, quad)
        store(graph.label, 2 * quad.at, roots)
        held = _add_sites(graph.energy, roots, in_site_order(quad, zero, one), held)
    _leave(grid, slots, thread, chain, held)


@inline
def _signs(grid: Grid, quad: Quad, z: Pointer) -> Lanes:
    zero, one = convert(load(z, quad.at), np.int32), convert(load(z, grid.span + quad.at), np.int32)
    return in_site_order(quad, where(quad.inside, zero, 0), where(quad.inside, one, 0))


@inline
def with_weights(grid: Grid, quad: Quad, z: Pointer, roots: Lanes) -> Lanes:
    """Labels in which each root has its own z as its weight. Most clusters have no other site."""
    own = view(_signs(grid, quad, z), np.uint32) + 2 * grid.span
    return where(roots != sites_of(quad), roots, own)


@inline
def weights_at(grid: Grid, graph: Graph, quad: Quad) -> Lanes:
    """Σz of the clusters whose roots are the quad's sites, and else 0."""
    label = load_like(graph.label, 2 * quad.at, sites_of(quad))
    return view(where(label < sites_of(quad), 0, label - 2 * grid.span), np.int32)


def sum_weights(thread: int, m: Machine, graphs: Graph, slots: Pointer) -> None:
    """A patch's part of each cluster's Σz, once the labels are roots."""
    grid = m.grid
    chain, patch = own_patch(grid, thread)
    if m.clock.row[chain] == UNMEASURED:
        return
    z, graph, held = fields_of(m, chain)[0].z, graph_of(grid, graphs, chain), _NOTHING
    for turn in range(patch.depth):
        quad = quad_in(grid, patch, turn)
        roots = parents(graph, quad)
        others = where(roots != sites_of(quad), _signs(grid, quad, z), 0)
        held = _add_sites(graph.label, roots, others, held)
    _leave(grid, slots, thread, chain, held)
