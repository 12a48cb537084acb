"""Rank-local Numba kernels. They know nothing of MPI or files."""
