"""The local updates, applied to the sites of one colour."""

from functools import reduce
from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels import wells as kinds
from gmm_mpi.cpu.kernels.bits import first_lanes
from gmm_mpi.cpu.kernels.draws import draw, fill_normals
from gmm_mpi.cpu.kernels.layout import ROOM, Couplings, Field, Layout, Scratch, neighbour_sum
from gmm_mpi.cpu.kernels.memory import Pointer, kernel, load, prefetch, shifted, store
from gmm_mpi.cpu.kernels.wells import Evidence, Wells, componentwise, load_all
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.jit import Function, inline
from gmm_mpi.rules.lanes import LANES, arange, mask_of, splat, where
from gmm_mpi.rules.random import Stream
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.rules.wells import Dice
from gmm_mpi.updates import UPDATES

# By an update's place in the table:
_, _MOVES_Z, _DRAWS_PHI, _TURNS, IS_LOCAL = zip(*UPDATES.values(), strict=True)


def _branch(others: Function, entry: tuple[int, str]) -> Function:
    """Puts one rule before the `others`. An entry without its rule fails here, on import."""
    place, rule = entry[0], getattr(rules, entry[1])
    return inline(lambda kind, site: rule(site) if kind == place else others(kind, site))


_LOCAL = [entry for entry in enumerate(UPDATES) if IS_LOCAL[entry[0]]]
_apply = reduce(_branch, reversed(_LOCAL), inline(lambda kind, site: site.phi))
_PURPOSES = 8  # from one component's random numbers to the next's


class Move(NamedTuple):
    kind: int
    angle: float
    length: float


@componentwise
def _sources(
    a: int,
    layout: Layout,
    couplings: Couplings,
    phi: Pointer,
    colour: int,
    at: int,
    offset: int,
    parity: int,
) -> Lanes:
    """s: the sum of the neighbours, plus h."""
    s = neighbour_sum(layout, shifted(phi, (2 * a + 1 - colour) * layout.span), at, offset, parity)
    return s + load(couplings.h, (2 * a + colour) * layout.span + at) if couplings.has_h else s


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
    """Update one colour on the tiles from `begin` to `end`; return how many wells changed."""
    tiles, span, kind, own = layout.tiles, layout.span, move.kind, colour * layout.span
    inverse_sigma2, well, n = couplings.inverse_sigma2, couplings.well, kinds.components(wells)
    diagonal = splat(2 * layout.dim, field.phi)
    gaussian = rules.gaussian(diagonal, inverse_sigma2, well)
    kinds.prepare(wells, diagonal)
    sin = cos = splat(0, diagonal)
    moves_z, draws_phi, turns = _MOVES_Z[kind], _DRAWS_PHI[kind], _TURNS[kind]
    if turns:
        sin, cos = rules.rotation(gaussian.width, move.angle, move.length)
    changes = 0
    for tile in range(begin, end):
        start, length, first = tiles.at[tile], tiles.length[tile], tiles.first[tile]
        parity, skip = colour ^ tiles.parity[tile], first & 1
        for a in range(n if moves_z or draws_phi else 0):
            low = shifted(scratch.low, a * ROOM)
            draw(stream, colour + a * _PURPOSES, first, length, low, scratch.high)
            if draws_phi:
                fill_normals(scratch.high, length + skip, shifted(scratch.normals, a * ROOM))
        for offset in range(0, length, LANES):
            at, inside = own + start + offset, first_lanes(length - offset)
            s = _sources(wells, layout, couplings, field.phi, colour, at - own, offset, parity)
            if couplings.has_diagonal:
                diagonal = load(couplings.diagonal, at)
                gaussian = rules.gaussian(diagonal, inverse_sigma2, well)
                kinds.prepare(wells, diagonal)
            phi, z = load_all(wells, field.phi, span, at), kinds.well_at(wells, field, span, at)
            # The next tile then arrives from memory while its random numbers are made.
            for a in range(n):
                ahead = 2 * a * span + at + length
                prefetch(field.phi, ahead + span - 2 * own + layout.stride[0])
                prefetch(field.phi, ahead)
                prefetch(field.z, ahead)
            if moves_z:
                evidence = Evidence(False, s, gaussian.pull)
                if not draws_phi:
                    evidence = Evidence(True, phi, splat(well, diagonal))
                words = load_all(wells, scratch.low, ROOM // 2, offset + skip)
                pairs = arange(LANES, np.uint64) + (first + offset)
                dice = Dice(words, stream, colour, pairs, mask_of(inside))
                old, z = z, kinds.drawn_well(wells, evidence, dice)
                changes += kinds.set_well(wells, field, span, at, old, z, inside)
            if kinds.has_widths(wells):
                sharp = kinds.sharpness(wells, field, at)
                gaussian = rules.gaussian(diagonal, inverse_sigma2 * sharp, well * sharp)
            if turns and move.length != 0 and (couplings.has_diagonal or kinds.has_widths(wells)):
                sin, cos = rules.rotation(gaussian.width, move.angle, move.length)
            for a in range(len(s)):
                if a < n:
                    mean = rules.mean(gaussian, s[a], z.centre[a])
                    normal = load(scratch.normals, a * ROOM + offset + skip)
                    new = _apply(kind, rules.Site(phi[a], mean, gaussian.width, normal, sin, cos))
                    store(field.phi, 2 * a * span + at, where(mask_of(inside), new, phi[a]))
    return changes
