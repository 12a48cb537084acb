"""The local updates, applied to the sites of one colour."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import within
from gmm_mpi.cpu.kernels.draws import draw, fill_normals
from gmm_mpi.cpu.kernels.layout import ROOM, Layout, Scratch, sum_neighbours
from gmm_mpi.cpu.kernels.memory import align_stack, kernel
from gmm_mpi.engine import wells as kinds
from gmm_mpi.engine.fields import Couplings, Field
from gmm_mpi.engine.memory import load, prefetch, shifted, store
from gmm_mpi.engine.moves import (
    DRAWS_PHI,
    MOVES_Z,
    PURPOSES,
    TURNS,
    Move,
    gaussian_of,
    moved,
    redraw,
    strength_of,
)
from gmm_mpi.engine.wells import Evidence, Wells, load_all
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, arange, convert, splat
from gmm_mpi.rules.random import Stream
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.rules.wells import Dice


class Stretch(NamedTuple):
    """A tile's sites of one colour."""

    colour: int
    at: int
    length: int
    first: int  # its number among the global lattice's pairs


@inline
def _draw_wells(
    layout: Layout,
    couplings: Couplings,
    wells: Wells,
    field: Field,
    scratch: Scratch,
    given_phi: bool,
    stream: Stream,
    sites: Stretch,
) -> float:
    """Return how many changed."""
    span, diagonal, changes = layout.span, splat(2 * layout.dim, field.phi), 0
    to_other = (1 - 2 * sites.colour) * span + layout.stride[0]
    strength = strength_of(couplings, diagonal, given_phi)
    x, apart = (shifted(field.phi, sites.at), span) if given_phi else (scratch.near, ROOM // 2)
    for offset in range(0, sites.length, LANES):
        at = sites.at + offset
        # What the next tile needs arrives from memory during this long loop.
        prefetch(field.phi, at + sites.length + to_other)
        prefetch(field.z, at + sites.length)
        if couplings.has_diagonal and not given_phi:
            diagonal = load(couplings.diagonal, at)
            strength = strength_of(couplings, diagonal, False)
            kinds.prepare(wells, diagonal)
        evidence = Evidence(given_phi, load_all(wells, x, apart, offset), strength)
        words = load_all(wells, scratch.low, ROOM // 2, offset + (sites.first & 1))
        pairs = arange(LANES, np.uint64) + (sites.first + offset)
        dice = Dice(words, stream, sites.colour, pairs, within(sites.length - offset))
        changes += redraw(wells, field, span, at, evidence, dice)
    return changes


@inline
def _move_phi(
    layout: Layout,
    couplings: Couplings,
    wells: Wells,
    field: Field,
    scratch: Scratch,
    move: Move,
    bulk: tuple[rules.Gaussian, Lanes, Lanes],
    sites: Stretch,
    component: int,
) -> None:
    (gaussian, sin, cos), diagonal = bulk, splat(2 * layout.dim, field.phi)
    is_uneven = couplings.has_diagonal or kinds.has_widths(wells)
    turns = TURNS[move.kind] and move.length != 0
    plane = 2 * component * layout.span
    phi, z = shifted(field.phi, plane), shifted(field.z, plane)
    near = shifted(scratch.near, component * ROOM)
    normals = shifted(scratch.normals, component * ROOM + (sites.first & 1))
    beyond = load(phi, sites.at + sites.length)
    for offset in range(0, sites.length, LANES):
        at = sites.at + offset
        prefetch(phi, at + sites.length)
        if is_uneven:
            if couplings.has_diagonal:
                diagonal = load(couplings.diagonal, at)
            gaussian = gaussian_of(couplings, diagonal, kinds.sharpness(wells, field, at))
            if turns:
                sin, cos = rules.rotation(gaussian.width, move.angle, move.length)
        mean = rules.mean(gaussian, load(near, offset), convert(load(z, at), phi))
        site = rules.Site(load(phi, at), mean, gaussian.width, load(normals, offset), sin, cos)
        store(phi, at, moved(move.kind, site))
    store(phi, sites.at + sites.length, beyond)


@kernel
def update_tiles(
    layout: Layout,
    couplings: Couplings,
    wells: Wells,
    field: Field,
    scratch: Scratch,
    move: Move,
    stream: Stream,
    colour: int,
    begin: int,
    end: int,
) -> float:
    """Update one colour on the tiles from `begin` to `end`; return how many wells changed.

    A tile takes several short loops, since the processor overlaps their turns better.
    """
    align_stack()
    tiles, span, n = layout.tiles, layout.span, kinds.components(wells)
    moves_z, draws_phi, changes = MOVES_Z[move.kind], DRAWS_PHI[move.kind], 0
    diagonal = sin = cos = splat(2 * layout.dim, field.phi)
    gaussian = gaussian_of(couplings, diagonal, splat(1, diagonal))
    kinds.prepare(wells, diagonal)
    if TURNS[move.kind]:
        sin, cos = rules.rotation(gaussian.width, move.angle, move.length)
    for tile in range(begin, end):
        at, length, first = colour * span + tiles.at[tile], tiles.length[tile], tiles.first[tile]
        sites = Stretch(colour, at, length, first)
        for a in range(n):
            low, near = shifted(scratch.low, a * ROOM), shifted(scratch.near, a * ROOM)
            if moves_z or draws_phi:
                draw(stream, colour + a * PURPOSES, first, length, low, scratch.high)
            if draws_phi:
                fill_normals(scratch.high, length + (first & 1), shifted(scratch.normals, a * ROOM))
            sum_neighbours(
                layout, shifted(field.phi, (2 * a + 1 - colour) * span), tile, colour, near
            )
            for offset in range(0, length * couplings.has_h, LANES):
                store(
                    near, offset, load(near, offset) + load(couplings.h, 2 * a * span + at + offset)
                )
        if moves_z:
            changes += _draw_wells(
                layout, couplings, wells, field, scratch, not draws_phi, stream, sites
            )
        for a in range(n):
            _move_phi(
                layout, couplings, wells, field, scratch, move, (gaussian, sin, cos), sites, a
            )
    return changes
