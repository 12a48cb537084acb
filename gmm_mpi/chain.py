"""One Markov chain on one communicator."""

import copy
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
from gmm_mpi.lattice.grid import Box, check_grid, choose_grid, extents, slabs, smallest_share
from gmm_mpi.lattice.link import BYTES, MESSAGES, rest_until_all_arrive
from gmm_mpi.lattice.shift import shift
from gmm_mpi.lattice.stepper import Record, run_steps
from gmm_mpi.spec import BadInput, ChainSpec, Model, Point, Update

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm

Observable = Callable[["Chain"], ArrayLike]
LAST_STEP = 2**INDEX_BITS - 1  # its random numbers make the hot start
ADDITIVITY = 1e-9  # far above the rounding of a sum in float64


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
        self.spec = spec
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
        self._box, self._read_as = self._block.box, point.precision
        self._looks = 0
        self._start()

    def _start(self) -> None:
        """φ = vz, with z all +1, all −1, or a fair coin: the Gibbs step of φ = 0."""
        phi, z = self._machine.field
        z[:] = -1 if self.spec.start == "minus" else 1
        if self.spec.start == "hot":
            self.step = LAST_STEP - 1
            run_steps(self._machine, program_of((Update("gibbs"),)), 1, self._nothing)
            self.step = 0
        np.multiply(z, self.spec.point.v, out=phi)

    @property
    def step(self) -> int:
        return int(self._machine.step[0])

    @step.setter
    def step(self, step: int) -> None:
        self._machine.step[0] = step

    def _summed(self, values: NDArray) -> NDArray:
        if self._comm is not None and values.size:
            self._comm.Allreduce(values.copy(), values)
        return values

    def _take(self, steps: int, record: Record) -> None:
        if not 0 <= steps < LAST_STEP - self.step:
            raise BadInput(f"a chain at step {self.step} cannot take {steps} more")
        run_steps(self._machine, self._program, int(steps), record)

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
            self._looks += 1
            for name, observable in self._observables.items():
                if self._looks.bit_count() == 1:  # at looks 1, 2, 4, 8, ...
                    self._require_additive(name, observable)
                values = np.array([observable(self)], np.float64)
                row[name] = self._summed(values)[: len(moments)]
            rows.append(row)
        self.advance(end - self.step)
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    def _require_additive(self, name: str, observable: Observable) -> None:
        """Collective. What differs between a box and its two halves depends on the split."""

        chain = self
        if min(smallest_share(self.spec.point.shape, self.grid)) < 2:  # too thin, and so tiny
            (chain := Chain(self.spec)).advance(2)

        def value_on(axis: int, start: int, stop: int) -> NDArray:
            part = copy.copy(chain)
            part._box = (*chain.box[:axis], slice(start, stop), *chain.box[axis + 1 :])
            part._read_as = "float64"
            return np.array(observable(part), np.float64)

        for axis in self._block.split_axes:
            start, stop = chain.box[axis].start, chain.box[axis].stop
            middle = (start + stop) // 2
            whole, low, high = (
                value_on(axis, *ends) for ends in ((start, stop), (start, middle), (middle, stop))
            )
            differs = not whole.shape == low.shape == high.shape or np.any(
                abs(whole - low - high) > ADDITIVITY * (1 + abs(low) + abs(high))
            )
            if self._summed(np.array([differs], np.int64))[0]:
                raise BadInput(
                    f"the observable {name!r} depends on how the lattice is split. It must be a "
                    "sum over the sites of chain.box: take neighbours from chain.shifted(axis), "
                    "not from np.roll. Or keep each chain on one rank."
                )

    @property
    def box(self) -> Box:
        """This rank's part of the lattice, as slices of the whole."""
        return self._box

    def slabs(self) -> list[Box]:
        """Boxes that tile `box`, each small enough to copy."""
        return slabs(self.box)

    def read(self, box: Box | None = None) -> tuple[NDArray, NDArray]:
        """Copies of φ and z on `box`, by default all of this rank's."""
        phi, z = (self._block.read(array, box or self.box) for array in self._machine.field)
        return phi.astype(self._read_as, copy=False), z

    def shifted(self, axis: int, by: int = 1) -> tuple[NDArray, NDArray]:
        """Collective: φ and z `by` sites further along `axis`, for each site of `box`.

        They change sign across an antiperiodic seam, and are zero beyond an open end.
        """
        block = self._block
        if not -block.dim <= axis < block.dim:
            raise BadInput(f"a lattice in {block.dim} dimensions has no axis {axis}")
        within = tuple(
            slice(part.start - own.start, part.stop - own.start)
            for part, own in zip(self.box, block.box, strict=True)
        )
        phi, z = (
            shift(values, block, self._comm, axis % block.dim, by)[within]
            for values in self.read(block.box)
        )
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
