"""What the engine asks of a GPU, or of its emulation."""

from collections.abc import Callable, Sequence
from typing import Protocol

from numpy.typing import DTypeLike, NDArray

from gmm_mpi.errors import require_among
from gmm_mpi.gpu import DEVICES, cuda
from gmm_mpi.gpu.emulator import EMULATOR
from gmm_mpi.gpu.launches import Launch


class Device(Protocol):
    """Its arrays answer to NumPy's functions, but do not mix with NumPy's arrays."""

    name: str

    def free_bytes(self) -> float: ...

    def zeros(self, shape: Sequence[int], dtype: DTypeLike) -> NDArray: ...

    def put(self, array: NDArray, dtype: DTypeLike | None = None) -> NDArray: ...

    def fetch(self, array: NDArray) -> NDArray:
        """Waits for all that has been launched."""

    def prepare(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """Each call of the result starts them, one after another. The caller keeps their arrays."""


class Untrusted(OSError):
    """A device's results differ from the processor's."""

    def __init__(self, device: Device, what: str) -> None:
        super().__init__(
            f"{device.name} differs from the CPU in {what}, so nothing is run on it. "
            "Use --device cpu, and report this with the versions of the driver and of CuPy."
        )


def open_device(name: str) -> Device:
    """Any but "cpu"."""
    require_among(name, DEVICES)
    return cuda.current() if name == "gpu" else EMULATOR
