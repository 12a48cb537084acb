"""Sums over the lattice: each patch makes its own, and they are added in a fixed order."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.engine.fields import Field, component_of
from gmm_mpi.engine.memory import Pointer, load, prefetch, shifted
from gmm_mpi.engine.probes import action_terms, linear_terms, twist_terms
from gmm_mpi.engine.sums import (
    MODES,
    ROW,
    Z_FLIPS,
    add_mode,
    add_sums,
    finish_sums,
    hashed,
    pair_at,
    start_sums,
)
from gmm_mpi.engine.wells import components
from gmm_mpi.gpu.kernels.cluster_sums import weights_at
from gmm_mpi.gpu.kernels.grid import (
    PAIRS,
    Grid,
    Quad,
    both_beside,
    is_second,
    own_patch,
    quad_in,
    sum_neighbours,
)
from gmm_mpi.gpu.kernels.labels import Graph, graph_of
from gmm_mpi.gpu.kernels.machine import UNMEASURED, Machine, fields_of
from gmm_mpi.gpu.kernels.threads import Divisor, Whole, atomic_add, divide, local, short
from gmm_mpi.measurements import FIRST_WALL, TWIST
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import arange, convert, splat, total, where
from gmm_mpi.rules.vector import Lanes

FAN = 64  # sums that one thread adds
_ROOM = ROW + FIRST_WALL


class Asked(NamedTuple):
    """A patch's row has the standard columns, and then any extra sums that come before walls."""

    columns: int
    width: int
    weighs: bool
    has_action: bool
    has_linear: bool
    twist_axis: int  # or −1


class Waves(NamedTuple):
    """The lowest mode of each axis: at each site, and on the last axis amid each pair."""

    cos: Pointer  # [axis, `length`]
    sin: Pointer
    length: Whole
    half_cos: float  # of the phase from a pair's middle to its second site
    half_sin: float
    grains: float


class Sheet(NamedTuple):
    """Rows of sums: [chain, row of the record, component, column, part].

    Threads have parts in turn, and so write side by side.
    """

    values: Pointer
    rows: Whole  # 0 if it serves all rows in turn
    parts: Whole
    width: Whole


@inline
def row_in(sheet: Sheet, n: int, chain: int, row: int, a: int, part: int) -> Pointer:
    measurement = chain * sheet.rows + row if sheet.rows else chain
    return shifted(sheet.values, (measurement * n + a) * sheet.width * sheet.parts + part)


@inline
def _in_double(quad: Quad, values: Lanes) -> Lanes:
    return convert(where(quad.inside, values, 0), np.float64)


@inline
def _both_and_excess(quad: Quad, zero: Lanes, one: Lanes) -> tuple[Lanes, Lanes]:
    """From each colour: the pairs' sums, and their second sites' excess over their first."""
    sign = 1 - 2 * is_second(quad, 0)
    return _in_double(quad, zero + one), _in_double(quad, (one - zero) * sign)


@inline
def _turned(waves: Waves, at: int, amount: float) -> complex:
    """A complex product would branch on infinities."""
    return complex(amount * waves.cos[at], amount * waves.sin[at])


@inline
def _last_mode(waves: Waves, at: int, both: Lanes, excess: Lanes) -> complex:
    cos, sin = load(waves.cos, at), load(waves.sin, at)
    even, odd = both * waves.half_cos, excess * waves.half_sin
    return complex(total(even * cos - odd * sin), total(even * sin + odd * cos))


@inline
def _add_extras(m: Machine, asked: Asked, chain: int, a: int, quad: Quad, row: Pointer) -> None:
    grid, span, (field, couplings) = m.grid, m.grid.span, fields_of(m, chain)
    field, couplings = component_of(field, couplings, span, a)
    if asked.has_action:
        near = sum_neighbours(grid, quad, shifted(field.phi, span), 0)
        terms = action_terms(couplings, m.wells, field, grid.dim, span, quad.at, near)
        row[0] += total(_in_double(quad, terms))
    if asked.has_linear:
        for site in (quad.at, span + quad.at):
            h_phi, h_z = linear_terms(couplings, field, site)
            row[1] += total(_in_double(quad, h_phi))
            row[2] += total(_in_double(quad, h_z))
    if asked.twist_axis >= 0 and a == 0:
        xs = both_beside(grid, quad, shifted(field.phi, span), 0, asked.twist_axis)
        ys = both_beside(grid, quad, shifted(field.phi, 3 * span), 0, asked.twist_axis)
        x, y = load(field.phi, quad.at), load(field.phi, 2 * span + quad.at)
        along, around = twist_terms(x, y, xs, ys)
        row[TWIST] += total(_in_double(quad, along))
        row[TWIST + 1] += total(_in_double(quad, around))


@inline
def _add_weights(grid: Grid, graph: Graph, quad: Quad, row: Pointer) -> None:
    squares = convert(weights_at(grid, graph, quad), np.float64)
    squares *= squares
    row[MODES + 4 * grid.dim] += total(squares)
    row[MODES + 4 * grid.dim + 1] += total(squares * squares)


@inline
def _prefetch_next(
    grid: Grid, asked: Asked, quad: Quad, field: Field, graph: Graph, changes: Pointer
) -> None:
    """The sums take so many registers that too few threads are at hand to fill the waits."""
    row, last = PAIRS * grid.columns.number, grid.span - PAIRS
    at = short(min(quad.at + row * grid.apart.number, last))
    for place in (at, grid.span + short(min(at + row, last))):
        prefetch(field.phi, place)
        prefetch(field.z, place)
    prefetch(changes, at // PAIRS)
    if asked.weighs:
        prefetch(graph.label, 2 * at)


def measure(
    thread: int, m: Machine, asked: Asked, waves: Waves, graphs: Graph, a: int, sheet: Sheet
) -> None:
    """One component of a patch."""
    grid, wells, span, last = m.grid, m.wells, m.grid.span, m.grid.dim - 1
    chain, patch = own_patch(grid, thread)
    if m.clock.row[chain] == UNMEASURED:
        return
    field, couplings = fields_of(m, chain)
    field, couplings = component_of(field, couplings, span, a)
    row, running = local(_ROOM, np.float64), start_sums(splat(0, field.phi))
    for place in range(_ROOM):
        row[place] = 0
    phi_both = phi_excess = z_both = z_excess = splat(0, row)
    graph = graph_of(grid, graphs, chain)
    changes = shifted(m.changes, chain * grid.rows.number * grid.columns.number)
    for turn in range(patch.depth):
        quad = quad_in(grid, patch, turn)
        _prefetch_next(grid, asked, quad, field, graph, changes)
        near_phi = sum_neighbours(grid, quad, shifted(field.phi, span), 0)
        near = near_phi, sum_neighbours(grid, quad, shifted(field.z, span), 0)
        p = pair_at(couplings, wells, field, grid.dim, span, quad.at, near, waves.grains)
        running = add_sums(wells, running, p, quad.inside)
        phi, phi_more = _both_and_excess(quad, p.phi0, p.phi1)
        z, z_more = _both_and_excess(quad, p.z0, p.z1)
        phi_both, phi_excess = phi_both + phi, phi_excess + phi_more
        z_both, z_excess = z_both + z, z_excess + z_more
        for axis in range(last):
            at = axis * waves.length + quad.x[axis]
            add_mode(row, axis, _turned(waves, at, total(phi)), _turned(waves, at, total(z)))
        row[Z_FLIPS] += changes[quad.number] * (a == 0)
        if asked.weighs:
            _add_weights(grid, graph, quad, row)
        _add_extras(m, asked, chain, a, quad, shifted(row, asked.columns))
    at = last * waves.length + PAIRS * patch.column
    finish_sums(wells, running, grid.dim, 0.0 if patch.number else m.numbers.trace[chain], row)
    phi_mode = _last_mode(waves, at, phi_both, phi_excess)
    add_mode(row, last, phi_mode, _last_mode(waves, at, z_both, z_excess))
    result = row_in(sheet, components(wells), chain, 0, a, patch.number)
    for place in range(_ROOM):  # a constant, or the row would not stay in registers
        if place < asked.width:
            result[place * sheet.parts] = row[place]


def fold(
    thread: int, rows: Pointer, counts: tuple[Divisor, ...], source: Sheet, target: Sheet
) -> None:
    """One column of up to FAN parts. `counts` has the target's parts, columns and components."""
    rest, part = divide(thread, counts[0])
    rest, column = divide(rest, counts[1])
    chain, a = divide(rest, counts[2])
    if rows[chain] == UNMEASURED:
        return
    n, result = counts[2].number, 0.0
    values = row_in(source, n, chain, 0, a, column * source.parts + part)
    for nth in range(divide(source.parts - 1 - part, counts[0])[0] + 1):
        result += values[nth * target.parts]
    row_in(target, n, chain, rows[chain], a, part)[column * target.parts] = result


def fingerprint(
    thread: int, grid: Grid, values: Pointer, signs: Pointer, key: int, result: Pointer
) -> None:
    patch, hashes = own_patch(grid, thread)[1], splat(0, result)
    for turn in range(patch.depth):
        quad = quad_in(grid, patch, turn)
        for colour in range(2):
            at, pairs = colour * grid.span + quad.at, arange(PAIRS, np.uint64) + quad.first
            own = hashed(load(values, at), load(signs, at), pairs, colour, key)
            hashes += where(quad.inside, own, 0)
    atomic_add(result, 0, total(hashes))
