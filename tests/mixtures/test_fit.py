"""analysis/fit_potential.py, as it stands: lattice φ⁴."""

import re
import sys

import numpy as np
import pytest

from gmm_mpi import Study
from gmm_mpi.model import exact
from tests.conftest import ROOT, run_to_end


def fit(*options):
    return run_to_end([sys.executable, ROOT / "analysis/fit_potential.py", *options])


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [("--wells", 2, "take more"), ("--lambda", -1, "must be finite, and rise")],
)
def test_a_poor_fit_prints_no_study(option, value, message):
    result = fit(option, value)
    assert (result.returncode, result.stdout) == (1, "") and message in result.stderr


@pytest.mark.parametrize(("wells", "least", "most"), [(10, 1e-3, 0.05), (16, 0, 1e-3)])
def test_the_stated_error_bounds_that_of_the_moments(wells, least, most, tmp_path):
    result = fit("--wells", wells, "--beta", 0.4, "--lambda", 1.5)
    assert result.returncode == 0, result.stderr
    (tmp_path / "fit.toml").write_text(result.stdout, encoding="utf-8")
    point = Study.from_file(tmp_path / "fit.toml").samplings[0].point
    stated = float(re.search(r"by (\S+),", result.stdout)[1])
    assert least < stated < most and point.has_clusters

    # Two sites with two links, in the variables of the φ⁴ literature; V also holds −3φ².
    x, y = np.meshgrid(*[np.linspace(-3, 3, 601)] * 2)
    action = 0.4 * (x - y) ** 2 + sum(-0.2 * s**2 + 1.5 * (s**2 - 1) ** 2 for s in (x, y))
    expected = 0.4 * np.average(((x + y) / 2) ** 2, weights=np.exp(-action))
    found = exact.moments((2,), point.model.sigma2, point.v, potential=point.model.potential)
    assert found["m2"] == pytest.approx(expected, rel=stated)
