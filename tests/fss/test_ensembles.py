"""Questions of one's own, from Python."""

import numpy as np
import pytest

import gmm_mpi
from gmm_mpi.fss import ensembles, figures, jackknife, summarize
from gmm_mpi.model import exact
from tests.fss.memory import exact_moments
from tests.fss.studies import pull, run

OBSERVABLES = {
    "squares": lambda chain: np.square(chain.read()[0]).sum(dtype=float),
    "row": lambda chain: chain.read()[0][0],
}
KEYS = {"shape": [2, 4], "v": 0.7, "steps": 10_000}


@pytest.fixture(scope="module", params=[0, 50], ids=["raw", "blocks"])
def folder(request, tmp_path_factory):
    return run(tmp_path_factory.mktemp("own"), OBSERVABLES, block=request.param, **KEYS)


def test_own_observables_are_reweighted(folder):
    (ensemble,), result = ensembles(folder), gmm_mpi.analyze(folder, write=False).models[0]
    for v in (0.62, 0.7, 0.78):
        truth = 8 * exact.moments((2, 4), 0.2, v)["phi2"]
        for found in (ensemble.mean("squares", v), result.sizes[0].own.moments(v)["squares"]):
            assert pull(found, truth) < 4 < pull(found, 1.04 * truth)
    assert ensemble.mean("row", 0.75).shape == (201, 4)
    assert figures.observables(result).axes[0].get_ylabel() == "squares"
    with pytest.raises(gmm_mpi.BadInput, match="out of reach"):
        ensemble.mean("squares", 0.9)


def test_functions_of_means_keep_their_correlations(folder):
    (ensemble,) = ensembles(folder)
    ours = 8 * ensemble.observables()["phi2"]
    assert ensemble.mean("squares") == pytest.approx(ours, rel=1e-6)
    ratio = ensemble.thermal(lambda a, b: a / b, "squares", "phi2")
    assert ratio == pytest.approx(1, abs=1e-6)


def test_pyerrors_finds_the_same_means_errors_and_covariance(folder):
    pyerrors = pytest.importorskip("pyerrors")
    (ensemble,) = ensembles(folder)
    theirs, ours = ensemble.pyerrors("row"), ensemble.mean("row")
    for each in theirs:
        each.gamma_method()
    assert [x.value for x in theirs] == pytest.approx(ours[0])
    assert pyerrors.covariance(list(theirs)) == pytest.approx(jackknife.covariance(ours), rel=0.35)


def test_any_function_of_the_columns_needs_the_raw_series(folder):
    (ensemble,) = ensembles(folder)

    def fourth(columns):
        return (columns["phi"] / 8) ** 4

    if ensemble.chains[0].block:
        with pytest.raises(gmm_mpi.BadInput, match="single measurements"):
            ensemble.mean(fourth)
        with pytest.raises(gmm_mpi.BadInput, match="moments"):
            ensemble.mean("phi2", 0.72)
    else:
        assert pull(ensemble.mean(fourth, 0.75), exact.moments((2, 4), 0.2, 0.75)["m4"]) < 4
        for words, function in {
            "one row for each": lambda columns: columns["phi"].mean(),
            "real": lambda columns: 1j * columns["phi"],
            "changes with v": lambda columns: columns["z_flips"],
        }.items():
            with pytest.raises(gmm_mpi.BadInput, match=words):
                ensemble.mean(function, 0.75)
    with pytest.raises(gmm_mpi.BadInput, match="nothing"):
        ensemble.mean("nothing")


def test_a_slow_series_gets_longer_blocks(tmp_path):
    """Without clusters the sign of M is far slower than what sets the usual blocks."""
    run(tmp_path, L=6, v=0.87, update="heatbath", steps=100_000)
    (ensemble,), (row,) = ensembles(tmp_path), summarize(tmp_path)
    assert jackknife.error(ensemble.mean("phi")) / 36 == pytest.approx(row["m_err"], rel=0.3)


def test_with_disorder_the_function_comes_before_the_average(tmp_path):
    field = {"kind": "gaussian", "strength": 0.2}
    (ensemble,) = ensembles(run(tmp_path, linear=field, realizations=12, **KEYS))
    truths = [exact_moments(chain.spec, 0.7)["m"] * 8 for chain in ensemble.chains[::2]]
    assert ensemble.thermal(np.square, "phi")[0] == pytest.approx(
        np.mean(np.square(truths)), rel=0.03
    )
    pytest.importorskip("pyerrors")
    theirs = ensemble.pyerrors("phi")
    assert (theirs.N, theirs.value) == (12, pytest.approx(ensemble.mean("phi")[0]))


def test_a_withheld_point_answers_nothing(tmp_path):
    (ensemble,) = ensembles(run(tmp_path, L=16, v=0.84, steps=30))
    with pytest.raises(gmm_mpi.BadInput, match="too short"):
        ensemble.mean("phi")


def test_observables_may_bear_the_names_of_derived_keys(tmp_path):
    own = dict.fromkeys(("effective_mass_0", "correlator_0_connected", "energy"), lambda chain: 7)
    keys = {"linear": {"kind": "constant", "strength": 0.1}, "measure": "correlator"}
    (row,) = summarize(run(tmp_path, own, L=4, v=0.5, steps=500, **keys))
    assert [row[f"user_{name}"] for name in own] == [7] * 3
    assert len(row["correlator_0_connected"]) == 3
