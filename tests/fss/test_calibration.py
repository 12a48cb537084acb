"""Quick forms of the calibration. The bounds allow for the smaller numbers of studies."""

import numpy as np
import pytest

from gmm_mpi.fss import figures
from gmm_mpi.fss.scaling import default, fits, transition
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


def test_with_few_realizations_the_trial_does_not_steer_v_c(monkeypatch):
    """The jackknife would not see that. Tangents at one v for all sizes are the planted fault."""
    moves = []

    def settled(sizes, start, fit, known):
        law, v = transition.settled(sizes, start, fit)
        star, error = (law.parameter(i)[0][0] for i in (1, 2)), law.best.errors[0]
        stars = dict(zip(law.measured.channels, star, strict=True))
        slopes = dict(zip(stars, -law.measured.design[-1, :, 0], strict=True))
        trials = [
            (v + x, {n: y + x * slopes[n] for n, y in stars.items()}) for x in (-error, error)
        ]
        found = [[fit(sizes, x, own).parameter(0)[0][0] for own in (y, None)] for x, y in trials]
        moves.append(np.diff(found, axis=0)[0] / (2 * error))
        return law, v

    monkeypatch.setattr(default, "settled", settled)
    for seed in range(1, 9):
        calibration.disordered_study(seed)
    sound, planted = np.mean(moves, axis=0)
    assert abs(sound) < 0.2 < planted


def test_the_predicted_crossings_are_those_of_planted_corrections():
    result = calibration.planted_study(1, noise=1e-4)
    marks, bars, line = figures.crossings(result).axes[0].lines[:3]
    errors = marks.get_ydata() - bars.get_ydata()[::3]
    predicted = np.interp(marks.get_xdata(), *np.array(line.get_data())[:, ::-1])
    off_line, off_v_c = (max(abs(marks.get_ydata() - y) / errors) for y in (predicted, 0.9))
    assert off_line < 3 < off_v_c
    assert line.get_ydata()[-1] == pytest.approx(0.9, abs=3 * result.critical.error)
