"""Which GPU a rank drives."""

import os

from mpi4py import MPI

from gmm_mpi.collective import Comm, on_all
from gmm_mpi.errors import BadInput
from gmm_mpi.gpu import cuda
from gmm_mpi.gpu.device import open_device


def claim_gpus(comm: Comm, device: str) -> float:
    """Collective. Gives each rank a GPU of its own, and returns the least free memory."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    place = node.Get_rank()
    node.Free()
    if device == "gpu":
        # The parts of a divided GPU share its address, and differ in what is made visible.
        here = MPI.Get_processor_name(), os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = on_all(comm, lambda: (*here, cuda.choose(place)))
        on_all(comm, lambda: _require_one_each(gpus))
    return min(on_all(comm, lambda: open_device(device).free_bytes()))


def _require_one_each(gpus: list[tuple]) -> None:
    if len(set(gpus)) < len(gpus):
        raise BadInput(
            f"--device gpu: {len(gpus)} ranks find {len(set(gpus))} GPU(s). "
            "Start one rank for each GPU."
        )
