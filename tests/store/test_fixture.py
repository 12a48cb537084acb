"""Directories written by earlier releases. Never regenerate them: a new format adds another."""

import json
import shutil
from pathlib import Path

import pytest

from gmm_mpi import Study, analyze, load, run
from gmm_mpi.fss import figures
from tests.comparison import SINCE_0_3, require_same

FIXTURES = Path(__file__).parent.parent / "fixtures"


@pytest.fixture
def old(tmp_path):
    return shutil.copytree(FIXTURES / "format1", tmp_path / "old")


def test_it_opens(old):
    store = load(old)
    assert not store.complete
    assert [(c.id[:8], c.thermalization, c.steps, c.rows, c.checksum) for c in store.chains] == [
        ("a7230170", 160, 600, 60, "09a5b869df094b9d"),
        ("caabe2b3", 160, 600, 2, "50194111ab77d5c7"),
        ("a6ef4fdf", 160, 600, 60, "c4866b1004b7821c"),
        ("8ad01b2f", 160, 600, 2, "c399d26a11056a37"),
        ("108dbacc", 100, 0, 0, "dd946417aa7bc1c9"),
    ]
    assert store.chains[0].series(["z"])["z"].sum() == -50


def test_it_resumes_to_what_a_fresh_run_gives(old, tmp_path):
    study = Study.from_file(FIXTURES / "format1.toml", ["steps=1000"])
    for directory in (old, tmp_path / "fresh"):
        run(study, directory)
    require_same(old, tmp_path / "fresh", newer=SINCE_0_3)


def test_it_is_analysed(old, gmm):
    assert gmm("analyze", old).returncode == 0
    (model,) = json.loads((old / "analysis/results.json").read_text())
    assert model["sigma2"] == 0.2
    rows = json.loads(gmm("export", old, "--format", "json").stdout)
    assert [(row["shape"], row["samples"]) for row in rows] == [([4, 4], 120), ([8, 8], 100)]


def test_a_run_goes_on_with_more_columns_and_keeps_its_figures(tmp_path):
    old = shutil.copytree(FIXTURES / "format1-defect", tmp_path / "old")
    study = Study.from_file(FIXTURES / "format1-defect.toml", ["steps=3000"])
    for directory in (old, tmp_path / "fresh"):
        run(study, directory, observables={"signs": lambda chain: chain.read()[1].sum()})
    earlier, fresh = (
        {n for c in load(x).chains for n in c.columns} for x in (old, tmp_path / "fresh")
    )
    assert "linear_phi" in fresh - earlier
    require_same(old, tmp_path / "fresh", newer=fresh - earlier)
    result = analyze(old, write=False).models[0]
    assert figures.correlators(result).axes[0].get_ylabel() == "$C(r)$, not connected"
    assert len(figures.observables(result).axes[0].lines[0].get_xdata()) == 2


def test_other_potentials_open_resume_and_are_analysed(tmp_path):
    old = shutil.copytree(FIXTURES / "format3", tmp_path / "old")
    assert [(c.rows, c.field()[0].shape) for c in load(old).chains] == [
        (2, (4, 4, 2)),
        (25, (4, 4, 2)),
    ]
    study = Study.from_file(FIXTURES / "format3.toml", ["steps=1000"])
    for directory in (old, tmp_path / "fresh"):
        run(study, directory)
    require_same(old, tmp_path / "fresh")
    kinds = {entry["potential"]["kind"] for entry in analyze(old, write=False).to_json()}
    assert kinds == {"mixture", "sphere"}
