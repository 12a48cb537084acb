"""Whole runs on one rank."""

import json
import os
import signal
import time

import numpy as np
import pytest
from click.testing import CliRunner

from gmm_mpi import BadInput, Chain, Study, load, run
from gmm_mpi.campaign import capacity, compatibility, sampler, worker
from gmm_mpi.campaign.running_chain import RunningChain
from gmm_mpi.campaign.stopping import parse_duration, slurm_seconds_left
from gmm_mpi.cli import program
from gmm_mpi.store.blocksums import reduce
from gmm_mpi.store.directory import OutputDirectory
from tests.comparison import require_same

KEYS = {"L": [4, 8], "sigma2": 0.2, "v": 0.8, "chains": 2, "steps": 500, "seed": 5}
ENDLESS = KEYS | {"steps": 10**12, "measure_every": 10**8, "thermalize": 0}


def study(**keys):
    return Study(**KEYS | keys)


def state(directory):
    return {p: (p.stat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in directory.rglob("*")}


def test_the_store_holds_what_a_chain_stepped_by_hand_gives(tmp_path):
    observables = {"corner": lambda chain: chain.read()[0][0, :2]}
    keys = {"measure_every": 3, "snapshot_every": 200, "measure": ["correlator"]}
    assert run(study(**keys), tmp_path, observables=observables).complete
    for stored in load(tmp_path).chains:
        chain = Chain(stored.spec, observables=observables)
        chain.advance(origin := stored.thermalization)
        parts, snapshots = [], []
        for steps in (200, 200, 100):
            parts.append(chain.sample(steps, origin))
            snapshots.append((chain.step - origin, *chain.read()))
        series = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        assert series["corner"].shape == (166, 2)
        np.testing.assert_equal(stored.series(), series)
        np.testing.assert_equal(list(map(tuple, stored.snapshots())), snapshots[:2])
        np.testing.assert_equal(stored.field(), chain.read())
        assert (stored.steps, stored.checksum) == (500, chain.checksum())


def test_block_sums_are_carried_across_commits_and_growth(tmp_path):
    run(study(), tmp_path / "raw")
    for steps in (75, 100, 333, 500):
        run(study(block=70, steps=steps), tmp_path / "blocks", checkpoint_every=0)
    for raw, blocks in zip(*(load(tmp_path / d).chains for d in ("raw", "blocks")), strict=True):
        expected = reduce(raw.spec.point, raw.series(stop=490), 70)
        assert (blocks.rows, blocks.block, blocks.columns) == (7, 70, tuple(expected))
        for name, column in blocks.series().items():
            np.testing.assert_allclose(column, expected[name], rtol=1e-10, atol=1e-12)


def test_a_run_stopped_after_every_batch_ends_the_same(tmp_path):
    """This takes the automatic thermalisation through checkpoints too."""
    run(study(L=8, chains=1), tmp_path / "calm")
    stops = 0
    with pytest.MonkeyPatch.context() as patch:
        advance = RunningChain.advance
        patch.setattr(RunningChain, "advance", lambda self, _: advance(self, 45))
        while not run(study(L=8, chains=1), tmp_path / "stopped", walltime=1e-3).complete:
            stops += 1
    assert stops > 14
    require_same(tmp_path / "stopped", tmp_path / "calm")


def test_a_grown_study_runs_only_what_is_new(tmp_path, steps_taken):
    run(study(), tmp_path / "grown")
    old = {chain.id for chain in load(tmp_path / "grown").chains}
    steps_taken.clear()
    grown = study(L=[8, 6, 4], v=[0.7, 0.8], chains=3, steps=800)
    run(grown, tmp_path / "grown")
    for chain in load(tmp_path / "grown").chains:
        assert steps_taken[chain.id] == (300 if chain.id in old else chain.thermalization + 800)
    run(grown, tmp_path / "direct")
    require_same(tmp_path / "grown", tmp_path / "direct")
    steps_taken.clear()
    before = state(tmp_path / "grown/data")
    assert run(grown, tmp_path / "grown").complete
    assert not steps_taken and state(tmp_path / "grown/data") == before


def test_every_point_gets_a_chain_before_any_gets_a_second(tmp_path, steps_taken):
    run(study(L=[8, 4], v=[0.7, 0.8]), tmp_path)
    specs = {chain.id: chain.spec for chain in load(tmp_path).chains}
    order = [(specs[name].index, specs[name].point.shape[0]) for name in steps_taken]
    assert order == sorted(order)


def test_an_incompatible_study_is_refused_with_nothing_touched(tmp_path, monkeypatch):
    run(study(), tmp_path)
    before = state(tmp_path)
    for keys, reason in [
        ({"seed": 6}, "seed = 5, not 6"),
        ({"sigma2": 0.3}, "lacks its point with sigma2 = 0.2"),
        ({"L": 8}, r"shape \[4, 4\]"),
        ({"update": ["heatbath"]}, "heatbath, cluster"),
        ({"chains": 1}, "fewer chains"),
        ({"thermalize": 9}, "thermalize = auto, not 9"),
        ({"measure_every": 2}, "measure_every = 1, not 2"),
        ({"start": "hot"}, "start = plus, not hot"),
    ]:
        with pytest.raises(BadInput, match=reason):
            run(study(**keys), tmp_path)
    with pytest.raises(BadInput, match="observables"):
        run(study(), tmp_path, observables={"one": lambda _: 1})
    monkeypatch.setattr(compatibility, "SAMPLER_VERSION", 99)
    with pytest.raises(BadInput, match="sampler version"):
        run(study(), tmp_path)
    assert state(tmp_path) == before


@pytest.mark.parametrize(
    ("keys", "options", "reason"),
    [
        ({"L": 2**20}, {}, "does not fit on 1 rank"),
        ({"steps": 10**13}, {}, "not enough disk space"),
        ({"block": 501}, {}, "no row .* block = 501"),
        ({"measure_every": 501}, {}, "no row .* measure_every = 501"),
        ({"block": 30, "measure_every": 20}, {}, "measure_every = 20 × block = 30"),
        ({"snapshot_every": 501}, {}, "no snapshot"),
        ({}, {"ranks_per_chain": 2}, "does not divide"),
        ({}, {"ranks_per_chain": 0}, "does not divide"),
        ({}, {"shard": (2, 2)}, "count from 0"),
        ({}, {"walltime": 0}, "positive"),
        ({}, {"checkpoint_every": float("nan")}, "0 or more"),
        ({}, {"observables": {"a/b": len}}, "needs a name"),
        ({}, {"observables": {"phi": len}}, "built-in column"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_written(tmp_path, keys, options, reason):
    with pytest.raises(BadInput, match=reason):
        run(study(**keys), tmp_path / "out", **options)
    assert not list(tmp_path.iterdir())


def test_an_overwritten_disorder_file_is_refused_however_long_ago(tmp_path, monkeypatch):
    np.save(path := tmp_path / "h.npy", np.ones((8, 8)))
    run(study(L=8, linear={"kind": "file", "path": path}), out := tmp_path / "out")
    np.save(path, np.zeros((8, 8)))
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    before, grown = state(out / "data"), Study.from_dict(load(out).study | {"steps": 600})
    for attempt in (lambda: run(grown, out), lambda: Chain(grown.chain())):
        with pytest.raises(BadInput, match="h.npy has changed"):
            attempt()
    assert state(out / "data") == before and load(out).complete
    path.unlink()
    assert run(Study.from_dict(load(out).study), out).complete  # nothing is left that needs it


def test_the_work_done_adds_up_to_the_work_planned(tmp_path, monkeypatch):
    """Else the time left is far off for short chains, whose setting up is most of their cost."""
    shares, commit = [], sampler.Sampler._commit

    def recording(self, **options):
        shares.append(self.worker.work_done / self._work_left)
        commit(self, **options)

    monkeypatch.setattr(sampler.Sampler, "_commit", recording)
    run(study(chains=50, steps=10), tmp_path)
    assert shares == [pytest.approx(1)]


@pytest.mark.parametrize("reason", ["time", "signal"])
def test_the_wait_for_a_dead_jobs_lease_can_be_stopped(tmp_path, monkeypatch, reason):
    (tmp_path / "leases").mkdir()
    holder = {"host": "node7", "pid": 1, "machine": "another", "birth": None, "shard": [0, 1]}
    (lease := tmp_path / "leases/dead.json").write_text(json.dumps(holder))
    if reason == "signal":
        monkeypatch.setattr(time, "sleep", lambda _: os.kill(os.getpid(), signal.SIGUSR1))
    outcome = run(study(), tmp_path, walltime=1 if reason == "time" else None)
    assert (outcome.complete, outcome.reason) == (False, reason) and lease.exists()


def test_a_seed_is_drawn_once_and_recorded(tmp_path):
    unseeded = Study(L=4, sigma2=0.2, v=0.8, steps=50)
    for name in ("a", "b", "a"):
        run(unseeded, tmp_path / name)
    seed = load(tmp_path / "a").study["seed"]
    assert seed != load(tmp_path / "b").study["seed"]
    run(unseeded.with_seed(seed), tmp_path / "c")
    require_same(tmp_path / "a", tmp_path / "c")


def test_shards_share_the_chains_and_the_last_merges_them(tmp_path, steps_taken):
    for index in (2, 0, 1):
        assert run(study(chains=3), tmp_path / "array", shard=(index, 3)).complete
        assert load(tmp_path / "array").complete == (index == 1)
    assert steps_taken == {c.id: c.thermalization + 500 for c in load(tmp_path / "array").chains}
    assert len(list(tmp_path.glob("array/data/*"))) == 2
    run(study(chains=3), tmp_path / "whole")
    require_same(tmp_path / "array", tmp_path / "whole")


def test_a_search_for_the_critical_point_resumes_and_can_be_sharded(tmp_path):
    critical = study(v="critical", dim=4, L=4, chains=1, steps=100)
    run(critical, tmp_path / "calm")
    assert not run(critical, tmp_path / "other", walltime=1e-3).complete
    assert not load(tmp_path / "other").complete
    for index in range(2):
        run(critical, tmp_path / "other", shard=(index, 2))
    require_same(tmp_path / "other", tmp_path / "calm")
    assert load(tmp_path / "other").decisions == load(tmp_path / "calm").decisions != {}


def test_buffered_series_are_bounded(tmp_path, monkeypatch):
    monkeypatch.setattr(worker, "BUFFER_BYTES", 1 << 18)
    monkeypatch.setattr(worker, "BATCH_SECONDS", 1e-4)
    sizes, commit = [], OutputDirectory.commit

    def recording(self, parts, marks):
        sizes.append(sum(part.rows * part.form.row_bytes for part in parts))
        commit(self, parts, marks)

    monkeypatch.setattr(OutputDirectory, "commit", recording)
    run(study(L=8, chains=1, steps=20_000), tmp_path)
    assert max(sizes) < 1 << 18 and sum(sizes) > 10 << 18
    assert load(tmp_path).chains[0].rows == 20_000


def test_many_short_chains_leave_few_files_of_about_the_planned_size(tmp_path):
    many = study(L=8, chains=1000, steps=100)
    run(many, tmp_path)
    sizes = [path.stat().st_size for path in tmp_path.rglob("*") if path.is_file()]
    assert len(sizes) == 3 and load(tmp_path).complete
    assert sum(sizes) == pytest.approx(capacity.sampling_bytes(many.samplings[0]), rel=0.05)


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGTERM, signal.SIGINT])
def test_a_signal_commits_and_stops(tmp_path, number):
    def signalling(chain):
        os.kill(os.getpid(), number)
        return 0

    handler = signal.getsignal(number)
    outcome = run(study(**ENDLESS), tmp_path, observables={"signal": signalling})
    assert (outcome.complete, outcome.reason) == (False, "signal")
    assert load(tmp_path).chains[0].steps > 0 and signal.getsignal(number) == handler


def test_the_end_of_a_slurm_job_stops_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_JOB_END_TIME", str(int(time.time()) + 1))
    assert run(study(**ENDLESS), tmp_path).reason == "time"


def test_a_checkpoint_is_timed_before_its_guessed_length_ends_a_run(tmp_path, monkeypatch):
    monkeypatch.setattr(sampler, "ASSUMED_COMMIT", (10, 1000.0))
    assert run(study(), tmp_path, walltime=3600).complete


def test_an_older_slurm_is_asked_for_the_time_left(tmp_path, monkeypatch):
    (squeue := tmp_path / "squeue").write_text("#!/bin/sh\necho 7_0 8 9:00; echo 7_1 7 1-00:00:05")
    squeue.chmod(0o755)
    monkeypatch.delenv("SLURM_JOB_END_TIME", raising=False)
    monkeypatch.setenv("SLURM_JOB_ID", "7")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert slurm_seconds_left() == 86405


def test_durations():
    texts = ["90", "2:03", "48:00:01", "2-01:00:00", "UNLIMITED"]
    assert list(map(parse_duration, texts)) == [90, 123, 172801, 176400, float("inf")]
    for text in ["", "1h", "-5", "1-2", "1:2:3:4", "1::2", "nan"]:
        with pytest.raises(BadInput, match="not a time"):
            parse_duration(text)


def test_status_tells_finished_stopped_and_running_apart(tmp_path):
    def status(*options):
        return CliRunner().invoke(program, ["status", str(tmp_path), *options]).output

    seen = []
    options = {"observables": {"look": lambda _: seen.append(seen or status()) or 0}}
    run(study(steps=5), tmp_path, walltime=1e-3, **options)
    assert "unfinished" in status() and not json.loads(status("--json"))["complete"]
    run(study(steps=5), tmp_path, **options)
    assert f"(process {os.getpid()})" in seen[0] and "is complete" in status()
    report = json.loads(status("--json"))
    assert report["complete"] and not report["running"]
    listed = [(chain["id"], chain["steps"], chain["checksum"]) for chain in report["chains"]]
    assert listed == [(chain.id, 5, chain.checksum) for chain in load(tmp_path).chains]


def test_plan_splits_only_the_large_lattice_and_writes_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "study.toml").write_text("L = [16, 4096]\nsigma2 = 0.2\nv = 0.84\nchains = 2")
    plan = ["plan", "study.toml", "--ranks", "33"]
    rows = [line.split() for line in CliRunner().invoke(program, plan).output.splitlines()]
    assert [row[:3] for row in rows[1:3]] == [["16x16", "2", "1"], ["4096x4096", "2", "16"]]
    assert "does not fit" in str(CliRunner().invoke(program, [*plan, "--memory", "1e-3"]).exception)
    assert os.listdir() == ["study.toml"]
