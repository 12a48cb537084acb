"""The bounds on rounding, against Gaussian models whose moments are known in closed form."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from gmm_mpi import Chain, Study, load, run
from gmm_mpi.fss import summarize
from gmm_mpi.model.rounding import rounding
from gmm_mpi.spec import Update

FIXTURES = Path(__file__).parents[1] / "fixtures"
DEEP = {"L": 8, "sigma2": 1e-12, "v": 30.3, "measure": ["action"], "start": "cold", "steps": 4000}


def term(strength, kind="constant"):
    return {"kind": kind, "strength": strength}


def point(**keys):
    return Study(**{"L": 256, "sigma2": 0.2, "v": 0.84} | keys).chain().point


def exported(folder, **keys):
    run(Study(**keys, seed=1), folder)
    (row,) = summarize(folder)
    return row


@pytest.mark.parametrize(
    ("keys", "precision"),
    [
        ({}, "float32"),
        ({"sigma2": 1e-8}, "float32"),
        ({"sigma2": 100, "v": 10}, "float32"),
        ({"linear": term(0.001)}, "float32"),
        ({"linear": term(1e-7), "L": 8}, "float32"),  # too weak to matter
        ({"quadratic": term(3, "gaussian")}, "float32"),
        ({"quadratic": term(1e6)}, "float32"),
        ({"sigma2": 1e6}, "float64"),
        ({"sigma2": 1e-12, "v": 30.3}, "float64"),
        ({"linear": term(1e6)}, "float64"),
        ({"linear": term(1e-7)}, "float64"),
        ({"quadratic": term(-4.9999)}, "float64"),
        ({"sigma2": 1e6, "precision": "float32"}, "float32"),
    ],
)
def test_the_default_precision(keys, precision):
    assert point(**keys).precision == precision


def test_the_papers_model_keeps_its_part_in_a_million():
    assert rounding(point()).coupling == pytest.approx(1e-6, rel=0.05)


@pytest.mark.parametrize("dim", [1, 2, 3, 4])
def test_the_bound_covers_the_mass_that_the_kernel_sees(dim):
    """A reflection of a uniform field gives 2μ − φ on the first colour, and so the mass."""
    rng, worst = np.random.default_rng(dim), 0
    for sigma2, lowered in zip(10 ** rng.uniform(1, 5, 40), rng.uniform(-2, 0.9, 40), strict=True):
        r = -lowered / sigma2
        keys = {"dim": dim, "L": 2, "sigma2": sigma2, "v": 0, "quadratic": term(r)}
        spec = Study(**keys, precision="float32").chain()
        chain = Chain(replace(spec, point=replace(spec.point, update=(Update("reflect"),))))
        chain.write(1.0)
        chain.advance()
        mu = (float(chain.read()[0].flat[0]) + 1) / 2
        off = abs((2 * dim / mu - 2 * dim) / (1 / sigma2 + r) - 1)
        worst = max(worst, off / rounding(spec.point).coupling)
    assert 0.2 < worst < 1


def test_deep_wells_are_right_by_default_and_withheld_in_float32(tmp_path):
    row = exported(tmp_path / "default", **DEEP)
    assert row["action_density"] == pytest.approx(0.5, abs=3 * row["action_density_err"])
    assert row["action_density_err"] < 0.002
    assert row["chi"] == pytest.approx(1e-12, abs=3 * row["chi_err"])
    row = exported(tmp_path / "single", **DEEP, precision="float32")
    assert row["phi2"] is None and "float64" in row["reason"]


def test_the_errors_cover_a_bias_that_the_statistics_would_not(tmp_path):
    """The mean of φ is hσ², and at σ² = 100 float32 has the mass wrong in its fifth digit."""
    keys = {"L": 16, "sigma2": 100, "v": 0, "linear": term(200), "update": "heatbath"}
    row = exported(tmp_path, **keys, thermalize=10_000, steps=100_000, precision="float32")
    m = np.concatenate([chain.series(["phi"])["phi"] for chain in load(tmp_path).chains]) / 256
    statistical = m.reshape(40, -1).mean(axis=1).std() / 40**0.5
    assert 4 * statistical < abs(row["m"] - 2e4) < row["m_err"] < 2e-4 * row["m"]


def test_a_directory_of_the_first_release_stays_in_float32(tmp_path):
    old = shutil.copytree(FIXTURES / "format1", tmp_path / "old")
    for steps in (600, 700):
        settings = ["sigma2=[0.2, 1e6]", "thermalize=auto", f"steps={steps}"]
        run(Study.from_file(FIXTURES / "format1.toml", settings), old)
        assert {chain.spec.point.precision for chain in load(old).chains} == {"float32"}
    assert all("float64" in row["reason"] for row in summarize(old) if row["sigma2"] > 1)
