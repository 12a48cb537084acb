"""Whole studies on a GPU, and the commands."""

import gc
import json
import signal
import sys
import time
import weakref
from types import SimpleNamespace

import pytest
from mpi4py import MPI

from gmm_mpi import BadInput, Study, load, run
from gmm_mpi.campaign import gpu_worker
from gmm_mpi.campaign.running_chain import RunningChain
from gmm_mpi.gpu import fleet
from gmm_mpi.gpu.device import Untrusted
from gmm_mpi.gpu.fleet import Fleet
from gmm_mpi.measurements import EXTRAS
from tests.comparison import require_same

BASE = {"L": [6, 16], "sigma2": 0.2, "v": [0.8, 0.84], "chains": 3, "steps": 130, "seed": 1}
DEFECT = {"kind": "defect", "strength": 0.4, "at": {"x": 0, "y": 0}}
SHORT = {"L": 6, "v": 1.0, "chains": 2, "thermalize": 3, "steps": 45, "block": 10}
STUDIES = {
    "raw rows": {"snapshot_every": 50},
    "blocks": {"block": 20, "measure_every": 2, "snapshot_every": 50},
    "disorder": SHORT | {"linear": {"kind": "gaussian", "strength": 0.1}, "realizations": 3},
    "extras": SHORT | {"linear": DEFECT, "boundary": ["open", "periodic"], "measure": list(EXTRAS)},
    "sphere": SHORT
    | {"potential": {"kind": "sphere", "components": 2}, "measure": ["correlator", "distribution"]},
    "Potts": SHORT | {"potential": {"kind": "potts", "states": 3}},
}
FILE = "L = [6, 16]\nsigma2 = 0.2\nv = 0.84\nchains = 4\nsteps = 300\nblock = 10\nseed = 1\n"


def study(**keys):
    return Study(**BASE | keys)


@pytest.fixture
def file(tmp_path):
    (path := tmp_path / "study.toml").write_text(FILE)
    return path


@pytest.mark.parametrize("name", STUDIES)
def test_a_study_is_the_same_on_a_gpu(name, gpu, tmp_path, monkeypatch):
    summed, block_sums = [], gpu_worker._block_sums
    monkeypatch.setattr(gpu_worker, "_block_sums", lambda *x: summed.append(1) or block_sums(*x))
    for device in (gpu, "cpu"):
        run(study(**STUDIES[name]), tmp_path / device, device=device)
    require_same(tmp_path / gpu, tmp_path / "cpu")
    assert bool(summed) == ("block" in STUDIES[name])


def test_chains_share_launches_and_their_rows_stay_on_the_device(mock_cupy, tmp_path, monkeypatch):
    monkeypatch.setattr(fleet, "TEAM_SEATS", 100)
    monkeypatch.delattr(RunningChain, "_add_blocks")  # not even those of the first block leave it
    run(study(L=6, chains=20, steps=2000, block=100, thermalize=0), tmp_path, device="gpu")
    assert 2000 < mock_cupy.state.graphs < 2200
    assert mock_cupy.state.fetched < 0.25 * 40 * 2000 * 144


def test_slow_python_does_not_shorten_the_batches(device, tmp_path, monkeypatch):
    batches, hand_out = [], gpu_worker._hand_out

    def slow(*arguments, **options):
        batches.append(time.sleep(0.1))
        hand_out(*arguments, **options)

    monkeypatch.setattr(gpu_worker, "BATCH_SECONDS", 0.1)
    monkeypatch.setattr(gpu_worker, "_hand_out", slow)
    run(study(L=6, thermalize=0), tmp_path, device=device)
    assert len(batches) < 30  # for 130 steps


def test_a_finished_crew_frees_its_memory_at_once(gpu, tmp_path, monkeypatch):
    fields, build = [], Fleet.__init__

    def watched(self, *arguments):
        assert not any(field() is not None for field in fields)
        build(self, *arguments)
        fields.append(weakref.ref(self.arrays["label"]))

    monkeypatch.setattr(gpu_worker, "CREW_CHAINS", 4)
    monkeypatch.setattr(Fleet, "__init__", watched)
    gc.disable()
    try:
        run(study(block=10), tmp_path, device=gpu)
    finally:
        gc.enable()
    assert len(fields) >= 4


def test_a_study_moves_between_devices(device, tmp_path):
    """From raw rows into blocks, and each time in the middle of one."""
    for on, steps, block in ((device, 25, 0), ("cpu", 35, 20), (device, 95, 20), ("cpu", 130, 20)):
        run(study(steps=steps, block=block), tmp_path / "moved", device=on)
    run(study(block=20), tmp_path / "still")
    require_same(tmp_path / "moved", tmp_path / "still")


def test_small_crews_and_records_and_constant_checkpoints(device, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_worker, "CREW_CHAINS", 4)
    monkeypatch.setattr(gpu_worker, "BUFFER_BYTES", 1 << 16)
    monkeypatch.setattr(gpu_worker, "RAW_BYTES", 1 << 15)
    run(study(L=6), tmp_path / "gpu", device=device, checkpoint_every=0)
    run(study(L=6), tmp_path / "cpu")
    require_same(tmp_path / "gpu", tmp_path / "cpu")


@pytest.mark.parametrize("snapshot_every", [0, 30])
def test_teams_go_ahead_of_commits_and_a_stop_loses_nothing(
    snapshot_every, device, tmp_path, monkeypatch
):
    ahead, save = [], gpu_worker.GpuWorker.save

    def watched(self, large_too, stops):
        ahead.append(self.is_ahead)
        save(self, large_too, stops)
        assert self.is_ahead == (ahead[-1] and not stops)
        if sum(ahead) == 2:
            signal.raise_signal(signal.SIGUSR1)

    monkeypatch.setattr(fleet, "TEAM_SEATS", 2)
    monkeypatch.setattr(gpu_worker, "BUFFER_BYTES", 1)
    monkeypatch.setattr(gpu_worker, "_steps_for", lambda *_: 10)
    monkeypatch.setattr(gpu_worker.GpuWorker, "save", watched)
    own = study(L=6, steps=205, thermalize=3, block=5, snapshot_every=snapshot_every)
    stopped = run(own, tmp_path / "gpu", device=device).reason == "signal"
    assert stopped == any(ahead) == (not snapshot_every)  # a snapshot needs the field to wait
    assert run(own, tmp_path / "gpu", device=device).complete
    run(own, tmp_path / "cpu")
    require_same(tmp_path / "gpu", tmp_path / "cpu")


@pytest.mark.parametrize(("slow", "seconds"), [("device", 0.3), ("host", 0.1)])
def test_a_batch_that_ran_ahead_counts_as_long_only_if_the_device_was_slow(
    slow, seconds, monkeypatch
):
    clock = SimpleNamespace(now=0.3 * (slow == "host"))
    monkeypatch.setattr(gpu_worker, "time", SimpleNamespace(perf_counter=lambda: clock.now))
    monkeypatch.setattr(gpu_worker, "BATCH_SECONDS", 0.1)
    worker = gpu_worker.GpuWorker(MPI.COMM_SELF, range(1), {}, "emulated-gpu")
    worker._ahead = gpu_worker.Batch(None, 1, [], lambda: setattr(clock, "now", 0.3), 0.0)
    assert worker._end_batch(worker._ahead, 0) == seconds
    worker.close()


def test_a_signal_stops_a_crew_in_good_order(device, tmp_path, monkeypatch):
    def signalled(self, stints, *rest):
        if len(stints) > 1 and self.seats[0].step > 70:
            signal.raise_signal(signal.SIGUSR1)
        return honest(self, stints, *rest)

    honest = Fleet.begin
    with monkeypatch.context() as patch:
        patch.setattr(Fleet, "begin", signalled)
        assert run(study(block=7), tmp_path / "moved", device=device).reason == "signal"
    assert sum(bool(chain.checksum) for chain in load(tmp_path / "moved").chains) == 6
    for name in ("moved", "still"):
        run(study(block=7), tmp_path / name)
    require_same(tmp_path / "moved", tmp_path / "still")


def test_observables_and_a_search_for_the_critical_point(device, tmp_path):
    keys = {"v": "critical", "dim": 4, "L": 4, "chains": 2, "steps": 20}
    observables = {"phi3": lambda chain: (chain.read()[0] ** 3).sum(dtype=float)}
    for on in (device, "cpu"):
        run(study(**keys), tmp_path / on, observables=observables, device=on)
    require_same(tmp_path / device, tmp_path / "cpu")


def test_wrong_block_sums_are_not_stored(mock_cupy, tmp_path, monkeypatch):
    honest = mock_cupy.ndarray.__array_ufunc__

    def faulty(self, ufunc, *arguments, **options):
        result = honest(self, ufunc, *arguments, **options)
        return (
            mock_cupy.ndarray(result.on_device * 1.0001) if ufunc.__name__ == "square" else result
        )

    monkeypatch.setattr(mock_cupy.ndarray, "__array_ufunc__", faulty)
    with pytest.raises(Untrusted, match="the block sum grid_m2"):
        run(study(**SHORT), tmp_path, device="gpu")
    assert not any(chain.rows for chain in load(tmp_path).chains)


@pytest.mark.parametrize(
    ("keys", "options", "words"),
    [
        ({"L": 65536}, {}, "does not fit on a GPU.*Split it over CPU ranks"),
        ({"precision": "float64"}, {}, "float32 alone"),
        ({}, {"ranks_per_chain": 2}, "whole chains"),
    ],
)
def test_what_is_refused_leaves_nothing(keys, options, words, device, tmp_path):
    with pytest.raises(BadInput, match=words):
        run(study(**keys), tmp_path / "out", device=device, **options)
    assert not list(tmp_path.iterdir())


def test_without_cupy(monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(BadInput, match="needs CuPy"):
        run(study(), tmp_path / "out", device="gpu")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("gpus", "words"), [(0, "finds no GPU"), (1, "2 ranks find 1 GPU")])
def test_too_few_gpus_give_one_message(gpus, words, mpirun, mock_env, file):
    command = "-m", "gmm_mpi", "run", file, "-o", file.with_name("out"), "--device", "gpu"
    result = mpirun(2, *command, env=mock_env | {"MOCK_GPUS": str(gpus)})
    assert result.returncode == 2 and result.stderr.count(words) == 1, result.stderr
    assert not file.with_name("out").exists()


def test_each_rank_checks_and_drives_its_own_gpu(mpirun, mock_env, file, tmp_path):
    run(Study.from_file(file), tmp_path / "cpu")
    options = {"env": mock_env | {"MOCK_GPUS": "2"}, "cwd": tmp_path, "timeout": 600}
    check = mpirun(2, "-m", "gmm_mpi", "check", "--device", "gpu", **options)
    assert check.returncode == 0 and "Mock 0, Mock 1" in check.stdout, check.stderr
    result = mpirun(2, "-m", "gmm_mpi", "run", file, "-o", "gpu", "--device", "gpu", **options)
    assert result.returncode == 0, result.stderr
    require_same(tmp_path / "gpu", tmp_path / "cpu")


def test_plan_needs_no_gpu(gmm, file):
    result = gmm("plan", file, "--device", "gpu", "--ranks", 4, "--set", "L=[32, 32768]")
    assert result.returncode == 0 and "GPU-hours" in result.stdout, result.stderr
    result = gmm("plan", file, "--device", "gpu", "--memory", 8, "--set", "L=32768")
    assert result.returncode == 2 and "Split it over CPU ranks" in result.stderr


def test_bench(gmm, device, tmp_path):
    options = "--device", device, "-L", 64, "--seconds", 0.002, "-o", tmp_path
    result = gmm("bench", *options, timeout=600)
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "bench.json").read_text())["rows"]
    cases = [(row["shape"][0], row["chains"], row["update"]) for row in rows]
    assert cases == [(64, 1, "heatbath"), (64, 1, "default"), (32, 1000, "default")]
    assert all(row["sites_per_ns"] > 0 and row["cores"] > 0 for row in rows)


def test_a_run_on_the_cpu_loads_nothing_of_the_gpu(mpirun, file):
    script = f"""if True:
        import sys, gmm_mpi
        gmm_mpi.run(gmm_mpi.Study.from_file({str(file)!r}), {str(file.with_name("out"))!r})
        assert not [name for name in sys.modules if name.startswith(("cupy", "gmm_mpi.gpu."))]
    """
    result = mpirun(1, "-c", script)
    assert result.returncode == 0, result.stderr
