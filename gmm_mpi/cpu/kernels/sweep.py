"""The local updates, applied to the sites of one colour."""

from functools import reduce
from typing import NamedTuple

from gmm_mpi.cpu.kernels.bits import first_lanes, popcount
from gmm_mpi.cpu.kernels.draws import draw, fill_normals
from gmm_mpi.cpu.kernels.layout import Couplings, Field, Layout, Scratch, neighbour_sum
from gmm_mpi.cpu.kernels.memory import kernel, load, prefetch, shifted, store
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.jit import Function, inline
from gmm_mpi.rules.lanes import LANES, bits_of, mask_of, splat, where
from gmm_mpi.rules.random import Stream
from gmm_mpi.updates import UPDATES

# By an update's place in the table:
_, _MOVES_Z, _DRAWS_PHI, _TURNS, IS_LOCAL = zip(*UPDATES.values(), strict=True)


def _branch(others: Function, entry: tuple[int, str]) -> Function:
    """Puts one rule before the `others`. An entry without its rule fails here, on import."""
    place, rule = entry[0], getattr(rules, entry[1])
    return inline(lambda kind, site: rule(site) if kind == place else others(kind, site))


_LOCAL = [entry for entry in enumerate(UPDATES) if IS_LOCAL[entry[0]]]
_apply = reduce(_branch, reversed(_LOCAL), inline(lambda kind, site: (site.phi, site.up)))


class Move(NamedTuple):
    kind: int
    angle: float
    length: float


@kernel
def update_tiles(
    layout: Layout,
    couplings: Couplings,
    field: Field,
    scratch: Scratch,
    move: Move,
    stream: Stream,
    colour: int,
    begin: int,
    end: int,
) -> int:
    """Update one colour on the tiles from `begin` to `end`; return how many z changed."""
    tiles, kind, own = layout.tiles, move.kind, colour * layout.span
    phi, z = shifted(field.phi, own), shifted(field.z, own)
    other = shifted(field.phi, layout.span - own)
    inverse_sigma2, well = couplings.inverse_sigma2, couplings.well
    gaussian = rules.gaussian(splat(2 * layout.dim, phi), inverse_sigma2, well)
    sin = cos = splat(0, phi)
    moves_z, draws_phi, turns = _MOVES_Z[kind], _DRAWS_PHI[kind], _TURNS[kind]
    if turns:
        sin, cos = rules.rotation(gaussian.width, move.angle, move.length)
    changes = 0
    for tile in range(begin, end):
        start, length, skip = tiles.at[tile], tiles.length[tile], tiles.first[tile] & 1
        parity = colour ^ tiles.parity[tile]
        if moves_z or draws_phi:
            draw(stream, colour, tiles.first[tile], length, scratch.low, scratch.high)
        if draws_phi:
            fill_normals(scratch.high, length + skip, scratch.normals)
        for offset in range(0, length, LANES):
            at = start + offset
            s = neighbour_sum(layout, other, at, offset, parity)
            if couplings.has_h:
                s += load(couplings.h, own + at)
            if couplings.has_diagonal:
                diagonal = load(couplings.diagonal, own + at)
                gaussian = rules.gaussian(diagonal, inverse_sigma2, well)
                if turns and move.length != 0:
                    sin, cos = rules.rotation(gaussian.width, move.angle, move.length)
            old_phi, old_z = load(phi, at), load(z, at)
            # The next tile then arrives from memory while its random numbers are made.
            prefetch(other, at + length + layout.stride[0])
            prefetch(phi, at + length)
            prefetch(z, at + length)
            word, normal = load(scratch.low, offset + skip), load(scratch.normals, offset + skip)
            site = rules.Site(old_phi, old_z > 0, s, gaussian, well, word, normal, sin, cos)
            new_phi, up = _apply(kind, site)

            inside = first_lanes(length - offset)
            changed = bits_of(up ^ (old_z > 0)) & inside
            changes += popcount(changed)
            store(phi, at, where(mask_of(inside), new_phi, old_phi))
            store(z, at, where(mask_of(changed), -old_z, old_z))
    return changes
