"""What `Chain` asks of an engine, and the part of the answer that all engines give alike."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.boxes import Box, extents, slabs
from gmm_mpi.engine.fields import Field
from gmm_mpi.engine.packing import Packing
from gmm_mpi.engine.stint import Stint
from gmm_mpi.model.wells import Potential
from gmm_mpi.rules.random import LAST_STEP
from gmm_mpi.spec import ChainSpec, Point, Update

Values = Callable[[Box], NDArray] | None  # h, or the diagonal of K + r, where the model has one


class Engine(ABC):
    """This rank's part of one chain, at its start when new. Sums are over that part alone."""

    block: Packing
    step: int

    @property
    @abstractmethod
    def field(self) -> Field: ...

    @abstractmethod
    def sample(self, stint: Stint) -> tuple[NDArray, NDArray]:
        """Collective: [component, `standard_names`, moment], and
        [moment, component, `wall_sums`]."""

    @abstractmethod
    def _step_as(self, point: Point) -> None:
        """Collective: one step with the wells and updates of another point."""

    @abstractmethod
    def _fingerprint(self, values: NDArray, signs: NDArray, key: int) -> int:
        """The sum of `sums.hashed` over one component."""

    def traffic(self) -> tuple[int, int]:
        return 0, 0

    @property
    def box(self) -> Box:
        return self.block.box

    def read(self, box: Box) -> tuple[NDArray, ...]:
        """φ, z and, for a list of wells, their numbers."""
        return tuple(self.block.read(array, box) for array in self.field if array.size)

    def write(self, box: Box, *state: NDArray) -> None:
        for array, values in zip(self.field, state, strict=False):
            if array.size:
                self.block.write(array, box, values)

    def checksum(self) -> int:
        field = self.field
        if field.z.dtype == np.int8:
            return self._fingerprint(field.phi, field.z, 0)
        planes = (plane for array in field if array.size for plane in self.block.planes(array))
        return sum(self._fingerprint(x, x, key) for key, x in enumerate(planes)) % 2**64

    def _fill(self, h: Values, diagonal: Values, arrays: tuple[NDArray, NDArray]) -> float:
        """Writes both into `arrays` of zeros, and returns the trace of K + r."""
        for values, array in zip((h, diagonal), arrays, strict=True):
            if values:
                for box in slabs(self.box):
                    self.block.write(array, box, values(box))
        links = 2 * self.block.dim * math.prod(extents(self.box))
        return float(arrays[1].sum(dtype=np.float64) if diagonal else links)

    def _start(self, spec: ChainSpec) -> None:
        """φ = vz. A hot start has the wells that a Gibbs step draws at φ = v = 0."""
        (phi, z, well), potential = self.field, spec.point.model.potential
        start = potential.rival_start if spec.start == "half" else spec.start
        well[:] = first = potential.first_well("minus" if start == "minus" else "plus")
        self.block.planes(z)[:] = self.block.put(potential.centres[first, :, None], z.dtype)
        if start == "hot":
            self.step = LAST_STEP - 1
            self._step_as(replace(spec.point, v=0.0, update=(Update("gibbs"),)))
            self.step = 0
        if spec.start == "half":
            self._order_first_half(potential)
        phi[:] = z
        phi *= spec.point.v

    def _order_first_half(self, potential: Potential) -> None:
        (own, *rest), plus = self.box, potential.first_well("plus")
        half = slice(own.start, min(own.stop, self.block.shape[0] // 2))
        centre = potential.centres[plus].reshape(potential.shape)
        for box in slabs((half, *rest)):
            z = np.broadcast_to(centre, extents(box) + potential.shape)
            self.write(box, z, z, np.full(extents(box), plus))
