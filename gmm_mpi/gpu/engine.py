"""A whole chain in a seat of a fleet."""

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.engine.base import Engine, Values
from gmm_mpi.engine.fields import Field
from gmm_mpi.engine.flips import energy_unit
from gmm_mpi.engine.stint import Stint
from gmm_mpi.engine.wells import Wells, plan_wells
from gmm_mpi.gpu.fleet import Fleet, Seat
from gmm_mpi.gpu.kernels.machine import Numbers
from gmm_mpi.gpu.kernels.measure import fingerprint
from gmm_mpi.gpu.launches import launch
from gmm_mpi.spec import ChainSpec, Point, key_of


def _wells_of(point: Point) -> Wells:
    return plan_wells(point, np.zeros(1, np.float32))  # each thread has its own room


class GpuEngine(Engine):
    def __init__(self, spec: ChainSpec, fleet: Fleet, h: Values, diagonal: Values) -> None:
        point, sigma2 = spec.point, spec.point.model.sigma2
        self.fleet, self.block, self.place = fleet, fleet.layout, len(fleet.seats)
        linear, quadratic = (fleet.arrays[name][self.place] for name in ("h", "diagonal"))
        trace = self._fill(h, diagonal, (linear, quadratic))
        unit = energy_unit(point, linear, None) if h else 0.0
        numbers = Numbers(1 / sigma2, point.v / sigma2, unit, trace)
        self.seat = Seat(key_of(spec.id), _wells_of(point), numbers)
        fleet.seats.append(self.seat)
        self._start(spec)

    @property
    def field(self) -> Field:
        return self.fleet.field(self.place)

    @property
    def step(self) -> int:
        return self.seat.step

    @step.setter
    def step(self, step: int) -> None:
        self.seat.step = step

    def sample(self, stint: Stint) -> tuple[NDArray, NDArray]:
        (rows,) = self.fleet.device.fetch(self.fleet.run([stint], self.place))
        return self.fleet.parted(rows, stint.extras)

    def _step_as(self, point: Point) -> None:
        own, self.seat.wells = self.seat.wells, _wells_of(point)
        self.fleet.run([Stint(1)], self.place, point.update)
        self.seat.wells = own

    def _fingerprint(self, values: NDArray, signs: NDArray, key: int) -> int:
        device, grid = self.fleet.device, self.fleet.layout.grid
        result = device.zeros((1,), np.uint64)
        arguments = grid, values, signs, np.int64(key), result
        device.prepare([launch(fingerprint, grid.patches.number, *arguments)])()
        return int(device.fetch(result)[0])
