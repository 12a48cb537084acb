"""An NVIDIA GPU, through CuPy. This is all that the emulator does not run."""

from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np

from gmm_mpi.errors import BadInput
from gmm_mpi.gpu.compiler import ptx
from gmm_mpi.gpu.launches import THREADS, Launch, Team, Variant


def _cupy() -> Any:
    try:
        import cupy

        cupy.cuda.runtime.getDeviceCount()  # which raises if there is none
    except ImportError as error:
        cause = str(error).strip("=\n").rpartition("Original error:")[2].strip()
        raise BadInput(
            f"--device gpu needs CuPy, which the extra [gpu] installs: {cause}"
        ) from None
    except RuntimeError as error:
        raise BadInput(f"--device gpu finds no GPU: {error}") from None
    return cupy


class Gpu:
    def __init__(self, number: int) -> None:
        self.cupy = cupy = _cupy()
        self.card, self._functions = cupy.cuda.Device(number), dict[Variant | Team, Any]()
        self.name = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
        self.zeros, self.put, self.fetch = cupy.zeros, cupy.asarray, cupy.asnumpy

    def free_bytes(self) -> float:
        return self.card.mem_info[0] + self.cupy.get_default_memory_pool().free_bytes()

    def _bound(self, launch: Launch) -> Callable[[], None]:
        variant, threads, parameters, shared_bytes = launch
        if not (function := self._functions.get(variant)):
            module = self.cupy.cuda.function.Module()
            module.load(ptx(variant, int(self.card.compute_capability)))
            function = self._functions[variant] = module.get_function("entry")
        blocks = -(-threads // THREADS)
        arguments = np.int64(threads), *parameters
        return partial(function, (blocks,), (THREADS,), arguments, shared_mem=shared_bytes)

    def prepare(self, launches: Sequence[Launch]) -> Callable[[], None]:
        """Several become a graph, since small lattices would else wait for Python at each."""
        if len(calls := [*map(self._bound, launches)]) == 1:
            return calls[0]
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            for call in calls:
                call()
            graph = stream.end_capture()
        return graph.launch  # on the current stream, like all else


_opened = cache(Gpu)


def current() -> Any:
    return _opened(_cupy().cuda.Device().id)


def choose(place: int) -> str:
    """Makes current the GPU for this place among a node's ranks, and returns its address."""
    cuda = _cupy().cuda
    card = cuda.Device(place % cuda.runtime.getDeviceCount())
    card.use()
    return card.pci_bus_id
