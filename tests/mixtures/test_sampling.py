"""Chains of every potential: against exact sums, the sphere's law, and plain NumPy.

GMM_EFFORT=16 takes so many times the steps against exact sums, for errors of 10⁻³ and below.
"""

import os
from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats
from scipy.integrate import cumulative_trapezoid

from gmm_mpi import BadInput, Chain
from gmm_mpi.boxes import whole
from gmm_mpi.model import exact
from gmm_mpi.model.wells import Potential, Well
from gmm_mpi.sampling.disorder import linear_field, quadratic_field
from gmm_mpi.spec import SAMPLER_VERSION
from tests.chain.cases import (
    CLUSTER,
    GIBBS,
    HEATBATH,
    POTENTIALS,
    QUARTER,
    RANDOM_R,
    REFLECT,
    TRAJECTORY,
    mixtures,
    spec,
    tilted,
)

BLOCKS, STEPS = 200, 300_000
EFFORT = int(os.environ.get("GMM_EFFORT", 1))
LIMIT = 4.5  # errors; each of some 500 comparisons passes by chance with probability 1 − 10⁻⁵
COMPOSITIONS = {
    "heatbath": (HEATBATH,),
    "default": (HEATBATH, CLUSTER),
    "quarter-gibbs": (QUARTER, GIBBS),
    "trajectory-reflect-gibbs-cluster": (TRAJECTORY, REFLECT, GIBBS, CLUSTER),
}
GOLDEN = {1: "8f0eb59d 57e88024 c2f8433b 7c69bd68 274a93d0 8524edf9 8034fa09 25e994ca"}


def small_shape(potential):
    """The largest on which exact sums are quick."""
    return (2,) if potential.kind == "sphere" and potential.components > 2 else (2, 2)


def truth_of(case):
    point, model, box = case.point, case.point.model, whole(case.point.shape)
    h, r = linear_field(case, box), quadratic_field(case, box)
    return exact.moments(point.shape, model.sigma2, point.v, h, r, model.boundary, model.potential)


def deviations(case, truth, steps=STEPS):
    """For each moment, its distance from the truth in errors, and its error."""
    chain = Chain(replace(case, point=replace(case.point, measure=("action",))))
    chain.advance(1000)
    blocks = defaultdict(list)
    for _ in range(EFFORT):
        x = {
            name: (c / case.point.sites).reshape(steps, -1)
            for name, c in chain.sample(steps).items()
        }
        m2 = np.square(x["phi"]).sum(axis=1)
        series = {name: x[name] for name in ("phi2", "z_phi", "z_links", "action")}
        series |= {"m": x["phi"][:, 0], "abs_m": np.sqrt(m2), "m2": m2, "m4": m2**2}
        for name in series.keys() & truth.keys():
            blocks[name].extend(series[name].reshape(BLOCKS, -1).mean(axis=1))
    errors = {name: max(stats.sem(means), 1e-9) for name, means in blocks.items()}
    return {n: (abs(np.mean(blocks[n]) - truth[n]) / x, x) for n, x in errors.items()}


def assert_exact(case, truth=None, steps=STEPS):
    found = deviations(case, truth := truth or truth_of(case), steps)
    assert max(found.values())[0] < LIMIT, found
    assert found["m2"][1] / truth["m2"] < 5 / (steps * EFFORT) ** 0.5


@pytest.mark.parametrize("update", COMPOSITIONS)
@pytest.mark.parametrize("name", POTENTIALS)
def test_each_update_with_fields_and_boundaries(name, update):
    potential, turn = POTENTIALS[name], list(POTENTIALS).index(name) + len(update)
    terms = {"h": tilted(potential), "r": RANDOM_R * (turn % 2), "potential": potential}
    boundary = [("open", "periodic"), ("periodic",), ("antiperiodic", "open")][turn % 3]
    case = spec(small_shape(potential), COMPOSITIONS[update], boundary, 0.5, 0.7, **terms)
    assert_exact(case)


@pytest.mark.parametrize("is_clean", [True, False])
@pytest.mark.parametrize(("sigma2", "v"), [(1e-4, 0.6), (2.0, 1.2)])
@pytest.mark.parametrize("name", POTENTIALS)
def test_the_default_step_from_narrow_wells_to_wide(name, sigma2, v, is_clean):
    potential = POTENTIALS[name]
    r = (replace(RANDOM_R[0], strength=0.2),)
    terms = {} if is_clean else {"h": tilted(potential), "r": r, "boundary": ("open",)}
    assert_exact(spec(small_shape(potential), sigma2=sigma2, v=v, potential=potential, **terms))


@pytest.mark.parametrize("name", ["uneven", "O(3)"])
def test_float64(name):
    potential, update = POTENTIALS[name], (HEATBATH, TRAJECTORY, GIBBS, CLUSTER)
    options = {"h": tilted(potential), "r": RANDOM_R, "precision": "float64"}
    case = spec(small_shape(potential), update, v=0.7, potential=potential, **options)
    assert_exact(case, steps=40_000)


def test_wells_without_a_mirror():
    potential = Potential("mixture", listed=(Well((0.3,)), Well((1.2,), 2.0, 0.6), Well((-0.7,))))
    assert_exact(spec((2, 4), (HEATBATH,), v=0.6, potential=potential))


@pytest.mark.parametrize("n", [3, 4])
def test_spheres_on_four_sites_against_independent_directions(n):
    sigma2, v = 0.3, 0.7
    z = stats.norm.ppf(stats.qmc.Sobol(4 * n, seed=1).random(2**18)).reshape(-1, 4, n)
    z /= np.linalg.norm(z, axis=2, keepdims=True)
    green = np.linalg.inv(exact.link_matrices((2, 2), ["periodic"] * 2)[0] + np.eye(4) / sigma2)
    mean = green @ z * v / sigma2
    weights = np.exp((mean * z).sum(axis=(1, 2)) * v / sigma2 / 2)
    m2 = np.average(np.square(mean.mean(axis=1)).sum(axis=1), weights=weights) + n * green.mean()
    assert_exact(spec((2, 2), sigma2=sigma2, v=v, potential=POTENTIALS[f"O({n})"]), {"m2": m2})


@pytest.mark.parametrize("name", ["three wells", "O(2)"])
def test_a_bias_of_one_part_in_200_is_caught(name):
    case = spec((2, 2), v=0.8, potential=POTENTIALS[name])
    biased = replace(case, point=replace(case.point, v=0.804))
    assert max(deviations(biased, truth_of(case)).values())[0] > LIMIT


def gibbs_draws(n, kappa, direction):
    """With v = σ² = 1, the wells of a field φ have the weight exp(φ·c)."""
    chain = Chain(spec((400, 500), (GIBBS,), sigma2=1.0, v=1.0, potential=POTENTIALS[f"O({n})"]))
    chain.write(kappa * direction)
    chain.advance()
    return chain.read()[1].reshape(-1, n).astype(float)


def angles_law(n, kappa):
    grid = np.linspace(0, min(np.pi, 12 / np.sqrt(kappa + 1e-9)), 20_001)
    density = np.exp(kappa * (np.cos(grid) - 1)) * np.sin(grid) ** (n - 2)
    below = cumulative_trapezoid(density, grid, initial=0)
    return lambda angles: np.interp(angles, grid, below / below[-1])


@pytest.mark.parametrize("kappa", [0, 1e-20, 1e-3, 0.3, 2, 30, 1e4, 1e6])
@pytest.mark.parametrize("n", [2, 3, 4])
def test_the_spheres_draws_have_their_law(n, kappa):
    frame = np.linalg.qr(np.random.default_rng([n, int(kappa)]).normal(size=(n, n)))[0]
    frame *= (-1) ** int(kappa > 1)  # both sides of Householder's choice
    c = gibbs_draws(n, kappa, frame[0]) @ frame.T
    np.testing.assert_allclose(np.linalg.norm(c, axis=1), 1, atol=1e-6)
    across = np.linalg.norm(c[:, 1:], axis=1)
    angles = np.arctan2(across, c[:, 0])
    assert stats.kstest(angles, angles_law(n, kappa)).pvalue > 1e-4
    assert stats.kstest(angles, angles_law(n, 1.03 * kappa + 0.03)).pvalue < 1e-4
    if n == 2:
        assert stats.binomtest(int((c[:, 1] > 0).sum()), len(c)).pvalue > 1e-4
    for a in range(1, n) if n > 2 else ():  # around the axis, all directions are alike
        around = np.arccos(np.clip(c[:, a] / np.maximum(across, 1e-30), -1, 1))
        assert stats.kstest(around, angles_law(n - 1, 0)).pvalue > 1e-4
        assert abs(np.corrcoef(around, angles)[0, 1]) < 4.5 / len(c) ** 0.5


def test_rare_wells_have_their_weight():
    weights = np.array([1, 1e-4, 0.3, 1e-2])
    wells = tuple(Well((k,), weight) for k, weight in enumerate(weights))
    case = spec((1000, 1000), (HEATBATH,), potential=Potential("mixture", listed=wells))
    counts = np.bincount(Chain(case).state()["well"].ravel())  # of a hot start
    assert stats.chisquare(counts, weights / weights.sum() * counts.sum()).pvalue > 1e-3


def test_flips_alone_keep_the_wells_on_the_sphere():
    chain = Chain(spec((8, 8), (CLUSTER,), potential=POTENTIALS["O(4)"]))
    chain.advance(100_000)
    np.testing.assert_allclose(np.linalg.norm(chain.read()[1], axis=-1), 1, atol=3e-7)


def test_a_field_that_overflows_does_not_hang_the_spheres_draw():
    chain = Chain(spec((8, 8), (GIBBS,), potential=POTENTIALS["O(3)"]))
    chain.write(1e38)
    chain.advance()
    assert chain.step == 1


@pytest.mark.parametrize("shape", [(38,), (18, 70), (6, 10, 14), (4, 2, 6, 6)], ids=str)
def test_sums_against_numpy(shape):
    for case in mixtures(shape, measure=("action", "correlator", "profile")):
        point, potential, chain = case.point, case.point.model.potential, Chain(case)
        found = {name: column[-1] for name, column in chain.sample(2).items()}
        vector, box, lattice = (*shape, -1), whole(shape), tuple(range(len(shape)))
        phi, z = (x.astype(float).reshape(vector) for x in chain.read())
        h, r = linear_field(case, box).reshape(vector), quadratic_field(case, box)[..., None]
        sharp = potential.widths[chain.state().get("well", 0), None] ** -2
        ahead = [[x.reshape(vector) for x in chain.shifted(axis)] for axis in lattice]
        exists = [
            abs(chain.shifted(axis)[0]).reshape(vector).any(-1, keepdims=True) for axis in lattice
        ]
        steps = [(e * phi - p, e * z - c) for e, (p, c) in zip(exists, ahead, strict=True)]
        wells = sharp * np.square(phi - point.v * z) / point.model.sigma2
        expected = {
            "phi": phi.sum(lattice),
            "z": z.sum(lattice),
            "phi2": np.sum(phi**2),
            "z_phi": np.sum(sharp * z * phi),
            "z2": np.sum(sharp * z**2),
            "z_links": sum(np.sum(z * c) for _, c in ahead),
            "z_force": np.sum(sum(p * c for p, c in steps) + z * (r * phi - h)),
            "z_stiffness": np.sum(sum(c * c for _, c in steps) + r * z**2),
            "action": np.sum((sum(p * p for p, _ in steps) + r * phi**2 + wells) / 2 - h * phi),
            "profile_phi_0": phi.mean(lattice[1:]).T,
            "profile_phi2_0": np.square(phi).sum(-1).mean(lattice[1:]),
        }
        for axis, kind in enumerate(point.model.boundary):
            wave = exact.lowest_wave(shape, axis, kind)
            expected[f"z_sin_{axis}"] = wave.imag @ z.reshape(point.sites, -1)
            expected[f"phi_cos_{axis}"] = wave.real @ phi.reshape(point.sites, -1)
        for name, value in expected.items():
            np.testing.assert_allclose(found[name], np.squeeze(value), 1e-5, 1e-3, err_msg=name)
        z_fixed = found["z_fixed"] / 64 * potential.radius
        np.testing.assert_allclose(z_fixed, found["z"], atol=point.sites / 200)


@pytest.mark.parametrize("boundary", [("periodic",), ("open", "periodic")])
def test_the_stiffness_against_numpy(boundary):
    chain = Chain(spec((18, 70), boundary=boundary, v=1.4, potential=POTENTIALS["O(2)"]))
    (found,) = chain.sample(30)["stiffness"][-1:]
    here, ahead = (x[0] @ [1, 1j] for x in (chain.read(), chain.shifted(len(boundary) - 1)))
    links = np.sum(here.conj() * ahead)
    assert found == pytest.approx((links.real - links.imag**2) / here.size, abs=1e-5)


def checksums():
    chains = [Chain(case) for case in mixtures((18, 50))]
    for chain in chains:
        chain.advance(5)
    return " ".join(chain.checksum()[:8] for chain in chains)


def test_golden_checksums_pin_the_sampler_version():
    assert checksums() == GOLDEN[SAMPLER_VERSION]


def test_the_state_and_the_step_are_all_that_a_chain_needs():
    for case in mixtures((10, 6, 14)):
        first, second = Chain(case), Chain(case)
        first.advance(3)
        second.write(**first.state())
        second.step = first.step
        first.advance(4)
        second.sample(4)
        assert first.checksum() == second.checksum()


def test_writing_finds_the_likeliest_well_and_refuses_a_wrong_one():
    clock = Chain(spec((4, 4), v=1.0, potential=POTENTIALS["6 clock"]))
    clock.write([-0.9, 0.1])
    assert (clock.state()["well"] == 3).all() and (clock.read()[1] == [-1, 0]).all()
    sphere = Chain(spec((4, 4), potential=POTENTIALS["O(3)"]))
    sphere.write([0, 3, 4])
    np.testing.assert_allclose(sphere.read()[1][0, 0], [0, 0.6, 0.8], 1e-6)
    for chain, given, message in [
        (clock, {"z": [0.5, 0.5]}, "centre of the site's well"),
        (clock, {"well": 6}, "from 0 to 5"),
        (clock, {"z": np.ones((4, 4))}, r"needs \(4, 4, 2\)"),
        (sphere, {"z": [1, 1, 0]}, "unit vector"),
        (sphere, {"well": 0}, "no numbers"),
    ]:
        before = chain.checksum()
        with pytest.raises(BadInput, match=message):
            chain.write(1.0, **given)
        assert chain.checksum() == before


def test_starts():
    def wells(name, start):
        return Chain(spec((40, 40), potential=POTENTIALS[name], start=start)).state()["well"]

    assert (wells("three wells", "plus") == 0).all() and (wells("three wells", "minus") == 2).all()
    assert (wells("three wells", "half") == np.repeat([[0], [2]], 20, axis=0)).all()
    half = wells("3 Potts", "half")
    assert not half[:20].any() and np.bincount(half[20:].ravel()).min() > 200
