"""The parts of a Swendsen-Wang flip that see the field: bonds and flips."""

import numpy as np

from gmm_mpi.engine.flips import draw_flips
from gmm_mpi.engine.memory import Pointer, prefetch, shifted, store
from gmm_mpi.engine.wells import componentwise, drawn_mirror, flip, load_all
from gmm_mpi.gpu.kernels.cluster_sums import with_weights
from gmm_mpi.gpu.kernels.grid import (
    SITES,
    Grid,
    Quad,
    beside,
    blocks_at,
    in_site_order,
    is_second,
    own_draws,
    own_quad,
)
from gmm_mpi.gpu.kernels.labels import (
    WORD,
    Graph,
    first_labels,
    graph_of,
    parents,
    roots_of,
    sites_of,
)
from gmm_mpi.gpu.kernels.machine import IDLE, UNMEASURED, Machine, fields_of, stream_of
from gmm_mpi.gpu.kernels.threads import gathered, local
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import bits_of, convert, deinterleave, splat, view
from gmm_mpi.rules.random import Stream
from gmm_mpi.rules.vector import Lanes, Mask
from gmm_mpi.rules.wells import Components, dot


@componentwise
def _behind(a: int, grid: Grid, quad: Quad, phi: Pointer, colour: int, axis: int) -> Lanes:
    return beside(grid, quad, shifted(phi, (2 * a + 1 - colour) * grid.span), colour, axis, -1)


@inline
def _bonded(
    m: Machine, quad: Quad, phi: Pointer, normal: Components, colour: int, axis: int, half: Lanes
) -> Mask:
    own = dot(load_all(m.wells, phi, m.grid.span, colour * m.grid.span + quad.at), normal)
    behind = dot(_behind(m.wells, m.grid, quad, phi, colour, axis), normal)
    return rules.bond(own * behind, own_draws(m.grid, quad, view(half, np.uint32))) & quad.inside


@inline
def _bonds(
    m: Machine, quad: Quad, phi: Pointer, stream: Stream, normal: Components, axis: int
) -> int:
    """A bit for each site that is bonded to the one before it."""
    if axis >= m.grid.dim:
        return 0
    low, high = blocks_at(quad, stream, axis)
    zero = _bonded(m, quad, phi, normal, 0, axis, low)
    return bits_of(in_site_order(quad, zero, _bonded(m, quad, phi, normal, 1, axis, high)))


def place_bonds(thread: int, m: Machine, graphs: Graph, place: int) -> None:
    """And the labels that merging begins with."""
    grid = m.grid
    chain, quad = own_quad(grid, thread)
    if m.clock.step[chain] == IDLE:
        return
    graph, site, byte = graph_of(grid, graphs, chain), 2 * quad.at, quad.number
    phi, stream = fields_of(m, chain)[0].phi, stream_of(m, chain, place)
    own = m, quad, phi, stream, drawn_mirror(m.wells, stream, splat(0, phi)).normal
    # Written out, since a loop would take twice the registers.
    bonds = _bonds(*own, 0), _bonds(*own, 1), _bonds(*own, 2), _bonds(*own, 3)
    for axis in range(grid.dim):
        graph.bonds[axis * graph.plane + byte] = bonds[axis]
    starts = (~bonds[grid.dim - 1] | (quad.column == 0 or site % WORD == 0)) & 255
    graph.starts[byte] = starts
    store(graph.label, site, first_labels(grid, quad, starts, bonds[max(grid.dim - 2, 0)]))
    if m.has_h:
        store(graph.energy, site, splat(0, convert(sites_of(quad), graph.energy)))


def flip_clusters(thread: int, m: Machine, graphs: Graph, place: int, weighs: bool) -> None:
    """Each site draws its root's flip for itself, which spares a pass over the labels."""
    grid = m.grid
    chain, quad = own_quad(grid, thread)
    if m.clock.step[chain] == IDLE:
        return
    field, graph = fields_of(m, chain)[0], graph_of(grid, graphs, chain)
    stream, like = stream_of(m, chain, place), splat(0, field.phi)
    for at in (quad.at, grid.span + quad.at):  # they then arrive while the labels are followed
        prefetch(field.phi, at)
        prefetch(field.z, at)
    unit, energy = m.numbers.energy_unit[chain] if m.has_h else 0.0, local(SITES, graph.energy)
    roots = parents(graph, quad) if unit else roots_of(graph, quad)  # see `sum_energies`
    if unit:
        store(energy, 0, gathered(graph.energy, roots))
    length = SITES * grid.columns.number
    padding = length - 2 * grid.pairs
    unpadded = roots - padding * (roots // length) if padding else roots
    even, odd = deinterleave(draw_flips(stream, convert(unpadded, np.int64), energy, 0, unit, like))
    mirror = drawn_mirror(m.wells, stream, like)
    for colour in range(2):
        chosen = (odd if is_second(quad, colour) else even) != 0
        flip(m.wells, mirror, field, grid.span, colour * grid.span + quad.at, chosen)
    if weighs and m.clock.row[chain] != UNMEASURED:
        store(graph.label, 2 * quad.at, with_weights(grid, quad, field.z, roots))
    elif not unit:
        store(graph.label, 2 * quad.at, roots)  # short cuts for other threads
