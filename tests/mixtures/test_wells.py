"""Potentials as users write them, their mirrors, and what is known of them without sampling."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gmm_mpi import BadInput, Study
from gmm_mpi.model import exact
from gmm_mpi.model.classes import expected_class, symmetry
from gmm_mpi.model.potential import has_rival_minima, potential
from gmm_mpi.model.wells import Potential, Well
from gmm_mpi.study.writing import as_toml, scan_of
from tests.chain.cases import POTENTIALS


def point_of(table, **keys):
    return Study(**{"L": 4, "sigma2": 0.2, "v": 1.0} | keys, potential=table).chain().point


def mixture(centres, **lists):
    return {"kind": "mixture", "centres": centres, **lists}


def wells_of(centres, **lists):
    return point_of(mixture(centres, **lists)).model.potential


CUBE = list(itertools.product([1, -1], repeat=3))


@pytest.mark.parametrize(
    ("wells", "mirrors", "group", "is_transitive"),
    [
        (POTENTIALS["three wells"], 1, "Z2", False),
        (Potential("potts", 2), 1, "Z2", True),
        (Potential("potts", 3), 3, "S3", True),
        (Potential("clock", 3), 3, "S3", True),
        (Potential("potts", 4), 6, "S4", True),
        (Potential("potts", 5), 10, "S5", True),
        (Potential("clock", 4), 4, "Z2", True),
        (Potential("clock", 5), 5, "O2", True),
        (Potential("clock", 64), 64, "O2", True),
        (wells_of(CUBE), 9, "", True),
        (wells_of([[1, 2], [1, -2], [-1, 2], [-1, -2]]), 2, "", True),
        (wells_of([[1, 1], [-1, -1]]), 1, "Z2", True),
        (wells_of([[1, 0], [-0.5, 0.8660254], [-0.5, -0.8660254], [0, 0]]), 3, "S3", False),
    ],
)
def test_mirrors_are_found_from_the_wells(wells, mirrors, group, is_transitive):
    assert (len(wells.mirrors), symmetry(wells)) == (mirrors, group)
    assert (wells.is_symmetric, wells.is_transitive) == (True, is_transitive)
    phi = np.random.default_rng(1).normal(size=(9, wells.components))
    for normal, _ in wells.mirrors:
        image = phi - 2 * np.outer(phi @ normal, normal)
        values = (potential(x.reshape(9, *wells.shape), 0.3, 1.1, wells) for x in (phi, image))
        np.testing.assert_allclose(*values, atol=1e-6)


@settings(derandomize=True, max_examples=25, deadline=None)
@given(st.integers(2, 5), st.integers(0, 2**32), st.floats(1e-2, 1e2))
def test_mirrors_do_not_depend_on_a_rotation_a_scale_or_the_order(states, seed, scale):
    rng, centres = np.random.default_rng(seed), Potential("potts", states).centres
    turn = np.linalg.qr(rng.normal(size=(states - 1,) * 2))[0]
    wells = wells_of(scale * rng.permutation(centres) @ turn)
    assert len(wells.mirrors) == states * (states - 1) // 2 and wells.is_transitive


@pytest.mark.parametrize(
    "table",
    [
        mixture([1, -1], weights=[1, 1.001]),
        mixture([1, -1], widths=[1, 1.001]),
        mixture([0, 2]),
        mixture([[1, 0], [-0.5, 0.87], [-0.5, -0.87]]),  # one mirror is left
    ],
)
def test_a_near_symmetry_is_none(table):
    point = point_of(table)
    assert not point.model.is_symmetric and "lack them" in point.model.why_no_transition
    assert point.has_clusters == (point.model.potential.components == 2)


@pytest.mark.parametrize(
    ("table", "keys", "message"),
    [
        (mixture([]), {}, "potential.centres: a mixture takes 1 to 64 wells, not 0"),
        (mixture(np.linspace(0, 1, 65)), {}, "1 to 64 wells, not 65"),
        (mixture([[1, 0], [1]]), {}, "ragged"),
        (mixture([[1, 0], 1]), {}, "ragged"),
        (mixture([[]]), {}, "1 to 4 numbers, not 0"),
        (mixture([[1] * 5]), {}, "1 to 4 numbers, not 5"),
        (mixture([1, float("nan")]), {}, "potential.centres"),
        (mixture([1, "a"]), {}, "potential.centres: expected a number"),
        (mixture([[1, 0], [-0.5, 0.866], [-0.5, -0.866]]), {}, "nearly symmetric"),
        (mixture([1e-200, -1e-200]), {}, "0.001 at least"),
        (mixture([1, 1]), {}, "wells 0 and 1 coincide"),
        (mixture([1, -1], weights=[1, 0]), {}, "a weight must be positive and finite, not 0"),
        (mixture([1, -1], weights=[1, float("inf")]), {}, "a weight must be positive and finite"),
        (mixture([1, -1], widths=[1, -2]), {}, "a width must be positive and finite, not -2"),
        (mixture([1, -1], widths=[1, 1e-9]), {}, "a width must lie from 0.001 to 1000"),
        (mixture([1, -1], weights=[1, 2, 3]), {}, "one for each of 2 centres, not 3"),
        (mixture([0, 1]), {"update": ["heatbath", "cluster"]}, "update: .* no mirror"),
        (mixture([0, 1]), {"v": "critical"}, "needs mirrors that make M vanish"),
        (mixture([1, -1], widths=2), {"quadratic": {"kind": "constant", "strength": -2}}, "width²"),
        ({"kind": "mixture", "centers": [1]}, {}, "did you mean 'centres'"),
        ({"kind": "three-wells", "weight": -1}, {}, "a weight must be positive"),
        ({"kind": "three-wells", "weight": 1}, {"update": ["hamiltonian", "cluster"]}, "ergodic"),
        ({"kind": "potts"}, {}, "needs the key 'states'"),
        ({"kind": "potts", "states": 6}, {}, "2 to 5 states, not 6"),
        ({"kind": "clock", "states": 10**12}, {}, "2 to 64 states"),
        ({"kind": "sphere", "components": 1}, {}, "2 to 4 components"),
        ({"kind": "sphere", "components": 3, "states": 3}, {}, "potential.states: .* no such key"),
        ({"kind": "sphere", "components": 3}, {"v": "critical"}, "no transition in two"),
        (None, {"linear": {"kind": "box", "strength": 1, "component": 1}}, "linear.0.component"),
        (None, {"quadratic": {"kind": "box", "strength": 1, "component": 0}}, "all alike"),
    ],
)
def test_a_bad_potential_is_named(table, keys, message):
    with pytest.raises(BadInput, match=message):
        point_of(table, **keys)


def test_a_file_may_be_loosely_spelt_and_its_errors_have_a_line(tmp_path):
    path, start = tmp_path / "study.toml", "L = 4\nsigma2 = 0.2\nv = 1\n[Potential]\n"
    path.write_text(start + 'KIND = "Mixture"\ncentres = [[1,0],[-1,"0"]]\nweights = 2\n')
    expected = point_of(mixture([[1, 0], [-1, 0]], weights=[2, 2]))
    assert Study.from_file(path).chain().point == expected
    path.write_text(start + 'kind = "potts"\nstates = 3\n')
    assert Study.from_file(path, ["potential.states=4"]).chain().point.model.potential.rank == 3
    path.write_text(start + 'kind = "mixture"\ncentres = [1, 2]\nweights = [1, 2, 3]\n')
    with pytest.raises(BadInput, match="line 7: potential.weights"):
        Study.from_file(path)


@pytest.mark.parametrize("table", [*(x.keys() for x in POTENTIALS.values()), mixture([2])])
def test_a_point_is_written_as_keys_that_give_it_back(table, tmp_path):
    last = len(np.ravel(table.get("centres", [0])[0])) - 1
    h = {"kind": "constant", "strength": 0.1, "component": last}
    study = Study(L=4, sigma2=0.2, v=1.0, seed=1, potential=table, linear=h)
    grown = Study(L=8, sigma2=0.2, v=1.0, seed=1).with_scans([scan_of(study.samplings[0])])
    (tmp_path / "grown.toml").write_text(as_toml(grown.to_dict()))
    assert Study.from_file(tmp_path / "grown.toml").samplings[1] == study.samplings[0]


def test_each_potential_and_component_names_other_chains():
    tables = [None, *(x.keys() for x in POTENTIALS.values())]
    points = [point_of(table) for table in tables]
    for component in (0, 1):
        h = {"kind": "constant", "strength": 0.1, "component": component}
        points.append(point_of(tables[2], linear=h))
    assert len({point.identity for point in points}) == len(points)
    assert point_of("two-wells") == points[0]


@pytest.mark.parametrize(
    ("name", "dim", "known", "order"),
    [
        ("three wells", 3, "Ising", "continuous"),
        ("3 Potts", 2, "three-state Potts", "continuous"),
        ("3 Potts", 3, "", "first-order"),
        ("5 Potts", 2, "", "first-order"),
        ("6 clock", 2, "O(2)", "kosterlitz-thouless"),
        ("6 clock", 3, "O(2)", "continuous"),
        ("O(3)", 3, "O(3)", "continuous"),
        ("O(3)", 4, "mean-field", "continuous"),
        ("uneven", 3, "", "continuous"),
    ],
)
def test_the_class_follows_from_the_symmetry(name, dim, known, order):
    assert expected_class(point_of(POTENTIALS[name].keys(), dim=dim).model)[:2] == (known, order)


def test_rival_minima():
    assert has_rival_minima(0.05, 1.0, POTENTIALS["three wells"])
    assert not has_rival_minima(1.0, 1.0, POTENTIALS["three wells"])
    assert not has_rival_minima(0.05, 1.0, POTENTIALS["3 Potts"])
    assert not has_rival_minima(0.1, 1.0, wells_of([-1.1, -0.9, 0.9, 1.1]))


@pytest.mark.parametrize("n", [2, 3, 4])
def test_the_spheres_potential_is_the_limit_of_many_wells(n):
    centres, weights = exact.sphere_nodes(n, 8.0)
    phi = np.random.default_rng(n).normal(size=(5, n)) * 0.5
    gaussians = np.exp(-np.square(phi[:, None] - 0.9 * centres).sum(axis=2) / 0.6) / 0.3 ** (n / 2)
    expected = -np.log(gaussians @ weights / weights.sum())
    np.testing.assert_allclose(potential(phi, 0.3, 0.9, POTENTIALS[f"O({n})"]), expected, atol=1e-5)
    assert np.isfinite(potential(phi, 1e-8, 0.9, POTENTIALS[f"O({n})"])).all()


def test_exact_sums_against_integrating_over_the_field():
    """Two sites with one link, on a grid of φ."""
    wells = Potential("mixture", listed=(Well((1.0,), 1, 0.7), Well((-0.4,), 2, 1.3)))
    x, y = np.meshgrid(*[np.linspace(-6, 6, 601)] * 2)
    action = (x - y) ** 2 / 2 - 0.2 * (x + y) + 0.15 * (x * x + y * y)
    weights = np.exp(-action - potential(x, 0.4, 0.9, wells) - potential(y, 0.4, 0.9, wells))
    found = exact.moments((2,), 0.4, 0.9, 0.2, 0.3, ["open"], wells)
    for name, values in {"m": (x + y) / 2, "m4": ((x + y) / 2) ** 4, "phi2": x * x}.items():
        assert found[name] == pytest.approx(np.average(values, weights=weights), rel=1e-8)


def test_four_clock_states_are_two_models_of_two_wells():
    clock = exact.moments((2, 2), 0.3, 0.8, potential=Potential("clock", 4))
    single = exact.moments((2, 2), 0.3, 0.8 / 2**0.5)
    for name in ("m2", "phi2", "energy", "specific_heat", "phi_mode2_0"):
        assert clock[name] == pytest.approx(2 * single[name])


def test_too_many_terms_are_refused():
    with pytest.raises(BadInput, match="terms"):
        exact.moments((4, 4), 0.2, 1.0, potential=POTENTIALS["O(3)"])
