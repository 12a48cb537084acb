"""Lattice Monte Carlo for a scalar field whose potential is a mixture of Gaussians."""

from importlib import import_module
from typing import Any

__version__ = "0.6.3"

# Imported on first use: analysis needs no MPI, and sampling no SciPy.
_HOMES = {
    "BadInput": "gmm_mpi.errors",
    "Chain": "gmm_mpi.sampling.chain",
    "Study": "gmm_mpi.study",
    "analyze": "gmm_mpi.fss",
    "load": "gmm_mpi.campaign.recovery",
    "run": "gmm_mpi.job",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
