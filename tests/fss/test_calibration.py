"""Quick forms of the calibration. The bounds allow for the smaller numbers of studies."""

from dataclasses import replace

import numpy as np
import pytest

from gmm_mpi.fss import figures
from gmm_mpi.fss.scaling import default, fits, transition
from gmm_mpi.fss.scaling.models import analyze_points
from gmm_mpi.study.settings import Settings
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


def test_with_few_realizations_v_c_forgets_where_its_fit_began(monkeypatch):
    result = calibration.disordered_study(1)
    points = [replace(p, source=[]) for p in result.points]  # whose directory is gone

    def v_c(start, is_planted):
        def settled(sizes, _, fit):
            return transition.settled(
                sizes, start, lambda *x: fit(*x[:2], None if is_planted else x[2])
            )

        monkeypatch.setattr(default, "settled", settled)
        return analyze_points(result.model, points, "default", Settings()).critical.value

    sound, planted = (abs(v_c(0.82, x) - v_c(0.85, x)) for x in (False, True))
    assert sound < 0.1 * result.critical.statistical < planted


def test_the_predicted_crossings_are_those_of_planted_corrections():
    result = calibration.planted_study(1)
    marks, bars, line = figures.crossings(result).axes[0].lines[:3]
    errors = marks.get_ydata() - bars.get_ydata()[::3]
    predicted = np.interp(marks.get_xdata(), *np.array(line.get_data())[:, ::-1])
    off_line, off_v_c = (max(abs(marks.get_ydata() - y) / errors) for y in (predicted, 0.9))
    assert off_line < 3 < off_v_c
    assert line.get_ydata()[-1] == pytest.approx(0.9, abs=3 * result.critical.error)
