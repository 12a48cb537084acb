import json
import math
import pickle

import h5py
import numpy as np
import pytest

from gmm_mpi import BadInput, Study
from gmm_mpi.model import arrays
from gmm_mpi.model.action import Term
from gmm_mpi.spec import Update

BASE = {"L": 8, "sigma2": 0.2, "v": 0.8, "seed": 1}


def study(**keys):
    return Study(**BASE | keys)


def ids(**keys):
    return {task.chain.id for task in study(**keys).tasks()}


def test_lists_multiply():
    tasks = study(
        L=[8, 16],
        sigma2=[0.1, 0.2],
        v={"start": 0.8, "stop": 0.9, "count": 3},
        linear={"kind": "gaussian", "strength": [0.1, 0.2]},
        realizations=5,
        chains=3,
    ).tasks()
    assert len({task.chain.id for task in tasks}) == len(tasks) == 2 * 2 * 3 * 2 * 5 * 3
    assert [task.chain.start for task in tasks[:3]] == ["plus", "minus", "hot"]


def test_a_chain_keeps_its_id_as_a_study_grows_or_is_respelled():
    assert ids() < ids(L=[16, 8], v=[0.7, 0.8], chains=9, steps=7, measure="action")
    assert ids(v=1) == ids(v=np.array([1.0])) == ids(v=1.0, L=None, shape=(8, 8))
    assert ids(v=-0.0) == ids(v=0)
    assert ids(v=0.838) < ids(v={"start": 0.83, "stop": 0.84, "count": 6})


def test_only_scans_run_and_a_point_named_twice_takes_the_larger_counts():
    scans = [{"L": [16, 32], "steps": 10, "chains": 3}, {"shape": [[32, 32]], "steps": 20}]
    found = [(s.point.shape, s.steps, s.chains) for s in study(scan=scans, chains=2).samplings]
    assert found == [((16, 16), 10, 3), ((32, 32), 20, 3)]


def test_zero_disorder_is_the_clean_model():
    assert ids(linear={"kind": "box", "strength": 0}, realizations=9) == ids()


def test_updates_and_defects():
    point = (
        study(
            dim=3,
            update=["hamiltonian", {"kind": "hamiltonian", "length": 0.3}, "gibbs"],
            quadratic={"kind": "defect", "strength": 1, "at": {"x": "3L/4", "z": "L-1"}},
        )
        .chain()
        .point
    )
    assert point.update[:2] == (Update("hamiltonian", math.pi / 2), Update("hamiltonian", 0, 0.3))
    assert point.model.quadratic[0].coordinates(point.shape) == (6, None, 7)


def test_critical_points_have_no_chains_until_they_are_found():
    mixed = study(scan=[{"v": "critical", "L": [8, 16]}, {"v": 0.5}], chains=1)
    assert mixed.is_critical
    assert [task.chain.point.v for task in mixed.tasks()] == [0.5]
    assert len(mixed.searches) == 2


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stesp": 5}, "did you mean 'steps'"),
        ({"update": "heatbth"}, "did you mean 'heatbath'"),
        ({"update": "heat-bath"}, "did you mean 'heatbath'"),
        ({"L": 7}, "even"),
        ({"L": 0}, "L: expected"),
        ({"L": []}, "L: expected"),
        ({"L": None}, "'L' and 'shape'"),
        ({"shape": [8, 8]}, "'L' and 'shape'"),
        ({"L": None, "shape": [8, 8], "dim": 3}, "3 extents"),
        ({"v": None}, "missing key 'v'"),
        ({"dim": 5}, "dim"),
        ({"sigma2": 0}, "sigma2"),
        ({"sigma2": math.nan}, "nan"),
        ({"v": math.inf}, "inf"),
        ({"steps": 1.5}, "whole"),
        ({"steps": True}, "whole"),
        ({"boundary": ["open"] * 3, "dim": 2}, "each of 2 axes"),
        ({"update": ["reflect", "gibbs", "cluster"]}, "not ergodic"),
        ({"update": ["hamiltonian"]}, "nothing changes z"),
        ({"update": [{"kind": "hamiltonian", "angle": 3.14}, "gibbs"]}, "not ergodic"),
        ({"update": [{"kind": "hamiltonian", "length": math.pi / 3}, "gibbs"]}, "not ergodic"),
        ({"update": [{"kind": "heatbath", "angle": 1}]}, "update.0: only a hamiltonian"),
        ({"v": {"start": 0.5, "stop": 1}}, "v: missing key 'count'"),
        ({"sigma2": {"start": 0, "stop": 1, "count": 3}}, "sigma2.start: expected"),
        ({"v": {"start": 0, "stop": 1, "count": 3, "log": True}}, "v: with log = true"),
        ({"linear": {"kind": "box", "strength": {"start": 1, "stop": -1, "count": 2}}}, "negative"),
        ({"measure": "radial"}, "no defect"),
        ({"linear": [{"strength": 1}]}, "linear.0: missing key 'kind'"),
        ({"thermalize": "1_000"}, "thermalize: expected a number"),
        ({"quadratic": {"kind": "box", "strength": [1, 5]}}, "unbounded"),
        ({"quadratic": [{"kind": "constant", "strength": -3}] * 2}, "unbounded"),
        ({"linear": {"kind": "box", "strength": -1}}, "negative"),
        ({"linear": {"kind": "box"}}, "strength"),
        ({"linear": {"kind": "box", "strength": 1, "path": "h.npy"}}, "no such key"),
        ({"linear": {"kind": "defect", "strength": 1, "at": {"x": 8}}}, "outside"),
        ({"linear": {"kind": "defect", "strength": 1, "at": {"z": 0}}}, "no such axis"),
        ({"linear": {"kind": "defect", "strength": 1, "at": {"x": "L/0"}}}, "coordinate"),
        ({"linear": {"kind": "file", "path": "absent.npy"}}, "absent.npy"),
        ({"measure": "surface"}, "no open boundary"),
        ({"scan": [{}, {"measure_every": 2}]}, "named twice"),
        ({"v": "critical", "dim": 1}, "no transition"),
        ({"v": "critical", "linear": {"kind": "box", "strength": 1}}, "no transition"),
        ({"v": "critical", "linear": {"kind": "constant", "strength": 1}}, "no transition"),
        ({"L": 2**24}, "limit"),
        ({"block": 10**7}, "block"),
        ({"v": {"start": 0, "stop": 1, "count": 10**5}, "L": range(2, 10**4, 2)}, "limit"),
        ({"linear": [{"kind": "box", "strength": [1, 2, 3]}] * 60}, "limit"),
        ({"linear": {"kind": "box", "strength": 1}, "realizations": 10**6}, "limit"),
    ],
)
def test_bad_input_names_its_cause(keys, message):
    with pytest.raises(BadInput, match=message) as caught:
        study(**keys)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_an_array_is_known_by_its_values(tmp_path, monkeypatch):
    h = np.random.default_rng(0).normal(size=(8, 8)).astype("f4")
    np.save(tmp_path / "h.npy", np.asfortranarray(h))
    np.save(tmp_path / "other.npy", -h)
    with h5py.File(tmp_path / "h.h5", "w") as file:
        file["fields/h"] = h.astype("f8")

    def term(name, **keys):
        return {"kind": "file", "path": tmp_path / name, **keys}

    whole = ids(linear=term("h.npy"))
    monkeypatch.setattr(arrays, "SLAB_SITES", 6)
    assert whole == ids(linear=term("h.h5")) != ids(linear=term("other.npy"))
    with arrays.open_array(Term("file", path=str(tmp_path / "h.h5"))) as array:
        np.testing.assert_array_equal(array[2:4], h[2:4])
    for keys, message in [
        ({"L": 16, "linear": term("h.npy")}, "shape"),
        ({"linear": term("h.npy", sha256="00")}, "sha256"),
        ({"linear": term("h.h5", dataset="r")}, "fields/h"),
        ({"quadratic": term("h.npy", strength=9)}, "unbounded"),
    ]:
        with pytest.raises(BadInput, match=message):
            study(**keys)


@pytest.mark.parametrize("array", [[[math.nan]], [[1j]], [["a"]], [[None]], 1.0])
def test_an_array_must_be_real_and_finite(tmp_path, array):
    np.save(tmp_path / "h.npy", array)
    with pytest.raises(BadInput, match="h.npy"):
        study(linear={"kind": "file", "path": tmp_path / "h.npy"})


def test_a_stored_study_opens_without_its_files(tmp_path):
    np.save(tmp_path / "h.npy", np.ones((8, 8)))
    original = study(scan=[{"linear": {"kind": "file", "path": tmp_path / "h.npy"}}])
    (tmp_path / "h.npy").unlink()
    restored = Study.from_dict(json.loads(json.dumps(original.to_dict())))
    assert restored == original
    assert restored.tasks() == original.tasks()


def test_every_parameter_takes_ranges():
    def study(sigma2, h, r):
        terms = [{"kind": "constant", "strength": x} for x in (h, r)]
        return Study(L=4, v=0.8, sigma2=sigma2, linear=terms[0], quadratic=terms[1], seed=1)

    ranged = study(
        {"start": 0.1, "stop": 0.3, "count": 3},
        {"start": -1e-3, "stop": -0.1, "count": 3, "log": True},
        {"start": -0.3, "stop": 0.6, "count": 4},
    )
    assert (
        ranged.tasks() == study([0.1, 0.2, 0.3], [-1e-3, -0.01, -0.1], [-0.3, 0, 0.3, 0.6]).tasks()
    )
    assert Study.from_dict(ranged.to_dict()) == ranged
