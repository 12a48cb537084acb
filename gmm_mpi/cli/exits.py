"""How the program ends on an error: with one message, whichever ranks met it, and no hang."""

import os
import sys
import time
from importlib import import_module
from typing import Any, NoReturn

from gmm_mpi.campaign.launcher import is_started_by_mpirun

FAILED, BAD_INPUT, WORK_LEFT = 1, 2, 75
FAILURE_TAG = 32_000
PATIENCE = 3.0  # seconds that a failed rank waits to hear that all the others failed too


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

    if status == BAD_INPUT and is_started_by_mpirun():
        import_module("mpi4py.MPI")  # to learn whether the other ranks have the same complaint
    mpi = sys.modules.get("mpi4py.MPI")
    if mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1:
        if not all_ranks_failed(mpi):
            say()
            time.sleep(0.2)  # lets the launcher forward the message
            mpi.COMM_WORLD.Abort(status)
            os._exit(status)  # MPICH may return from Abort before the launcher kills this rank
        if mpi.COMM_WORLD.rank == 0:
            say()
    else:
        say()
    sys.exit(status)
