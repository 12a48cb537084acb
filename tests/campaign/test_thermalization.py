import pytest

from gmm_mpi import Chain, Study, load, run
from gmm_mpi.sampling import thermalization
from tests.trials.thermalization import thermalized, trial

CRITICAL = {"sigma2": 0.2, "v": 0.8411, "seed": 1}


@pytest.mark.parametrize(("update", "tau"), [(["heatbath"], 140), (["heatbath", "cluster"], 5.2)])
def test_chains_at_the_critical_point_start_in_equilibrium(update, tau):
    steps, bias, error = trial(32, update, 150)
    assert min(steps) > 10 * tau and abs(bias) < 3 * error


def test_that_a_short_thermalisation_would_be_caught():
    def hasty(spec):
        (chain := Chain(spec)).advance(1)
        return chain, None

    _, bias, error = trial(32, ["heatbath"], 150, hasty)
    assert abs(bias) > 3 * error


def test_away_from_the_critical_point_it_is_quick():
    study = Study(L=256, **CRITICAL | {"v": 0.6}, update=["heatbath"])
    assert thermalized(study.chain())[1].steps <= 1280


def test_the_verdict_does_not_depend_on_the_batches():
    spec = Study(L=24, **CRITICAL, update=["heatbath"]).chain()
    assert len({thermalized(spec, batch)[1] for batch in (1, 37, 10**9)}) == 1


def test_a_chain_that_never_passes_is_flagged(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(thermalization, "last_check", lambda point: 256)
    run(Study(L=128, **CRITICAL, update=["heatbath"], chains=3, steps=10), tmp_path)
    assert [(c.thermalization, c.settled) for c in load(tmp_path).chains] == [(320, False)] * 3
    assert "3 chain(s) were still drifting" in capsys.readouterr().err
