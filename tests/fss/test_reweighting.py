"""Reweighted moments and disorder averages against exact sums."""

from dataclasses import replace

import numpy as np
import pytest

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import average
from gmm_mpi.fss.statistics.export import point_row
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.model.action import Model, Term
from gmm_mpi.spec import Point
from tests.fss.memory import (
    CASES,
    CLEAN,
    H,
    MemoryChain,
    R,
    ar1,
    exact_moments,
    sampled,
    with_magnetization,
)
from tests.fss.studies import pull


def worst_pull(size, spec, v):
    moments, truth = size.moments(v), exact_moments(spec, v)
    truth["mz_k2"] = truth["z_mode2_0"] / spec.point.sites**2
    return max(
        pull(moments[n], truth[n]) for n in ("m", "abs_m", "m2", "m4", "mz2", "mz4", "mz_k2")
    )


@pytest.mark.parametrize("point", CASES.values(), ids=CASES)
def test_moments_agree_with_exact_sums_to_the_ends_of_the_reach(point):
    chain = sampled(point, 200_000)
    size = Size([average([chain])])
    ((low, high),) = size.intervals
    assert high - low > 0.1
    for v in (low, 0.3 * low + 0.7 * high, high):
        assert worst_pull(size, chain.spec, v) < 4
    with pytest.raises(ValueError, match="no weight"):
        size.moments(high + 1e-3)

    chain.data["z_stiffness"] *= 0  # the planted bias: a weight without its second-order term
    assert worst_pull(Size([average([chain])]), chain.spec, low) > 4


@pytest.mark.parametrize("case", ["clean", "ising limit", "r in 3D"])
def test_cluster_estimators_are_exact_and_quieter_also_in_their_slope(case):
    point = CASES[case]
    chain = sampled(point, 200_000)
    size = Size([average([chain])])
    for v in (point.v, point.v - 0.03):
        above, here, below = (exact_moments(chain.spec, v + step) for step in (1e-4, 0, -1e-4))
        for name in ("mz2", "mz4"):
            plain = np.transpose([size.moments(v)[name], size.slope(lambda x, n=name: x[n], v)])
            improved = size.quietest(v, plain)
            assert pull(improved, [here[name], (above[name] - below[name]) / 2e-4]) < 4
            assert jackknife.error(improved)[0] < 0.97 * jackknife.error(plain)[0]
    assert (
        pull(
            quantities.of_point(point, size.points[0].means)["mz4"],
            exact_moments(chain.spec, point.v)["mz4"],
        )
        < 4
    )


def test_two_histograms_join_and_beat_either():
    chains = [sampled(replace(CASES["clean"], v=v), 100_000) for v in (0.76, 0.84)]
    points = [average([chain]) for chain in chains]
    joined = Size(points)
    assert len(joined.intervals) == 1
    assert worst_pull(joined, chains[0].spec, 0.8) < 4
    errors = [
        jackknife.error(size.moments(0.8)["m2"])
        for size in (joined, Size(points[:1]), Size(points[1:]))
    ]
    assert errors[0] < 0.9 * min(errors[1:])


def test_stored_blocks_give_what_the_raw_series_gives():
    raw = sampled(Point(CLEAN, (8, 8), 0.84, measure=("action", "profile")), 20_000)
    both = [average([chain]) for chain in (raw, MemoryChain(raw.spec, raw.data, block=50))]
    moments = [Size([point]).moments(0.86) for point in both]
    for name in ("abs_m", "m4", "mz_k2"):
        assert moments[1][name][0] == pytest.approx(moments[0][name][0], rel=1e-10)
    rows = list(map(point_row, both))
    for name in ("chi", "xi", "action_density", "profile_phi2_1"):
        assert rows[1][name] == pytest.approx(rows[0][name], rel=1e-10)
        assert rows[1][f"{name}_err"] == pytest.approx(rows[0][f"{name}_err"], rel=0.25)
    assert rows[1]["tau_int"] == pytest.approx(rows[0]["tau_int"], rel=0.35)


def test_disorder_averages_are_those_of_the_exact_realizations():
    point = Point(Model(0.2, ("periodic",) * 2, H, R), (4, 2), 0.8)
    chains = [sampled(point, 5000, realization=n, index=i) for n in range(30) for i in range(2)]
    averages = average(chains)
    row = point_row(averages)
    truths = [exact_moments(chain.spec, 0.8) for chain in chains[::2]]
    m, m2, m4, each = (np.array([x[n] for x in truths]) for n in ("m", "m2", "m4", "binder"))
    # The realizations are the same, so only thermal noise, far below the error, separates them.
    for name, values in {
        "chi_connected": 8 * (m2 - m**2),
        "chi_disconnected": 8 * m**2,
        "binder_mean": each,
    }.items():
        error = values.std(ddof=1) / np.sqrt(30)
        assert row[name] == pytest.approx(values.mean(), abs=max(0.3 * error, 1e-3))
        assert row[f"{name}_err"] == pytest.approx(error, rel=0.25)
    assert row["binder"] == pytest.approx(1 - m4.mean() / (3 * m2.mean() ** 2), abs=2e-3)
    shifted = np.mean([exact_moments(chain.spec, 0.86)["m2"] for chain in chains[::2]])
    assert Size([averages]).moments(0.86)["m2"][0] == pytest.approx(shifted, rel=0.005)


@pytest.mark.parametrize("chains", [1, 2])
def test_short_chains_bias_neither_products_nor_reweighting(chains):
    """M and the weight's exponent are one Gaussian of mean 0, so ⟨M⟩ = −δ·σ_M·σ_force."""
    rng, model, length = np.random.default_rng(1), replace(CLEAN, linear=H), 120 // chains
    group = []
    for n in range(1500 * chains):
        x = ar1(rng, 1.0, length)
        group.append(with_magnetization(x, rng, model, realization=n // chains, index=n % chains))
        group[-1].data |= {"z_force": 12 * x, "z_stiffness": 0 * x, "z": 0 * x}
    averages = average(group)
    assert not averages.diagnostics.reason
    disconnected = quantities.unweighted_moments(averages.means)["m_squared"]
    assert pull(disconnected, 0) < 3 < pull(disconnected, 2 / 120)  # the naive square's bias

    edge = averages.means["grid_m"][:, -1]
    series = np.array([chain.data["phi"] / 16 for chain in group]).reshape(1500, -1)
    weights = np.exp(-0.1 * 12 * series)
    naive = np.mean((weights * series).sum(axis=1) / weights.sum(axis=1))
    assert pull(edge, -1.2) < 3 < pull(edge - edge[0] + naive, -1.2)


def test_points_that_share_realizations_share_their_resamples():
    model = replace(CLEAN, quadratic=(Term("bimodal", 2.0),))
    first, second = (
        average([sampled(Point(model, (4, 4), v), 2000, realization=n) for n in range(20)])
        for v in (0.80, 0.81)
    )
    a, b = (quantities.unweighted_moments(x.means)["m2"] for x in (first, second))
    assert jackknife.error(a - b) < 0.3 * jackknife.error(a)
