"""The local updates, applied to the sites of one colour."""

from typing import NamedTuple

from gmm_mpi.kernels import rules
from gmm_mpi.kernels.bits import first_lanes, popcount
from gmm_mpi.kernels.jit import kernel, shifted
from gmm_mpi.kernels.layout import (
    Couplings,
    Field,
    Layout,
    Scratch,
    neighbour_sum,
    odd_lanes,
    vector_masks,
)
from gmm_mpi.kernels.random import Stream, draw, fill_normals
from gmm_mpi.kernels.simd import LANES, bits_of, load, mask_of, prefetch, splat, store, where

KINDS = ("heatbath", "hamiltonian", "reflect", "gibbs", "cluster")
HEATBATH, HAMILTONIAN, REFLECT, GIBBS, CLUSTER = range(len(KINDS))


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
    site = rules.gaussian(splat(2 * layout.dim, phi), couplings.inverse_sigma2, couplings.well)
    sin = cos = splat(0, phi)
    if kind == HAMILTONIAN:
        sin, cos = rules.rotation(site, move.angle, move.length)
    changes = 0
    for tile in range(begin, end):
        start, length, skip = tiles.at[tile], tiles.length[tile], tiles.first[tile] & 1
        parity = colour ^ tiles.parity[tile]
        if kind != REFLECT:
            draw(stream, colour, tiles.first[tile], length, scratch.low, scratch.high)
        if kind in (HEATBATH, HAMILTONIAN):
            fill_normals(scratch.high, length + skip, scratch.normals)
        for offset in range(0, length, LANES):
            at, masks = start + offset, vector_masks(layout, offset)
            s = neighbour_sum(layout, other, at, masks, odd_lanes(layout, masks, parity))
            if couplings.has_h:
                s += load(couplings.h, own + at)
            if couplings.has_diagonal:
                diagonal = load(couplings.diagonal, own + at)
                site = rules.gaussian(diagonal, couplings.inverse_sigma2, couplings.well)
            old_phi, old_z = load(phi, at), load(z, at)
            # The next tile then arrives from memory while its random numbers are made.
            prefetch(other, at + length + layout.stride[0])
            prefetch(phi, at + length)
            prefetch(z, at + length)
            word, normal = load(scratch.low, offset + skip), load(scratch.normals, offset + skip)

            new_phi, up = old_phi, old_z > 0
            if kind == HEATBATH:
                new_phi, up = rules.heatbath(site, s, word, normal)
            elif kind == HAMILTONIAN:
                if couplings.has_diagonal and move.length != 0:
                    sin, cos = rules.rotation(site, move.angle, move.length)
                new_phi = rules.hamiltonian(
                    site, old_phi, rules.mean(site, up, s), normal, sin, cos
                )
            elif kind == REFLECT:
                new_phi = rules.reflect(old_phi, rules.mean(site, up, s))
            else:
                up = rules.gibbs(old_phi, couplings.well, word)

            inside = first_lanes(length - offset)
            changed = bits_of(up ^ (old_z > 0)) & inside
            changes += popcount(changed)
            store(phi, at, where(mask_of(inside), new_phi, old_phi))
            store(z, at, where(mask_of(changed), -old_z, old_z))
    return changes
