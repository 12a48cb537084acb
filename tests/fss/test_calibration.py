"""Quick forms of the calibration. The bounds allow for the smaller numbers of studies."""

import numpy as np
import pytest

import gmm_mpi
from gmm_mpi.fss import figures, jackknife
from gmm_mpi.fss.planning.plan import plan
from gmm_mpi.fss.results import Estimate
from gmm_mpi.fss.scaling import default, fits, transition, universality
from tests.fss.studies import assert_covers, run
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


def test_errors_widen_where_the_fit_follows_its_trial(monkeypatch, tmp_path):
    """Of 120 seeds, this one's linear fit is furthest from the v_c of docs/results.md."""
    keys = {"L": [4, 6, 8, 12], "v": 0.6607, "steps": 5000, "chains": 1, "block": 100, "seed": 9}
    run(tmp_path, dim=3, **keys)

    def analyzed():
        return gmm_mpi.analyze(tmp_path, write=False).models[0]

    wide = (result := analyzed()).critical
    halving = plan(result, "v_c", wide.error / 2)
    assert halving.cost > 2 * halving.spent
    assert calibration.planted_study(1).laws["v_c"].widening == 1
    monkeypatch.setattr(default, "widened", lambda law, *_: law)
    linear = analyzed().critical
    assert (wide.value, wide.statistical) == (linear.value, linear.statistical)
    assert 3 * linear.error < abs(wide.value - 0.660208) < 3 * wide.error


def test_a_fit_that_strays_into_frozen_order_gives_no_estimate(tmp_path):
    couplings = [0.5, 0.6, 0.7, 0.8, 0.9, 1, 1.1, 1.2, 1.4, 1.6, 2, 3]
    run(tmp_path, L=[4, 6, 8], v=couplings, steps=600, chains=1, seed=12)
    assert "z is frozen" in gmm_mpi.analyze(tmp_path, write=False).models[0].critical.reason


@pytest.mark.parametrize("star", [0.65, 0.68])
def test_an_impossible_binder_cumulant_gives_no_estimate(monkeypatch, star):
    monkeypatch.setitem(calibration.TRUTH, "binder_star", star)
    assert calibration.planted_study(1).critical.reason == default.STRAYED * (star > 2 / 3)


def test_the_predicted_crossings_are_those_of_planted_corrections():
    result = calibration.planted_study(1, noise=1e-4)
    marks, bars, line = figures.crossings(result).axes[0].lines[:3]
    errors = marks.get_ydata() - bars.get_ydata()[::3]
    predicted = np.interp(marks.get_xdata(), *np.array(line.get_data())[:, ::-1])
    off_line, off_v_c = (max(abs(marks.get_ydata() - y) / errors) for y in (predicted, 0.9))
    assert off_line < 3 < off_v_c
    assert line.get_ydata()[-1] == pytest.approx(0.9, abs=3 * result.critical.error)


def paired_corrections(count):
    """γ/ν's misses, in errors, where L^−1.75 and L^−2 nearly cancel, as they do at σ² = 0.2."""
    lengths, rng = np.array([12, 16, 24, 32, 48, 64]), np.random.default_rng(1)
    scale = universality.correction_scale(0.2)
    exact = 1.75 * np.log(lengths) + 20 * lengths**-1.75 - 28 * lengths**-2.0
    for _ in range(count):
        resamples = [jackknife.drawn(rng.normal(y, 3e-4), 3e-4, rng.integers(2**32)) for y in exact]
        values, design = np.transpose(resamples)[..., None], fits.power_law_design(lengths, 1, 1)
        table = fits.FitData(lengths, ("",), values, design, fits.covariance_of(values))
        found = Estimate(*fits.average_fits(table, (1.75, 2.0), scale).parameter(0))
        yield (found.value - 1.75) / found.error


def test_the_prior_does_not_shrink_a_pair_of_corrections_into_a_bias(monkeypatch):
    assert abs(np.mean(list(paired_corrections(100)))) < 0.25
    monkeypatch.setattr(fits, "LATTICE_OMEGA", None)  # separate priors
    assert np.mean(list(paired_corrections(100))) < -0.25


def test_a_wide_range_of_couplings_leaves_the_exponents_within_their_errors(monkeypatch, tmp_path):
    sizes = [{"L": [8, 10, 12, 16], "steps": 400_000}, {"L": [20, 24, 32, 48], "steps": 80_000}]
    study = gmm_mpi.Study(sigma2=1.0, v=1.274, chains=1, block=200, seed=1, scan=sizes)
    gmm_mpi.run(study, tmp_path, quiet=True)

    def pull():
        found = gmm_mpi.analyze(tmp_path, write=False).models[0].estimates["gamma_over_nu"]
        return (found.value - 1.75) / found.error

    assert abs(pull()) < 2
    monkeypatch.setattr(fits, "LATTICE_OMEGA", None)
    monkeypatch.setattr(universality, "correction_scale", lambda sigma2: 4)
    assert pull() < -2


def test_trusting_the_class_sharpens_v_c_where_it_is_known(tmp_path):
    def analyzed(name, **keys):
        study = gmm_mpi.Study(sigma2=0.2, v=0.841, steps=10_000, seed=1, **keys)
        gmm_mpi.run(study, tmp_path / name, quiet=True)
        options = ({"settings": {"known_class": x}, "write": False} for x in (False, True))
        return (gmm_mpi.analyze(tmp_path / name, **x).models[0] for x in options)

    free, known = analyzed("squares", L=[12, 16, 24, 32, 48])
    assert_covers(known.critical, 0.84109, free.critical.error / 2)
    assert "known_class" in known.estimates["binder_star"].reason
    assert_covers(known.estimates["gamma_over_nu"], 1.75, 0.05)
    free, known = analyzed("oblongs", shape=[[8, 16], [12, 24], [16, 32]])
    assert known.critical.value == free.critical.value
    assert any("not applied" in note for note in known.notes)


def test_a_joint_fit_says_that_it_does_not_trust_the_class(tmp_path):
    scans = [{"sigma2": 1e-4, "v": 0.664}, {"sigma2": 0.2, "v": 0.841}]
    gmm_mpi.run(gmm_mpi.Study(L=[8, 12, 16, 24], steps=5000, seed=1, scan=scans), tmp_path)
    found = gmm_mpi.analyze(tmp_path, settings={"known_class": True}, write=False, joint=True)
    assert_covers(found.joint[0].estimates["gamma_over_nu"], 1.75, 0.1)
    assert any("known_class does not apply" in note for note in found.joint[0].notes)
