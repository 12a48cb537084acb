"""How a rule is compiled."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numba
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

from gmm_mpi.errors import BadInput

if numba.config.DISABLE_JIT:
    raise BadInput("the kernels exist only as compiled code: unset NUMBA_DISABLE_JIT")

Function = Callable[..., Any]


class _IrOnly(JITCodeLibrary):
    """Callers link in a copy of its IR, so machine code of its own would never run.

    A part therefore cannot `print`, or call its caller. To debug one, drop PART's `pipeline_class`.
    """

    codegen = SimpleNamespace(set_env=lambda name, env: None)  # nothing in memory to write to

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _PartCompiler(Compiler):
    """It nearly halves the time to compile."""

    def define_pipelines(self) -> Any:
        self.state.library = _IrOnly(self.state.targetctx.codegen(), self.state.func_id.func_name)
        return super().define_pipelines()


# No fastmath: every lane must round alike on every machine. No reference counts: nothing allocates.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
# For what Python never calls.
PART = OPTIONS | {"no_cpython_wrapper": True, "pipeline_class": _PartCompiler}
INLINED = {"forceinline": True, "_nrt": False, "pipeline_class": _PartCompiler}  # for an overload


def inline(function: Function) -> Function:
    """A rule, or a piece of a kernel: it is merged into its caller."""
    return numba.njit(function, forceinline=True, **PART)
