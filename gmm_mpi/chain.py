"""One Markov chain on one communicator."""

import zlib
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmm_mpi.assembly import assemble, program_of, shared_block
from gmm_mpi.columns import standard_names
from gmm_mpi.extras import extra_columns, plan_probes
from gmm_mpi.kernels import cache
from gmm_mpi.kernels.measure import fingerprint
from gmm_mpi.kernels.random import INDEX_BITS, fill_words
from gmm_mpi.lattice.grid import Box, check_grid, choose_grid, extents, slabs
from gmm_mpi.lattice.link import BYTES, MESSAGES, rest_until_all_arrive
from gmm_mpi.lattice.stepper import Program, Record, run_steps
from gmm_mpi.spec import BadInput, ChainSpec, Model, Point, Update

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Observable = Callable[["Chain"], ArrayLike]
LAST_STEP = 2**INDEX_BITS - 1  # its random numbers make the hot start


class Chain:
    """A field, and the number of steps that led to it.

    Every rank of `comm` makes the chain, and calls the methods marked collective. Without `comm`
    the whole lattice is on this rank. Each of `observables` returns this rank's part of a sum.
    """

    def __init__(
        self,
        spec: ChainSpec,
        comm: "Intracomm | None" = None,
        grid: tuple[int, ...] | None = None,
        observables: Mapping[str, Observable] | None = None,
    ) -> None:
        point = spec.point
        ranks, rank = (1, 0) if comm is None else (comm.size, comm.rank)
        self.spec, self.step = spec, 0
        self.grid = tuple(grid) if grid else choose_grid(point.shape, ranks)
        check_grid(point.shape, self.grid, ranks)
        self._comm = comm if ranks > 1 else None
        self._block = shared_block(point.shape, point.model.boundary, self.grid, rank)
        self._machine = assemble(spec, self._block, self._comm)
        self._program = program_of(point.update)
        self._names = standard_names(point)
        self._probes = plan_probes(point, self._block)
        self._nothing = Record(0, 1, np.empty((0, 0)), self._probes, np.empty((0, 0)))
        self._observables = dict(observables or {})
        taken = {*self._names, *extra_columns(point, np.zeros((0, self._probes.width)))}
        if clashes := sorted(taken & set(self._observables)):
            raise BadInput(f"the observable {clashes[0]!r} has the name of a built-in column")
        self._start()

    def _start(self) -> None:
        """φ = vz, with z all +1, all −1, or a fair coin: the Gibbs step of φ = 0."""
        phi, z = self._machine.field
        z[:] = -1 if self.spec.start == "minus" else 1
        if self.spec.start == "hot":
            self._run(program_of((Update("gibbs"),)), LAST_STEP - 1, 1, self._nothing)
        np.multiply(z, self.spec.point.v, out=phi)

    def _run(self, program: Program, done: int, steps: int, record: Record) -> None:
        run_steps(self._machine, program, done, steps, record)

    def _summed(self, values: NDArray) -> NDArray:
        if self._comm is not None and values.size:
            self._comm.Allreduce(values.copy(), values)
        return values

    def _take(self, steps: int, record: Record) -> None:
        if not 0 <= steps < LAST_STEP - self.step:
            raise BadInput(f"a chain at step {self.step} cannot take {steps} more")
        self._run(self._program, int(self.step), int(steps), record)
        self.step += steps

    def advance(self, steps: int = 1) -> None:
        """Collective: take `steps` steps, and measure nothing."""
        self._take(steps, self._nothing)

    def sample(
        self, steps: int, origin: int = 0, every: int | None = None, extras: bool = True
    ) -> dict[str, NDArray]:
        """Collective: take `steps` steps, and return named columns, the same on every rank.

        There is a row for each step t at which t − `origin` is a multiple of `every`, by default
        the point's `measure_every`. Without `extras` there are only the standard columns.
        """
        every = int(every or self.spec.point.measure_every)
        end = self.step + steps
        moments = range(self.step + 1 + (origin - self.step - 1) % every, end + 1, every)
        if extras and self._observables:
            return self._sample_observables(moments, end)
        return self._sample(moments, end, extras)

    def _sample(self, moments: range, end: int, extras: bool = True) -> dict[str, NDArray]:
        sums = np.empty((len(self._names), len(moments)))
        probed = np.zeros((len(moments), self._probes.width if extras else 0))
        self._take(end - self.step, Record(moments.start, moments.step, sums, self._probes, probed))
        columns = dict(zip(self._names, self._summed(sums), strict=True))
        return (
            columns | extra_columns(self.spec.point, self._summed(probed))
            if probed.shape[1]
            else columns
        )

    def _sample_observables(self, moments: range, end: int) -> dict[str, NDArray]:
        """Stop at each measurement. With none, one look at the observables gives their shapes."""
        rows = []
        for stop in moments or [self.step]:
            row = self._sample(range(stop, stop + bool(moments)), stop)
            for name, observable in self._observables.items():
                values = np.array([observable(self)], np.float64)
                row[name] = self._summed(values)[: len(moments)]
            rows.append(row)
        self.advance(end - self.step)
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    @property
    def box(self) -> Box:
        """This rank's part of the lattice, as slices of the whole."""
        return self._block.box

    def slabs(self) -> list[Box]:
        """Boxes that tile `box`, each small enough to copy."""
        return slabs(self.box)

    def read(self, box: Box | None = None) -> tuple[NDArray, NDArray]:
        """Copies of φ and z on `box`, by default all of this rank's."""
        phi, z = (self._block.read(array, box or self.box) for array in self._machine.field)
        return phi, z

    def write(self, phi: ArrayLike, z: ArrayLike | None = None, box: Box | None = None) -> None:
        """Set φ and z on `box`, by default all of this rank's. z defaults to the sign of φ."""
        box = box or self.box
        phi = np.broadcast_to(np.asarray(phi, self.spec.point.precision), extents(box))
        z = np.broadcast_to(np.where(phi < 0, -1, 1) if z is None else z, extents(box))
        if not (np.isfinite(phi).all() and (np.abs(z) == 1).all()):
            raise BadInput("φ must be finite, and z must be +1 or −1")
        for array, values in zip(self._machine.field, (phi, z), strict=True):
            self._block.write(array, box, values)

    def checksum(self) -> str:
        """Collective: a hash of φ and z, the same on any decomposition."""
        part = np.array([fingerprint(self._machine.layout, self._machine.field)], np.uint64)
        return f"{self._summed(part)[0]:016x}"

    @property
    def traffic(self) -> tuple[int, int]:
        """The messages and bytes that this rank has sent during steps."""
        return int(self._machine.link.tally[MESSAGES]), int(self._machine.link.tally[BYTES])


def compile_kernels(points: Iterable[Point], comm: "Intracomm | None" = None) -> None:
    """Collective: have the kernels ready.

    For each kind of processor one rank compiles them or reads the cache, and sends them on.
    """
    precisions = sorted({point.precision for point in points})

    def load() -> None:
        for precision in precisions:
            chain = Chain(
                ChainSpec(Point(Model(1.0, ("periodic",)), (2,), 1.0, precision=precision), 0)
            )
            chain.advance()
            chain.checksum()
        fill_words(0, np.zeros(0, np.int64), np.zeros(0, np.uint32))

    if comm is None or comm.size == 1:
        return load()
    alike = comm.Split(zlib.crc32(cache.TARGET.encode()) >> 1)
    if alike.rank == 0:
        load()
    rest_until_all_arrive(comm)
    cache.LOADED.update(alike.bcast(cache.LOADED))
    alike.Free()
    return load()
