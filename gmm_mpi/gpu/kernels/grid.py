"""Which sites a thread has, and how it finds their neighbours and their random numbers.

A *row* is a line along the last axis. It is padded to whole *quads* of four pairs, which are one
vector of each colour. There are no ghosts. A thread has one quad, or for sums a *patch*: the quads
of one column in several rows. If rows are short those lie apart, so that neighbouring threads still
read neighbouring memory.
"""

from typing import NamedTuple

import numpy as np

from gmm_mpi.engine.memory import Narrow, Pointer, load
from gmm_mpi.gpu.kernels.threads import Divisor, Real, Whole, divide, short, slid, wide
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import arange, convert, halves, interleave, splat, where
from gmm_mpi.rules.random import Stream, block_of, counter_of
from gmm_mpi.rules.vector import Lanes, Mask

PAIRS = Narrow.count
SITES = 2 * PAIRS
_ONE = np.float32(1)


class Grid(NamedTuple):
    """One chain's lattice."""

    dim: int
    has_odd_rows: bool
    pairs: Whole  # of a row, without padding
    columns: Divisor  # its quads
    rows: Divisor
    span: Whole
    depth: Whole  # the rows of a patch
    apart: Divisor  # from one of them to the next
    lead: Whole  # from its first row to that of the patch below
    patches: Divisor
    last_seam: Real  # the factor on the link around the lattice: 1, −1 or 0
    # For three axes before the last:
    extent: tuple[Divisor, ...]
    stride: tuple[Whole, ...]
    seam: tuple[Real, ...]


class Quad(NamedTuple):
    number: int
    at: int  # its place in one colour of a field
    column: int
    x: tuple[int, int, int]  # the row's coordinates
    first: int  # the number of its first pair in the lattice without padding
    inside: Mask  # the lanes that hold sites


class Patch(NamedTuple):
    number: int
    first: int  # row
    depth: int
    column: int


@inline
def quad_at(grid: Grid, row: int, column: int) -> Quad:
    x, y, w = row, 0, 0
    if grid.dim > 3:
        x, w = divide(x, grid.extent[2])
    if grid.dim > 2:
        x, y = divide(x, grid.extent[1])
    number, before = short(row * grid.columns.number + column), PAIRS * column
    inside = arange(PAIRS, np.int32) < grid.pairs - before
    at, first = short(PAIRS * number), short(row * grid.pairs + before)
    return Quad(number, at, column, (x, y, w), first, inside)


@inline
def own_quad(grid: Grid, thread: int) -> tuple[int, Quad]:
    """With its chain."""
    rows, column = divide(thread, grid.columns)
    chain, row = divide(rows, grid.rows)
    return chain, quad_at(grid, row, column)


@inline
def own_patch(grid: Grid, thread: int) -> tuple[int, Patch]:
    """With its chain."""
    chain, number = divide(thread, grid.patches)
    band, column = divide(number, grid.columns)
    first = short(band * grid.lead)
    depth = min(divide(grid.rows.number - 1 - first, grid.apart)[0] + 1, grid.depth)
    return chain, Patch(number, first, depth, column)


@inline
def quad_in(grid: Grid, patch: Patch, turn: int) -> Quad:
    return quad_at(grid, short(patch.first + turn * grid.apart.number), patch.column)


@inline
def is_second(quad: Quad, colour: int) -> int:
    """1 if the site of this colour is its pair's second."""
    return (quad.x[0] + quad.x[1] + quad.x[2] + colour) & 1


@inline
def in_site_order(quad: Quad, zero: Lanes, one: Lanes) -> Lanes:
    """From the values of each colour."""
    return interleave(one, zero) if is_second(quad, 0) else interleave(zero, one)


@inline
def next_row(grid: Grid, quad: Quad, axis: int, sign: int) -> tuple[int, Real]:
    """The place of the quad one step backward or forward, and the factor on the links to it."""
    extent, step, seam = grid.extent[axis].number, sign * grid.stride[axis], grid.seam[axis]
    wraps = quad.x[axis] == (extent - 1) * (sign > 0)
    return short(quad.at + step - (step * extent & -wide(wraps))), seam if wraps else _ONE


@inline
def beside(grid: Grid, quad: Quad, other: Pointer, colour: int, axis: int, sign: int) -> Lanes:
    """The `other` colour's values one site backward or forward, times the link's sign."""
    if axis < grid.dim - 1:
        at, seam = next_row(grid, quad, axis, sign)
        return convert(load(other, at), np.float32) * seam
    # No branches, so that all of a thread's loads are under way at once.
    same, before = convert(load(other, quad.at), np.float32), short(PAIRS * quad.column)
    if sign < 0:
        wraps = before == 0
        edge = splat(other[short(quad.at - 1 + (grid.pairs & -wide(wraps)))], same)
        moved = slid(edge * (grid.last_seam if wraps else _ONE), same, 3)
    else:
        wraps = before + PAIRS >= grid.pairs
        edge = splat(other[short(quad.at + PAIRS - (before + PAIRS & -wide(wraps)))], same)
        edge *= grid.last_seam if wraps else _ONE
        moved = where(arange(PAIRS, np.int32) < grid.pairs - before - 1, slid(same, edge, 1), edge)
    return moved if is_second(quad, colour) == (sign > 0) else same


@inline
def both_beside(grid: Grid, quad: Quad, other: Pointer, colour: int, axis: int) -> tuple:
    return beside(grid, quad, other, colour, axis, -1), beside(grid, quad, other, colour, axis, 1)


@inline
def sum_neighbours(grid: Grid, quad: Quad, other: Pointer, colour: int) -> Lanes:
    """Σ_y ±φ_y, in the processor's order."""
    behind, ahead = both_beside(grid, quad, other, colour, grid.dim - 1)
    result = behind + ahead
    for axis in range(grid.dim - 1):
        behind, ahead = both_beside(grid, quad, other, colour, axis)
        result += behind + ahead
    return result


@inline
def blocks_at(quad: Quad, stream: Stream, purpose: int) -> tuple[Lanes, Lanes]:
    """The low and high halves of the blocks from the first pair's on. Two pairs share one."""
    blocks = arange(PAIRS, np.uint64) + (quad.first >> 1)
    return block_of(counter_of(stream, purpose, blocks, 0), stream.key)


@inline
def own_draws(grid: Grid, quad: Quad, values: Lanes) -> Lanes:
    """The quad's, among two values for each of those blocks. The compiler drops the rest."""
    low, high = halves(values)
    return slid(low, high, 1) if grid.has_odd_rows and quad.first & 1 else low
