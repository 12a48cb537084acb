"""How ranks agree to commit or stop without waiting for one another.

Clocks and signals differ between ranks, so no rank acts on its own. A sum of votes is always under
way in the background; every rank acts on the same sum, after whichever batch it arrives.
"""

from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from gmm_mpi.collective import Comm


class Vote(NamedTuple):
    """One rank's, or the sum over all."""

    signal: float = 0
    deadline: float = 0
    checkpoint: float = 0
    full_buffer: float = 0
    busy: float = 0
    idleness: float = 0  # time without work, as a fraction of what is tolerated
    work_done: float = 0
    unwritten: float = 0  # bytes

    @property
    def stops(self) -> bool:
        return bool(self.signal or self.deadline)

    @property
    def ends_schedule(self) -> bool:
        return self.stops or bool(self.checkpoint) or not self.busy or self.idleness >= 1


class PendingVote:
    """Every rank casts a vote. No other collective may run on `comm` until it is counted."""

    def __init__(self, comm: Comm, vote: Vote) -> None:
        self._votes = np.array(vote, float)
        self._request = comm.Iallreduce(MPI.IN_PLACE, self._votes)

    def is_counted(self) -> bool:
        return self._request.Test()

    @property
    def result(self) -> Vote:
        return Vote(*self._votes.tolist())
