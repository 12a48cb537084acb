"""Stored runs are found by these ids, which release 0.1.0 gave. They may never change."""

from dataclasses import fields

import numpy as np
import pytest

from gmm_mpi import Study, load, run
from gmm_mpi.model.action import Model, Term
from gmm_mpi.spec import ChainSpec, Point, Update

BASE = {"L": 8, "sigma2": 0.2, "v": 0.84, "seed": 1}
PINNED = {
    "9dcef526451cf74018d500ef0fc1b1e6": {},
    "431874c5a6dff9d5f4bb4450f1d15b36": {"boundary": ["open", "antiperiodic", "periodic"]},
    "8f85580cfb00be50ce53073fee974efa": {"precision": "float64", "start": "hot"},
    "a1aae14d14881b55c5fa9d9eb0aa1c89": {
        "update": ["hamiltonian", {"kind": "hamiltonian", "length": 0.4}, "reflect", "gibbs"]
    },
    "965aee1665054adb59901dadeffc6a21": {
        "linear": [{"kind": "gaussian", "strength": 0.1}, {"kind": "constant", "strength": -0.5}]
    },
    "1f9908bfa939308d3ec8819d751884f0": {
        "quadratic": [{"kind": "box", "strength": 1}, {"kind": "bimodal", "strength": 0.5}]
    },
    "8edb6947498f206b027cbcef2e2c3574": {
        "quadratic": {"kind": "defect", "strength": 2, "at": {"x": "L/2", "y": -1}}
    },
    "c464bbade9cc9d0b3f186adbbd8b2e60": {"linear": {"kind": "file", "path": "h.npy"}},
}


@pytest.mark.parametrize("pinned", PINNED)
def test_each_kind_of_study_keeps_its_ids(pinned, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("h.npy", np.arange(64.0).reshape(8, 8) / 64)
    assert Study(**BASE | PINNED[pinned]).chain(1, 2).id == pinned


def test_a_search_keeps_its_key_and_its_pilots(tmp_path):
    keys = {"dim": 4, "L": 4, "v": "critical", "quadratic": {"kind": "box", "strength": 0.5}}
    run(Study(**BASE | keys), tmp_path, walltime=1e-3)
    store = load(tmp_path)
    assert list(store.decisions) == ["1cd34b06547124c862ef481b204a21e1"]
    assert store.chains[0].id == "68e92fd1c6958054017e8be7c45f6de6"


def test_no_field_has_been_added_without_a_thought_for_the_id():
    """One that changes the fields of a chain belongs in `point_form`, or two chains share an id."""
    assert [len(fields(kind)) for kind in (Term, Model, Update, Point, ChainSpec)] == [
        8,
        5,
        3,
        7,
        5,
    ]
