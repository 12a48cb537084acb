"""Autocorrelation times and jackknife errors against known answers."""

import numpy as np
import pytest

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.statistics import averages
from gmm_mpi.fss.statistics.autocorrelation import autocorrelation
from gmm_mpi.fss.statistics.averages import average
from gmm_mpi.fss.statistics.export import point_row
from gmm_mpi.spec import Point
from tests.fss.memory import CLEAN, ar1, sampled, with_magnetization


@pytest.mark.parametrize("tau", [0.5, 3, 40])
@pytest.mark.parametrize(("chains", "length"), [(1, 200), (20, 25)])
def test_tau_of_ar1_is_unbiased_and_its_error_is_right(tau, chains, length):
    rng = np.random.default_rng(1)
    found = []
    for _ in range(150):
        series = np.array([ar1(rng, tau, int(length * 2 * tau)) for _ in range(chains)])
        time = autocorrelation(series - series.mean())
        found.append((time.tau, time.tau_error))
    taus, errors = np.transpose(found)
    assert taus.mean() == pytest.approx(tau, rel=0.06)
    assert taus.std() == pytest.approx(errors.mean(), rel=0.3)


@pytest.mark.parametrize(("length", "block"), [(50_000, 0), (600_000, 0), (600_000, 500)])
def test_ar1_through_a_point_whether_raw_binned_or_in_blocks(length, block):
    rng = np.random.default_rng(2)
    row = point_row(average([with_magnetization(1 + 0.01 * ar1(rng, 8, length), rng, block=block)]))
    assert abs(row["tau_int"] - 8) < 3 * row["tau_int_err"] < 3
    assert row["abs_m_err"] == pytest.approx(0.01 * np.sqrt(16 / length), rel=0.15)


def coverage_of_single_chains():
    rng = np.random.default_rng(3)
    chains = (with_magnetization(1 + 0.01 * ar1(rng, 10, 4000), rng) for _ in range(200))
    rows = [point_row(average([chain], reweight=False)) for chain in chains]
    return np.mean([abs(row["abs_m"] - 1) < row["abs_m_err"] for row in rows])


def test_errors_of_a_single_chain_cover_and_short_blocks_would_not(monkeypatch):
    assert 0.58 < coverage_of_single_chains() < 0.78
    monkeypatch.setattr(averages, "BLOCK_LENGTH", 0.1)
    assert coverage_of_single_chains() < 0.58


@pytest.mark.filterwarnings("ignore")  # pyerrors' own, and its dependencies'
def test_agrees_with_pyerrors_on_real_chains():
    import pyerrors

    chains = [sampled(Point(CLEAN, (16, 16), 0.841), 30_000, index=i) for i in range(3)]
    row = point_row(average(chains))
    replicas = [f"point|{i}" for i in range(3)]
    m2, m4, abs_m = (
        pyerrors.Obs([abs(c.data["phi"] / 256) ** power for c in chains], replicas)
        for power in (2, 4, 1)
    )
    theirs = {"m2": m2, "binder": 1 - m4 / (3 * m2**2), "chi": 256 * (m2 - abs_m**2)}
    for name, observable in theirs.items():
        observable.gamma_method()
        assert row[name] == pytest.approx(observable.value, rel=1e-10)
        assert row[f"{name}_err"] == pytest.approx(observable.dvalue, rel=0.15)
    assert row["tau_int"] == pytest.approx(m2.e_tauint["point"], rel=0.01)
    assert row["tau_int_err"] == pytest.approx(m2.e_dtauint["point"], rel=0.05)


def mean(sums):
    return {"x": sums["x"] / sums["count"]}


def test_few_blocks_in_many_slots_give_the_standard_error():
    x = np.random.default_rng(4).normal(size=12)
    resamples = jackknife.resample(mean, {"x": x, "count": np.ones(12)}, 7 * np.arange(12), 200)
    assert jackknife.error(resamples["x"]) == pytest.approx(x.std(ddof=1) / np.sqrt(12))


def test_an_unbiased_square_is_the_product_of_different_parts():
    def square(sums):
        return {"x": mean(sums)["x"] ** 2}

    sums = {"x": np.array([2.0, 3, 5, 7, 11]), "count": np.ones(5)}
    found = jackknife.unbiased(square, sums, np.arange(5), np.array([0, 0, 1, 1, 1]))
    assert found["x"] == pytest.approx([2 * 3, (5 * 7 + 5 * 11 + 7 * 11) / 3])


def test_controls_remove_their_noise_and_keep_errors_right():
    rng = np.random.default_rng(5)
    found = []
    for _ in range(600):
        controls = rng.normal(size=(40, 4))
        x = np.column_stack([rng.normal(size=40) + 3 * controls[:, 0], controls])
        both = np.vstack([x.mean(axis=0), (x.sum(axis=0) - x) / 39])
        improved = jackknife.with_controls(both[:, :1], both[:, 1:], 40)[:, 0]
        found.append((improved[0], jackknife.error(improved)))
    values, errors = np.transpose(found)
    assert values.std() < 1.15 / np.sqrt(40)
    assert values.std() == pytest.approx(np.sqrt(np.mean(errors**2)), rel=0.08)
