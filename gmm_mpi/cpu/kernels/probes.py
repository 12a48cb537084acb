"""This rank's part of the measurements that are taken only on request."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import first_lanes
from gmm_mpi.cpu.kernels.layout import Couplings, Field, Layout, neighbour_sum
from gmm_mpi.cpu.kernels.memory import Pointer, kernel, load, shifted
from gmm_mpi.measurements import WALL_SUMS
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, convert, mask_of, splat, total, where

AXES = 4  # lattices of fewer dimensions get leading axes of extent 1


class Probes(NamedTuple):
    """Boxes within this rank's block, each summed into walls across one axis."""

    width: int  # of a row: the action, and then each wall's sums
    has_action: bool
    number: int
    # For each probe, [probe, axis] in global coordinates:
    start: Pointer
    stop: Pointer
    wall_step: Pointer  # a site is in wall first_wall + Σ wall_step·x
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
def _add_line(
    field: Field,
    span: int,
    line: int,
    parity: int,
    start: int,
    stop: int,
    walls: Pointer,
    spreads: bool,
) -> None:
    """Add sites `start` to `stop` along the last axis, each to its own wall if it `spreads`."""
    sum_phi = sum_phi2 = sum_z = 0.0
    for x in range(start, stop):
        at = line + (x >> 1) + ((parity + x) & 1) * span
        phi, z = np.float64(field.phi[at]), field.z[at]
        if spreads:
            walls[WALL_SUMS * x] += phi
            walls[WALL_SUMS * x + 1] += phi * phi
            walls[WALL_SUMS * x + 2] += z
        else:
            sum_phi, sum_phi2, sum_z = sum_phi + phi, sum_phi2 + phi * phi, sum_z + z
    walls[0] += sum_phi
    walls[1] += sum_phi2
    walls[2] += sum_z


@kernel
def probe(layout: Layout, couplings: Couplings, field: Field, probes: Probes, row: Pointer) -> None:
    """Fill a row of zeros."""
    if probes.has_action:
        row[0] = _action(layout, couplings, field)
    stride = probes.stride
    for i in range(probes.number):
        start, stop = shifted(probes.start, AXES * i), shifted(probes.stop, AXES * i)
        step = shifted(probes.wall_step, AXES * i)
        for x in range(start[0], stop[0]):
            for y in range(start[1], stop[1]):
                for w in range(start[2], stop[2]):
                    line = probes.origin + x * stride[0] + y * stride[1] + w * stride[2]
                    wall = probes.first_wall[i] + x * step[0] + y * step[1] + w * step[2]
                    walls = shifted(row, 1 + WALL_SUMS * wall)
                    _add_line(
                        field, layout.span, line, x + y + w, start[3], stop[3], walls, step[3] != 0
                    )
