"""How a job ends on an error: with one message, whichever ranks met it, and no hang."""

import math
import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from gmm_mpi.campaign.launcher import is_repeated
from gmm_mpi.collective import Comm, is_raised_everywhere
from gmm_mpi.errors import BadInput

FAILED, BAD_INPUT, WORK_LEFT = 1, 2, 75
FAILURE_TAG = 32_000
PATIENCE = 3.0  # seconds that a failed rank waits to hear that all the others failed too


def explained(error: BaseException) -> tuple[str, int]:
    """A message, with a traceback unless the cause is the user's to mend, and an exit status."""
    expected = isinstance(error, BadInput | OSError | MemoryError)
    cause = (str(error) or type(error).__name__) if expected else traceback.format_exc().rstrip()
    return cause, BAD_INPUT if isinstance(error, BadInput) else FAILED


def say(message: str) -> None:
    print(f"gmm-mpi: {message}", file=sys.stderr, flush=True)


def abort(comm: Comm, message: str, status: int) -> NoReturn:
    """If several ranks fail together, the lowest speaks and aborts before the others do."""
    time.sleep(0.6 * math.log2(1 + comm.rank))
    say(f"rank {comm.rank} failed: {message}")
    time.sleep(0.2)  # lets the launcher forward the message
    comm.Abort(status)
    os._exit(status)  # MPICH's Abort may return before the launcher acts


@contextmanager
def aborting_on_failure(comm: Comm) -> Iterator[None]:
    """An error passes through only if every rank has it: the others would wait for ever."""
    try:
        yield
    except BaseException as error:
        if comm.size == 1 or is_raised_everywhere(error):
            raise
        abort(comm, *explained(error))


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
    return completes(mpi, heard + told, PATIENCE + 1)


def leave_to_rank_0(status: int) -> NoReturn:
    time.sleep(1)  # Open MPI ends the job at the first exit, before rank 0 has spoken
    sys.exit(status)


def fail(message: str, status: int) -> NoReturn:
    """Ends the program. Any rank may call this, alone or with the others."""
    mpi: Any = sys.modules.get("mpi4py.MPI")
    if not mpi and status == BAD_INPUT and is_repeated():
        leave_to_rank_0(status)
    has_peers = mpi and mpi.Is_initialized() and not mpi.Is_finalized() and mpi.COMM_WORLD.size > 1
    if has_peers and not all_ranks_failed(mpi):
        abort(mpi.COMM_WORLD, message, status)
    if not has_peers or mpi.COMM_WORLD.rank == 0:
        say(message)
    sys.exit(status)
