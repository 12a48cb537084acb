"""What `Chain` asks of an engine."""

from typing import Protocol

from numpy.typing import NDArray

from gmm_mpi.boxes import Box


class Engine(Protocol):
    """This rank's part of one chain, at its start when new. Sums are over that part alone."""

    box: Box
    step: int

    def advance(self, steps: int) -> None:
        """Collective."""

    def sample(self, steps: int, moments: range, extras: bool) -> tuple[NDArray, NDArray]:
        """Collective. At `moments`: [component, `standard_names`, moment], and
        [moment, component, `wall_sums`]."""

    def read(self, box: Box) -> tuple[NDArray, ...]:
        """φ, z and, for a list of wells, their numbers."""

    def write(self, box: Box, *state: NDArray) -> None: ...

    def checksum(self) -> int: ...

    def traffic(self) -> tuple[int, int]: ...
