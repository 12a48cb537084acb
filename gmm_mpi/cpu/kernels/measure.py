"""This rank's part of the sums that every chain records."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import first_lanes
from gmm_mpi.cpu.kernels.layout import (
    TILE,
    Couplings,
    Field,
    Layout,
    Scratch,
    lanes_at,
    look_ahead,
    odd_pairs,
    sum_neighbours,
)
from gmm_mpi.cpu.kernels.memory import (
    ABREAST,
    Pointer,
    entry,
    kernel,
    load,
    load_abreast,
    pointers,
    retyped,
    shifted,
    store,
)
from gmm_mpi.cpu.kernels.wells import Wells, has_signs, sharpness
from gmm_mpi.measurements import MIXTURE_SUMS, SUMS, Sum
from gmm_mpi.rules import sums
from gmm_mpi.rules.jit import Function, inline
from gmm_mpi.rules.lanes import (
    LANES,
    arange,
    convert,
    fma,
    halves,
    mask_of,
    splat,
    total,
    view,
    where,
)
from gmm_mpi.rules.random import philox
from gmm_mpi.rules.vector import Lanes, Mask

# Places in a row, which has the order of `standard_names`.
Z_STIFFNESS, Z_LINKS, Z_FLIPS = map(list(SUMS).index, ("z_stiffness", "z_links", "z_flips"))
MODES = len(SUMS)
_Z_DIAGONAL = list(MIXTURE_SUMS).index("z_diagonal")  # after the modes


class Waves(NamedTuple):
    """The lowest mode exp(ik(x + ½)) of each axis, as a tile's phase times a pair's within it."""

    within: Pointer  # [axis, (cos, sin), pair]
    of_tile: Pointer  # complex [tile, axis]
    half_step: complex  # exp(ik/2) on the last axis, from a pair's middle to its second site
    trace: float  # of K + r, over this rank's sites
    grains: float  # of the fixed-point sums, in a unit of z


@inline
def _quarters(values: Lanes) -> Lanes:
    low, high = halves(values)
    low, high = halves(low + high)
    return low + high


def _with_sum(table: dict[str, Sum], others: tuple[Function, ...], name: str) -> tuple:
    """Extends the three functions that start, add to and store nested pairs of running sums."""
    (start, add, finish), rule = others, getattr(sums, name)
    place, is_integer = list(table).index(name), table[name].is_integer

    def add_one(running: tuple, pair: sums.Pair, inside: Mask, of_signs: bool) -> tuple:
        (real, whole, rest), term = running, where(inside, rule(pair), 0)
        if is_integer and of_signs:
            whole += convert(term, whole)
        else:
            real += _quarters(convert(term, real))
        return real, whole, add(rest, pair, inside, of_signs)

    def finish_one(running: tuple, row: Pointer) -> None:
        real, whole, rest = running
        row[place] = total(real + _quarters(convert(whole, real)))
        finish(rest, row)

    start_one = inline(lambda: (_quarters(splat(0, np.float64)), splat(0, np.int32), start()))
    return start_one, inline(add_one), inline(finish_one)


def _running_sums(table: dict[str, Sum]) -> Any:
    nothing = inline(lambda: 0), inline(lambda a, b, c, d: 0), inline(lambda a, b: 0)
    return reduce(partial(_with_sum, table), (n for n in table if table[n].has_rule), nothing)


_start, _add, _finish = _running_sums(SUMS)
_start_more, _add_more, _finish_more = _running_sums(MIXTURE_SUMS)


@inline
def _site(couplings: Couplings, field: Field, at: int, bulk: Lanes) -> tuple:
    """φ, z, the on-site part of Kφ + rφ − h, and the diagonal of K + r."""
    phi = load(field.phi, at)
    diagonal = load(couplings.diagonal, at) if couplings.has_diagonal else bulk
    force = phi * diagonal
    if couplings.has_h:
        force -= load(couplings.h, at)
    return phi, convert(load(field.z, at), phi), force, diagonal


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
        for place, mode in enumerate((phi * phase, z * phase)):
            row[MODES + 4 * axis + 2 * place] += mode.real
            row[MODES + 4 * axis + 2 * place + 1] += mode.imag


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
    """Add one component to `row`. The ghosts of colour 1 must be fresh, in both φ and z.

    A pair's terms are formed in the field's precision, which no split changes, and summed in
    float64.
    """
    tiles, span, wide = layout.tiles, layout.span, retyped(scratch.wide, field.phi)
    near_z = retyped(scratch.normals, field.z)
    bulk = splat(2 * layout.dim, field.phi)
    running, more = _start(), _start_more()
    for tile in range(tiles.number):
        start, length, odd = tiles.at[tile], tiles.length[tile], odd_pairs(layout, tile, 0)
        sum_neighbours(layout, shifted(field.phi, span), tile, 0, scratch.near)
        sum_neighbours(layout, shifted(field.z, span), tile, 0, near_z)
        for offset in range(0, length, LANES):
            at = start + offset
            inside = mask_of(first_lanes(length - offset))
            for ahead in (at, span + at + layout.stride[0]):
                look_ahead(field.phi, ahead)
                look_ahead(field.z, ahead)
            phi0, z0, force0, diagonal0 = _site(couplings, field, at, bulk)
            phi1, z1, force1, diagonal1 = _site(couplings, field, span + at, bulk)
            near = load(scratch.near, offset), convert(load(near_z, offset), bulk)
            sharp0, sharp1 = sharpness(wells, field, at), sharpness(wells, field, span + at)
            own = phi0, z0, force0, phi1, z1, force1
            pair = sums.Pair(*(own + near + (diagonal0, diagonal1, sharp0, sharp1, waves.grains)))
            running = _add(running, pair, inside, has_signs(wells))
            if not has_signs(wells):
                more = _add_more(more, pair, inside, False)

            for part, (one, other) in enumerate(((phi0, phi1), (z0, z1))):
                excess = where(lanes_at(odd, offset), one - other, other - one)
                store(wide, part * TILE + offset, where(inside, one + other, 0))
                store(wide, (2 + part) * TILE + offset, where(inside, excess, 0))
        _add_modes(row, waves, layout.dim, tile, length, wide)
    _finish(running, row)
    trace, tail = waves.trace, shifted(row, MODES + 4 * layout.dim)
    if not has_signs(wells):
        _finish_more(more, tail)
        trace = tail[_Z_DIAGONAL]
    row[Z_STIFFNESS] = trace - 2 * row[Z_LINKS]


@entry
def fingerprint(layout: Layout, values: Pointer, signs: Pointer, key: int) -> int:
    """A sum, modulo 2⁶⁴, of a hash of each site's place, value and sign: the same for any split."""
    tiles, phi, z = pointers(layout.tiles), pointers(values), pointers(signs)
    hashes = splat(0, np.uint64)
    for tile in range(tiles.number):
        for offset in range(0, tiles.length[tile], LANES):
            inside = mask_of(first_lanes(tiles.length[tile] - offset))
            for colour in range(2):
                at = colour * layout.span + tiles.at[tile] + offset
                place = 4 * (arange(LANES, np.uint64) + tiles.first[tile] + offset) + 2 * colour
                value = view(convert(load(phi, at), np.float64), np.uint64)
                hashed = philox(where(load(z, at) > 0, place + 1, place), value, key)[0]
                hashes += where(inside, hashed, 0)
    return total(hashes)
