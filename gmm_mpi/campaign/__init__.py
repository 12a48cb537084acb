"""Who runs which chain, when to commit, and when to stop."""

from typing import Any

__all__ = ["Outcome", "run"]


def __getattr__(name: str) -> Any:
    """Imported on first use, since planning needs neither MPI nor Numba."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gmm_mpi.campaign import runner

    return getattr(runner, name)
