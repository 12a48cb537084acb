"""The GPU's chains against the CPU's: fields in every bit, and sums to rounding."""

import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gmm_mpi import BadInput, Chain
from gmm_mpi.engine.stint import Stint
from gmm_mpi.gpu import emulator, fleet, layout, steps
from gmm_mpi.gpu.device import Untrusted, open_device
from gmm_mpi.gpu.launches import Team
from gmm_mpi.measurements import EXTRAS
from gmm_mpi.model.action import Term
from gmm_mpi.sampling import trial
from gmm_mpi.sampling.walls import named_columns
from tests.chain.cases import CLUSTER, EVERY_UPDATE, POTENTIALS, mazes, mixtures, spec, varied
from tests.conftest import run_to_end

# Rows of an odd number of pairs, of less than a quad, padded, whole, and of several words.
SHAPES = [(18,), (2, 2), (6, 10), (16, 16), (70, 134), (4, 6, 12), (2, 4, 2, 6)]


def with_defects(shape, **options):
    line = Term("defect", 0.7, (-1, *[None] * (len(shape) - 1)))
    site = Term("defect", 0.3, (0,) * len(shape))
    terms = {"boundary": ("open", "periodic"), "h": (site,), "r": (line,)}
    return spec(shape, measure=EXTRAS, **terms, **options)


def assert_same(chain, columns, reference, expected):
    assert chain.step == reference.step and chain.checksum() == reference.checksum()
    for ours, theirs in zip(chain.state().values(), reference.state().values(), strict=True):
        assert ours.tobytes() == theirs.tobytes()
    assert list(columns) == list(expected)
    for name, values in columns.items():
        np.testing.assert_allclose(values, expected[name], rtol=1e-11, atol=1e-10, err_msg=name)


def assert_follows_the_cpu(case, device, count=4):
    chain, reference = Chain(case, device=device), Chain(case)
    assert_same(chain, chain.sample(count), reference, reference.sample(count))


def assert_take_the_same(shared, chains, references, stints):
    record = shared.device.fetch(shared.run(stints))
    for chain, reference, stint, rows in zip(chains, references, stints, record, strict=True):
        parts = shared.parted(rows[: len(stint.moments)], stint.extras)
        columns = named_columns(chain.spec.point, *parts)
        assert_same(chain, columns, reference, reference.take(stint))


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_update_boundary_disorder_and_measurement(shape, device):
    for case in (
        spec(shape),
        *varied(shape, measure=("action", "correlator")),
        with_defects(shape),
    ):
        assert_follows_the_cpu(case, device)


@pytest.mark.parametrize("shape", [(6, 10), (4, 6, 12)], ids=str)
def test_every_potential(shape, device):
    for case in mixtures(shape, measure=("action", "correlator")):
        assert_follows_the_cpu(case, device)


@pytest.mark.parametrize("boundary", ["periodic", "open"])
def test_the_stiffness(boundary, device):
    case = spec((6, 10), boundary=(boundary, "periodic"), potential=POTENTIALS["O(2)"])
    assert_follows_the_cpu(case, device)


def test_a_large_lattice_merges_odd_rows_first_and_adds_in_stages(device, monkeypatch):
    monkeypatch.setattr(steps, "LEVELLED_QUADS", 1)
    monkeypatch.setattr(layout, "PATCHES", 4300)
    case = spec((1190, 262), start="plus")
    assert len(layout.Layout(case.point).parts) == 3 and layout.Layout(case.point).depth == 9
    assert_follows_the_cpu(case, device, 10)


def test_rare_measurements_late_in_a_chain(device):
    case = spec((6, 10), EVERY_UPDATE, measure_every=3)
    chain, reference = Chain(case, device=device), Chain(case)
    chain.step = reference.step = 2**40 + 5
    for count in (0, 1, 10):
        assert_same(chain, chain.sample(count), reference, reference.sample(count))


def test_clusters_that_wind(device):
    case = spec((70, 134), (CLUSTER,), ("open",))
    chain, reference = Chain(case, device=device), Chain(case)
    for maze in mazes(case.point.shape):
        chain.write(maze)
        reference.write(maze)
        assert_same(chain, chain.sample(1), reference, reference.sample(1))


def test_observables_and_parts_of_the_field(gpu):
    case, box = spec((6, 10)), (slice(1, 4), slice(3, 8))
    observables = {"links": lambda chain: (chain.read()[0] * chain.shifted(1)[0]).sum(dtype=float)}
    chain, reference = (Chain(case, observables=observables, device=x) for x in (gpu, "cpu"))
    for each in (chain, reference):
        each.write(-2 * each.read(box)[0], box=box)
    assert_same(chain, chain.sample(3), reference, reference.sample(3))


@pytest.mark.parametrize(
    ("options", "h"), [({}, 0.0), ({}, 0.1), ({"potential": POTENTIALS["uneven"]}, 0.1)]
)
def test_chains_in_one_launch_have_their_own_couplings_disorder_and_steps(
    options, h, device, monkeypatch
):
    monkeypatch.setattr(steps, "QUEUE", 2)  # so that one thread adds for two chains
    terms = {i: (Term("box", i * h),) * bool(h) for i in range(1, 4)}
    cases = [
        spec((18, 22), v=0.8 + i / 10, sigma2=0.2 + i / 20, h=terms[i], **options) for i in terms
    ]
    cases = [replace(case, realization=i) for i, case in enumerate(cases)]
    shared = trial.trusted_fleet(device, cases[0].point, len(cases))
    chains = [Chain(case, device=shared) for case in cases]
    stints = [Stint(7, range(1, 8, 3), True), Stint(0), Stint(4, range(4, 5), True)]
    assert_take_the_same(shared, chains, [*map(Chain, cases)], stints)


@pytest.mark.parametrize(
    "case",
    [
        spec((34, 46)),
        with_defects((4, 6, 12), measure_every=3),
    ],
    ids=["clean", "defects"],
)
def test_teams_take_their_chains_through_many_steps_in_a_launch(case, device, monkeypatch):
    monkeypatch.setattr(fleet, "TEAM_SEATS", 3)
    monkeypatch.setattr(fleet, "TEAM_STEPS", 4)
    monkeypatch.setattr(trial, "_passed", set())
    prepared, prepare = set(), (opened := open_device(device)).prepare
    monkeypatch.setattr(
        opened, "prepare", lambda x: prepared.update(y.variant for y in x) or prepare(x)
    )
    shared = trial.trusted_fleet(device, case.point, 3)
    chains = [Chain(replace(case, seed=seed), device=shared) for seed in range(3)]
    references = [Chain(chain.spec) for chain in chains]
    for counts, extras in (((9, 0, 4), True), ((1, 6, 3), False)):
        stints = [x.stint(n, extras=extras) for x, n in zip(chains, counts, strict=True)]
        assert_take_the_same(shared, chains, references, stints)
    # One code has served the trial and every batch.
    assert [isinstance(variant, Team) for variant in prepared].count(True) == 1


def test_teams_are_only_for_what_fits_them():
    lines = tuple(Term("defect", 0.3, (x, None)) for x in range(13))
    assert fleet.suits_teams(spec((64, 64)).point, 16)
    for unfit in (
        spec((64, 66)),
        spec((32, 32), r=lines, measure=("defect",)),
        spec((32, 32), potential=POTENTIALS["O(2)"]),
    ):
        assert not fleet.suits_teams(unfit.point, 16)


@pytest.mark.parametrize("order", ["shuffled", "interleaved", "backward"])
def test_on_real_threads(order, monkeypatch):
    """Interleaved threads work on neighbouring quads at once, as a GPU's do."""

    def prepare(launches):
        def replay():
            for launch in launches:
                threads = np.arange(launch.threads)[:: -1 if order == "backward" else 1]
                threads = rng.permutation(threads) if order == "shuffled" else threads
                list(pool.map(emulator.bound(launch), [threads[i::4].copy() for i in range(4)]))

        return replay

    rng = np.random.default_rng(1)
    with ThreadPoolExecutor(4) as pool:
        monkeypatch.setattr(emulator.EMULATOR, "prepare", prepare)
        for case in (spec((512, 512), start="plus"), with_defects((32, 32, 64), start="plus")):
            assert_follows_the_cpu(case, "emulated-gpu", 10)


def test_no_kernel_leaves_its_buffers():
    result = run_to_end([sys.executable, Path(__file__).with_name("guarded.py")], timeout=600)
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("name", "words"), [("phi", "the field"), ("record", "the sums")])
def test_a_device_that_is_slightly_wrong_gets_no_chain(name, words, monkeypatch):
    run = fleet.Fleet.run

    def faulty(self, *arguments):
        record = run(self, *arguments)
        if name == "phi":
            self.arrays["phi"].view(np.uint32)[-1, 3] ^= 1
        return record * (1 + 1e-6)

    monkeypatch.setattr(fleet.Fleet, "run", faulty)
    monkeypatch.setattr(trial, "_passed", set())
    with pytest.raises(Untrusted, match=f"differs from the CPU in {words}"):
        Chain(spec((16, 16)), device="emulated-gpu")


def test_an_interrupt_leaves_the_step_with_its_field(monkeypatch):
    chain, reference = Chain(case := spec((16, 16)), device="emulated-gpu"), Chain(case)
    prepare, turns = emulator.EMULATOR.prepare, iter(range(3))

    def interrupted(launches):
        return lambda: prepare(launches)() if next(turns, None) is not None else sys.exit()

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(emulator.EMULATOR, "prepare", interrupted)
        chain.advance(10)
    reference.advance(3)
    assert_same(chain, {}, reference, {})


@pytest.mark.parametrize(
    ("case", "name", "words"),
    [
        (spec((8, 8), precision="float64"), "emulated-gpu", "float32 alone"),
        (spec((65536, 65536)), "emulated-gpu", "Split it over CPU ranks"),
        (spec((8, 8)), "tpu", "not one of cpu, gpu"),
    ],
)
def test_what_is_refused(case, name, words):
    with pytest.raises(BadInput, match=words):
        Chain(case, device=name)
