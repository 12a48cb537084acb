"""The local updates."""

import numpy as np

from gmm_mpi.engine import wells as kinds
from gmm_mpi.engine.fields import Couplings, Field, diagonal_at
from gmm_mpi.engine.memory import load, shifted, store
from gmm_mpi.engine.moves import (
    DRAWS_PHI,
    MOVES_Z,
    PURPOSES,
    Move,
    gaussian_of,
    moved,
    redraw,
    strength_of,
)
from gmm_mpi.engine.wells import WELL_ROOM, Evidence, componentwise, load_all
from gmm_mpi.gpu.kernels.grid import (
    PAIRS,
    Grid,
    Quad,
    blocks_at,
    own_draws,
    own_quad,
    sum_neighbours,
)
from gmm_mpi.gpu.kernels.machine import IDLE, UNMEASURED, Machine, fields_of, stream_of, wells_of
from gmm_mpi.gpu.kernels.threads import local
from gmm_mpi.model.wells import MAX_WELLS
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.lanes import arange, convert, interleave, view
from gmm_mpi.rules.random import Stream, normal_pair
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.rules.wells import Dice

_ROOM = MAX_WELLS * WELL_ROOM * PAIRS


@componentwise
def _pulls(a: int, grid: Grid, quad: Quad, field: Field, c: Couplings, colour: int) -> Lanes:
    """s: the sum of the neighbours, plus h."""
    s = sum_neighbours(grid, quad, shifted(field.phi, (2 * a + 1 - colour) * grid.span), colour)
    return s + load(c.h, (2 * a + colour) * grid.span + quad.at) if c.has_h else s


@componentwise
def _words(a: int, grid: Grid, quad: Quad, stream: Stream, colour: int) -> Lanes:
    return own_draws(grid, quad, view(blocks_at(quad, stream, colour + a * PURPOSES)[0], np.uint32))


@componentwise
def _normals(a: int, grid: Grid, quad: Quad, stream: Stream, colour: int, like: Lanes) -> Lanes:
    even, odd = normal_pair(blocks_at(quad, stream, colour + a * PURPOSES)[1], like)
    return own_draws(grid, quad, interleave(even, odd))


def sweep(thread: int, m: Machine, move: Move, place: int, colour: int, adds: bool) -> None:
    """One colour of a quad. Unless it `adds`, it is the step's first to count changes."""
    grid, span = m.grid, m.grid.span
    chain, quad = own_quad(grid, thread)
    if m.clock.step[chain] == IDLE:
        return
    field, couplings = fields_of(m, chain)
    wells, stream = wells_of(m.wells, chain, local(_ROOM, np.float32)), stream_of(m, chain, place)
    at = colour * span + quad.at
    diagonal = diagonal_at(couplings, grid.dim, at)
    pulls = _pulls(wells, grid, quad, field, couplings, colour)
    words = _words(wells, grid, quad, stream, colour)
    normals = _normals(wells, grid, quad, stream, colour, diagonal)
    if MOVES_Z[move.kind]:
        given_phi = not DRAWS_PHI[move.kind]
        x = load_all(wells, field.phi, span, at) if given_phi else pulls
        evidence = Evidence(given_phi, x, strength_of(couplings, diagonal, given_phi))
        dice = Dice(words, stream, colour, arange(PAIRS, np.uint64) + quad.first, quad.inside)
        kinds.prepare(wells, diagonal)
        changes = redraw(wells, field, span, at, evidence, dice)
        if m.clock.row[chain] != UNMEASURED:
            m.changes[thread] = changes + m.changes[thread] if adds else changes
    gaussian = gaussian_of(couplings, diagonal, kinds.sharpness(wells, field, at))
    sin, cos = rules.rotation(gaussian.width, move.angle, move.length)
    for a in range(kinds.components(wells)):
        own = 2 * a * span + at
        mean = rules.mean(gaussian, pulls[a], convert(load(field.z, own), diagonal))
        site = rules.Site(load(field.phi, own), mean, gaussian.width, normals[a], sin, cos)
        store(field.phi, own, moved(move.kind, site))
