"""Run on several ranks: save the series of a pickled chain."""

import pickle
import sys
from pathlib import Path

import numpy as np
from mpi4py import MPI

from gmm_mpi.sampling.chain import Chain

folder, steps = Path(sys.argv[1]), int(sys.argv[2])
columns = Chain(pickle.loads((folder / "spec").read_bytes()), MPI.COMM_WORLD).sample(steps)
if MPI.COMM_WORLD.rank == 0:
    np.savez(folder / "series.npz", **columns)
