"""This rank's part of the sums that every chain records."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import within
from gmm_mpi.cpu.kernels.layout import (
    TILE,
    Layout,
    Scratch,
    lanes_at,
    look_ahead,
    odd_pairs,
    sum_neighbours,
)
from gmm_mpi.cpu.kernels.memory import ABREAST, align_stack, entry, kernel, load_abreast, pointers
from gmm_mpi.engine.fields import Couplings, Field
from gmm_mpi.engine.memory import Pointer, load, retyped, shifted, store
from gmm_mpi.engine.sums import add_mode, add_sums, finish_sums, hashed, pair_at, start_sums
from gmm_mpi.engine.wells import Wells
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, arange, convert, fma, splat, total, where


class Waves(NamedTuple):
    """The lowest mode exp(ik(x + ½)) of each axis, as a tile's phase times a pair's within it."""

    within: Pointer  # [axis, (cos, sin), pair]
    of_tile: Pointer  # complex [tile, axis]
    half_step: complex  # exp(ik/2) on the last axis, from a pair's middle to its second site
    trace: float  # of K + r, over this rank's sites
    grains: float  # of the fixed-point sums, in a unit of z


@inline
def _project(values: Pointer, wave: Pointer, length: int) -> tuple[complex, complex]:
    """Σ value·wave over a tile, for φ and for z, which lies TILE further on."""
    phi_cos = phi_sin = z_cos = z_sin = splat(0, load_abreast(wave, 0))
    for at in range(0, length, ABREAST):
        cos, sin = load_abreast(wave, at), load_abreast(wave, TILE + at)
        phi = convert(load_abreast(values, at), cos)
        z = convert(load_abreast(values, TILE + at), cos)
        phi_cos, phi_sin = fma(phi, cos, phi_cos), fma(phi, sin, phi_sin)
        z_cos, z_sin = fma(z, cos, z_cos), fma(z, sin, z_sin)
    return complex(total(phi_cos), total(phi_sin)), complex(total(z_cos), total(z_sin))


@inline
def _add_modes(row: Pointer, waves: Waves, dim: int, tile: int, length: int, wide: Pointer) -> None:
    """`wide` holds each pair's sums of φ and z, then its second site's excess over its first."""
    for part in range(dim + 1):
        axis = min(part, dim - 1)
        phase = waves.of_tile[tile * dim + axis]
        if axis == dim - 1:
            phase *= waves.half_step.real if part == axis else 1j * waves.half_step.imag
        values = shifted(wide, 2 * TILE * (part - axis))
        phi, z = _project(values, shifted(waves.within, 2 * TILE * axis), length)
        add_mode(row, axis, phi * phase, z * phase)


@kernel
def measure(
    layout: Layout,
    couplings: Couplings,
    wells: Wells,
    field: Field,
    scratch: Scratch,
    waves: Waves,
    row: Pointer,
) -> None:
    """Add one component to `row`. The ghosts of colour 1 must be fresh, in both φ and z."""
    align_stack()
    tiles, span, wide = layout.tiles, layout.span, retyped(scratch.wide, field.phi)
    near_z = retyped(scratch.normals, field.z)
    running = start_sums(splat(0, field.phi))
    for tile in range(tiles.number):
        start, length, odd = tiles.at[tile], tiles.length[tile], odd_pairs(layout, tile, 0)
        sum_neighbours(layout, shifted(field.phi, span), tile, 0, scratch.near)
        sum_neighbours(layout, shifted(field.z, span), tile, 0, near_z)
        for offset in range(0, length, LANES):
            at = start + offset
            inside = within(length - offset)
            for ahead in (at, span + at + layout.stride[0]):
                look_ahead(field.phi, ahead)
                look_ahead(field.z, ahead)
            near = load(scratch.near, offset), convert(load(near_z, offset), wide)
            pair = pair_at(couplings, wells, field, layout.dim, span, at, near, waves.grains)
            running = add_sums(wells, running, pair, inside)
            for part, (one, other) in enumerate(((pair.phi0, pair.phi1), (pair.z0, pair.z1))):
                excess = where(lanes_at(odd, offset), one - other, other - one)
                store(wide, part * TILE + offset, where(inside, one + other, 0))
                store(wide, (2 + part) * TILE + offset, where(inside, excess, 0))
        _add_modes(row, waves, layout.dim, tile, length, wide)
    finish_sums(wells, running, layout.dim, waves.trace, row)


@entry
def fingerprint(layout: Layout, values: Pointer, signs: Pointer, key: int) -> int:
    tiles, phi, z = pointers(layout.tiles), pointers(values), pointers(signs)
    hashes = splat(0, np.uint64)
    for tile in range(tiles.number):
        for offset in range(0, tiles.length[tile], LANES):
            inside = within(tiles.length[tile] - offset)
            for colour in range(2):
                at = colour * layout.span + tiles.at[tile] + offset
                pairs = arange(LANES, np.uint64) + tiles.first[tile] + offset
                hashes += where(inside, hashed(load(phi, at), load(z, at), pairs, colour, key), 0)
    return total(hashes)
