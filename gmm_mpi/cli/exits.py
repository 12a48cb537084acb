"""How the program ends on an error: with one message, whichever ranks met it, and no hang."""

import os
import sys
import time
from typing import Any, NoReturn

FAILED, BAD_INPUT, WORK_LEFT = 1, 2, 75
RANK_VARIABLES = ("OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
FAILURE_TAG = 32_000
PATIENCE = 3.0  # seconds that a failed rank waits to hear that all the others failed too


def launcher_rank() -> int:
    """This process's rank according to its launcher, without starting MPI."""
    ranks = (os.environ.get(name, "") for name in RANK_VARIABLES)
    return next((int(rank) for rank in ranks if rank.isdecimal()), 0)


def completes(mpi: Any, requests: list[Any], seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while not mpi.Request.Testall(requests):
        if time.monotonic() > deadline:
            return False
        time.sleep(0.005)
    return True


def all_ranks_failed(mpi: Any) -> bool:
    """Messages, not a collective, which could match one that a healthy rank is waiting in."""
    world = mpi.COMM_WORLD
    peers = [0] if world.rank else range(1, world.size)
    heard = [world.Irecv(bytearray(), peer, FAILURE_TAG) for peer in peers]
    if world.rank == 0 and not completes(mpi, heard, PATIENCE):
        return False
    told = [world.Isend(b"", peer, FAILURE_TAG) for peer in peers]
    # Higher ranks wait longer, so that the lowest one that failed speaks and aborts first.
    return completes(mpi, heard + told, PATIENCE + world.rank.bit_length())


def fail(message: str, status: int) -> NoReturn:
    """Any rank may call this, alone or with the others."""

    def say() -> None:
        print(f"gmm-mpi: {message}", file=sys.stderr, flush=True)

    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
        if not all_ranks_failed(mpi):
            say()
            time.sleep(0.2)  # lets the launcher forward the message
            mpi.COMM_WORLD.Abort(status)
            os._exit(status)  # MPICH may return from Abort before the launcher kills this rank
        if mpi.COMM_WORLD.rank == 0:
            say()
    elif status == BAD_INPUT and launcher_rank():
        time.sleep(1)  # Open MPI ends the job at the first exit, before rank 0 has spoken
        status = status if mpi else 0
    else:
        say()
    sys.exit(status)
