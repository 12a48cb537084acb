"""Sums over the walls of a region. They are added in any order, so their last digits vary."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.engine.memory import Pointer, shifted
from gmm_mpi.engine.probes import AXES, distance, shell
from gmm_mpi.engine.wells import components
from gmm_mpi.gpu.kernels.machine import UNMEASURED, Machine, fields_of
from gmm_mpi.gpu.kernels.measure import Sheet, row_in
from gmm_mpi.gpu.kernels.threads import Divisor, Whole, atomic_add, divide, local
from gmm_mpi.measurements import WALL_SUMS
from gmm_mpi.rules.jit import inline

LINE = 32  # sites of a thread


class Probe(NamedTuple):
    """One of `Probes`."""

    along: Whole  # the axis of a thread's line
    column: Whole  # of the first wall in the record
    walls: Whole
    # For each axis:
    start: tuple[Whole, ...]
    stop: tuple[Whole, ...]
    centre: tuple[Whole, ...]
    period: tuple[Whole, ...]
    stride: tuple[Whole, ...]
    lines: tuple[Divisor, ...]


@inline
def _hand_in(probe: Probe, walls: Pointer, wall: int, sums: tuple) -> None:
    if 0 <= wall < probe.walls:
        for i in range(WALL_SUMS):
            atomic_add(walls, WALL_SUMS * wall + i, sums[i])


def add_walls(thread: int, m: Machine, probe: Probe, a: int, record: Sheet) -> None:
    """One component of a line."""
    chain, first = thread, local(AXES, np.int64)
    for axis in range(AXES - 1, -1, -1):
        chain, nth = divide(chain, probe.lines[axis])
        first[axis] = probe.start[axis] + nth * (LINE if axis == probe.along else 1)
    row = m.clock.row[chain]
    if row == UNMEASURED:
        return
    field, span = fields_of(m, chain)[0], m.grid.span
    walls = shifted(row_in(record, components(m.wells), chain, row, a, 0), probe.column)
    wall, sums = -1, (0.0, 0.0, 0.0)
    for step in range(min(LINE, probe.stop[probe.along] - first[probe.along])):
        at = far = parity = 0
        for axis in range(AXES):
            x = first[axis] + step * (axis == probe.along)
            at += (x >> (axis == AXES - 1)) * probe.stride[axis]
            far, parity = far + distance(x, probe.centre[axis], probe.period[axis]) ** 2, parity + x
        if shell(far) != wall:
            _hand_in(probe, walls, wall, sums)
            wall, sums = shell(far), (0.0, 0.0, 0.0)
        at += (2 * a + parity % 2) * span
        phi = np.float64(field.phi[at])
        sums = sums[0] + phi, sums[1] + phi * phi, sums[2] + field.z[at]
    _hand_in(probe, walls, wall, sums)
