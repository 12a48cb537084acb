"""`run --until`, on small real studies."""

import json
import os
import re
import signal
from collections import Counter

import numpy as np
import pytest

from gmm_mpi import BadInput, Study, analyze, load, run
from gmm_mpi.campaign.status import status_text
from gmm_mpi.fss.results import Estimate
from gmm_mpi.until import orders, pursuit
from tests.comparison import require_same

KEYS = {"L": [12, 16, 24, 32], "sigma2": 0.2, "v": 0.838, "steps": 2000, "seed": 1}
TARGETS = {"v_c": 4e-4, "eta": 1e-2}
V_C = 0.84109


def estimates(directory):
    return analyze(directory, write=False).models[0].estimates


@pytest.fixture(scope="module")
def grown(tmp_path_factory):
    directory = tmp_path_factory.mktemp("grown")
    assert run(Study(**KEYS), directory, until=TARGETS, quiet=True).complete
    return directory


def test_the_targets_are_reached_with_more_sizes_and_nearer_couplings(grown):
    found, store = estimates(grown), load(grown)
    assert 0.5 < max(found[name].error / error for name, error in TARGETS.items()) <= 1
    for name, truth in {"v_c": V_C, "eta": 0.25}.items():
        assert abs(found[name].value - truth) < 3 * found[name].error
    largest = max(store.chains, key=lambda chain: chain.spec.point.sites).spec.point
    assert largest.shape[0] > 32
    assert abs(largest.v - V_C) < abs(KEYS["v"] - V_C)
    assert store.complete


def test_its_file_repeats_the_result(grown, tmp_path):
    run(Study.from_file(grown / "grown.toml"), tmp_path, quiet=True)
    require_same(tmp_path, grown)
    assert estimates(tmp_path)["v_c"].value == pytest.approx(estimates(grown)["v_c"].value, 1e-9)


def test_nothing_is_left_to_do_by_any_line(grown):
    own = Study.from_file(grown / "grown.toml")
    for study, until in [(Study(**KEYS), TARGETS), (Study(**KEYS), None), (own, {"V_C": "1e-3"})]:
        assert run(study, grown, until=until, quiet=True).sampling_seconds == 0
    assert load(grown).complete


def test_stops_and_ranks_change_no_decision(grown, tmp_path, mpirun, monkeypatch):
    decide = pursuit.next_growth

    def signalled(*arguments, **options):
        os.kill(os.getpid(), signal.SIGUSR1)
        return decide(*arguments, **options)

    out = tmp_path / "out"
    monkeypatch.setattr(pursuit, "next_growth", signalled)
    assert run(Study(**KEYS), out, until=TARGETS, quiet=True).reason == "signal"
    assert "grows until it has v_c to 0.0004 and eta" in status_text(load(out))
    listed = Study.from_file(out / "grown.toml").tasks()  # with the round that was stopped
    assert len(listed) == len(load(out).manifest.chains) > len(Study(**KEYS).tasks())
    (out / "study.json").unlink()
    (tmp_path / "s.toml").write_text("".join(f"{k} = {x}\n" for k, x in KEYS.items()))
    line = ["-m", "gmm_mpi", "run", tmp_path / "s.toml", "-o", out]
    line += [f"--until={name}={error}" for name, error in TARGETS.items()]
    assert mpirun(2, *line, "--walltime", "1").returncode == 75
    assert not load(out).complete
    result = mpirun(3, *line)
    assert result.returncode == 0, result.stderr
    assert re.search(r"will take about \S+ more on 3 rank", result.stderr)
    require_same(out, grown)


@pytest.mark.parametrize(
    ("until", "reason"),
    [
        ({"v_c": 1e-7}, "rounding alone"),
        ({"nu": 1e-7}, "out of reach"),
        ({"nu": 1e-300}, "out of reach"),
        ({"v_c": 2e-5}, "out of reach: it would write about"),
    ],
)
def test_what_is_out_of_reach_is_said_after_the_first_round(tmp_path, until, reason, monkeypatch):
    monkeypatch.setattr(pursuit, "free_disk", lambda _: 1e6 if "write" in reason else 1e30)
    with pytest.raises(BadInput, match=reason):
        run(Study(**KEYS), tmp_path, until=until, quiet=True)
    assert {chain.steps for chain in load(tmp_path).chains} == {KEYS["steps"]}
    assert load(tmp_path).complete


@pytest.mark.parametrize(
    "slow", [{"steps": 100_000, "block": 500}, {"v": 0.6}], ids=["near", "far"]
)
def test_of_two_updates_the_quicker_at_v_c_goes_on(slow, tmp_path):
    scans = [{"update": ["heatbath"]} | slow, {}]
    study = Study(**KEYS | {"L": [6, 8, 12, 16], "v": 0.841, "chains": 2}, scan=scans)
    run(study, tmp_path, until={"v_c": 1e-3}, quiet=True)
    first = {(x.chain.id, x.steps) for x in study.tasks()}
    grown = [x for x in load(tmp_path).chains if (x.id, x.steps) not in first]
    assert grown and all(x.spec.point.has_clusters for x in grown)


def test_a_study_with_no_estimate_finds_its_way(tmp_path):
    study = Study(L=6, sigma2=0.2, v=0.6, steps=20, seed=2, analysis={"min_L": 8})
    run(study, tmp_path, until={"v_c": 3e-3}, quiet=True)
    v_c = estimates(tmp_path)["v_c"]
    assert abs(v_c.value - V_C) < 3 * v_c.error <= 9e-3


def test_what_more_data_cannot_mend_ends_the_run(tmp_path):
    frozen = {"sigma2": 0.01, "v": 0.67, "update": ["hamiltonian", "gibbs"], "thermalize": 10}
    with pytest.raises(BadInput, match="cannot go on.* no v_c"):
        run(Study(**KEYS | frozen), tmp_path, until={"v_c": 1e-3}, quiet=True)
    assert {chain.steps for chain in load(tmp_path).chains} == {KEYS["steps"]}


def test_with_disorder_it_adds_realizations_and_goes_on_in_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(orders, "MOST_RAW_ROWS", 10_000)
    keys = {"L": [6, 8, 12, 16], "v": 0.835, "chains": 1, "steps": 600, "thermalize": 60}
    study = Study(**KEYS | keys, quadratic={"kind": "box", "strength": 1.0}, realizations=12)
    run(study, tmp_path, until={"gamma_over_nu": 0.02}, quiet=True)
    chains = [chain for chain in load(tmp_path).chains if not chain.pilot]
    assert estimates(tmp_path)["gamma_over_nu"].error <= 0.02
    first = [chain for chain in chains if chain.spec.point.v == keys["v"]]
    assert max(chain.spec.realization for chain in first) >= 12
    assert any(chain.raw for chain in first)
    assert {chain.steps for chain in chains} == {600}


@pytest.mark.parametrize(
    ("keys", "options", "reason"),
    [
        ({}, {"until": {"vc": 1e-3}}, "did you mean 'v_c'"),
        ({}, {"until": {"defect0_exponent": 0.1}}, "unknown estimate"),
        *(({}, {"until": {"nu": x}}, "positive number") for x in (0, -1, "0,1", np.nan, None)),
        ({}, {"until": {"omega": 0.1}}, "estimates of --joint"),
        ({"analysis": {"known_class": True}}, {"until": {"binder_star": 0.1}}, "known_class"),
        ({}, {"until": "v_c=1e-3"}, "names and errors"),
        ({}, {"until": TARGETS, "shard": (0, 2)}, "drop --shard"),
        ({"dim": 1}, {"until": TARGETS}, "no transition in one dimension"),
    ],
)
def test_bad_targets_are_refused_before_anything_is_written(tmp_path, keys, options, reason):
    with pytest.raises(BadInput, match=reason):
        run(Study(**KEYS | keys), tmp_path, **options)
    assert not list(tmp_path.iterdir())


def test_a_file_of_the_users_is_not_replaced(tmp_path):
    (tmp_path / "grown.toml").write_text("L = 8")
    with pytest.raises(BadInput, match="did not write"):
        run(Study(**KEYS), tmp_path, until=TARGETS)
    assert (tmp_path / "grown.toml").read_text() == "L = 8"


def test_the_report_advises_what_until_then_runs(grown, tmp_path):
    analyze(grown, out=tmp_path)
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    half = json.loads((tmp_path / "results.json").read_text())[0]["v_c"]["error"] / 2
    assert re.search(rf"v_c is limited .* times the core time .* --until v_c={half:.2g} ", page)


def test_long_points_store_block_sums_unasked(tmp_path, monkeypatch):
    monkeypatch.setattr(orders, "MOST_RAW_ROWS", 10_000)
    study = Study(**KEYS | {"L": [8, 12, 16, 24], "v": 0.841})
    run(study, tmp_path, until={"gamma_over_nu": 8e-3}, quiet=True)
    rows = Counter()
    for chain in load(tmp_path).chains:
        rows[chain.spec.point, chain.block > 0] += chain.rows
    assert max(n for (_, is_summed), n in rows.items() if not is_summed) <= 10_000
    assert 200 <= max(n for (_, is_summed), n in rows.items() if is_summed) <= 4000


def test_the_short_first_look_stays_when_the_option_is_dropped(tmp_path):
    study = Study(L=[8, 12, 16, 24], sigma2=0.2, v=0.841, seed=1)
    run(study, tmp_path, until={"v_c": 0.1}, quiet=True)
    assert run(study, tmp_path, quiet=True).sampling_seconds == 0
    assert {chain.steps for chain in load(tmp_path).chains} == {5000}


def test_steps_beyond_the_study_are_evened_out_and_listed(tmp_path):
    run(Study(**KEYS | {"steps": 3000, "chains": 2}), tmp_path, quiet=True)
    run(Study(**KEYS), tmp_path, until={"v_c": 0.1}, quiet=True)
    listed = Study.from_file(tmp_path / "grown.toml").tasks()
    assert {(x.chain.id, x.steps) for x in listed} == {
        (x.id, x.steps) for x in load(tmp_path).chains
    }
    assert load(tmp_path).complete


def test_a_size_that_misses_the_transition_is_moved_and_not_lengthened(tmp_path):
    scans = [{"L": [8, 12, 16, 24], "v": "critical"}, {"L": 48, "v": 0.8315}]
    run(study := Study(**KEYS, scan=scans), tmp_path, quiet=True)
    result = analyze(tmp_path, write=False).models[0]
    result.laws, result.sought_v = {}, V_C
    result.estimates["v_c"] = Estimate(reason="the crossings drift")
    samplings, _ = pursuit._as_run(study, load(tmp_path))
    (moved,) = orders.Orders(result, samplings).rescue(has_searched=True)
    assert (moved.point.shape, moved.steps) == ((48, 48), KEYS["steps"])
    assert moved.point.v == pytest.approx(V_C, abs=1e-4)


def test_growth_without_an_estimate_is_bounded_for_good(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(pursuit, "BLIND_SECONDS", 0)
    ordered = {"kind": "defect", "at": {"x": "L/2"}, "strength": -3.5}
    study = Study(**KEYS | {"L": [8, 12, 16, 24], "v": 0.84}, quadratic=ordered, measure="defect")
    costs = []
    for _ in range(2):
        with pytest.raises(BadInput, match="cannot go on.* no defect0_exponent"):
            run(study, tmp_path, until={"defect0_exponent": 0.1})
        costs.append(
            sum(x.steps * x.spec.point.sites for x in load(tmp_path).chains if not x.pilot)
        )
    first = sum(x.steps * x.chain.point.sites for x in study.tasks())
    assert 4 * first < costs[0] == costs[1] < 30 * first
    assert "Trying to mend that takes" in capsys.readouterr().err


def test_a_lone_size_gets_smaller_ones_and_may_trust_the_class(tmp_path):
    study = Study(**KEYS | {"L": 32, "v": 0.841}, analysis={"known_class": True})
    run(study, tmp_path, until={"v_c": 2e-4}, quiet=True)
    v_c = estimates(tmp_path)["v_c"]
    assert abs(v_c.value - V_C) < 3 * v_c.error <= 6e-4
    assert {12, 16, 24} < {chain.spec.point.shape[0] for chain in load(tmp_path).chains}
