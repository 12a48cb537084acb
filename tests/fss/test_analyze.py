"""Whole studies, from the store to the files that `analyze` and `export` write."""

import csv
import io
import json
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import gmm_mpi
from gmm_mpi.fss import figures, jackknife, summarize
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.statistics.export import as_csv
from gmm_mpi.model import exact
from gmm_mpi.sampling import disorder
from tests.fss.studies import assert_covers, run

V_C = 0.8411
ISING = {
    "gamma_over_nu": 1.75,
    "beta_over_nu": 0.125,
    "one_over_nu": 1,
    "eta": 0.25,
    "binder_star": 0.6107,
}
SCRIPTS = Path(__file__).parents[2] / "analysis"


def result_of(folder, method="default", **keys):
    return gmm_mpi.analyze(run(folder, **keys), method, write=False).models[0]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study") / "a <b> & c"
    return run(folder, L=[12, 16, 24, 32, 48], v=0.84, steps=50_000, measure=["profile"])


def test_the_command_finds_the_ising_class_and_writes_everything(study, gmm):
    (study / "analysis").mkdir()
    for earlier in ("report.html", "model7_binder.png", "mine.png"):
        (study / "analysis" / earlier).touch()
    done = gmm("analyze", study)
    assert done.returncode == 0, done.stderr
    out = study / "analysis"
    (entry,) = json.loads((out / "results.json").read_text())
    assert entry["sigma2"] == 0.2
    for name, truth in (ISING | {"v_c": V_C}).items():
        x = entry[name]
        assert abs(x["value"] - truth) < 3 * x["error"] < 0.15
        assert x["error"] == pytest.approx(np.hypot(x["statistical"], x["systematic"]))
        assert jackknife.error(np.load(out / "resamples.npz")[name]) == pytest.approx(
            x["statistical"]
        )
        for text in (done.stdout, *((out / f).read_text() for f in ("report.html", "results.tex"))):
            assert with_error(x["value"], x["error"]) in text

    page = (out / "report.html").read_text()
    assert "a &lt;b&gt; &amp; c" in page
    assert not re.search(r'(src|href)="(?!data:|#)', page)
    drawn = {path.stem for path in out.glob("*.pdf")}
    assert drawn >= {
        "binder",
        "susceptibility",
        "slope_scaling",
        "collapse",
        "residuals",
        "drift",
        "profiles",
        "crossings",
        "energy",
        "specific_heat_scaling",
        "distribution",
    }
    assert {path.stem for path in out.glob("*.png")} == drawn | {"mine"}
    assert page.count("<img") == len(drawn)
    assert len(list(csv.DictReader((out / "points.csv").read_text().splitlines()))) == 5


def test_the_specific_heat_grows_as_ln_l_and_the_distributions_collapse(tmp_path):
    result = result_of(tmp_path, sigma2=1e-4, L=[8, 12, 16, 24, 32], v=0.664, steps=30_000)
    assert_covers(result.estimates["specific_heat_log"], 8 * 0.4406868**2 / np.pi, 0.08)
    for _, v, edges, density, _ in result.distributions:
        x, share = (edges[1:] + edges[:-1]) / 2, density * np.diff(edges)
        assert v == result.estimates["v_c"].value
        assert [share @ x**n for n in (0, 2, 4)] == pytest.approx([1, 1, 1.168], abs=0.025)
        rising = density[(x > 0.5) & (x < 1)]  # which the steps of Σz must not make ragged
        assert (np.diff(rising) > 0).all()


def test_analysis_imports_neither_mpi_nor_numba(study):
    code = "import sys, gmm_mpi; gmm_mpi.analyze(sys.argv[1], write=False); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code, study], text=True).split()
    assert not {"numba", "mpi4py.MPI"} & set(loaded)


def test_directories_pool_but_a_chain_counts_once(study, tmp_path):
    once, twice = (gmm_mpi.analyze(d, write=False).to_json() for d in (study, [study, study]))
    assert once == twice
    other = run(tmp_path, L=12, v=0.84, seed=2, measure=["profile"])
    assert [row["samples"] for row in summarize([study, other])][:2] == [110_000, 100_000]


@pytest.fixture
def script(tmp_path, monkeypatch, capsys):
    """Runs one of analysis/ in a folder of its own, and returns what it prints."""

    def script(name, *directories):
        monkeypatch.chdir(tmp_path)
        monkeypatch.setattr(sys, "argv", [name, *map(str, directories)])
        runpy.run_path(str(SCRIPTS / name))
        return capsys.readouterr().out

    return script


def printed(name, text):
    """The value and error of a line such as "γ/ν 1.753(12)"."""
    value, digits = re.search(rf"  {name} [ =]*([\d.]+)\((\d+)\)", text).groups()
    return float(value), int(digits) * 10.0 ** -len(value.partition(".")[2])


@pytest.mark.parametrize(
    ("name", "quantity"), [("own_ansatz.py", "γ/ν"), ("own_quantities.py", "γ")]
)
def test_the_scripts_of_ones_own_find_the_ising_value(script, study, name, quantity):
    value, error = printed(quantity, script(name, study))
    assert abs(value - 1.75) < 3 * error < 0.3


def test_the_comparison_tells_another_update_from_another_model(script, tmp_path, monkeypatch):
    keys = {"L": 8, "v": [0.7, 0.8, 0.9]}
    first = run(tmp_path / "first", **keys)
    other = run(tmp_path / "other", **keys, update=["heatbath", "reflect"])
    rule = disorder.diagonal  # which an open or massive model alone reads
    biased = keys | {"quadratic": {"kind": "constant", "strength": 1e-9}}
    sound = run(tmp_path / "sound", **biased)
    monkeypatch.setattr(disorder, "diagonal", lambda spec, box: rule(spec, box) + 0.05)
    wrong = run(tmp_path / "wrong", **biased, seed=2)

    def p_values(*directories):
        return [float(p) for p in re.findall(r"p = (\S+)", script("compare.py", *directories))]

    assert len(agreeing := p_values(first, other)) == 5 and min(agreeing) > 0
    assert min(p_values(sound, wrong)) == 0


def test_two_sizes_give_wide_but_honest_errors(study):
    result = gmm_mpi.analyze(study, settings={"min_L": 32}, write=False).models[0]
    assert_covers(result.estimates["v_c"], V_C, 0.01)
    assert_covers(result.estimates["gamma_over_nu"], 1.75, 0.2)
    assert any("Two sizes" in note for note in result.notes)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"L": 16, "v": 0.82}, "add L = 32"),
        ({"L": [8, 16, 32], "v": [0.79, 0.81]}, "Run larger v"),
        ({"L": [8, 16, 32], "v": 0.3}, "Run larger v"),
        ({"L": [8, 16, 32], "v": [0.88, 0.9]}, "Run smaller v"),
        ({"L": [8, 16, 32], "v": 2.5, "start": "cold"}, "Run smaller v"),
        ({"L": [16, 32], "v": [0.8, 0.87]}, "lies between v = 0.81"),
        ({"scan": [{"L": 16, "v": 0.78}, {"L": 32, "v": 0.9}]}, "no v in common"),
        ({"L": [8, 16, 32], "v": 0.84, "steps": 40}, "raise `steps`"),
        ({"dim": 1, "L": [8, 16, 32], "v": [1.0, 1.2]}, "one dimension"),
        ({"L": [8, 16], "v": 0.85, "linear": [{"kind": "box", "strength": 0.02}]}, "random field"),
        ({"L": [8, 16], "v": 0.84, "linear": [{"kind": "constant", "strength": 0.01}]}, "uniform"),
        (
            {"L": [8, 16], "v": 0.84, "quadratic": [{"kind": "box", "strength": 1}]},
            "`realizations`",
        ),
    ],
)
def test_what_cannot_be_said_has_a_reason(keys, words, tmp_path):
    run(tmp_path, **keys)
    for method in ("default", "paper"):
        analysis = gmm_mpi.analyze(tmp_path, method, write=False)
        (entry,) = json.loads(json.dumps(analysis.to_json(), allow_nan=False))
        assert entry["v_c"]["value"] is None
        assert all(entry[name]["value"] is None and entry[name]["reason"] for name in ISING)
        assert method == "paper" or words in entry["v_c"]["reason"]
        assert words == "raise `steps`" or entry["points"][0]["m2"] > 0


def test_the_papers_method_needs_a_grid_and_a_crossing(study, tmp_path):
    assert "need over 4 couplings" in gmm_mpi.analyze(study, "paper", write=False).table()
    result = result_of(tmp_path, "paper", L=[8, 16], v={"start": 0.7, "stop": 0.8, "count": 6})
    assert "Run larger v" in result.estimates["v_c"].reason


def test_one_size_still_gets_its_peak_and_a_report(tmp_path, gmm):
    done = gmm("analyze", run(tmp_path / "run", L=16, v=0.82), "-o", tmp_path / "out")
    assert done.returncode == 0
    assert float(re.search(r"peaks at v = ([\d.]+)", done.stdout)[1]) == pytest.approx(
        0.82, abs=0.004
    )
    assert "one size cannot show scaling" in (tmp_path / "out/report.html").read_text()


def test_block_sums_give_the_phase_diagram(tmp_path, script):
    scans = [{"sigma2": 1e-4, "v": 0.662}, {"sigma2": 0.2, "v": 0.843}]
    run(tmp_path, L=[12, 16, 24, 32, 48], block=100, steps=10_000, scan=scans)
    ising, soft = gmm_mpi.analyze(tmp_path, write=False).models
    assert_covers(ising.estimates["v_c"], 0.66395, 2e-3)
    assert_covers(soft.estimates["v_c"], V_C, 2e-3)
    script("restyle.py", tmp_path)
    drawn = {f"model{n}_{name}" for n in (1, 2) for name in ("binder", "collapse")}
    assert {path.stem for path in tmp_path.glob("*.pdf")} == drawn | {"phase_diagram"}


def test_three_dimensions(tmp_path):
    result = result_of(tmp_path, dim=3, sigma2=1e-4, L=[4, 6, 8, 12], v=0.471, steps=15_000)
    assert_covers(result.estimates["v_c"], 0.4709, 2e-3)
    assert_covers(result.estimates["one_over_nu"], 1.587, 0.15)


def test_a_free_surface_has_the_exponent_one_half(tmp_path):
    keys = {"boundary": ["periodic", "open"], "measure": ["surface"], "steps": 30_000}
    result = result_of(tmp_path, L=[8, 16, 32, 48], v=0.843, **keys)
    assert_covers(result.estimates["surface1_exponent"], 0.5, 0.07)


def test_a_pinning_line_has_a_profile_and_a_connected_exponent(tmp_path):
    """In 2D it is a fixed boundary, whose own exponent is 2."""
    line = {"kind": "defect", "at": {"x": 0}, "strength": -1.0}
    keys = {"measure": ["defect", "radial"], "steps": 20_000, "block": 100}
    result = result_of(tmp_path, L=[8, 12, 16, 24, 32], v=0.838, linear=line, **keys)
    assert_covers(result.estimates["defect0_profile_exponent"], 1 / 8, 0.06)
    assert_covers(result.estimates["defect0_exponent"], 2, 0.4)
    for draw in (figures.radial_profiles, figures.correlators):
        assert draw(result).axes[0].get_yscale() == "log"


def test_each_step_has_its_dynamic_exponent(tmp_path):
    scans = [{"update": "heatbath", "steps": 300_000, "block": 100}, {"steps": 20_000}]
    result = result_of(tmp_path, L=[6, 8, 12, 16], v=V_C, scan=scans)
    assert_covers(result.estimates["z_heatbath"], 2.17, 0.6)
    assert result.estimates["z_heatbath+cluster"].value < 1
    assert len(figures.autocorrelation(result).axes[0].get_legend().texts) == 2


def test_the_renormalised_coupling_tends_to_its_ising_value(tmp_path):
    scans = [{"L": n, "v": v} for n, v in {12: 0.52, 16: 0.55, 24: 0.585, 32: 0.603}.items()]
    result = result_of(tmp_path, sigma2=1e-4, steps=40_000, scan=scans)
    assert_covers(result.estimates["g_r_star"], 14.697, 1.5)
    assert figures.renormalized_coupling(result)


def test_the_papers_method_by_hand(tmp_path, script):
    windows = dict.fromkeys(
        ("crossing_window", "slope_window", "magnetization_window"), [0.83, 0.86]
    )
    settings = windows | {"crossing_degree": 2, "min_L": 12}
    v = {"start": 0.79, "stop": 0.86, "count": 15}
    run(
        tmp_path, L=[12, 16, 24], v=v, chains=6, steps=1500, analysis=settings | {"slope_degree": 3}
    )
    analysis = gmm_mpi.analyze(tmp_path, "paper")
    found = analysis.models[0].estimates
    assert (tmp_path / "analysis/peak_shift.pdf").exists()
    for name, truth in {
        "gamma_over_nu": 1.75,
        "one_over_nu": 1,
        "one_over_nu_from_peak": 1,
    }.items():
        assert found[name].value == pytest.approx(truth, abs=0.1 + 3 * found[name].error)
    assert found["hyperscaling"].value == pytest.approx(
        2 * found["beta_over_nu"].value + found["gamma_over_nu"].value
    )

    text = script("paper_fits.py", tmp_path)  # whose fits have no weights
    for symbol, name in {"v_c": "v_c", "γ/ν": "gamma_over_nu", "β/ν": "beta_over_nu"}.items():
        value, error = printed(symbol, text)
        assert abs(value - found[name].value) < 2 * error < 4 * found[name].error

    rows = [row for row in summarize(tmp_path) if row["v"] > 0.8299]
    psi = {
        (c.spec.point.shape[0], c.spec.point.v, c.spec.index): c.series("phi")["phi"]
        for c in gmm_mpi.load(tmp_path).chains
    }

    def crossing(left_out):
        curves = []
        for size in (12, 16, 24):
            own = [row for row in rows if row["shape"][0] == size]
            binder = []
            for row in own:
                m = np.array([psi[size, row["v"], i] for i in range(6) if i != left_out])
                binder.append(1 - np.mean(m**4) / (3 * np.mean(m**2) ** 2))
            weights = [1 / row["binder_err"] for row in own]
            curves.append(np.polynomial.Polynomial.fit([r["v"] for r in own], binder, 2, w=weights))
        grid = np.linspace(0.83, 0.86, 30_001)
        return grid[np.argmin(np.var([curve(grid) for curve in curves], axis=0))]

    assert found["v_c"].value == pytest.approx(crossing(None), abs=2e-6)
    by_hand = np.sqrt(5) * np.std([crossing(i) for i in range(6)])
    assert found["v_c"].statistical == pytest.approx(by_hand, rel=0.05)


def test_export_has_the_agreed_keys_and_exact_values(tmp_path, gmm):
    observables = {"signs": lambda chain: chain.read()[1].sum(), "chi": lambda chain: np.ones(2)}
    run(tmp_path, observables, shape=[[4, 2], [2, 4]], v=0.7, measure=["action"], measure_every=2)
    rows = json.loads(gmm("export", tmp_path, "--format", "json").stdout)
    for row in rows:
        truth = exact.moments(row["shape"], 0.2, 0.7)
        ratio = 64 * truth["m2"] / truth["phi_mode2_0"]
        truth["xi"] = np.sqrt(ratio - 1) / (2 * np.sin(np.pi / row["shape"][0]))
        truth["action_density"] = truth["action"]
        for name in ("m", "abs_m", "m2", "m4", "phi2", "chi", "binder", "xi", "action_density"):
            assert abs(row[name] - truth[name]) < 4 * row[f"{name}_err"] < 0.2
        assert (row["samples"], row["sigma2"], row["v"], row["user_chi"]) == (
            5000,
            0.2,
            0.7,
            [1, 1],
        )
        assert 0.9 < row["tau_int"] < 3
    table = list(csv.DictReader(io.StringIO(gmm("export", tmp_path, "--format", "csv").stdout)))
    assert [(line["shape"], float(line["m2"])) for line in table] == [
        ("2x4", rows[0]["m2"]),
        ("4x2", rows[1]["m2"]),
    ]
    assert float(table[0]["signs_err"]) > 0
    assert as_csv([{"=a": "@b", "c": -1.0}]) == "'=a,c\n'@b,-1.0\n"


def test_export_per_realization_and_without_a_periodic_axis(tmp_path):
    run(
        tmp_path,
        L=4,
        v=0.7,
        boundary="open",
        realizations=5,
        linear=[{"kind": "bimodal", "strength": 0.1}],
    )
    (whole,), each = summarize(tmp_path), summarize(tmp_path, per_realization=True)
    assert [row["realization"] for row in each] == list(range(5))
    assert whole["m"] == pytest.approx(np.mean([row["m"] for row in each]))
    assert whole["m_err"] == pytest.approx(np.std([row["m"] for row in each], ddof=1) / 5**0.5)
    assert whole["xi"] is whole["xi_err"] is None


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--set", "min_size=3"], "min_L"),
        (["--set", "omega"], "KEY=VALUE"),
        (["/nonexistent"], "not an output"),
    ],
)
def test_bad_input_is_named_and_touches_nothing(arguments, words, study, gmm, tmp_path):
    done = gmm("analyze", study, *arguments, "-o", tmp_path / "out")
    assert (done.returncode, words in done.stderr, "Traceback" in done.stderr) == (2, True, False)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("value", "error", "text"),
    [
        (0.12591, 0.002, "0.1259(20)"),
        (1.752604, 0.00073, "1.75260(73)"),
        (0.5, 0.000996, "0.5000(10)"),
        (-12.34, 1.26, "-12.3(1.3)"),
        (1234.6, 56, "1235(56)"),
    ],
)
def test_notation(value, error, text):
    assert with_error(value, error) == text


def test_the_papers_fits_refuse_each_model_for_its_own_reason(tmp_path, script):
    terms = [[], [{"kind": "constant", "strength": 0.01}]]
    scans = [{"linear": linear} for linear in terms]
    scans.append({"quadratic": {"kind": "box", "strength": 0.1}})
    v, settings = {"start": 0.7, "stop": 0.8, "count": 6}, {"crossing_window": [0.7, 0.8]}
    run(tmp_path, L=[8, 16], v=v, steps=2000, scan=scans, analysis=settings)
    text = script("paper_fits.py", tmp_path)
    assert text.count("No fit") == 3 and "γ/ν" not in text
    assert all(words in text for words in ("do not cross", "uniform field", "without disorder"))
