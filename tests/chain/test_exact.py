"""Moments against exact sums over z."""

import pickle
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gmm_mpi.model import exact
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.sampling.disorder import linear_field, quadratic_field
from tests.chain.cases import (
    BOUNDARIES,
    CLUSTER,
    EVERY_UPDATE,
    GIBBS,
    HEATBATH,
    QUARTER,
    RANDOM_H,
    RANDOM_R,
    REFLECT,
    TRAJECTORY,
    spec,
)

BLOCKS = 200
LIMIT = 4.5  # errors; each of some 500 comparisons passes by chance with probability 1 − 10⁻⁵
COMPOSITIONS = {
    "heatbath": (HEATBATH,),
    "default": (HEATBATH, CLUSTER),
    "overrelaxed": (HEATBATH, REFLECT, REFLECT),
    "quarter-gibbs": (QUARTER, GIBBS),
    "trajectory-reflect-gibbs": (TRAJECTORY, REFLECT, GIBBS),
    "trajectory-cluster": (TRAJECTORY, CLUSTER),
    "everything": EVERY_UPDATE,
}


def observables(columns, n):
    m = columns["phi"] / n
    series = {"m": m, "abs_m": abs(m), "m2": m**2, "m4": m**4, "mz2": (columns["z"] / n) ** 2}
    series |= {name: columns[name] / n for name in ("phi2", "z_phi", "z_links")}
    series["phi_mode2_0"] = columns["phi_cos_0"] ** 2 + columns["phi_sin_0"] ** 2
    yield from series.items()
    if "cluster_z2" in columns:
        second, fourth = columns["cluster_z2"] / n**2, columns["cluster_z4"] / n**4
        yield from [("mz2", second), ("mz4", 3 * second**2 - 2 * fourth)]


def deviations(case, columns):
    """For each moment, its distance from the exact value in errors, and its error."""
    point, model = case.point, case.point.model
    box = tuple(slice(0, n) for n in point.shape)
    h, r = linear_field(case, box), quadratic_field(case, box)
    truth = exact.moments(point.shape, model.sigma2, point.v, h, r, model.boundary)
    found = {}
    for name, values in observables(columns, point.sites):
        means = values.reshape(BLOCKS, -1).mean(axis=1)
        error = means.std(ddof=1) / BLOCKS**0.5
        found[name, len(found)] = abs(means.mean() - truth[name]) / error, error
    return found


def series(case, steps):
    chain = Chain(case)
    chain.advance(1000)
    return chain.sample(steps)


def assert_exact(case, columns, m2_error):
    for (name, _), (distance, error) in deviations(case, columns).items():
        assert distance < LIMIT, name
        assert name != "m2" or error < m2_error


@pytest.mark.parametrize("update", ["heatbath", "default"])
@pytest.mark.parametrize(("sigma2", "v"), [(1e-4, 0.42), (0.2, 0.6), (2.0, 0.9)])
@pytest.mark.parametrize("shape", [(10,), (4, 4), (2, 2, 4), (2, 2, 2, 2)], ids=str)
def test_clean_model(shape, sigma2, v, update):
    case = spec(shape, COMPOSITIONS[update], sigma2=sigma2, v=v)
    assert_exact(case, series(case, 1_000_000), 1.5e-3)


@pytest.mark.parametrize("update", COMPOSITIONS)
@pytest.mark.parametrize("turn", range(4))
def test_compositions_with_fields_and_boundaries(update, turn):
    shape, h, r = [
        ((4, 4), (), ()),
        ((2, 6), RANDOM_H, ()),
        ((2, 2, 4), (), RANDOM_R),
        ((12,), RANDOM_H, RANDOM_R),
    ][turn]
    boundary = (BOUNDARIES * 2)[turn % 3 :] if turn else ("periodic",)
    case = spec(shape, COMPOSITIONS[update], boundary, sigma2=0.3, v=0.7, h=h, r=r)
    assert_exact(case, series(case, 400_000), 2.5e-3)


def test_float64():
    case = spec((4, 4), EVERY_UPDATE, BOUNDARIES[1:], h=RANDOM_H, r=RANDOM_R, precision="float64")
    assert_exact(case, series(case, 100_000), 1.5e-3)


def test_split_lattice(mpirun, tmp_path):
    case = spec((4, 4), (HEATBATH, CLUSTER), BOUNDARIES[1:], h=RANDOM_H, r=RANDOM_R)
    (tmp_path / "spec").write_bytes(pickle.dumps(case))
    result = mpirun(
        2,
        "-m",
        "mpi4py",
        Path(__file__).with_name("split_series.py"),
        tmp_path,
        20_000,
        timeout=300,
        env={"MPIR_CVAR_ENABLE_HEAVY_YIELD": "0"},  # it waits for half a million messages
    )
    assert result.returncode == 0, result.stderr
    with np.load(tmp_path / "series.npz") as columns:
        assert_exact(case, columns, 3e-3)


def test_a_bias_of_one_part_in_500_is_caught():
    case = spec((4, 4), v=0.6)
    biased = replace(case, point=replace(case.point, v=0.6012))
    assert (
        max(distance for distance, _ in deviations(case, series(biased, 1_000_000)).values())
        > LIMIT
    )
