"""Sums over the lattice: each patch makes its own, and they are added in a fixed order."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.engine.fields import Field, component_of
from gmm_mpi.engine.memory import Pointer, load, shifted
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
from gmm_mpi.gpu.kernels.grid import (
    PAIRS,
    SITES,
    Grid,
    Quad,
    both_beside,
    is_second,
    own_patch,
    quad_at,
    sum_neighbours,
)
from gmm_mpi.gpu.kernels.machine import UNMEASURED, Machine, fields_of
from gmm_mpi.gpu.kernels.threads import Whole, atomic_add, divide, local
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
    """Rows of sums: [chain, row of the record, component, part, column]."""

    values: Pointer
    rows: Whole  # 0 if it serves all rows in turn
    parts: Whole
    width: Whole


@inline
def row_in(sheet: Sheet, n: int, chain: int, row: int, a: int, part: int) -> Pointer:
    measurement = chain * sheet.rows + row if sheet.rows else chain
    return shifted(sheet.values, ((measurement * n + a) * sheet.parts + part) * sheet.width)


@inline
def _in_double(quad: Quad, values: Lanes) -> Lanes:
    return convert(where(quad.inside, values, 0), np.float64)


@inline
def _both_and_excess(grid: Grid, quad: Quad, values: Pointer) -> tuple[Lanes, Lanes]:
    """The pairs' sums, and their second sites' excess over their first."""
    zero = convert(load(values, quad.at), np.float32)
    one = convert(load(values, grid.span + quad.at), np.float32)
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
def _add_modes(
    grid: Grid, waves: Waves, field: Field, rows: range, column: int, row: Pointer
) -> None:
    last = grid.dim - 1
    phi_both = phi_excess = z_both = z_excess = splat(0, row)
    for number in rows:
        quad = quad_at(grid, number, column)
        phi, phi_more = _both_and_excess(grid, quad, field.phi)
        z, z_more = _both_and_excess(grid, quad, field.z)
        phi_both, phi_excess = phi_both + phi, phi_excess + phi_more
        z_both, z_excess = z_both + z, z_excess + z_more
        for axis in range(last):
            at = axis * waves.length + quad.x[axis]
            add_mode(row, axis, _turned(waves, at, total(phi)), _turned(waves, at, total(z)))
    at = last * waves.length + PAIRS * column
    phi_mode = _last_mode(waves, at, phi_both, phi_excess)
    add_mode(row, last, phi_mode, _last_mode(waves, at, z_both, z_excess))


@inline
def _add_counts(m: Machine, asked: Asked, weight: Pointer, quad: int, row: Pointer) -> None:
    """What the updates have left at a quad, which is counted through all chains."""
    if asked.weighs:
        for at in (SITES * quad, SITES * quad + PAIRS):
            w = convert(load(weight, at), row)
            row[MODES + 4 * m.grid.dim] += total(w * w)
            row[MODES + 4 * m.grid.dim + 1] += total(w * w * (w * w))
    row[Z_FLIPS] += m.changes[quad]
    m.changes[quad] = 0  # also for the other components


def measure(
    thread: int, m: Machine, asked: Asked, waves: Waves, weight: Pointer, a: int, sheet: Sheet
) -> None:
    """One component of a patch, in several passes: one would take too many registers."""
    grid, wells, span = m.grid, m.wells, m.grid.span
    chain, rows, column = own_patch(grid, thread)
    if m.clock.row[chain] == UNMEASURED:
        return
    field, couplings = fields_of(m, chain)
    field, couplings = component_of(field, couplings, span, a)
    row, running = local(_ROOM, np.float64), start_sums(splat(0, field.phi))
    for place in range(asked.width):
        row[place] = 0
    patch = thread - chain * grid.patches
    for number in rows:
        quad = quad_at(grid, number, column)
        near_phi = sum_neighbours(grid, quad, shifted(field.phi, span), 0)
        near = near_phi, sum_neighbours(grid, quad, shifted(field.z, span), 0)
        p = pair_at(couplings, wells, field, grid.dim, span, quad.at, near, waves.grains)
        running = add_sums(wells, running, p, quad.inside)
    finish_sums(wells, running, grid.dim, 0.0 if patch else m.numbers.trace[chain], row)
    _add_modes(grid, waves, field, rows, column, row)
    for number in rows:
        _add_counts(m, asked, weight, (chain * grid.rows + number) * grid.columns + column, row)
    for number in rows:
        _add_extras(m, asked, chain, a, quad_at(grid, number, column), shifted(row, asked.columns))
    result = row_in(sheet, components(wells), chain, 0, a, patch)
    for place in range(asked.width):
        result[place] = row[place]


def fold(thread: int, rows: Pointer, n: int, source: Sheet, target: Sheet) -> None:
    """One column of FAN parts."""
    rest, column = divide(thread, source.width)
    rest, part = divide(rest, target.parts)
    chain, a = divide(rest, n)
    if rows[chain] == UNMEASURED:
        return
    result = 0.0
    for own in range(FAN * part, min(FAN * part + FAN, source.parts)):
        result += row_in(source, n, chain, 0, a, own)[column]
    row_in(target, n, chain, rows[chain], a, part)[column] = result


def fingerprint(
    thread: int, grid: Grid, values: Pointer, signs: Pointer, key: int, result: Pointer
) -> None:
    _, rows, column = own_patch(grid, thread)
    hashes = splat(0, result)
    for row in rows:
        quad = quad_at(grid, row, column)
        for colour in range(2):
            at, pairs = colour * grid.span + quad.at, arange(PAIRS, np.uint64) + quad.first
            own = hashed(load(values, at), load(signs, at), pairs, colour, key)
            hashes += where(quad.inside, own, 0)
    atomic_add(result, 0, total(hashes))
