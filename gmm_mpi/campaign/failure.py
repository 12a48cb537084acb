"""One rank's failure ends the job, at once, with one message."""

import math
import os
import sys
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from mpi4py import MPI

from gmm_mpi.spec import BadInput
from gmm_mpi.store.collective import is_raised_everywhere


@contextmanager
def aborting_on_failure(comm: MPI.Intracomm) -> Iterator[None]:
    """An error passes through only if every rank has it: the others would wait for ever."""
    try:
        yield
    except BaseException as error:
        if comm.size == 1 or is_raised_everywhere(error):
            raise
        # If several ranks fail together, the lowest speaks and aborts before the others do.
        time.sleep(0.6 * math.log2(1 + comm.rank))
        expected = isinstance(error, BadInput | OSError | MemoryError)
        cause = (str(error) or type(error).__name__) if expected else traceback.format_exc()
        print(f"gmm-mpi: rank {comm.rank} failed: {cause.rstrip()}", file=sys.stderr, flush=True)
        time.sleep(0.1)  # lets the launcher forward the message
        comm.Abort(status := 2 if isinstance(error, BadInput) else 1)
        os._exit(status)  # MPICH's Abort may return before the launcher acts
