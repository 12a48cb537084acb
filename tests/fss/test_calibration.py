"""Quick forms of the calibration. The bounds allow for the smaller numbers of studies."""

import numpy as np
import pytest

from gmm_mpi.fss.scaling import fits
from tests.fss.studies import assert_covers
from tests.trials import calibration


def test_statistical_errors_match_the_scatter_of_real_studies():
    studies = (calibration.real_study(seed, steps=8000) for seed in range(1, 61))
    for name, rows in calibration.collect(studies).items():
        assert len(rows) >= 58, name
        assert calibration.scatter_over_error(rows) == pytest.approx(1, abs=0.3), name


def covered(count):
    found = calibration.collect(map(calibration.planted_study, range(1, count + 1)))
    return [
        [
            calibration.coverage(found[name], truth, errors)
            for name, truth in calibration.TRUTH.items()
        ]
        for errors in (1, 2)
    ]


def test_total_errors_cover_planted_exponents():
    one, two = covered(100)
    assert min(one) > 0.58
    assert max(one) < 0.92
    assert min(two) > 0.88


def test_they_would_not_without_corrections_to_scaling(monkeypatch):
    def straight_line(table, omegas, scale):
        return fits.Law(table, [fits.fit(table, 0)], np.ones((1, 1)))

    monkeypatch.setattr(fits, "average_fits", straight_line)
    monkeypatch.setattr(fits, "FAILED_FIT", 0)
    assert max(covered(30)[1]) < 0.5


def test_the_dynamic_exponent_is_the_planted_one_and_needs_points_at_v_c():
    near, far = (calibration.planted_study(1, offset=x).estimates for x in (0.002, 0.3))
    assert_covers(near["z_heatbath+cluster"], calibration.PLANTED_Z, 0.03)
    assert not far["v_c"].reason and "z_heatbath+cluster" not in far
