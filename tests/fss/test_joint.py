"""Several σ² fitted together."""

import json

import numpy as np
import pytest

import gmm_mpi
from gmm_mpi.fss import figures, jackknife
from gmm_mpi.fss.results import Estimate, SlowCorrection
from gmm_mpi.fss.scaling import fits, slow_correction
from tests.fss.studies import assert_covers, run
from tests.trials import calibration


def test_total_errors_cover_planted_laws():
    pulls = calibration.pulls_of_families(range(1, 6))
    assert len(pulls) == 6 and min(map(len, pulls.values())) >= 3
    assert 0.4 < np.sqrt(np.mean(np.square(np.concatenate(list(pulls.values()))))) < 1.3


def test_they_would_not_without_corrections(monkeypatch):
    def bare(measured, *_):
        law = fits.Law(measured, [fits.fit(measured, 0)], np.ones((1, 1)))
        return law, SlowCorrection(slow_correction.UNSEEN, 1, 16, [])

    monkeypatch.setattr(slow_correction, "fitted", bare)
    monkeypatch.setattr(fits, "FAILED_FIT", 0)
    assert max(abs(x[0]) for x in calibration.pulls_of_families([1]).values()) > 10


def test_it_is_sharper_than_any_model_alone_and_its_lines_follow_the_data():
    joint, _ = calibration.planted_family(1)
    alone = min(member.estimates["eta"].error for member in joint.members)
    assert joint.estimates["eta"].error < alone / 2
    for v_c in joint.couplings:
        assert_covers(v_c, calibration.TRUTH["v_c"], 1e-3)
    marks, bars, line = figures.fixed_binder(joint).axes[0].lines[:3]
    kept = np.isin(marks.get_xdata(), line.get_xdata())
    errors = (marks.get_ydata() - bars.get_ydata()[::3])[kept]
    assert (abs(marks.get_ydata()[kept] - line.get_ydata()) < 4 * errors).all()
    assert len(figures.slow_amplitude(joint).axes[0].lines[0].get_xdata()) == 4


def test_without_a_slow_correction_there_is_neither_omega_nor_a_zero():
    joint, truth = calibration.planted_family(1, slow=0)
    assert all("no slow correction" in joint.estimates[n].reason for n in ("omega", "sigma2_star"))
    assert_covers(joint.estimates["gamma_over_nu"], truth["gamma_over_nu"], 0.01)


def test_the_zero_is_that_of_the_curve_and_must_be_bracketed():
    def zero(variances):
        a = (np.array(variances) - 0.07) * (1 - 3 * np.array(variances))
        amplitudes = [Estimate(jackknife.drawn(x, 1e-4, seed)) for seed, x in enumerate(a)]
        return slow_correction.zero(np.array(variances), amplitudes)

    assert_covers(zero([0.01, 0.04, 0.09, 0.12, 0.2]), 0.07, 0.003)
    for uneven in ([0.02, 0.12], [0.02, 0.021, 0.022, 0.12]):
        assert_covers(zero(uneven), 0.07, 0.015)
    assert "add smaller" in zero([0.08, 0.1, 0.15]).reason
    assert "between σ² = 0.02 and 0.3" in zero([0.02, 0.3]).reason
    assert "sign once" in zero([0.02, 0.1, 0.5]).reason


def test_the_command_adds_one_entry(tmp_path, gmm):
    scans = [{"sigma2": 0.01, "v": 0.4804}, {"sigma2": 0.2, "v": 0.659}]
    run(tmp_path, dim=3, L=[6, 8, 10, 12], steps=10_000, block=100, scan=scans)
    done = gmm("analyze", tmp_path, "--joint")
    *models, entry = json.loads((tmp_path / "analysis/results.json").read_text())
    assert "joint fit of σ² = 0.01, 0.2" in done.stdout
    assert entry["joint"] is True and not any("joint" in model for model in models)
    assert abs(entry["nu"]["value"] - 0.63) < 3 * entry["nu"]["error"] < 0.2
    assert entry["omega"]["reason"] and "sigma2_star" in entry
    # U₄ = 3(1 − U) at ξ/L = 0.643 lies below its limit at small σ², and above it at 0.2.
    small, wide = (3 - 3 * model["binder"][-1] for model in entry["models"])
    assert wide - small == pytest.approx(0.11, abs=0.04)
    assert (tmp_path / "analysis/joint1_fixed_binder.pdf").exists()


def test_one_model_or_the_papers_method_has_no_joint_fit(tmp_path):
    run(tmp_path, L=[4, 8], v=0.84, steps=1000)
    entry = gmm_mpi.analyze(tmp_path, joint=True, write=False).to_json()[-1]
    assert entry["joint"] and "several values of sigma2" in entry["sigma2_star"]["reason"]
    with pytest.raises(gmm_mpi.BadInput, match="default method"):
        gmm_mpi.analyze(tmp_path, "paper", joint=True)
