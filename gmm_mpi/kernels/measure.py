"""This rank's part of the sums that every chain records."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.kernels.bits import first_lanes
from gmm_mpi.kernels.jit import Pointer, entry, inline, kernel, pointers, shifted
from gmm_mpi.kernels.layout import (
    TILE,
    Couplings,
    Field,
    Layout,
    Scratch,
    look_ahead,
    neighbour_sum,
    odd_lanes,
    vector_masks,
)
from gmm_mpi.kernels.random import philox
from gmm_mpi.kernels.simd import (
    LANES,
    arange,
    convert,
    fma,
    halves,
    load,
    mask_of,
    splat,
    store,
    total,
    view,
    where,
)
from gmm_mpi.kernels.vector import Lanes, Mask

# Places in a row, in the order of `columns.standard_names`.
PHI, Z, PHI2, Z_PHI, Z_FORCE, Z_STIFFNESS, Z_LINKS, Z_FLIPS, MODES = range(9)


class Waves(NamedTuple):
    """The lowest mode exp(ik(x + ½)) of each axis, as a tile's phase times a pair's within it."""

    within: Pointer  # [axis, (cos, sin), pair]
    of_tile: Pointer  # complex [tile, axis]
    half_step: complex  # exp(ik/2) on the last axis, from a pair's middle to its second site
    trace: float  # of K + r, over this rank's sites


@inline
def _add(sums: Lanes, values: Lanes) -> Lanes:
    low, high = halves(convert(values, np.float64))
    low, high = halves(low + high)
    return sums + (low + high)


@inline
def _site(
    couplings: Couplings, field: Field, at: int, inside: Mask, bulk: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """φ, z and the on-site part of Kφ + rφ − h."""
    phi = where(inside, load(field.phi, at), 0)
    force = phi * (load(couplings.diagonal, at) if couplings.has_diagonal else bulk)
    if couplings.has_h:
        force -= load(couplings.h, at)
    return phi, convert(where(inside, load(field.z, at), 0), phi), force


@inline
def _project(values: Pointer, wave: Pointer, length: int) -> tuple[complex, complex]:
    """Σ value·wave over a tile, for φ and for z, which lies TILE further on."""
    phi_cos = phi_sin = z_cos = z_sin = splat(0, np.float64)
    for at in range(0, length, LANES):
        cos, sin = load(wave, at), load(wave, TILE + at)
        phi, z = load(values, at), load(values, TILE + at)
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
        for place, mode in enumerate((phi * phase, z * phase)):
            row[MODES + 4 * axis + 2 * place] += mode.real
            row[MODES + 4 * axis + 2 * place + 1] += mode.imag


@kernel
def measure(
    layout: Layout, couplings: Couplings, field: Field, scratch: Scratch, waves: Waves, row: Pointer
) -> None:
    """Add to `row`. The ghosts of colour 1 must be fresh, in both φ and z.

    A pair's terms are formed in the field's precision, which no split changes, and summed in
    float64. Every link has one end of colour 0, so that colour's neighbours cover all links.
    """
    tiles, span, wide = layout.tiles, layout.span, scratch.wide
    bulk = splat(2 * layout.dim, field.phi)
    sum_phi = sum_phi2 = sum_z_phi = sum_force = halves(halves(splat(0, np.float64))[0])[0]
    for tile in range(tiles.number):
        start, length, parity = tiles.at[tile], tiles.length[tile], tiles.parity[tile]
        sum_z = sum_links = splat(0, bulk)  # small integers, and so exact
        for offset in range(0, length, LANES):
            at, masks = start + offset, vector_masks(layout, offset)
            inside, odd = mask_of(first_lanes(length - offset)), odd_lanes(layout, masks, parity)
            look_ahead(layout, field.phi, at + layout.stride[0])
            look_ahead(layout, field.z, at + layout.stride[0])
            phi0, z0, force0 = _site(couplings, field, at, inside, bulk)
            phi1, z1, force1 = _site(couplings, field, span + at, inside, bulk)
            near_phi = neighbour_sum(layout, shifted(field.phi, span), at, masks, odd)
            near_z = convert(neighbour_sum(layout, shifted(field.z, span), at, masks, odd), bulk)

            sum_z += z0 + z1
            sum_links = fma(z0, near_z, sum_links)
            sum_phi = _add(sum_phi, phi0 + phi1)
            sum_phi2 = _add(sum_phi2, fma(phi0, phi0, phi1 * phi1))
            sum_z_phi = _add(sum_z_phi, fma(z0, phi0, z1 * phi1))
            sum_force = _add(sum_force, fma(z0, force0 - near_phi, fma(z1, force1, -phi0 * near_z)))

            store(wide, offset, convert(phi0 + phi1, wide))
            store(wide, TILE + offset, convert(z0 + z1, wide))
            store(
                wide,
                2 * TILE + offset,
                convert(where(mask_of(odd), phi0 - phi1, phi1 - phi0), wide),
            )
            store(wide, 3 * TILE + offset, convert(where(mask_of(odd), z0 - z1, z1 - z0), wide))
        row[Z] += total(sum_z)
        row[Z_LINKS] += total(sum_links)
        _add_modes(row, waves, layout.dim, tile, length, wide)
    row[PHI], row[PHI2] = total(sum_phi), total(sum_phi2)
    row[Z_PHI], row[Z_FORCE] = total(sum_z_phi), total(sum_force)
    row[Z_STIFFNESS] = waves.trace - 2 * row[Z_LINKS]


@entry
def fingerprint(layout: Layout, field: Field) -> int:
    """A sum, modulo 2⁶⁴, of a hash of each site's place, φ and z: the same for any split."""
    tiles, (phi, z) = pointers(layout.tiles), pointers(field)
    sums = splat(0, np.uint64)
    for tile in range(tiles.number):
        for offset in range(0, tiles.length[tile], LANES):
            inside = mask_of(first_lanes(tiles.length[tile] - offset))
            for colour in range(2):
                at = colour * layout.span + tiles.at[tile] + offset
                place = 4 * (arange(LANES, np.uint64) + tiles.first[tile] + offset) + 2 * colour
                value = view(convert(load(phi, at), np.float64), np.uint64)
                hashed = philox(where(load(z, at) > 0, place + 1, place), value, 0)[0]
                sums += where(inside, hashed, 0)
    return total(sums)
