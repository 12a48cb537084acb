"""Forecasts of errors, against planted studies that then get the data."""

import numpy as np
import pytest

from gmm_mpi.fss.planning.plan import plan
from gmm_mpi.fss.planning.prospect import Prospect
from gmm_mpi.fss.results import Estimate
from gmm_mpi.fss.scaling import fits
from tests.trials.calibration import planted_study

LENGTHS = np.array([12, 16, 24, 32, 64, 128])
FIRST, COSTS = np.array([1.0, 1, 1, 1, 0, 0]), LENGTHS**2.0


def measured(effort, rng, exponent=1.6):
    """A power law with one correction. A unit of effort gives an error of 1e-3 (L/16)^0.2."""
    lengths = LENGTHS[effort > 0]
    errors = 1e-3 * (lengths / 16) ** 0.2 / np.sqrt(effort[effort > 0])
    means = rng.normal(exponent * np.log(lengths) + 3 * lengths**-1.75, errors)
    values = means + np.vstack([0 * errors, rng.normal(0, errors / 200**0.5, (200, len(errors)))])
    design, values = fits.power_law_design(lengths, 1, 1), values[..., None]
    table = fits.FitData(lengths, ("",), values, design, fits.covariance_of(values))
    return fits.average_fits(table, (1.75, 2.0), 3.8)


def prospect(seed=1, **options):
    return Prospect(measured(FIRST, np.random.default_rng(seed), **options), 0, LENGTHS, FIRST)


def test_without_more_data_it_forecasts_the_present_error():
    own = prospect()
    assert own.error(FIRST) == pytest.approx(Estimate(*own.law.parameter(0)).error, rel=0.1)


def test_a_plan_mostly_meets_its_target_and_beats_equal_efforts():
    rng, found = np.random.default_rng(2), []
    for seed in range(8):
        own = prospect(seed)
        effort = own.cheapest(4e-3, COSTS, np.maximum(FIRST, 0.1))
        errors = [Estimate(*measured(effort, rng).parameter(0)).error for _ in range(20)]
        found += errors
        assert own.error(np.full(len(LENGTHS), effort @ COSTS / COSTS.sum())) > 4e-3
    assert 0.8 * 4e-3 < np.median(found) < 4e-3


def test_the_value_found_changes_no_plan():
    efforts = [prospect(exponent=x).cheapest(4e-3, COSTS, FIRST + 0.1) for x in (1.75, 0.3)]
    assert np.isfinite(efforts).all()
    np.testing.assert_allclose(*efforts, rtol=1e-6)


def test_larger_sizes_join_where_systematics_rule():
    result = planted_study(1, sizes=(16, 24, 32, 48), noise=2e-5)
    found = result.estimates["gamma_over_nu"]
    assert found.systematic > found.statistical / 2
    assert max(x.point.shape for x in plan(result, "gamma_over_nu", found.error / 5).shares) > (
        48,
        48,
    )
