import json
import math
from types import SimpleNamespace

import pytest

from gmm_mpi.bench import report, scaling, timing
from gmm_mpi.bench.scaling import side_by_side, split_speed, strong_lattices, weak_lattices
from gmm_mpi.sampling.chain import Chain


def test_bench_records_speed_and_scaling(mpirun, tmp_path):
    result = mpirun(3, "-m", "gmm_mpi", "bench", "-L", 32, "--seconds", 0.01, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "bench.json").read_text())["rows"]
    assert all(row["ns"] > 0 for row in rows)
    weak = [(row["ranks"], row["shape"]) for row in rows if row.get("scaling") == "weak"]
    assert weak[::2] == [(1, [32, 32]), (2, [46, 46]), (3, [56, 56])]
    assert (tmp_path / "scaling.pdf").read_bytes().startswith(b"%PDF")
    assert all(row["efficiency"] > 0 and row["speedup"] > 0 for row in rows if "scaling" in row)
    assert "efficiency" in result.stdout


def test_no_rank_takes_a_large_lattice_alone(mpirun, tmp_path):
    result = mpirun(2, "-m", "gmm_mpi", "bench", "-L", 1100, "--seconds", 0.01, "-o", tmp_path)
    assert result.returncode == 0, result.stderr
    rows = json.loads((tmp_path / "bench.json").read_text())["rows"]
    cases = [(row.get("scaling"), row.get("ranks"), row["shape"][0]) for row in rows[::2]]
    assert cases == [(None, None, 1024), ("strong", 2, 1100), ("weak", 1, 1024), ("weak", 2, 1448)]


def test_one_rank_times_the_size_it_is_given(monkeypatch, tmp_path):
    from mpi4py import MPI

    timed = []
    monkeypatch.setattr(report, "speed_rows", lambda shapes, *_: timed.extend(shapes) or [])
    report.run_bench(MPI.COMM_SELF, tmp_path, 2, 4096, 0.5, None)
    assert timed == [(4096, 4096)]


@pytest.mark.parametrize(
    ("extent", "ranks", "seconds", "counts"),
    [
        (1024, 6, 0.5, [1, 2, 4, 6]),
        (4096, 4, 0.2, [4]),
        (4096, 4, 0.5, [2, 4]),
        (4096, 4, 1.0, [1, 2, 4]),
        (8192, 1024, 0.5, [8, 16, 32, 64, 128, 256, 512, 1024]),
        (65536, 16, 600, [8, 16]),
        (4, 11, 0.5, [1, 2, 4, 8]),
    ],
)
def test_strong_scaling_leaves_out_steps_that_outlast_a_turn(extent, ranks, seconds, counts):
    shape = (extent, extent)
    assert strong_lattices(shape, ranks, seconds) == dict.fromkeys(counts, shape)


def test_any_number_of_ranks_takes_three_rounds_at_most():
    for ranks in (*range(2, 200), 1000, 1024, 4096):
        lattices = weak_lattices((1024, 1024), ranks)
        rounds = side_by_side(lattices, ranks)
        assert len(rounds) <= 3
        assert max(map(sum, rounds)) == ranks
        assert sorted(count for counts in rounds for count in counts) == list(lattices)


def test_efficiency_compares_sites_with_the_slowest_unsplit_rank(monkeypatch):
    shapes = []

    def chain_timer(keys, comm=None):
        shapes.append(shape := keys["shape"][0])
        return lambda steps: 1e-9 * steps * math.prod(shape) * (2.5 if comm else 3)

    monkeypatch.setattr(scaling, "chain_timer", chain_timer)
    pair = SimpleNamespace(size=2, allreduce=lambda own, op: op(own, own * 4 / 3))
    assert split_speed(pair, (46, 46), "default", 0.1) == pytest.approx((2.5, 4 / (2 * 2.5)))
    assert shapes == [[24, 46], [46, 46]]  # a share has 23 rows


@pytest.mark.parametrize(("extent", "steps"), [(64, 100), (1024, 16), (4096, 4)])
def test_a_large_lattice_warms_up_in_few_steps(monkeypatch, extent, steps):
    taken = []
    monkeypatch.setattr(Chain, "advance", lambda _, count: taken.append(count))
    timing.chain_timer(timing.study_keys((extent, extent)))
    assert taken == [steps]


@pytest.mark.parametrize(
    ("option", "value", "cause"),
    [("-L", 33, "even"), ("-L", 65536, "[65536, 65536]"), ("--seconds", "nan", "--seconds")],
)
def test_bad_input_is_refused_before_any_timing(gmm, tmp_path, option, value, cause):
    result = gmm("bench", option, value, "-o", tmp_path / "out")
    assert result.returncode == 2
    assert cause in result.stderr
    assert not (tmp_path / "out").exists()
