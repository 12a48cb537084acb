"""Actions whose failure on one rank is raised on all, so that none is left waiting."""

import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from gmm_mpi.errors import BadInput

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm as Comm
else:  # naming a communicator must not start MPI
    Comm = Any


def attempt[T](action: Callable[[], T]) -> tuple[T | None, Exception | None]:
    try:
        return action(), None
    except (OSError, BadInput) as error:
        return None, error


def result(value: Any, error: Exception | None) -> Any:
    if error:
        error.on_every_rank = True  # type: ignore[attr-defined]
        raise error
    return value


def is_raised_everywhere(error: BaseException) -> bool:
    """Such an error needs no Abort."""
    return hasattr(error, "on_every_rank")


def on_root[T](comm: Comm, action: Callable[[], T], is_slow: bool = False) -> T:
    """Collective. Rank 0 acts, and every rank gets its result or its error."""
    outcome = attempt(action) if comm.rank == 0 else None
    if is_slow:
        rest_until_all_arrive(comm)
    return result(*comm.bcast(outcome))


def on_all[T](comm: Comm, action: Callable[[], T]) -> list[T]:
    """Collective. Every rank acts, and gets all the results or the first error."""
    return [result(*outcome) for outcome in comm.allgather(attempt(action))]


def rest_until_all_arrive(comm: Comm) -> None:
    """A barrier that sleeps, where MPI's own would spin and slow the ranks that still work."""
    barrier = comm.Ibarrier()
    while not barrier.Test():
        time.sleep(0.002)
