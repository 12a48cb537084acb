"""Studies that vary something other than v."""

import json

import numpy as np
import pytest

import gmm_mpi
from gmm_mpi.fss import figures
from tests.fss.studies import assert_covers, run

V_C = 0.841076  # at σ² = 0.2


def scans_of(folder, **keys):
    return gmm_mpi.analyze(run(folder, **keys), write=False).scans


def test_the_crossing_in_sigma2_stands_for_its_models(tmp_path, gmm):
    sigma2 = {"start": 0.175, "stop": 0.235, "count": 5}
    done = gmm("analyze", run(tmp_path, L=[8, 12, 16, 24], v=V_C, sigma2=sigma2))
    out = tmp_path / "analysis"
    (scan,) = json.loads((out / "scans.json").read_text())
    assert (scan["parameter"], len(scan["values"]), scan["v"]) == ("sigma2", 5, V_C)
    assert abs(scan["sigma2_c"]["value"] - 0.2) < 3 * scan["sigma2_c"]["error"] < 0.03
    assert len(json.loads((out / "results.json").read_text())) == 5
    assert "σ²_c" in done.stdout and "No v_c" not in done.stdout
    drawn = {path.stem for path in out.glob("*.png")}
    assert {"scan1_binder", "scan1_crossings"} <= drawn and len(drawn) <= 11


def test_a_constant_r_has_its_exact_crossing(tmp_path):
    """It rescales σ² and v by 1 + rσ², here to 0.2 and v_c at r = 1. Its zero has no term."""
    r = {"kind": "constant", "strength": [0, 0.9, 0.95, 1.02, 1.08]}
    (scan,) = scans_of(tmp_path, L=[8, 12, 16, 24], sigma2=0.25, v=1.25 * V_C, quadratic=r)
    assert len({p.point.model for p in scan.points}) == 5
    assert_covers(scan.estimates["strength_c"], 1, 0.04)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"sigma2": [0.22, 0.24, 0.26]}, "below σ² = 0.22"),
        ({"sigma2": [0.05, 0.2, 0.6]}, "finer range"),
        ({"sigma2": [0.19, 0.2, 0.21], "L": 8}, "one size"),
        ({"linear": {"kind": "box", "strength": [0.1, 0.2, 0.3]}}, "random field"),
        ({"linear": {"kind": "constant", "strength": [1e-3, 2e-3]}}, "larger sizes"),
    ],
)
def test_what_a_scan_cannot_say_has_a_reason(keys, words, tmp_path):
    (scan,) = scans_of(tmp_path, **{"L": [8, 16], "v": V_C} | keys)
    (estimate,) = scan.estimates.values()
    assert words in estimate.reason


def isotherm(folder, v):
    h = {"kind": "constant", "strength": {"start": -0.004, "stop": -0.128, "count": 6, "log": True}}
    return run(folder, L=72, v=v, linear=h, steps=2500, start="cold")


def test_delta_is_15_and_sharper_once_v_c_is_known(tmp_path, monkeypatch):
    folder = isotherm(tmp_path / "h", V_C)
    clean = run(tmp_path / "clean", L=[8, 12, 16, 24, 32], v=V_C, steps=20_000)

    def scan(*directories, **settings):
        return gmm_mpi.analyze(directories, settings=settings, write=False).scans[0]

    alone, both, told = scan(folder), scan(folder, clean), scan(folder, v_c=V_C)
    for found, precision in ((alone, 4.5), (both, 3), (told, 2)):
        assert_covers(found.estimates["delta"], 15, precision)
    assert figures.magnetization(both).axes[0].get_xlabel() == "$h$"

    monkeypatch.setattr("gmm_mpi.fss.scaling.isotherm.VAGUEST", 0.2)
    vague = scan(folder)
    assert "how near v is" in vague.estimates["delta"].reason
    assert vague.estimates["delta_effective"].value == pytest.approx(told.estimates["delta"].value)
    assert figures.isotherm(vague).axes[0].get_title().startswith(r"$\delta_\mathrm{eff}$")


@pytest.mark.parametrize("v", [0.82, 0.7, 0.95])
def test_away_from_v_c_there_is_no_delta(v, tmp_path):
    (scan,) = gmm_mpi.analyze(isotherm(tmp_path, v), write=False).scans
    assert all(estimate.reason for estimate in scan.estimates.values())


def test_two_parameters_are_each_scanned_unless_one_has_more_values(tmp_path):
    for name, h in {"even": [0, 0.02, 0.1], "lesser": [0, 0.1]}.items():
        keys = {"sigma2": [0.15, 0.2, 0.25], "linear": {"kind": "constant", "strength": h}}
        scans = scans_of(tmp_path / name, L=4, v=V_C, steps=1000, **keys)
        assert sorted(x.axis.text for x in scans) == ["h"] * 3 * (len(h) == 3) + ["σ²"] * len(h)


def test_a_defects_exponent_is_set_against_its_strength(tmp_path):
    line = {"kind": "defect", "at": {"x": 0}, "strength": [-2.5, 0, 4]}
    (scan,) = scans_of(
        tmp_path, L=[8, 16, 32, 48], v=0.84, quadratic=line, measure="defect", steps=10_000
    )
    ordered, none, weakened = scan.compared()["defect0_exponent"]
    assert "ordered" in ordered.reason
    assert_covers(none, 1 / 8, 0.08)
    assert weakened.value > none.value + 0.1
    (line, _) = figures.estimates(scan).axes[-1].lines
    assert np.array_equal(line.get_xdata(), [-2.5, 0, 4])


def test_a_grid_in_v_stays_a_study_of_each_model(tmp_path):
    analysis = gmm_mpi.analyze(
        run(tmp_path, L=8, sigma2=[0.2, 0.3], v=[0.8, 0.9], steps=1000), write=False
    )
    assert list(analysis.shown()) == ["model1_", "model2_"]
