"""From a kernel to code for any target.

Numba gives LLVM IR for the kinds of a kernel's arguments. Python's own integers and booleans among
them are then compiled in, so that branches on them vanish. Arrays and other numbers are parameters.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import binding
from numba import types

from gmm_mpi.engine.cache import kept
from gmm_mpi.engine.memory import Narrow
from gmm_mpi.rules.jit import OPTIONS, Function
from gmm_mpi.rules.random import MULTIPLIERS

THREADS = 128  # in a block
# An entry point calls `body` for its threads.
_BODY = """
define internal void @body(i64 %thread, {parameters}) alwaysinline {{
  %result = alloca ptr
  %error = alloca ptr
  call i32 @"{name}"(ptr %result, ptr %error, i64 %thread, {arguments}) alwaysinline
  ret void
}}"""
_ATOMIC = r"""
define \1 @atomic.\2.\1(ptr %place, \1 %x) alwaysinline {
  %old = atomicrmw \2 ptr %place, \1 %x monotonic
  ret \1 %old
}"""
_PTX_ENTRY = f"""
define ptx_kernel void @entry(i64 %count, PARAMETERS) {{
  %block = call i32 @llvm.nvvm.read.ptx.sreg.ctaid.x()
  %within = call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
  %first = mul i32 %block, {THREADS}
  %short = add i32 %first, %within
  %thread = zext i32 %short to i64
  %inside = icmp slt i64 %thread, %count
  br i1 %inside, label %work, label %end
work:
  call void @body(i64 %thread, PARAMETERS)
  br label %end
end:
  ret void
}}"""

# Philox multiplies 32-bit words. Left in 64 bits, each product would take a second instruction.
_PRODUCT = rf"mul\.lo\.s64\s+(%\w+), (%\w+), ({MULTIPLIERS[0]}|{MULTIPLIERS[1]});"
_WIDE_PRODUCT = r"{ .reg .u32 word; cvt.u32.u64 word, \2; mul.wide.u32 \1, word, \3; }"


class Slot(NamedTuple):
    """What the code depends on, of an argument that is a parameter."""

    dtype: np.dtype
    is_array: bool


class Variant(NamedTuple):
    """All that a kernel's code depends on."""

    kernel: Function
    form: tuple  # its arguments, with a Slot for each parameter


class Launch(NamedTuple):
    variant: Variant
    threads: int
    parameters: list[Any]


def _form_of(x: Any, parameters: list[Any]) -> Any:
    if isinstance(x, tuple):
        return getattr(x, "_make", tuple)([_form_of(member, parameters) for member in x])
    if isinstance(x, int):
        return x
    parameters.append(x := np.float64(x) if isinstance(x, float) else x)
    return Slot(x.dtype, x.ndim > 0)


def launch(kernel: Function, threads: int, *arguments: Any) -> Launch:
    """Of `kernel(thread, *arguments)`, for each thread below `threads`."""
    parameters: list[Any] = []
    return Launch(Variant(kernel, _form_of(arguments, parameters)), int(threads), parameters)


def _numba_type(form: Any) -> Any:
    if isinstance(form, Slot):
        return (Narrow if form.is_array else lambda kind: kind)(numba.from_dtype(form.dtype))
    if isinstance(form, tuple):
        return types.BaseTuple.from_types([*map(_numba_type, form)], type(form))
    return numba.typeof(form)


def _leaves(form: Any) -> Iterator[Any]:
    """In the order in which Numba passes the members of tuples."""
    if isinstance(form, tuple) and not isinstance(form, Slot):
        for member in form:
            yield from _leaves(member)
    else:
        yield form


def _argument(number: int, leaf: Any) -> str:
    if not isinstance(leaf, Slot):
        return f"i8 {leaf:d}" if isinstance(leaf, bool) else f"i64 {leaf}"
    real = {"f": "float", "d": "double"}.get(leaf.dtype.char, f"i{8 * leaf.dtype.itemsize}")
    return f"{'ptr' if leaf.is_array else real} %p{number}"


def _portable(kernel: Function, form: tuple) -> tuple[str, str]:
    """The function's name, and its module."""
    signature = (types.int64, *map(_numba_type, form))

    def make() -> bytes:
        compiled = numba.njit(signature, no_cpython_wrapper=True, **OPTIONS)(kernel)
        (result,) = compiled.overloads.values()
        return f"{result.fndesc.mangled_name}\n{result.library.get_llvm_str()}".encode()

    name, text = kept(kernel.__name__, signature, make).decode().split("\n", 1)
    text = re.sub(r"^declare (\w+) @atomic\.(\w+)\..*$", _ATOMIC, text, flags=re.M)
    # The loops' notes tell of the processor's unrolling, and would prevent any other.
    return name, re.sub(r"^target .*$|, !llvm\.loop !\d+", "", text, flags=re.M)


def optimized(variant: Variant, entry: str, machine: binding.TargetMachine) -> binding.ModuleRef:
    """With `entry`, whose PARAMETERS are filled in, as its only function."""
    name, text = _portable(*variant)
    arguments = [_argument(*pair) for pair in enumerate(_leaves(variant.form))]
    parameters = ", ".join(argument for argument in arguments if "%" in argument)
    text += _BODY.format(name=name, parameters=parameters, arguments=", ".join(arguments))
    module = binding.parse_assembly(text + entry.replace("PARAMETERS", parameters))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != "entry":
            symbol.linkage = "internal"
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    return module


def ptx(variant: Variant, capability: int) -> bytes:
    """The driver compiles it on for any later GPU."""
    target = f"sm_{min(capability, 80)}"

    def make() -> bytes:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        nvidia = binding.Target.from_triple("nvptx64-nvidia-cuda")
        machine = nvidia.create_target_machine(target, opt=3)
        text = machine.emit_assembly(optimized(variant, _PTX_ENTRY, machine))
        text = re.sub(_PRODUCT, _WIDE_PRODUCT, text)
        # The driver may fuse a multiply and an add unless each names its rounding.
        return re.sub(r"(\s(?:add|sub|mul))\.f", r"\1.rn.f", text).encode()

    return kept(variant.kernel.__name__, (target, variant.form), make)
