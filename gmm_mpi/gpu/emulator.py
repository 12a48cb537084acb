"""The GPU's kernels on the processor, one thread after another in shuffled order."""

import ctypes
from collections.abc import Callable, Sequence
from functools import cache, partial
from typing import Any

import numpy as np
from llvmlite import binding
from numpy.typing import NDArray

from gmm_mpi.engine.cache import PROCESSOR, kept
from gmm_mpi.gpu.compiler import optimized
from gmm_mpi.gpu.launches import Launch, Team, Variant

_ENTRY = """
define i32 @members() { ret i32 1 }
@shared = global [49152 x i8] zeroinitializer, align 16
define ptr @block_memory() { ret ptr @shared }
define void @barrier() { ret void }
declare void @body(i64 %thread, PARAMETERS)
define void @entry(ptr %order, i64 %count, PARAMETERS) {
start:
  br label %test
test:
  %turn = phi i64 [0, %start], [%next, %work]
  %more = icmp slt i64 %turn, %count
  br i1 %more, label %work, label %end
work:
  %place = getelementptr i64, ptr %order, i64 %turn
  %thread = load i64, ptr %place
  call void @body(i64 %thread, PARAMETERS)
  %next = add i64 %turn, 1
  br label %test
end:
  ret void
}"""


@cache
def _loaded(variant: Variant | Team) -> binding.ExecutionEngine:
    machine = binding.Target.from_default_triple().create_target_machine(*PROCESSOR, jit=True)
    code = kept(
        variant.key[0],
        ("emulated", variant.key),
        lambda: machine.emit_object(optimized(variant, _ENTRY, machine)),
    )
    engine = binding.create_mcjit_compiler(binding.parse_assembly(""), machine)
    engine.add_object_file(binding.ObjectFileRef.from_data(code))
    engine.finalize_object()
    return engine


def _for_c(x: Any) -> object:
    if x.ndim:
        return ctypes.c_void_p(x.ctypes.data)
    return np.ctypeslib.as_ctypes_type(x.dtype)(x.item())


def bound(launch: Launch) -> Callable[[NDArray], None]:
    """Runs the threads that it is given, in that order. It releases Python's lock."""
    function = ctypes.CFUNCTYPE(None)(_loaded(launch.variant).get_function_address("entry"))
    parameters = [*map(_for_c, launch.parameters)]
    return lambda order: function(_for_c(order), ctypes.c_int64(len(order)), *parameters)


class Emulator:
    name = "the emulated GPU"

    def __init__(self) -> None:
        self.zeros, self.put, self.fetch = np.zeros, np.asarray, np.asarray

    def free_bytes(self) -> float:
        return 8e9

    def prepare(self, launches: Sequence[Launch]) -> Callable[[], None]:
        shuffled = np.random.default_rng(0).permutation
        calls = [partial(bound(launch), shuffled(launch.threads)) for launch in launches]

        def replay() -> None:
            for call in calls:
                call()

        return replay


EMULATOR: Any = Emulator()
