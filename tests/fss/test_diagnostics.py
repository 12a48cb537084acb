"""No wrong number by default: which points are withheld, and how rarely sound ones are."""

from dataclasses import replace

import numpy as np
import pytest

from gmm_mpi.fss.statistics import diagnostics
from gmm_mpi.fss.statistics.averages import average
from gmm_mpi.fss.statistics.export import point_row
from gmm_mpi.fss.statistics.loading import group_by_point
from gmm_mpi.model import exact
from gmm_mpi.model.action import Model, Term
from gmm_mpi.spec import Point, Update
from tests.fss.memory import CLEAN, MemoryChain, ar1, sampled, with_magnetization

STARTS = ("plus", "minus", "hot")


def row_of(series, rng, **options):
    chains = [
        with_magnetization(m, rng, index=i, start=STARTS[i % 3], **options)
        for i, m in enumerate(series)
    ]
    return point_row(average(chains, reweight=False))


def assert_withheld(row, words):
    assert words in row["reason"]
    assert row["m2"] is row["m2_err"] is row["binder"] is row["tau_int"] is None


def test_false_alarms_keep_to_their_rate_on_skewed_series(monkeypatch):
    monkeypatch.setattr(diagnostics, "FALSE_ALARM", 0.05)
    rng = np.random.default_rng(1)
    rows = [row_of([ar1(rng, 4, 600) for _ in range(3)], rng) for _ in range(400)]
    assert 0 < sum(bool(row["reason"]) for row in rows) <= 0.05 * 400


def test_a_transient_is_found():
    rng = np.random.default_rng(2)
    series = [5 + ar1(rng, 2, 2000) + 2 * np.exp(-np.arange(2000) / 30) for _ in range(30)]
    assert_withheld(row_of(series, rng), "still drift")


def test_starts_that_disagree_are_found():
    rng = np.random.default_rng(3)
    series = [5 + ar1(rng, 2, 1000) + 0.15 * (i % 3 == 2) for i in range(90)]
    assert_withheld(row_of(series, rng), "different starts")


@pytest.mark.parametrize("steps", [1, 2, 5, 30, 300])
def test_chains_far_too_short_say_how_long_to_run(steps):
    point = Point(CLEAN, (32, 32), 0.841, (Update("heatbath"),))
    chains = [sampled(point, steps, index=i, start=start) for i, start in enumerate(STARTS)]
    assert_withheld(point_row(average(chains)), "raise `steps`")


def test_frozen_signs_yield_no_estimate():
    update = (Update("hamiltonian", np.pi / 2), Update("gibbs"))
    frozen = Point(replace(CLEAN, sigma2=0.02), (8, 8), 0.68, update)
    assert_withheld(point_row(average([sampled(frozen, 20_000)])), "frozen")
    stripes = Point(CLEAN, (16, 16), 3.0, (Update("heatbath"),))
    assert_withheld(point_row(average([sampled(stripes, 5000, 2000, start="hot")])), "frozen")
    assert not average([sampled(Point(CLEAN, (4, 4), 0.7, update), 20_000)]).diagnostics.reason


def test_an_ordered_phase_without_tunnelling_withholds_only_what_depends_on_the_sign():
    point = Point(CLEAN, (8, 8), 1.5, (Update("heatbath"),))
    row = point_row(average([sampled(point, 5000)]))
    assert row["m"] is None
    assert row["abs_m"] == pytest.approx(1.5, abs=0.005)

    in_field = replace(point, v=1.0, model=replace(CLEAN, linear=(Term("constant", 0.01),)))
    chains = [sampled(in_field, 5000, index=i, start=start) for i, start in enumerate(STARTS[:2])]
    assert_withheld(point_row(average(chains)), "not in equilibrium")


def test_unsettled_thermalisation_is_withheld():
    chain = sampled(Point(CLEAN, (4, 4), 0.8), 2000)
    chain.settled = False
    assert_withheld(point_row(average([chain])), "`thermalize`")


def test_a_chain_given_twice_counts_once_and_a_pilot_not_at_all():
    whole, pilot = (sampled(Point(CLEAN, (4, 4), 0.8), 2000, index=i) for i in range(2))
    pilot.pilot = True
    part = MemoryChain(whole.spec, {name: x[:500] for name, x in whole.data.items()})
    assert group_by_point([whole, part, pilot, whole]) == [[whole]]


def test_a_chain_in_the_wrong_well_of_h_yields_no_estimate():
    point = Point(
        replace(CLEAN, linear=(Term("constant", -0.2),)), (4, 4), 1.2, (Update("heatbath"),)
    )
    assert_withheld(point_row(average([sampled(point, 5000, start="plus")])), "wrong well")
    row = point_row(average([sampled(point, 5000, start="minus")]))
    assert row["m"] == pytest.approx(
        exact.moments((4, 4), 0.2, 1.2, -0.2)["m"], abs=4 * row["m_err"]
    )


def test_cluster_flips_do_not_excuse_a_pinned_wall():
    point = Point(Model(1e-4, ("antiperiodic", "periodic")), (4, 4), 2.5)
    assert_withheld(point_row(average([sampled(point, 20_000)])), "frozen")
    assert not average([sampled(replace(point, v=0.7), 20_000)]).diagnostics.reason


@pytest.mark.parametrize(("shape", "v"), [((8,), 2.0), ((4, 4), 1.35)])
def test_errors_cover_flips_too_rare_to_be_seen(shape, v):
    point = Point(Model(1e-4, ("periodic",) * len(shape)), shape, v)
    row, truth = point_row(average([sampled(point, 20_000)])), exact.moments(shape, 1e-4, v)
    for name in ("abs_m", "chi", "binder"):
        assert row[name] == pytest.approx(truth[name], abs=4 * row[f"{name}_err"])
