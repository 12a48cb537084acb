"""How a rule is compiled."""

from collections.abc import Callable
from typing import Any

import numba

from gmm_mpi.errors import BadInput

if numba.config.DISABLE_JIT:
    raise BadInput("the kernels exist only as compiled code: unset NUMBA_DISABLE_JIT")

Function = Callable[..., Any]

# No fastmath: every lane must round alike on every machine. No reference counts: nothing allocates.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
INLINED = {"forceinline": True, "_nrt": False}  # for an overload


def inline(function: Function) -> Function:
    """A rule, or a piece of a kernel: it is merged into its caller."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **OPTIONS)
