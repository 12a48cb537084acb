"""A chain's block on this rank's processor."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.boxes import Shape
from gmm_mpi.collective import Comm
from gmm_mpi.cpu.block import Block, aligned_zeros
from gmm_mpi.cpu.kernels.measure import fingerprint
from gmm_mpi.cpu.split.halo import plan_halo
from gmm_mpi.cpu.split.join import plan_join
from gmm_mpi.cpu.split.link import BYTES, MESSAGES, connect
from gmm_mpi.cpu.stepper import Machine, Program, Record, run_steps
from gmm_mpi.cpu.workspace import new_clusters, new_scratch
from gmm_mpi.engine.base import Engine, Values
from gmm_mpi.engine.fields import Couplings, Field
from gmm_mpi.engine.flips import energy_unit
from gmm_mpi.engine.moves import move_of
from gmm_mpi.engine.probes import plan_probes
from gmm_mpi.engine.stint import Stint
from gmm_mpi.engine.sums import ROW
from gmm_mpi.engine.wells import WELL_ROOM, Wells, plan_wells
from gmm_mpi.measurements import GRAINS, standard_names
from gmm_mpi.rules.lanes import LANES
from gmm_mpi.spec import ChainSpec, Point, key_of

shared_block = lru_cache(maxsize=16)(Block)


def _program_of(point: Point) -> Program:
    kinds, angles, lengths = map(np.array, zip(*map(move_of, point.update), strict=True))
    return Program(len(kinds), kinds, angles, lengths)


def _wells_of(point: Point) -> Wells:
    vectors = WELL_ROOM * len(point.model.potential.wells)
    return plan_wells(point, aligned_zeros(LANES * vectors, point.precision))


class CpuEngine(Engine):
    def __init__(
        self, spec: ChainSpec, comm: Comm | None, grid: Shape, h: Values, diagonal: Values
    ) -> None:
        """Collective."""
        point, model = spec.point, spec.point.model
        self.block = block = shared_block(
            point.shape, model.boundary, grid, comm.rank if comm else 0
        )
        self._program = _program_of(point)
        self._columns, self._probes = len(standard_names(point)), plan_probes(point, block)

        potential, n = model.potential, model.potential.components
        linear = block.new_array(point.precision, n if h else 0)
        quadratic = block.new_array(point.precision, bool(diagonal))
        trace = self._fill(h, diagonal, (linear, quadratic))
        couplings = Couplings(
            1 / model.sigma2, point.v / model.sigma2, bool(h), linear, bool(diagonal), quadratic
        )
        field = Field(
            block.new_array(point.precision, n),
            block.new_array(np.int8 if potential.has_signs else point.precision, n),
            block.new_array(np.int8, potential.has_numbers),
        )
        self.machine = Machine(
            key=key_of(spec.id),
            field=field,
            couplings=couplings,
            wells=_wells_of(point),
            layout=block.layout,
            waves=block.waves._replace(trace=trace, grains=GRAINS / potential.radius),
            scratch=new_scratch(point.precision, n),
            clusters=new_clusters(point, block, energy_unit(point, linear, comm) if h else 0.0),
            halo=plan_halo(block, n),
            join=plan_join(block),
            link=connect(comm),
            row=np.zeros(ROW),
            step=np.zeros(1, np.int64),
        )
        self._start(spec)

    @property
    def field(self) -> Field:
        return self.machine.field

    @property
    def step(self) -> int:
        return int(self.machine.step[0])

    @step.setter
    def step(self, step: int) -> None:
        self.machine.step[0] = step

    def _run(self, machine: Machine, program: Program, stint: Stint) -> tuple[NDArray, NDArray]:
        n, moments = machine.wells.components, stint.moments
        sums = np.empty((n, self._columns, len(moments)))
        probed = np.zeros((len(moments), n, self._probes.width * stint.extras))
        record = Record(moments.start, moments.step, sums, self._probes, probed)
        run_steps(machine, program, stint.steps, record)
        return sums, probed

    def sample(self, stint: Stint) -> tuple[NDArray, NDArray]:
        return self._run(self.machine, self._program, stint)

    def _step_as(self, point: Point) -> None:
        self._run(self.machine._replace(wells=_wells_of(point)), _program_of(point), Stint(1))

    def _fingerprint(self, values: NDArray, signs: NDArray, key: int) -> int:
        return fingerprint(self.machine.layout, values, signs, key)

    def traffic(self) -> tuple[int, int]:
        return int(self.machine.link.tally[MESSAGES]), int(self.machine.link.tally[BYTES])
