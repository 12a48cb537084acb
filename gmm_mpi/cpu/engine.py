"""A chain's block on this rank's processor. It is a `sampling.engine.Engine`."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.boxes import Box, Shape, extents, slabs
from gmm_mpi.collective import Comm
from gmm_mpi.cpu.block import Block
from gmm_mpi.cpu.kernels.layout import Couplings, Field
from gmm_mpi.cpu.kernels.measure import fingerprint
from gmm_mpi.cpu.split.halo import plan_halo
from gmm_mpi.cpu.split.join import plan_join
from gmm_mpi.cpu.split.link import BYTES, MESSAGES, connect
from gmm_mpi.cpu.stepper import ROW, Machine, Program, Record, run_steps
from gmm_mpi.cpu.workspace import new_clusters, new_scratch, plan_probes, plan_wells
from gmm_mpi.measurements import GRAINS, standard_names
from gmm_mpi.model.wells import Potential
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
    sigma2, potential = point.model.widest_sigma2, point.model.potential
    largest_h *= math.sqrt(potential.components)
    variance = 1 / (1 / sigma2 + min(point.model.lowest_r, 0))
    mean = (point.v * potential.radius / sigma2 + largest_h) * variance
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

        potential, n = model.potential, model.potential.components

        def filled(values: Values, components: int) -> tuple[bool, NDArray]:
            if values is None:
                return False, np.zeros(1, point.precision)
            array = block.new_array(point.precision, components)
            for box in slabs(block.box):
                block.write(array, box, values(box))
            return True, array

        couplings = Couplings(
            1 / model.sigma2, point.v / model.sigma2, *filled(h, n), *filled(diagonal, 1)
        )
        links = 2 * model.dim * math.prod(block.extents)
        trace = couplings.diagonal.sum(dtype=np.float64) if diagonal else links
        unit = _energy_unit(point, couplings.h, comm) if h else 0.0
        field = Field(
            block.new_array(point.precision, n),
            block.new_array(np.int8 if potential.has_signs else point.precision, n),
            block.new_array(np.int8, potential.has_numbers),
        )
        self.machine = Machine(
            key=key_of(spec.id),
            field=field,
            couplings=couplings,
            wells=plan_wells(point),
            layout=block.layout,
            waves=block.waves._replace(trace=float(trace), grains=GRAINS / potential.radius),
            scratch=new_scratch(point.precision, n),
            clusters=new_clusters(point, block, unit),
            halo=plan_halo(block, n),
            join=plan_join(block),
            link=connect(comm),
            row=np.zeros(ROW),
            step=np.zeros(1, np.int64),
        )
        self._start(spec)

    def _start(self, spec: ChainSpec) -> None:
        """φ = vz. A hot start has the wells that a Gibbs step draws at φ = v = 0."""
        (phi, z, well), potential = self.machine.field, spec.point.model.potential
        start = potential.rival_start if spec.start == "half" else spec.start
        well[:] = first = potential.first_well("minus" if start == "minus" else "plus")
        self.block.planes(z)[:] = potential.centres[first, :, None]
        if start == "hot":
            machine, self.step = self.machine, LAST_STEP - 1
            self.machine = machine._replace(wells=plan_wells(replace(spec.point, v=0.0)))
            self._run(_program_of((Update("gibbs"),)), 1, range(0), False)
            self.machine, self.step = machine, 0
        if spec.start == "half":
            self._order_first_half(potential)
        np.multiply(z, spec.point.v, out=phi)

    def _order_first_half(self, potential: Potential) -> None:
        (own, *rest), plus = self.box, potential.first_well("plus")
        half = slice(own.start, min(own.stop, self.block.shape[0] // 2))
        centre = potential.centres[plus].reshape(potential.shape)
        for box in slabs((half, *rest)):
            z = np.broadcast_to(centre, extents(box) + potential.shape)
            self.write(box, z, z, np.full(extents(box), plus))

    @property
    def step(self) -> int:
        return int(self.machine.step[0])

    @step.setter
    def step(self, step: int) -> None:
        self.machine.step[0] = step

    def _run(self, program: Program, steps: int, moments: range, extras: bool) -> Record:
        n = self.machine.wells.components
        sums = np.empty((n, self._columns, len(moments)))
        probed = np.zeros((len(moments), n, self._probes.width * extras))
        record = Record(moments.start, moments.step, sums, self._probes, probed)
        run_steps(self.machine, program, steps, record)
        return record

    def advance(self, steps: int) -> None:
        self._run(self._program, steps, range(0), False)

    def sample(self, steps: int, moments: range, extras: bool) -> tuple[NDArray, NDArray]:
        record = self._run(self._program, steps, moments, extras)
        return record.sums, record.probed

    def read(self, box: Box) -> tuple[NDArray, ...]:
        return tuple(self.block.read(array, box) for array in self.machine.field if array.size)

    def write(self, box: Box, *state: NDArray) -> None:
        for array, values in zip(self.machine.field, state, strict=False):
            if array.size:
                self.block.write(array, box, values)

    def checksum(self) -> int:
        field, layout = self.machine.field, self.machine.layout
        if field.z.dtype == np.int8:
            return fingerprint(layout, field.phi, field.z, 0)
        planes = (plane for array in field for plane in self.block.planes(array))
        return sum(fingerprint(layout, x, x, key) for key, x in enumerate(planes)) % 2**64

    def traffic(self) -> tuple[int, int]:
        return int(self.machine.link.tally[MESSAGES]), int(self.machine.link.tally[BYTES])
