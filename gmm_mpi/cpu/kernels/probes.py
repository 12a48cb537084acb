"""This rank's part of the measurements that are taken only on request."""

import numpy as np

from gmm_mpi.cpu.kernels.bits import within
from gmm_mpi.cpu.kernels.layout import (
    Layout,
    Scratch,
    across,
    lanes_at,
    odd_pairs,
    sum_neighbours,
    way_of,
)
from gmm_mpi.cpu.kernels.memory import kernel
from gmm_mpi.engine.fields import Couplings, Field
from gmm_mpi.engine.memory import Pointer, load, shifted
from gmm_mpi.engine.probes import (
    AXES,
    Probes,
    action_terms,
    distance,
    linear_terms,
    shell,
    twist_terms,
)
from gmm_mpi.engine.wells import Wells
from gmm_mpi.measurements import FIRST_WALL, TWIST, WALL_SUMS
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, convert, splat, total, where
from gmm_mpi.rules.vector import Lanes


@inline
def _action(
    layout: Layout, couplings: Couplings, wells: Wells, field: Field, near: Pointer
) -> float:
    tiles, span, sums = layout.tiles, layout.span, splat(0, np.float64)
    for tile in range(tiles.number):
        sum_neighbours(layout, shifted(field.phi, span), tile, 0, near)
        for offset in range(0, tiles.length[tile], LANES):
            at = tiles.at[tile] + offset
            terms = action_terms(couplings, wells, field, layout.dim, span, at, load(near, offset))
            sums += where(within(tiles.length[tile] - offset), terms, 0)
    return total(sums)


@inline
def _linear_sums(layout: Layout, couplings: Couplings, field: Field) -> tuple[float, float]:
    """Σhφ and Σhz."""
    tiles = layout.tiles
    with_phi = with_z = splat(0, np.float64)
    for tile in range(tiles.number):
        for offset in range(0, tiles.length[tile], LANES):
            inside, at = within(tiles.length[tile] - offset), tiles.at[tile] + offset
            for site in (at, layout.span + at):
                h_phi, h_z = linear_terms(couplings, field, site)
                with_phi += convert(where(inside, h_phi, 0), with_phi)
                with_z += convert(where(inside, h_z, 0), with_z)
    return total(with_phi), total(with_z)


@inline
def _beside(
    layout: Layout, other: Pointer, tile: int, offset: int, axis: int
) -> tuple[Lanes, Lanes]:
    """The neighbours behind and ahead on one axis."""
    at = layout.tiles.at[tile] + offset
    behind = across(way_of(layout, axis, -1), other, at, offset)
    ahead = across(way_of(layout, axis, 1), other, at, offset)
    if axis < layout.dim - 1:
        return behind, ahead
    odd, same = lanes_at(odd_pairs(layout, tile, 0), offset), load(other, at)
    return where(odd, same, behind), where(odd, ahead, same)


@kernel
def twist(layout: Layout, phi: Pointer, axis: int, row: Pointer) -> None:
    """Σ φ_x·φ_y and Σ φ_x × φ_y of two components, over the links from x to y along an axis."""
    tiles, span = layout.tiles, layout.span
    links = current = splat(0, np.float64)
    for tile in range(tiles.number):
        for offset in range(0, tiles.length[tile], LANES):
            inside, at = within(tiles.length[tile] - offset), tiles.at[tile] + offset
            xs = _beside(layout, shifted(phi, span), tile, offset, axis)
            ys = _beside(layout, shifted(phi, 3 * span), tile, offset, axis)
            along, around = twist_terms(load(phi, at), load(phi, 2 * span + at), xs, ys)
            links += convert(where(inside, along, 0), links)
            current += convert(where(inside, around, 0), links)
    row[TWIST], row[TWIST + 1] = total(links), total(current)


@inline
def _add_to_wall(walls: Pointer, wall: int, phi: float, phi2: float, z: float) -> None:
    walls[WALL_SUMS * wall] += phi
    walls[WALL_SUMS * wall + 1] += phi2
    walls[WALL_SUMS * wall + 2] += z


@inline
def _add_line(
    field: Field, span: int, line: int, parity: int, probes: Probes, i: int, row: Pointer, far: int
) -> None:
    """Add the sites along the last axis. `far` is their squared distance on the others."""
    last, first = AXES * i + 3, probes.first_wall[i]
    walls, count = shifted(row, FIRST_WALL + WALL_SUMS * first), probes.first_wall[i + 1] - first
    centre, period, stop = probes.centre[last], probes.period[last], probes.stop[last]
    is_flat = far == 0 and centre == 0 and period >= 2 * stop and count >= stop  # then wall = x
    sum_phi = sum_phi2 = sum_z = 0.0
    for x in range(probes.start[last], stop):
        at = line + (x >> 1) + ((parity + x) & 1) * span
        phi, z = np.float64(field.phi[at]), field.z[at]
        if is_flat:
            _add_to_wall(walls, x, phi, phi * phi, z)
        elif period == 0:
            sum_phi, sum_phi2, sum_z = sum_phi + phi, sum_phi2 + phi * phi, sum_z + z
        else:
            wall = shell(far + distance(x, centre, period) ** 2)
            if wall < count:
                _add_to_wall(walls, wall, phi, phi * phi, z)
    wall = shell(far)
    if period == 0 and wall < count:
        _add_to_wall(walls, wall, sum_phi, sum_phi2, sum_z)


@kernel
def probe(
    layout: Layout,
    couplings: Couplings,
    wells: Wells,
    field: Field,
    scratch: Scratch,
    probes: Probes,
    row: Pointer,
) -> None:
    """Fill a row of zeros, for one component."""
    if probes.has_action:
        row[0] = _action(layout, couplings, wells, field, scratch.near)
    if probes.has_linear:
        row[1], row[2] = _linear_sums(layout, couplings, field)
    stride = probes.stride
    for i in range(probes.number):
        start, stop = shifted(probes.start, AXES * i), shifted(probes.stop, AXES * i)
        centre, period = shifted(probes.centre, AXES * i), shifted(probes.period, AXES * i)
        for x in range(start[0], stop[0]):
            for y in range(start[1], stop[1]):
                for w in range(start[2], stop[2]):
                    line = probes.origin + x * stride[0] + y * stride[1] + w * stride[2]
                    far = 0
                    for axis, place in enumerate((x, y, w)):
                        far += distance(place, centre[axis], period[axis]) ** 2
                    _add_line(field, layout.span, line, x + y + w, probes, i, row, far)
