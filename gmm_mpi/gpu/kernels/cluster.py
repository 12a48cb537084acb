"""The parts of a Swendsen-Wang flip that see the field: bonds, sums over clusters, and flips."""

import numpy as np

from gmm_mpi.engine.flips import draw_flips, energies
from gmm_mpi.engine.memory import Pointer, load, shifted, store
from gmm_mpi.engine.wells import componentwise, drawn_mirror, flip, load_all
from gmm_mpi.gpu.kernels.grid import (
    PAIRS,
    SITES,
    Grid,
    Quad,
    beside,
    blocks_at,
    is_second,
    own_draws,
    own_patch,
    own_quad,
    quad_at,
)
from gmm_mpi.gpu.kernels.labels import WORD, Graph, graph_of, root, run_start, runs_in
from gmm_mpi.gpu.kernels.machine import IDLE, UNMEASURED, Machine, fields_of, stream_of
from gmm_mpi.gpu.kernels.threads import atomic_add, divide, wide
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import (
    arange,
    bits_of,
    convert,
    first_lane,
    interleave,
    lowest_bit,
    splat,
    total,
    view,
    where,
)
from gmm_mpi.rules.vector import Lanes, Mask
from gmm_mpi.rules.wells import Components, dot


@inline
def _in_site_order(quad: Quad, zero: Lanes, one: Lanes) -> Lanes:
    """From the values of each colour."""
    return interleave(one, zero) if is_second(quad, 0) else interleave(zero, one)


@inline
def _chosen(bits: int, lanes: Lanes) -> Mask:
    return splat(bits, lanes) >> lanes & 1 != 0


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


def place_bonds(thread: int, m: Machine, graphs: Graph, place: int, weighs: bool) -> None:
    """Each run then begins as a cluster of its own."""
    grid, wells = m.grid, m.wells
    chain, quad = own_quad(grid, thread)
    if m.clock.step[chain] == IDLE:
        return
    phi, graph = fields_of(m, chain)[0].phi, graph_of(grid, graphs, chain)
    stream, site, byte = stream_of(m, chain, place), 2 * quad.at, quad.number
    normal = drawn_mirror(wells, stream, splat(0, phi)).normal
    bits = 0
    for axis in range(grid.dim):
        low, high = blocks_at(quad, stream, axis)
        zero = _bonded(m, quad, phi, normal, 0, axis, low)
        bits = bits_of(_in_site_order(quad, zero, _bonded(m, quad, phi, normal, 1, axis, high)))
        graph.bonds[axis * graph.plane + byte] = bits
    graph.starts[byte] = ~bits | (quad.column == 0 or site % WORD == 0)
    lanes = arange(SITES, np.uint32)
    store(graph.label, site, lanes + site)
    if m.has_h:
        store(graph.energy, site, splat(0, convert(lanes, graph.energy)))
    elif weighs and m.clock.row[chain] != UNMEASURED:
        store(graph.weight, site, splat(0, lanes))


@inline
def _add_runs(
    graph: Graph, quad: Quad, sums: Pointer, zero: Lanes, one: Lanes, held: tuple
) -> tuple:
    """Add each colour's values at their roots, but for the one root whose sum is `held` back.

    That is the earliest so far, which tends to be the largest cluster's: all threads want it.
    """
    values = _in_site_order(quad, where(quad.inside, zero, 0), where(quad.inside, one, 0))
    runs, (earliest, kept) = runs_in(graph, quad), held
    while runs:
        later, start = runs & runs - 1, run_start(graph, 2 * quad.at + lowest_bit(runs))
        own = _chosen((later & -later) - (runs & -runs), arange(SITES, np.int32))
        found, amount = root(graph.label, start), wide(total(where(own, values, 0)))
        graph.label[start] = found  # a short cut for `flip_clusters`
        if found == earliest:
            kept += amount
        else:
            if found < earliest:
                earliest, kept, found, amount = found, amount, earliest, kept
            if amount:
                atomic_add(sums, found, amount)
        runs = later
    return earliest, kept


@inline
def _energies(m: Machine, chain: int, normal: Components, at: int) -> Lanes:
    (field, couplings), span = fields_of(m, chain), m.grid.span
    phi, h = load_all(m.wells, field.phi, span, at), load_all(m.wells, couplings.h, span, at)
    return energies(dot(phi, normal), dot(h, normal), m.numbers.energy_unit[chain])


def sum_energies(thread: int, m: Machine, graphs: Graph, place: int) -> None:
    """A patch's part of each cluster's Σhφ."""
    grid = m.grid
    chain, rows, column = own_patch(grid, thread)
    if m.clock.step[chain] == IDLE or not m.numbers.energy_unit[chain]:
        return
    graph, held = graph_of(grid, graphs, chain), (2 * grid.span, 0)
    normal = drawn_mirror(m.wells, stream_of(m, chain, place), splat(0, m.h)).normal
    for row in rows:
        quad = quad_at(grid, row, column)
        zero = _energies(m, chain, normal, quad.at)
        one = _energies(m, chain, normal, grid.span + quad.at)
        held = _add_runs(graph, quad, graph.energy, zero, one, held)
    atomic_add(graph.energy, held[0], held[1])


def sum_weights(thread: int, m: Machine, graphs: Graph) -> None:
    """A patch's part of each cluster's Σz."""
    grid = m.grid
    chain, rows, column = own_patch(grid, thread)
    if m.clock.row[chain] == UNMEASURED:
        return
    z, graph, held = fields_of(m, chain)[0].z, graph_of(grid, graphs, chain), (2 * grid.span, 0)
    for row in rows:
        quad = quad_at(grid, row, column)
        zero = convert(load(z, quad.at), graph.weight)
        one = convert(load(z, grid.span + quad.at), graph.weight)
        held = _add_runs(graph, quad, graph.weight, zero, one, held)
    atomic_add(graph.weight, held[0], held[1])


def flip_clusters(thread: int, m: Machine, graphs: Graph, place: int) -> None:
    """Each run draws its root's flip for itself, which spares a pass over the labels."""
    grid = m.grid
    chain, quad = own_quad(grid, thread)
    if m.clock.step[chain] == IDLE:
        return
    field, graph = fields_of(m, chain)[0], graph_of(grid, graphs, chain)
    stream, like = stream_of(m, chain, place), splat(0, field.phi)
    unit = m.numbers.energy_unit[chain] if m.has_h else 0.0
    runs, flips, padding = runs_in(graph, quad), 0, SITES * grid.columns - 2 * grid.pairs
    while runs:
        lane = lowest_bit(runs)
        site = first = root(graph.label, run_start(graph, 2 * quad.at + lane))
        if padding:
            first -= padding * divide(site, SITES * grid.columns)[0]
        flipped = draw_flips(stream, arange(1, np.int64) + first, graph.energy, site, unit, like)
        flips = flips & ~(-1 << lane) | wide(first_lane(flipped)) << lane
        runs &= runs - 1
    mirror = drawn_mirror(m.wells, stream, like)
    for colour in range(2):
        chosen = _chosen(flips, 2 * arange(PAIRS, np.int32) + is_second(quad, colour))
        flip(m.wells, mirror, field, grid.span, colour * grid.span + quad.at, chosen)
