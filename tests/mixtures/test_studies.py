"""Whole studies of other potentials: what is stored, exported and concluded."""

import json
import math

import h5py
import numpy as np
import pytest

import gmm_mpi
from gmm_mpi import BadInput, Chain, Study
from gmm_mpi.fss import ensembles, jackknife, summarize
from gmm_mpi.fss.fields import export_fields
from gmm_mpi.model import exact
from gmm_mpi.model.potential import potential
from gmm_mpi.study.writing import as_toml
from tests.chain.cases import POTENTIALS
from tests.comparison import require_same

NARROW = 1e-4  # σ², at which the wells are the states of a spin model


def table(name):
    return POTENTIALS[name].keys()


def analysed(folder, write=False, method="default", **keys):
    keys = {"sigma2": NARROW, "v": "critical", "seed": 1, "steps": 4000} | keys
    gmm_mpi.run(Study(**keys), folder, quiet=True)
    return gmm_mpi.analyze(folder, method, write=write).models[0]


def assert_covers(estimate, truth, most):
    assert abs(estimate.value - truth) < 3 * estimate.error < 3 * most, estimate


def figures(folder):
    return {path.stem for path in (folder / "analysis").glob("*.png")}


@pytest.mark.parametrize("block", [0, 500])
@pytest.mark.parametrize("name", ["three wells", "3 Potts", "O(2)", "uneven"])
def test_averages_and_reweighting_against_exact_sums(name, block, tmp_path):
    wells = POTENTIALS[name]
    h = 0.15 * np.eye(wells.components)[-1]
    linear = {"kind": "constant", "strength": 0.15, "component": wells.components - 1}
    keys = {"L": 2, "sigma2": 0.4, "v": 0.8, "steps": 30_000, "block": block, "seed": 1}
    gmm_mpi.run(Study(**keys, potential=wells.keys(), linear=linear), tmp_path, quiet=True)

    def truth(v):
        return exact.moments((2, 2), 0.4, v, h[None, None], potential=wells)

    (row,), (ensemble,) = summarize(tmp_path), ensembles(tmp_path)
    assert row["potential"] == wells.keys()
    for key in ("abs_m", "m2", "m4", "phi2", "binder", "chi", "mz2", "energy", "specific_heat"):
        assert abs(row[key] - truth(0.8)[key]) < 4 * row[f"{key}_err"] < 0.1, key
    assert abs(np.ravel(row.get("m_vector", row["m"]))[0] - truth(0.8)["m"]) < 4 * row["m_err"]
    shifted, moved = ensemble.moments(0.88), truth(0.88)
    found = {key: shifted[key] for key in ("abs_m", "m2", "m4", "mz2")}
    if not block:  # with φ held
        found["phi2"] = ensemble.mean("phi2", 0.88) / 4
    for key, x in found.items():
        assert abs(x[0] - moved[key]) < 4 * jackknife.error(x) < abs(moved[key] - row[key]), key


@pytest.mark.parametrize("name", ["uneven", "O(3)"])
def test_a_study_is_the_same_across_stops_and_splits(name, mpirun, tmp_path):
    keys = {"shape": [12, 10], "sigma2": 0.3, "v": 1.0, "potential": table(name), "seed": 1}
    keys |= {"snapshot_every": 20, "block": 7, "measure": ["correlator", "distribution"]}
    (path := tmp_path / "study.toml").write_text(as_toml(keys))
    gmm_mpi.run(Study(**keys, steps=60), tmp_path / "whole", quiet=True)
    for ranks, steps in ((2, 25), (3, 45)):
        options = ["-o", tmp_path / "parts", "--ranks-per-chain", ranks, "--set", f"steps={steps}"]
        result = mpirun(ranks, "-m", "gmm_mpi", "run", path, *options)
        assert result.returncode == 0, result.stderr
    gmm_mpi.run(Study(**keys, steps=60), tmp_path / "parts", quiet=True)
    require_same(tmp_path / "parts", tmp_path / "whole")
    assert json.loads((tmp_path / "parts/study.json").read_text())["format_version"] == 3

    stored = gmm_mpi.load(tmp_path / "parts").chains[-1]
    chain = Chain(stored.spec)
    chain.advance(stored.thermalization + 60)
    np.testing.assert_equal(stored.field(), chain.read())
    np.testing.assert_equal(stored.snapshot(-1, np.s_[2:5, 0:4]).z, chain.read()[1][2:5, :4])


def test_exported_fields_have_their_marginal_action(tmp_path):
    keys = {"L": 6, "sigma2": 0.3, "v": 1.0, "steps": 20, "snapshot_every": 10, "seed": 1}
    keys |= {"linear": {"kind": "gaussian", "strength": 0.2, "component": 1}}
    keys |= {"quadratic": {"kind": "box", "strength": 0.3}, "potential": table("uneven")}
    gmm_mpi.run(Study(**keys), tmp_path / "out", quiet=True)
    export_fields(tmp_path / "out", tmp_path / "fields.h5")
    with h5py.File(tmp_path / "fields.h5") as file:
        (group,) = file.values()
        phi, h, r, action = (group[name][:] for name in ("phi", "h", "r", "action"))
        assert json.loads(group.attrs["potential"]) == table("uneven")
    assert phi.shape == (8, 6, 6, 2) and not h[..., 0].any()
    links = sum(np.square(phi - np.roll(phi, 1, axis)) for axis in (1, 2))
    sites = (links / 2 - h * phi + r[..., None] * phi**2 / 2).sum(axis=3)
    expected = (sites + potential(phi, 0.3, 1.0, POTENTIALS["uneven"])).sum(axis=(1, 2))
    np.testing.assert_allclose(action, expected, 1e-5)


def test_three_potts_states_in_2d_are_compared_with_their_own_class(tmp_path):
    result = analysed(tmp_path, True, L=[8, 12, 16, 24, 32], potential=table("3 Potts"), steps=8000)
    assert_covers(result.estimates["v_c"], math.sqrt(math.log(1 + 3**0.5) / 1.5), 2e-3)
    assert_covers(result.estimates["one_over_nu"], 6 / 5, 0.1)
    assert_covers(result.estimates["eta"], 4 / 15, 0.04)
    report = (tmp_path / "analysis/report.html").read_text(encoding="utf-8")
    assert "the 2D three-state Potts class" in report and "<th>Ising" not in report
    assert "potential" in figures(tmp_path)


def test_the_o2_sphere_in_3d_has_the_xy_models_coupling(tmp_path):
    result = analysed(tmp_path, dim=3, L=[6, 8, 10, 12], potential=table("O(2)"), steps=3000)
    assert_covers(result.estimates["v_c"], math.sqrt(0.454165), 4e-3)
    assert_covers(result.estimates["nu"], 0.6717, 0.15)


def test_a_first_order_transition_has_a_place_and_no_exponents(tmp_path):
    result = analysed(tmp_path, True, L=[8, 16, 24], potential=table("5 Potts"))
    assert_covers(result.estimates["v_c"], math.sqrt(math.log(1 + 5**0.5) / 1.25), 3e-3)
    assert "first order" in result.estimates["nu"].reason
    paper = gmm_mpi.analyze(tmp_path, "paper", write=False).models[0]
    assert all(estimate.reason for estimate in paper.estimates.values())


def test_a_heavy_middle_well_is_seen_to_make_it_first_order(tmp_path):
    """Blume and Capel's model has its transition at T = 0.5 for Δ = 1.98789."""
    heavy = {"kind": "three-wells", "weight": math.exp((1.98789 - 2) / 0.5)}
    result = analysed(tmp_path, L=[16, 24], potential=heavy, steps=3000)
    assert "first order" in result.estimates["nu"].reason
    assert any(note.startswith("Signs of a first-order") for note in result.notes)
    assert_covers(result.estimates["v_c"], 2**0.5, 0.05)


def test_a_light_middle_well_is_ising_though_it_is_metastable_deep_in_order(tmp_path):
    scans = [{"L": [8, 12, 16, 24], "v": [0.84, 0.86]}, {"L": 24, "v": 3.0, "steps": 500}]
    result = analysed(tmp_path, scan=scans, potential=table("three wells"))
    assert_covers(result.estimates["gamma_over_nu"], 1.75, 0.05)
    assert "different phases" in result.points[-1].diagnostics.reason


@pytest.mark.parametrize(("weight", "is_trusted"), [(0.5, True), (2.0, False)])
def test_a_cold_start_is_trusted_only_in_the_deepest_well(weight, is_trusted, tmp_path):
    wells = {"kind": "three-wells", "weight": weight}
    analysed(tmp_path, L=16, v=2.5, sigma2=0.01, start="cold", steps=2000, potential=wells)
    (row,) = summarize(tmp_path)
    assert (
        row["abs_m"] == pytest.approx(2.5, abs=0.01)
        if is_trusted
        else "metastable" in row["reason"]
    )


def test_o2_in_2d_has_a_stiffness_and_no_exponents(tmp_path):
    """At the XY model's transition, K = 1.1199, L = 16 has 0.7254."""
    couplings = [0.95, 1.0, math.sqrt(1.1199)]
    keys = {"measure": ["correlator", "profile"], "snapshot_every": 2000}
    result = analysed(tmp_path, True, L=[8, 16], v=couplings, potential=table("O(2)"), **keys)
    assert all("Kosterlitz-Thouless" in x.reason for x in result.estimates.values())
    assert any("L = 16 passes 2/π between v = 1 and 1.058" in note for note in result.notes)
    row = summarize(tmp_path)[-1]
    assert abs(row["stiffness"] - 0.7254) < 4 * row["stiffness_err"] < 0.03
    assert {"stiffness", "potential", "modes", "snapshots"} <= figures(tmp_path)


def test_in_order_the_transverse_mode_is_massless_and_the_radial_one_is_not(tmp_path):
    keys = {"dim": 3, "L": 8, "sigma2": 0.5, "v": 2.5, "measure": ["correlator"], "steps": 20_000}
    analysed(tmp_path, potential=table("O(2)"), chains=1, **keys)
    (row,) = summarize(tmp_path)
    assert abs(row["transverse_mass2_0"]) < 0.06 and row["transverse_mass2_0_err"] < 0.02
    assert row["radial_mass2_0"] == pytest.approx(1 / 0.5, rel=0.25)  # V″ at the minimum


@pytest.mark.parametrize("block", [0, 100])
def test_every_measurement_and_figure_takes_a_vector_field_with_disorder(block, tmp_path):
    pin = {"kind": "defect", "strength": 0.5, "at": {"x": 0}, "component": 1}
    keys = {"linear": [pin, {"kind": "gaussian", "strength": 0.1}], "realizations": 10, "chains": 3}
    keys |= {"measure": ["action", "distribution", "correlator", "profile", "defect", "radial"]}
    keys |= {"scan": [{"steps": 800}, {"L": 6, "thermalize": 0, "start": "cold", "v": 1.5}]}
    options = {"L": 8, "v": 0.7, "sigma2": 0.2, "steps": 200, "block": block}
    analysed(tmp_path, not block, potential=table("3 Potts"), **options, **keys)
    quench, row = summarize(tmp_path)
    assert row["m_vector"][1] > 5 * row["m_vector_err"][1] and row["m"] == row["m_vector"][1]
    assert np.shape(row["defect0_radial_phi"]) == (2, 5) and len(quench["m2_t"]) > 1
    assert abs(row["energy"] - row["action_density"]) < 4 * row["action_density_err"]
    assert row["correlator_0_connected"][0] < row["correlator_0"][0]


def test_until_reaches_its_target_and_refuses_what_has_no_critical_point(tmp_path):
    keys = {"L": [8, 12, 16, 24], "sigma2": NARROW, "v": 0.82, "seed": 1}
    study = Study(**keys, potential=table("3 Potts"))
    assert gmm_mpi.run(study, tmp_path / "potts", until={"v_c": 7e-4}, quiet=True).complete
    v_c = gmm_mpi.analyze(tmp_path / "potts", write=False).models[0].estimates["v_c"]
    assert_covers(v_c, math.sqrt(math.log(1 + 3**0.5) / 1.5), 7e-4)
    with pytest.raises(BadInput, match="Kosterlitz-Thouless"):
        gmm_mpi.run(Study(**keys, potential=table("O(2)")), tmp_path / "xy", until={"v_c": 1e-3})


def test_a_rare_visit_to_the_other_phase_does_not_spoil_reweighting(tmp_path):
    keys = {"dim": 3, "L": [6, 8], "sigma2": 0.05, "v": [0.836, 0.842], "thermalize": 2000}
    keys |= {"potential": table("5 Potts"), "steps": 25_000, "seed": 2}
    for block in (0, 250):
        result = analysed(tmp_path / str(block), block=block, **keys)
        for size in result.sizes:
            grid = np.concatenate([np.linspace(*ends, 50) for ends in size.intervals])
            assert size.ratio("binder")(size.curves(grid))[0].max() < 1 / 3
        if block:
            assert any("too coarse" in note for note in result.notes)
        else:
            assert_covers(result.estimates["v_c"], 0.844, 3e-3)  # as L = 20 has it


STUCK = {
    "order below a first-order transition": {
        "potential": table("5 Potts"), "dim": 3, "L": 16, "v": 0.843, "chains": 1,
    },
    "wells that differ in component 1": {
        "potential": {"kind": "mixture", "centres": [[0, 1], [0, -1]], "weights": [1, 1.02]},
        "L": 32, "v": 0.9,
    },
    "a basin of many light wells": {
        "potential": {"kind": "mixture", "centres": [1, -1, 0.02, -0.02],
                      "weights": [3, 3, 2, 2]},
        "L": 16, "v": 2.5, "start": "cold",
    },
}  # fmt: skip


@pytest.mark.parametrize("name", STUCK)
def test_a_metastable_chain_is_withheld(name, tmp_path):
    analysed(tmp_path, sigma2=0.05, steps=1500, thermalize=200, **STUCK[name])
    (row,) = summarize(tmp_path)
    assert row["reason"] and row["abs_m"] is None


def test_an_idle_component_does_not_make_ising_first_order(tmp_path):
    couplings, wells = {"start": 0.69, "stop": 0.73, "count": 5}, {"kind": "clock", "states": 2}
    result = analysed(tmp_path, L=[8, 16, 32], sigma2=0.05, v=couplings, potential=wells)
    assert_covers(result.estimates["gamma_over_nu"], 1.75, 0.1)


@pytest.mark.parametrize("seed", [2, 3, 4])
def test_four_potts_states_have_a_critical_point_with_logarithms(seed, tmp_path):
    wells, couplings = {"kind": "potts", "states": 4}, [0.89, 0.908, 0.92]
    result = analysed(tmp_path, L=[8, 12, 16], v=couplings, steps=3000, seed=seed, potential=wells)
    assert "logarithmic" in result.estimates["nu"].reason
    assert_covers(result.estimates["v_c"], math.sqrt(0.75 * math.log(3)), 0.01)
