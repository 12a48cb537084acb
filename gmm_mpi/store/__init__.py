"""An output directory: what is in it, and how it is written so as to survive a kill.

docs/format.md describes the format. Reading needs neither MPI nor Numba.
"""

from gmm_mpi.store.durable import Damage
from gmm_mpi.store.reader import Snapshot, Store, StoredChain

__all__ = ["Damage", "Snapshot", "Store", "StoredChain"]
