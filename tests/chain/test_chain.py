"""The chain as users call it."""

import os
import platform
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from llvmlite.binding import get_host_cpu_features

from gmm_mpi.engine.cache import has_feature
from gmm_mpi.errors import BadInput
from gmm_mpi.model.action import Term
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.spec import SAMPLER_VERSION
from tests.chain.cases import GIBBS, HEATBATH, spec, varied

GOLDEN = {
    1: [
        "beeae40163897f39",
        "cc3e98aabd92643b",
        "0d4580b72ab5fd94",
        "8d345879e9b9dca8",
        "5a7e6e3915dab713",
        "9b01fddeafbd242e",
    ]
}
GOLDEN_SCRIPT = "from tests.chain.test_chain import checksums; print(*checksums())"

# The only kernels that differ between processors.
COMPILE_SCRIPT = """
from numba import int64, typeof, types
from gmm_mpi.cpu import workspace
from gmm_mpi.cpu.kernels import draws, labels, memory
words = types.CPointer(types.uint32)
draws.draw.compile((typeof(draws.Stream(0, 0)), int64, int64, int64, words, words))
graph = map(typeof, workspace.new_graph((8, 8)))
labels.label_runs.compile((*map(memory._pointer_type, graph), typeof(True)))
"""


def checksums():
    chains = [Chain(case) for case in (*varied((18, 50)), spec((6, 8, 10)), spec((4, 4, 4, 6)))]
    for chain in chains:
        chain.advance(5)
    return [chain.checksum() for chain in chains]


def test_golden_checksums_pin_the_sampler_version():
    assert checksums() == GOLDEN[SAMPLER_VERSION]


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("needs", "settings"),
    [
        ("sse2", {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": ""}),
        ("avx2", {"NUMBA_CPU_NAME": "haswell", "NUMBA_CPU_FEATURES": "+avx2,+fma"}),
        ("avx512f", {"NUMBA_CPU_NAME": "skylake-avx512", "NUMBA_CPU_FEATURES": "+avx2,+avx512f"}),
    ],
)
def test_each_vector_path_gives_the_same_bits(needs, settings):
    def python(script):
        return subprocess.check_output(
            [sys.executable, "-c", script], env=os.environ | settings, text=True
        )

    if not get_host_cpu_features()[needs]:
        python(COMPILE_SCRIPT)
        pytest.skip(f"this processor lacks {needs}: that vector path was compiled, but not run")
    is_native = needs == next(filter(has_feature, ("avx512f", "avx2")), "sse2")
    assert (checksums() if is_native else python(GOLDEN_SCRIPT).split()) == GOLDEN[SAMPLER_VERSION]


def test_the_kernels_compile_with_avx_disabled():
    command = [sys.executable, "-c", COMPILE_SCRIPT]
    assert subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_AVX": "0"}).returncode == 0


def test_the_field_and_the_step_are_the_whole_state():
    for case in varied((10, 6, 14)):
        first, second = Chain(case), Chain(case)
        first.advance(3)
        for box in second.slabs():
            second.write(*first.read(box), box)
        second.step = first.step
        first.advance(4)
        second.sample(4)
        assert first.checksum() == second.checksum()


def test_an_interrupt_leaves_the_field_and_the_step_together():
    chain, calm = Chain(spec((64, 64))), Chain(spec((64, 64)))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        while True:
            chain.advance(5000)
    signal.signal(signal.SIGALRM, previous)
    calm.advance(chain.step)
    assert chain.checksum() == calm.checksum()


def test_the_checksum_sees_each_site():
    chain = Chain(spec((6, 6), start="plus"))
    seen = {chain.checksum()}
    for x, y in np.ndindex(6, 6):
        site = (slice(x, x + 1), slice(y, y + 1))
        for phi, z in ((0.84, -1), (0.8400001, 1)):
            chain.write(phi, z, site)
            seen.add(chain.checksum())
        chain.write(0.84, 1, site)
    assert len(seen) == 1 + 2 * 36


@pytest.mark.parametrize(("start", "mean"), [("plus", 1), ("minus", -1), ("hot", 0)])
def test_starts(start, mean):
    phi, z = Chain(spec((200, 200), start=start)).read()
    np.testing.assert_array_equal(phi, np.float32(0.84) * z)
    assert z.mean() == pytest.approx(mean, abs=0.02)


@pytest.mark.parametrize("observables", [None, {"corner": lambda chain: chain.read()[0][0, :2]}])
def test_rows_do_not_depend_on_the_batches(observables):
    case = spec((8, 8), measure_every=3, measure=("profile",))
    whole = Chain(case, observables=observables).sample(20, origin=1)
    chain = Chain(case, observables=observables)
    parts = [chain.sample(steps, origin=1) for steps in (2, 1, 0, 11, 6)]
    assert len(whole["phi"]) == 7
    for name, values in whole.items():
        np.testing.assert_array_equal(np.concatenate([part[name] for part in parts]), values)


def test_two_updates_of_one_kind_draw_different_numbers():
    """From φ = 0 the Gibbs step is a fair coin, so the second changes half of the first's signs."""
    chain = Chain(spec((200, 200), (GIBBS, GIBBS), start="plus"))
    chain.write(0.0)
    assert chain.sample(1)["z_flips"][0] / 200**2 == pytest.approx(1, abs=0.02)


def test_extras():
    plane, point = Term("defect", 0.5, (None, "1/2", None)), Term("defect", 0.1, (1, 2, -1))
    extras = ("correlator", "profile", "defect", "surface", "radial")
    chain = Chain(
        spec(
            (8, 6, 10),
            boundary=("antiperiodic", "periodic", "open"),
            h=(point,),
            r=(plane,),
            measure=extras,
        )
    )
    found = {name: values[-1] for name, values in chain.sample(3).items()}
    phi, z = (values.astype(float) for values in chain.read())

    def correlator(walls, seam):
        longer, n = np.concatenate([walls, seam * walls]), len(walls)
        return [walls @ longer[r : r + n] / (n if seam else n - r) for r in range(n // 2 + 1)]

    x, y, w = np.indices(phi.shape)
    shell = np.rint(
        np.sqrt((x - 1) ** 2 + np.minimum(abs(y - 2), 6 - abs(y - 2)) ** 2 + (w - 9) ** 2)
    )
    expected = {
        "linear_phi": np.float32(0.1) * np.float32(phi[1, 2, -1]),
        "linear_z": np.float32(0.1) * z[1, 2, -1],
        "defect0_radial_phi": [phi[shell == r].mean() for r in range(4)],
        "defect1_radial_phi2": [(phi[:, [3 - r, (3 + r) % 6]] ** 2).mean() for r in range(4)],
        "defect1_profile": phi[:, 3].mean(axis=1),
        "defect0_phi": phi[1, 2, -1],
        "defect1_z": z[:, 3].sum(),
        "defect1_correlator": correlator(phi[:, 3].mean(axis=1), -1),
        "surface2_phi": phi[..., 0].sum(),
        "surface2_correlator": correlator(phi[..., 0].mean(axis=1), -1),
        "profile_phi_0": phi.mean(axis=(1, 2)),
        "profile_phi2_2": (phi**2).mean(axis=(0, 1)),
        "correlator_1": correlator(phi.mean(axis=(0, 2)), 1),
        "correlator_2": correlator(phi.mean(axis=(0, 1)), 0),
    }
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, atol=1e-12, err_msg=name)
    assert "defect0_correlator" not in found


@pytest.mark.parametrize("case", list(varied((10, 12))))
def test_measuring_does_not_change_the_chain(case):
    point = replace(case.point, measure_every=2, measure=("action", "profile", "correlator"))
    quiet = Chain(case)
    measured = Chain(replace(case, point=point), observables={"near": lambda c: c.shifted(0)[0]})
    quiet.advance(7)
    assert len(measured.sample(7)["action"]) == 3
    assert (measured.spec.id, measured.checksum()) == (case.id, quiet.checksum())


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda chain: chain.write(np.nan), "finite"),
        (lambda chain: chain.write(1.0, 0), "z must be"),
        (lambda chain: chain.advance(-1), "cannot take"),
        (lambda chain: chain.read((slice(0, 9), slice(0, 8))), "not within"),
        (lambda chain: Chain(chain.spec, grid=(2, 1)), "does not split"),
        (lambda chain: Chain(chain.spec, observables={"phi": len}), "built-in"),
        (lambda chain: Chain(spec((2**16, 2**16))), "use more"),
        (lambda chain: chain.shifted(2), "no axis 2"),
        (lambda chain: replace(chain.spec.point, shape=(8, 7)), "2 even extents"),
        (lambda chain: replace(chain.spec.point, shape=(8, 8, 8)), "2 even extents"),
        (lambda chain: replace(chain.spec.point, v=np.nan), "finite v"),
        (lambda chain: replace(chain.spec.point, precision="float16"), "not one of"),
        (lambda chain: replace(chain.spec.point.model, sigma2=0), "positive"),
        (lambda chain: replace(chain.spec, start="warm"), "not one of"),
        (lambda chain: spec((8, 8), r=(Term("constant", -5.0),)), "unbounded"),
    ],
)
def test_misuse_is_named_and_leaves_the_field(misuse, message):
    chain = Chain(spec((8, 8), (HEATBATH,)))
    before = chain.checksum()
    with pytest.raises(BadInput, match=message):
        misuse(chain)
    assert chain.checksum() == before
