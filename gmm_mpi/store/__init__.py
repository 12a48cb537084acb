"""An output directory: what is in it, and how it is written so as to survive a kill.

docs/format.md describes the format. Reading needs neither MPI nor Numba.
"""

from gmm_mpi.store.durable import Damage
from gmm_mpi.store.reader import Store
from gmm_mpi.store.stored_chain import Snapshot, StoredChain

__all__ = ["Damage", "Snapshot", "Store", "StoredChain"]
