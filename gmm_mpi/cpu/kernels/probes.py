"""This rank's part of the measurements that are taken only on request."""

import math
from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import first_lanes
from gmm_mpi.cpu.kernels.layout import Couplings, Field, Layout, neighbour_sum
from gmm_mpi.cpu.kernels.memory import Pointer, kernel, load, shifted
from gmm_mpi.measurements import FIRST_WALL, WALL_SUMS
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, convert, mask_of, splat, total, where

AXES = 4  # lattices of fewer dimensions get leading axes of extent 1


class Probes(NamedTuple):
    """Boxes within this rank's block, each summed into walls by the distance from a centre."""

    width: int  # of a row: the action, Σhφ, Σhz, and then each wall's sums
    has_action: bool
    has_linear: bool
    number: int
    # For each probe, [probe, axis] in global coordinates:
    start: Pointer
    stop: Pointer
    centre: Pointer
    period: Pointer  # 0 on an axis that adds nothing to the distance
    first_wall: Pointer
    # Where the pair with global coordinates x lies: origin + Σ stride·x.
    origin: int
    stride: Pointer


@inline
def _action(layout: Layout, couplings: Couplings, field: Field) -> float:
    """S = Σ [½(n + r)φ² − hφ + (φ − vz)²/2σ²] − Σ_links ±φ_x φ_y."""
    tiles, sums = layout.tiles, splat(0, np.float64)
    v, other = couplings.well / couplings.inverse_sigma2, shifted(field.phi, layout.span)
    for tile in range(tiles.number):
        for offset in range(0, tiles.length[tile], LANES):
            at = tiles.at[tile] + offset
            near = neighbour_sum(layout, other, at, offset, tiles.parity[tile])
            terms = -convert(load(field.phi, at), sums) * convert(near, sums)
            for site in (at, layout.span + at):
                phi = convert(load(field.phi, site), sums)
                force = phi * layout.dim
                if couplings.has_diagonal:
                    force = 0.5 * phi * convert(load(couplings.diagonal, site), sums)
                if couplings.has_h:
                    force -= convert(load(couplings.h, site), sums)
                off_well = phi - v * convert(load(field.z, site), sums)
                terms += phi * force + 0.5 * couplings.inverse_sigma2 * off_well * off_well
            sums += where(mask_of(first_lanes(tiles.length[tile] - offset)), terms, 0)
    return total(sums)


@inline
def _linear_sums(layout: Layout, couplings: Couplings, field: Field) -> tuple[float, float]:
    """Σhφ and Σhz."""
    tiles = layout.tiles
    with_phi = with_z = splat(0, np.float64)
    for tile in range(tiles.number):
        for offset in range(0, tiles.length[tile], LANES):
            inside, at = mask_of(first_lanes(tiles.length[tile] - offset)), tiles.at[tile] + offset
            for site in (at, layout.span + at):
                h = load(couplings.h, site)
                with_phi += convert(where(inside, h * load(field.phi, site), 0), with_phi)
                with_z += convert(where(inside, h * convert(load(field.z, site), h), 0), with_z)
    return total(with_phi), total(with_z)


@inline
def _distance(probes: Probes, place: int, x: int) -> int:
    straight = abs(x - probes.centre[place])
    return max(min(straight, probes.period[place] - straight), 0)


@inline
def _add_to_wall(
    probes: Probes, i: int, row: Pointer, squared: int, phi: float, phi2: float, z: float
) -> None:
    wall = probes.first_wall[i] + int(math.sqrt(squared) + 0.5)
    if wall < probes.first_wall[i + 1]:
        sums = shifted(row, FIRST_WALL + WALL_SUMS * wall)
        sums[0] += phi
        sums[1] += phi2
        sums[2] += z


@inline
def _add_line(
    field: Field, span: int, line: int, parity: int, probes: Probes, i: int, row: Pointer, far: int
) -> None:
    """Add the sites along the last axis. `far` is their squared distance on the others."""
    last = AXES * i + 3
    spreads = probes.period[last] != 0
    sum_phi = sum_phi2 = sum_z = 0.0
    for x in range(probes.start[last], probes.stop[last]):
        at = line + (x >> 1) + ((parity + x) & 1) * span
        phi, z = np.float64(field.phi[at]), field.z[at]
        if spreads:
            _add_to_wall(probes, i, row, far + _distance(probes, last, x) ** 2, phi, phi * phi, z)
        else:
            sum_phi, sum_phi2, sum_z = sum_phi + phi, sum_phi2 + phi * phi, sum_z + z
    _add_to_wall(probes, i, row, far, sum_phi, sum_phi2, sum_z)


@kernel
def probe(layout: Layout, couplings: Couplings, field: Field, probes: Probes, row: Pointer) -> None:
    """Fill a row of zeros."""
    if probes.has_action:
        row[0] = _action(layout, couplings, field)
    if probes.has_linear:
        row[1], row[2] = _linear_sums(layout, couplings, field)
    stride = probes.stride
    for i in range(probes.number):
        start, stop = shifted(probes.start, AXES * i), shifted(probes.stop, AXES * i)
        for x in range(start[0], stop[0]):
            for y in range(start[1], stop[1]):
                for w in range(start[2], stop[2]):
                    line = probes.origin + x * stride[0] + y * stride[1] + w * stride[2]
                    far = 0
                    for axis, place in enumerate((x, y, w)):
                        far += _distance(probes, AXES * i + axis, place) ** 2
                    _add_line(field, layout.span, line, x + y + w, probes, i, row, far)
