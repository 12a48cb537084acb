"""The search for v_c: its logic against a planted transition, then on the real model."""

import json
import math
from types import SimpleNamespace

import numpy as np
import pytest

from gmm_mpi import BadInput, Study
from gmm_mpi.campaign import critical


def planted_chain(task, v_c, width_at_1):
    """Σz is ±1 or 0, in the proportion that gives a logistic U which is critical at v_c."""
    point = task.chain.point
    rng = np.random.default_rng(int(task.chain.id, 16))
    y = (point.v - v_c) * math.sqrt(point.sites) / width_at_1 + rng.normal(0, 0.2)
    y += critical.order(critical.expected_class(point.model).ordering)
    ordered = 1 / (3 - 2 / (1 + math.exp(-np.clip(y, -50, 50))))
    z = 1.0 * (np.arange(5000) < 5000 * ordered)
    return SimpleNamespace(id=task.chain.id, steps=task.steps, series=lambda names: {"z": z})


def search(study, v_c, width_at_1=0.3, store=None):
    store = store or SimpleNamespace(decisions={}, chains=[])
    while True:
        pilots, found = critical.search(study, store, store.decisions)
        store.decisions = json.loads(json.dumps(store.decisions))
        if not pilots:
            return study.tasks(found), store
        store.chains += [planted_chain(task, v_c, width_at_1) for task in pilots]


def study(**keys):
    return Study(**{"L": [16, 128], "sigma2": 0.2, "v": "critical", "seed": 1} | keys)


@pytest.mark.parametrize("dim", [2, 3, 4])
@pytest.mark.parametrize("v_c", [0.3, 0.84, 5.0])
@pytest.mark.parametrize("width_at_1", [0.01, 0.3])
def test_couplings_reach_a_transition_far_from_the_first_guess(dim, v_c, width_at_1):
    for seed in range(4):
        tasks, _ = search(study(dim=dim, L=[6, 16, 50], seed=seed, chains=1), v_c, width_at_1)
        for size in (6, 16, 50):
            points = [t.chain.point for t in tasks if t.chain.point.shape[0] == size]
            widths = [(p.v - v_c) * math.sqrt(p.sites) / width_at_1 for p in points]
            assert min(map(abs, widths)) < 1
            assert min(widths) < 0


def test_a_larger_size_starts_from_what_is_known():
    small, store = search(study(), 0.84)
    known = len(store.chains)
    store.chains = []  # the decisions alone must be enough
    grown, store = search(study(L=[16, 128, 256]), 0.84, store=store)
    assert set(small) < set(grown)
    assert grown == search(study(L=[16, 128, 256]), 0.84)[0]
    assert 0 < len(store.chains) < known / 2


def test_boundaries_and_defects_share_the_pilots_of_their_bulk():
    defect = {"kind": "defect", "strength": [1, 2], "at": {"x": 0}}
    _, store = search(study(scan=[{}, {"boundary": "open"}, {"quadratic": defect}]), 0.84)
    assert store.decisions == search(study(), 0.84)[1].decisions


def test_a_search_that_finds_nothing_says_so():
    with pytest.raises(BadInput, match="found no transition"):
        search(study(), v_c=-5)
