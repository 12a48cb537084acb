"""Offline analysis: averages, reweighting and finite-size scaling. No MPI, no Numba."""

from gmm_mpi.fss.pipeline import analyze
from gmm_mpi.fss.statistics.ensembles import ensembles
from gmm_mpi.fss.statistics.export import summarize

__all__ = ["analyze", "ensembles", "summarize"]
