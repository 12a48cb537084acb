"""What a real GPU would be given, through NVIDIA's own assembler."""

import os
import re
import shutil
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from gmm_mpi import Chain
from gmm_mpi.engine.memory import load, store
from gmm_mpi.gpu import compiler, emulator
from gmm_mpi.gpu.launches import Team, launch
from gmm_mpi.sampling import trial
from tests.chain.cases import EVERY_UPDATE, POTENTIALS, spec
from tests.gpu.test_engine import with_defects

KERNELS = Path(compiler.__file__).with_name("kernels")
CASES = {
    "two wells": [spec((8, 8, 8), EVERY_UPDATE), with_defects((6, 10))],
    "list": [with_defects((6, 10), potential=POTENTIALS["uneven"])],
    "sphere": [
        spec((6, 10), potential=POTENTIALS["O(2)"]),
        with_defects((4, 6, 12), potential=POTENTIALS["O(4)"]),
    ],
}


@pytest.fixture
def ptxas():
    wheel = Path(sysconfig.get_path("purelib"), "nvidia/cuda_nvcc/bin")
    found = shutil.which("ptxas", path=os.pathsep.join([str(wheel), os.environ["PATH"]]))
    return found or (pytest.fail if os.environ.get("CI") else pytest.skip)("needs ptxas")


def variants_of(cases, monkeypatch):
    found, bound = {}, emulator.bound
    monkeypatch.setattr(emulator, "bound", lambda x: found.setdefault(x.variant) or bound(x))
    monkeypatch.setattr(trial, "_passed", set())
    for case in cases:
        chain = Chain(case, device="emulated-gpu")
        chain.sample(1)
        chain.checksum()
    if cases[0].point.model.potential.has_signs:
        trial.trusted_device("emulated-gpu", cases[0].point, has_teams=True)
    return list(found)


@pytest.mark.parametrize("kind", CASES)
def test_every_kernel_assembles_and_rounds_as_the_cpu_does(kind, ptxas, tmp_path, monkeypatch):
    variants = variants_of(CASES[kind], monkeypatch)
    if kind == "two wells":
        sources = "".join(path.read_text(encoding="utf-8") for path in KERNELS.glob("*.py"))
        kernels = re.findall(r"^def (\w+)\(\s*(?:thread|chain): int", sources, re.M)
        assert {variant.key[0] for variant in variants} == {*kernels, "team"}
    for variant in variants:
        (path := tmp_path / "kernel.ptx").write_bytes(code := compiler.ptx(variant, 90))
        command = [ptxas, "-v", "-arch=sm_90", path, "-o", tmp_path / "kernel.cubin"]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        spilled = int(re.search(r"(\d+) bytes spill stores", result.stderr)[1])
        if isinstance(variant, Team):
            assert code.count(b"bar.sync") == len(variant.stages) and b"atom.shared.min" in code
        assert spilled <= (1500 if isinstance(variant, Team) else variant.registers), result.stderr
        assert not re.findall(rb"\.approx|\.ftz|\.full|\s(?:add|sub|mul|mad)\.f|\scall|\.cas", code)
        assert variant.key[0] != "place_bonds" or b", word, " in code  # a wide product
        assert variant.key[0] != "measure" or b"prefetch" in code


def test_a_multiply_and_an_add_stay_apart():
    def unfused(thread, x):
        store(x, 0, load(x, 0) * load(x, 4) + load(x, 8))

    code = compiler.ptx(launch(unfused, 1, np.zeros(12, np.float32)).variant, 90)
    assert code.count(b"mul.rn.f32") == code.count(b"add.rn.f32") == 4 and b"fma" not in code
