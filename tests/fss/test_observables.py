"""The energy, the renormalised couplings, correlators and the distribution of M, against what is
known exactly."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import norm

import gmm_mpi
from gmm_mpi.fss import ensembles, figures, summarize
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import average
from gmm_mpi.fss.statistics.export import point_row
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.model import exact
from gmm_mpi.model.action import Term
from gmm_mpi.spec import Point
from tests.fss.memory import CASES, CLEAN, MemoryChain, exact_moments, sampled
from tests.fss.studies import pull, pull_of, run

UNIFORM = Point(replace(CLEAN, linear=(Term("constant", 0.1),)), (4, 4), 0.8)
POINTS = CASES | {"uniform h": UNIFORM, "wide wells": Point(replace(CLEAN, sigma2=2), (4, 4), 1.5)}


@pytest.mark.parametrize("point", POINTS.values(), ids=POINTS)
def test_energy_and_specific_heat_are_exact_also_reweighted(point):
    chain = sampled(point, 200_000)
    averages = average([MemoryChain(chain.spec, chain.data, block=200)])
    row, truth = point_row(averages), exact_moments(chain.spec, point.v)
    for name in ("energy", "specific_heat", "mz"):
        assert pull_of(row, name, truth[name]) < 4
        assert row[f"{name}_err"] < 0.02
    for v in point.v + np.array([-0.9, 0.9]) * averages.reach():
        moments, truth = Size([averages]).moments(v), exact_moments(chain.spec, v)
        assert pull(quantities.energy(point, moments), truth["energy"]) < 4
        assert pull(quantities.specific_heat(point, moments), truth["specific_heat"]) < 4

    for name in {"z_stiffness", "linear_z"} & set(chain.data):  # the planted bias
        chain.data[name] *= 0.8
    planted = point_row(average([chain], reweight=False))
    assert (
        pull_of(planted, "specific_heat", exact_moments(chain.spec, point.v)["specific_heat"]) > 4
    )


@pytest.mark.parametrize("block", [2, 100])
@pytest.mark.parametrize("point", [replace(UNIFORM, shape=(16, 16)), Point(CLEAN, (32, 32), 0.84)])
def test_older_block_sums_imply_the_same_energy(point, block):
    chain = sampled(point, 10_000)
    new, old = (MemoryChain(chain.spec, chain.data, block) for _ in range(2))
    old.data = {name: x for name, x in old.data.items() if "virial" not in name}
    old.columns = tuple(old.data)
    found = [Size([average([x])]).moments(point.v + 0.003) for x in (old, new)]
    for function in (quantities.energy, quantities.specific_heat):
        assert function(point, found[0]) == pytest.approx(function(point, found[1]), rel=1e-4)


def test_older_runs_in_a_varying_field_have_no_energy():
    chain = sampled(CASES["h and r"], 5000)
    old = MemoryChain(chain.spec, {n: x for n, x in chain.data.items() if "linear" not in n})
    row = point_row(average([old]))
    assert row["energy"] is row["specific_heat"] is None and row["m2"] > 0


def test_the_renormalised_couplings_are_exact():
    row, truth = (
        point_row(average([sampled(CASES["clean"], 100_000)])),
        exact.moments((4, 4), 0.2, 0.8),
    )
    xi = np.sqrt((256 * truth["m2"] / truth["phi_mode2_0"] - 1) / 2)
    assert pull_of(row, "m_r", 1 / xi) < 4
    assert (
        pull_of(row, "g_r", 3 * truth["binder"] * 16 / xi**2) < 4 < row["g_r"] / row["g_r_err"] / 10
    )
    assert pull_of(row, "binder_z", 1 - truth["mz4"] / (3 * truth["mz2"] ** 2)) < 4


@pytest.mark.parametrize(
    "h", [[], {"kind": "constant", "strength": 0.3}, {"kind": "box", "strength": 1}]
)
def test_a_free_field_has_its_mass_and_propagator_whatever_h(h, tmp_path):
    keys = {"boundary": ["periodic", "antiperiodic"], "measure": "correlator", "block": 50}
    (row,) = summarize(run(tmp_path, shape=[12, 8], sigma2=4, v=0, linear=h, steps=20_000, **keys))
    k = np.array(row["momentum_0"])
    assert row["momentum_1"] == pytest.approx(np.pi / 8 * np.array([1, 3, 5, 7]))
    assert pull_of(row, "structure_factor_1", 1 / (0.25 + 2 - 2 * np.cos(row["momentum_1"]))) < 4
    assert pull_of(row, "effective_mass_1", np.arccosh(1.125)) < 4
    # Walls across x are not eigenmodes of the twisted axis y, but add up those that are.
    q = np.pi / 8 * (2 * np.arange(8) + 1)
    overlap = 1 / (8 * np.sin(q / 2)) ** 2
    truth = (overlap / (0.25 + 4 - 2 * np.cos(k[:, None]) - 2 * np.cos(q))).sum(axis=1)
    assert pull_of(row, "structure_factor_0", truth) < 4
    assert np.max(row["structure_factor_0_err"] / truth) < 0.03


def test_a_z_that_stays_uniform_has_no_length(tmp_path):
    run(tmp_path, L=8, sigma2=0.2, v=[1.1, 3], steps=2000)
    ordered, deep = summarize(tmp_path)
    assert 1 < ordered["xi_over_L_z"] < 100 and deep["xi_over_L_z"] is None and deep["xi"] > 8
    result = gmm_mpi.analyze(tmp_path, write=False).models[0]
    assert figures.correlation_length(result).axes[0].get_ylim()[1] < 1000


def test_in_a_uniform_field_xi_is_the_connected_length(tmp_path):
    run(
        tmp_path,
        L=6,
        sigma2=1,
        v=[0, 0.01],
        linear={"kind": "constant", "strength": 1},
        measure="correlator",
    )
    row = summarize(tmp_path)[0]
    assert pull_of(row, "xi", 1) < 4 and row["xi_err"] < 0.1 and row["g_r"] is None
    result = gmm_mpi.analyze(tmp_path, write=False).models[0]
    assert figures.correlation_length(result).axes[0].get_ylim()[1] < 2
    assert len(figures.correlators(result).axes[0].get_legend().texts) == 2


@pytest.mark.parametrize("keys", [{}, {"block": 100, "measure": "distribution"}])
@pytest.mark.parametrize("h", [0, 0.05])
def test_the_distribution_is_the_exact_mixture_also_reweighted(h, keys, tmp_path):
    field = {"kind": "constant", "strength": h}
    (ensemble,) = ensembles(run(tmp_path, L=2, v=0.6, linear=field, steps=50_000, **keys))
    green = np.linalg.inv(exact.link_matrices((2, 2), ["periodic"] * 2)[0] + 5 * np.eye(4))
    for v in (0.6, 0.68):
        source = 5 * v * (2 * np.indices([2] * 4).reshape(4, -1).T - 1) + h
        weight = np.exp(np.vecdot(source @ green, source) / 2)
        edges, found = ensemble.distribution(v)

        def below(m, source=source, weight=weight):
            shares = norm.cdf(m[:, None], (source @ green).mean(axis=1), np.sqrt(green.sum()) / 4)
            return shares @ weight / weight.sum()

        truth = np.diff(below(edges) - (not h) * below(-edges))
        assert pull(found[:, truth > 1e-3], truth[truth > 1e-3]) < 4.5
        assert pull(ensemble.distribution(v - 0.02)[1][:, truth > 1e-3], truth[truth > 1e-3]) > 4.5
    if keys:
        (row,) = summarize(tmp_path)
        assert np.diff(row["m_edges"]) @ row["m_distribution"] == pytest.approx(1)


def test_the_radial_profile_of_a_free_field_is_its_propagator(tmp_path):
    site = {"kind": "defect", "at": {"x": 2, "y": -1}, "strength": 5}
    (row,) = summarize(run(tmp_path, L=8, sigma2=2, v=0, linear=site, measure="radial", block=50))
    k = 2 - 2 * np.cos(np.pi / 4 * np.arange(8))
    mean = 5 * np.fft.ifft2(1 / (0.5 + np.add.outer(k, k))).real
    distance = np.hypot(*np.meshgrid(*[np.fft.fftfreq(8, 1 / 8)] * 2))
    shells = [np.rint(distance) == r for r in range(5)]
    assert row["defect0_radius"] == pytest.approx([distance[x].mean() for x in shells])
    assert pull_of(row, "defect0_radial_phi", [mean[x].mean() for x in shells]) < 4
    assert max(row["defect0_radial_phi_err"]) < 0.02


@pytest.mark.parametrize("block", [0, 2])
def test_a_quench_follows_the_exact_relaxation(block, tmp_path):
    """At v = 0 the means of the two colours relax as in Gauss and Seidel's method."""
    keys = {"thermalize": 0, "start": "cold", "chains": 50, "steps": 12, "update": "heatbath"}
    run(
        tmp_path,
        L=8,
        sigma2=2,
        v=0,
        linear={"kind": "constant", "strength": 1},
        block=block,
        **keys,
    )
    second, truth = 0, []
    for _ in range(12):
        first = (4 * second + 1) / 4.5
        second = (4 * first + 1) / 4.5
        truth.append((first + second) / 2)
    (row,) = summarize(tmp_path)
    expected = np.interp(row["time"], np.arange(1, 13), truth)
    assert pull_of(row, "m_t", expected) < 3.5 < pull_of(row, "m_t", 1.1 * expected)
    assert row["m"] is None and "quench" in row["reason"] and "`steps`" not in row["reason"]
    assert figures.quench(gmm_mpi.analyze(tmp_path, write=False).models[0])


@pytest.mark.parametrize("h", [{"kind": "defect", "at": {"x": 0}}, {"kind": "gaussian"}])
def test_after_a_quench_xi_tends_to_the_connected_length(h, tmp_path):
    keys = {"thermalize": 0, "start": "hot", "steps": 40, "update": "heatbath", "realizations": 200}
    chains = 3 if h["kind"] == "gaussian" else 600
    run(tmp_path, L=4, sigma2=1, v=0, linear=h | {"strength": 1}, chains=chains, **keys)
    (row,) = summarize(tmp_path)
    assert abs(row["xi_t"][-1] - 1) < 3 * row["xi_t_err"][-1] < 0.3
