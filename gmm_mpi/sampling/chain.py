"""One Markov chain on one communicator."""

import copy
from collections.abc import Callable, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmm_mpi.boxes import Box, extents, slabs, within
from gmm_mpi.collective import Comm, attempt
from gmm_mpi.cpu.engine import CpuEngine
from gmm_mpi.cpu.grid import check_grid, choose_grid, smallest_share
from gmm_mpi.engine.base import Engine
from gmm_mpi.engine.stint import Stint
from gmm_mpi.errors import BadInput
from gmm_mpi.model.arrays import require_unchanged
from gmm_mpi.rules.random import LAST_STEP
from gmm_mpi.sampling.additivity import is_additive
from gmm_mpi.sampling.disorder import terms_of
from gmm_mpi.sampling.neighbours import shift
from gmm_mpi.sampling.states import completed, state_types
from gmm_mpi.sampling.walls import check_observables, named_columns
from gmm_mpi.spec import ChainSpec

if TYPE_CHECKING:
    from gmm_mpi.gpu.fleet import Fleet

Observable = Callable[["Chain"], ArrayLike]


class Chain:
    """A field, and the number of steps that led to it.

    Every rank of `comm` makes the chain, and calls the methods marked collective. Without `comm`
    the whole lattice is on this rank. Each of `observables` returns this rank's part of a sum.
    `device` is one of `gpu.DEVICES`, or a fleet with a free seat.
    """

    def __init__(
        self,
        spec: ChainSpec,
        comm: Comm | None = None,
        grid: tuple[int, ...] | None = None,
        observables: Mapping[str, Observable] | None = None,
        device: "str | Fleet" = "cpu",  # noqa: UP037, since inspect.signature would evaluate it
    ) -> None:
        point, ranks = spec.point, comm.size if comm else 1
        self.spec, self.grid = spec, tuple(grid) if grid else choose_grid(point.shape, ranks)
        self._comm, self._observables = comm if ranks > 1 else None, dict(observables or {})
        check_observables(point, self._observables)
        self._require_unchanged_files()
        self._engine = self._new_engine(device, ranks)
        self._require_unchanged_files()  # also while the ranks were reading
        self.box = self._engine.box  # this rank's part of the lattice, as slices of the whole
        for name in self._observables if self._comm else ():
            self._require_additive(name)

    def _new_engine(self, device: str | Fleet, ranks: int) -> Engine:
        if device == "cpu":
            check_grid(self.spec.point.shape, self.grid, ranks)
            return CpuEngine(self.spec, self._comm, self.grid, *terms_of(self.spec))
        from gmm_mpi.gpu.engine import GpuEngine  # most runs never load it
        from gmm_mpi.sampling.trial import trusted_fleet

        if ranks > 1 or max(self.grid) > 1:
            raise BadInput("a GPU holds whole chains: give the chain one rank, and no grid")
        fleet = trusted_fleet(device, self.spec.point, 1) if isinstance(device, str) else device
        return GpuEngine(self.spec, fleet, *terms_of(self.spec))

    def _require_unchanged_files(self) -> None:
        model, comm = self.spec.point.model, self._comm
        if comm is None:
            require_unchanged([model])
        elif any(term.sha256 for term in model.terms):
            comm.Barrier()
            # Not `on_root`: its errors pass as known to every rank, and this may be one group.
            _, complaint = attempt(lambda: require_unchanged([model] if comm.rank == 0 else []))
            if complaint := comm.bcast(complaint):
                raise complaint

    @property
    def step(self) -> int:
        return self._engine.step

    @step.setter
    def step(self, step: int) -> None:
        self._engine.step = step

    def _summed(self, values: NDArray) -> NDArray:
        if self._comm is not None and values.size:
            self._comm.Allreduce(values.copy(), values)
        return values

    def _checked(self, steps: int) -> int:
        if not 0 <= steps < LAST_STEP - self.step:
            raise BadInput(f"a chain at step {self.step} cannot take {steps} more")
        return int(steps)

    def advance(self, steps: int = 1) -> None:
        """Collective: take `steps` steps, and measure nothing."""
        self._engine.sample(Stint(self._checked(steps)))

    def sample(
        self, steps: int, origin: int = 0, every: int | None = None, extras: bool = True
    ) -> dict[str, NDArray]:
        """Collective: take `steps` steps, and return named columns, the same on every rank.

        There is a row for each step t at which t − `origin` is a multiple of `every`, by default
        the point's `measure_every`. Without `extras` there are only the standard columns.
        """
        return self.take(self.stint(steps, origin, every, extras))

    def stint(
        self, steps: int, origin: int = 0, every: int | None = None, extras: bool = True
    ) -> Stint:
        """What `sample` would take."""
        every, steps = int(every or self.spec.point.measure_every), self._checked(steps)
        first = self.step + 1 + (origin - self.step - 1) % every
        return Stint(steps, range(first, self.step + steps + 1, every), extras)

    def take(self, stint: Stint) -> dict[str, NDArray]:
        """Collective."""
        if stint.extras and self._observables:
            return self._sample_observables(stint.moments, self.step + stint.steps)
        return self._sample(stint)

    def _sample(self, stint: Stint) -> dict[str, NDArray]:
        return named_columns(self.spec.point, *map(self._summed, self._engine.sample(stint)))

    def _sample_observables(self, moments: range, end: int) -> dict[str, NDArray]:
        """Stop at each measurement. With none, one look at the observables gives their shapes."""
        rows = []
        for stop in moments or [self.step]:
            row = self._sample(Stint(stop - self.step, range(stop, stop + bool(moments)), True))
            for name, observable in self._observables.items():
                values = np.array([observable(self)], np.float64)
                row[name] = self._summed(values)[: len(moments)]
            rows.append(row)
        self.advance(end - self.step)
        return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}

    def _require_additive(self, name: str) -> None:
        is_thin = min(smallest_share(self.spec.point.shape, self.grid)) < 2
        chain = Chain(self.spec) if is_thin else self  # a share too thin to halve is tiny

        def observe(field: Any, box: Box) -> ArrayLike:
            part = copy.copy(chain)
            part._engine, part.box = field, box
            try:
                return self._observables[name](part)
            except Exception as error:
                error.add_note(f"On a split lattice {name!r} is tried on parts of chain.box.")
                raise

        axes = [axis for axis, parts in enumerate(self.grid) if parts > 1]
        is_sound = is_additive(observe, self.spec.point.model.potential, chain.box, axes)
        if self._summed(np.array([not is_sound], np.int64))[0]:
            raise BadInput(
                f"the observable {name!r} depends on how the lattice is split. It must be a "
                "sum in float64 over the sites of chain.box: take neighbours from "
                "chain.shifted(axis), not from np.roll. Or keep each chain on one rank."
            )

    def slabs(self) -> list[Box]:
        """Boxes that tile `box`, each small enough to copy."""
        return slabs(self.box)

    def read(self, box: Box | None = None) -> tuple[NDArray, NDArray]:
        """Copies of φ and z on `box`, by default all of this rank's. z is the centre of each
        site's well. Several components are a last axis."""
        phi, z, *_ = self._engine.read(box or self.box)
        return phi, z

    def state(self, box: Box | None = None) -> dict[str, NDArray]:
        """What `write` takes: `phi`, `z` and, for a list of wells, the number of each `well`."""
        names = state_types(self.spec.point)
        return dict(zip(names, self._engine.read(box or self.box), strict=True))

    def shifted(self, axis: int, by: int = 1) -> tuple[NDArray, NDArray]:
        """Collective: φ and z `by` sites further along `axis`, for each site of `box`.

        They change sign across an antiperiodic seam, and are zero beyond an open end.
        """
        point, whole = self.spec.point, self._engine.box
        if not -len(whole) <= axis < len(whole):
            raise BadInput(f"a lattice in {len(whole)} dimensions has no axis {axis}")
        move = partial(shift, point, self.grid, self._comm, axis % len(whole), by)
        phi, z = (move(values)[within(self.box, whole)] for values in self.read(whole))
        return phi, z

    def write(
        self,
        phi: ArrayLike,
        z: ArrayLike | None = None,
        box: Box | None = None,
        well: ArrayLike | None = None,
    ) -> None:
        """Set φ and z on `box`, by default all of this rank's. z defaults to φ's likeliest well."""
        box = box or self.box
        self._engine.write(box, *completed(self.spec.point, extents(box), phi, z, well))

    def checksum(self) -> str:
        """Collective: a hash of φ and z, the same on any decomposition."""
        part = np.array([self._engine.checksum()], np.uint64)
        return f"{self._summed(part)[0]:016x}"

    @property
    def traffic(self) -> tuple[int, int]:
        """The messages and bytes that this rank has sent during steps."""
        return self._engine.traffic()
