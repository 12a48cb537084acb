"""From a kernel to code for any target, by way of the LLVM IR that Numba gives for it."""

import re
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import binding
from numba import types

from gmm_mpi.engine.cache import kept
from gmm_mpi.engine.memory import Narrow
from gmm_mpi.gpu.launches import THREADS, Slot, Team, Variant
from gmm_mpi.gpu.teams import team_text
from gmm_mpi.rules.jit import OPTIONS, Function
from gmm_mpi.rules.random import MULTIPLIERS

# An entry point calls `body` for its threads.
_BODY = """
define void @{body}(i64 %thread, {parameters}) alwaysinline {{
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
define i32 @members() {{ ret i32 {THREADS} }}
@shared = external addrspace(3) global [0 x i8], align 16
define ptr @block_memory() {{ ret ptr addrspacecast (ptr addrspace(3) @shared to ptr) }}
define void @barrier() convergent alwaysinline {{
  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
  ret void
}}
declare void @body(i64 %thread, PARAMETERS) convergent
define ptx_kernel void @entry(i64 %count, PARAMETERS) convergent {{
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

# LLVM would drop a prefetch.
_PREFETCH = r"call void @llvm\.prefetch\.p0\(ptr[^%]*(%[^,]+),.*"
_PTX_PREFETCH = r'call void asm sideeffect "prefetch.L2 [$0];", "l"(ptr \1)'
# Philox multiplies 32-bit words. Left in 64 bits, each product would take a second instruction.
_PRODUCT = rf"mul\.lo\.s64\s+(%\w+), (%\w+), ({MULTIPLIERS[0]}|{MULTIPLIERS[1]});"
_WIDE_PRODUCT = r"{ .reg .u32 word; cvt.u32.u64 word, \2; mul.wide.u32 \1, word, \3; }"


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
    if leaf.dtype == np.int32:
        real += " range(i32 0, -2147483648)"  # a count, which then widens at no cost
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


def _hide_all_but(name: str, module: binding.ModuleRef) -> binding.ModuleRef:
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != name:
            symbol.linkage = "internal"
    return module


def _parameters(form: tuple) -> list[str]:
    return [_argument(*pair) for pair in enumerate(_leaves(form)) if isinstance(pair[1], Slot)]


def _module(variant: Variant | Team, body: str) -> binding.ModuleRef:
    """It defines the function `body`, of a thread's number and the parameters."""
    parameters = _parameters(variant.form)
    if isinstance(variant, Team):
        module = binding.parse_assembly(team_text(variant, parameters))
        for i, (stage, _) in enumerate(variant.stages):
            module.link_in(_module(stage, f"body{i}"))
        return module
    name, text = _portable(variant.kernel, variant.form)
    arguments = ", ".join(_argument(*pair) for pair in enumerate(_leaves(variant.form)))
    text += _BODY.format(
        body=body, name=name, parameters=", ".join(parameters), arguments=arguments
    )
    return _hide_all_but(body, binding.parse_assembly(text))


def optimized(
    variant: Variant | Team, entry: str, machine: binding.TargetMachine
) -> binding.ModuleRef:
    """With `entry`, whose PARAMETERS are filled in, as its only function."""
    module = binding.parse_assembly(
        entry.replace("PARAMETERS", ", ".join(_parameters(variant.form)))
    )
    module.link_in(_module(variant, "body"))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    _hide_all_but("entry", module)
    passes = binding.create_pass_builder(machine, binding.create_pipeline_tuning_options(3))
    passes.getModulePassManager().run(module, passes)
    return module


def ptx(variant: Variant | Team, capability: int) -> bytes:
    """The driver compiles it on for any later GPU."""
    target = f"sm_{min(capability, 80)}"

    def make() -> bytes:
        binding.initialize_all_targets()
        binding.initialize_all_asmprinters()
        nvidia = binding.Target.from_triple("nvptx64-nvidia-cuda")
        machine = nvidia.create_target_machine(target, opt=3)
        code = re.sub(_PREFETCH, _PTX_PREFETCH, str(optimized(variant, _PTX_ENTRY, machine)))
        text = machine.emit_assembly(binding.parse_assembly(code))
        if variant.registers:
            text = re.sub(r"\.entry entry\([^)]*\)", rf"\g<0> .maxnreg {variant.registers}", text)
        text = re.sub(_PRODUCT, _WIDE_PRODUCT, text)
        # The driver may fuse a multiply and an add unless each names its rounding.
        return re.sub(r"(\s(?:add|sub|mul))\.f", r"\1.rn.f", text).encode()

    return kept(variant.key[0], (target, variant.key), make)
