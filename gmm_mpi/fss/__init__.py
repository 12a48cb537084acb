"""Offline analysis: averages, reweighting and finite-size scaling. No MPI, no Numba.

The sampler imports `blocksums` from here, so SciPy and Matplotlib load only on first use.
"""

from importlib import import_module
from typing import Any

_HOMES = {"analyze": "pipeline", "summarize": "export"}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
