"""A chain's block on this rank's processor. It is a `sampling.engine.Engine`."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.boxes import Box, Shape, slabs
from gmm_mpi.collective import Comm
from gmm_mpi.cpu.block import Block
from gmm_mpi.cpu.kernels.layout import Couplings, Field
from gmm_mpi.cpu.kernels.measure import fingerprint
from gmm_mpi.cpu.split.halo import plan_halo
from gmm_mpi.cpu.split.join import plan_join
from gmm_mpi.cpu.split.link import BYTES, MESSAGES, connect
from gmm_mpi.cpu.stepper import ROW, Machine, Program, Record, run_steps
from gmm_mpi.cpu.workspace import new_clusters, new_scratch, plan_probes
from gmm_mpi.measurements import standard_names
from gmm_mpi.rules.random import LAST_STEP
from gmm_mpi.spec import ChainSpec, Point, Update, key_of
from gmm_mpi.updates import UPDATES

Values = Callable[[Box], NDArray] | None  # h, or the diagonal of K + r, where the model has one
shared_block = lru_cache(maxsize=16)(Block)


def _program_of(updates: tuple[Update, ...]) -> Program:
    kinds = np.array([list(UPDATES).index(update.kind) for update in updates])
    angles = np.array([update.angle for update in updates], np.float64)
    lengths = np.array([update.length for update in updates], np.float64)
    return Program(len(updates), kinds, angles, lengths)


def _energy_unit(point: Point, h: NDArray, comm: Comm | None) -> float:
    """A power of two in which Σ|hφ| cannot overflow 62 bits. It is 0 if h is."""
    largest_h = float(max(h.max(), -h.min()))
    if comm is not None:
        largest_h = comm.allreduce(largest_h, op=max)
    if not largest_h:
        return 0.0
    sigma2 = point.model.sigma2
    variance = 1 / (1 / sigma2 + min(point.model.lowest_r, 0))
    mean = (point.v / sigma2 + largest_h) * variance
    largest_phi = 256 * (mean + math.sqrt(variance))  # the margin covers a Gaussian r too
    return 2.0 ** max(math.frexp(point.sites * largest_h * largest_phi)[1] - 62, -120)


class CpuEngine:
    def __init__(
        self, spec: ChainSpec, comm: Comm | None, grid: Shape, h: Values, diagonal: Values
    ) -> None:
        """Collective."""
        point, model = spec.point, spec.point.model
        self.block = block = shared_block(
            point.shape, model.boundary, grid, comm.rank if comm else 0
        )
        self.box, self._program = block.box, _program_of(point.update)
        self._columns, self._probes = len(standard_names(point)), plan_probes(point, block)

        def filled(values: Values) -> tuple[bool, NDArray]:
            if values is None:
                return False, np.zeros(1, point.precision)
            array = block.new_array(point.precision)
            for box in slabs(block.box):
                block.write(array, box, values(box))
            return True, array

        couplings = Couplings(
            1 / model.sigma2, point.v / model.sigma2, *filled(h), *filled(diagonal)
        )
        links = 2 * model.dim * math.prod(block.extents)
        trace = couplings.diagonal.sum(dtype=np.float64) if diagonal else links
        unit = _energy_unit(point, couplings.h, comm) if h else 0.0
        self.machine = Machine(
            key=key_of(spec.id),
            field=Field(block.new_array(point.precision), block.new_array(np.int8)),
            couplings=couplings,
            layout=block.layout,
            waves=block.waves._replace(trace=float(trace)),
            scratch=new_scratch(point.precision),
            clusters=new_clusters(block, point.has_clusters)._replace(energy_unit=unit),
            halo=plan_halo(block),
            join=plan_join(block),
            link=connect(comm),
            row=np.zeros(ROW),
            step=np.zeros(1, np.int64),
        )
        self._start(spec)

    def _start(self, spec: ChainSpec) -> None:
        """φ = vz, with z all +1, all −1, or a fair coin: the Gibbs step of φ = 0."""
        phi, z = self.machine.field
        z[:] = -1 if spec.start == "minus" else 1
        if spec.start == "hot":
            self.step = LAST_STEP - 1
            self._run(_program_of((Update("gibbs"),)), 1, range(0), False)
            self.step = 0
        np.multiply(z, spec.point.v, out=phi)

    @property
    def step(self) -> int:
        return int(self.machine.step[0])

    @step.setter
    def step(self, step: int) -> None:
        self.machine.step[0] = step

    def _run(self, program: Program, steps: int, moments: range, extras: bool) -> Record:
        sums = np.empty((self._columns, len(moments)))
        probed = np.zeros((len(moments), self._probes.width * extras))
        record = Record(moments.start, moments.step, sums, self._probes, probed)
        run_steps(self.machine, program, steps, record)
        return record

    def advance(self, steps: int) -> None:
        self._run(self._program, steps, range(0), False)

    def sample(self, steps: int, moments: range, extras: bool) -> tuple[NDArray, NDArray]:
        record = self._run(self._program, steps, moments, extras)
        return record.sums, record.probed

    def read(self, box: Box) -> tuple[NDArray, NDArray]:
        phi, z = (self.block.read(array, box) for array in self.machine.field)
        return phi, z

    def write(self, box: Box, phi: NDArray, z: NDArray) -> None:
        for array, values in zip(self.machine.field, (phi, z), strict=True):
            self.block.write(array, box, values)

    def checksum(self) -> int:
        return fingerprint(self.machine.layout, self.machine.field)

    def traffic(self) -> tuple[int, int]:
        return int(self.machine.link.tally[MESSAGES]), int(self.machine.link.tally[BYTES])
