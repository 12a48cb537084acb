"""A shortened built-in study. .ci/installs runs it whole."""

import json

import pytest

from gmm_mpi.cli.parallel import BUILT_IN


def test_the_built_in_study_reports_and_resumes(mpirun, tmp_path):
    command = ["-m", "gmm_mpi", "--set", "steps=2000"]
    first = mpirun(2, *command, cwd=tmp_path, timeout=300)
    assert first.returncode == 0, first.stderr
    assert first.stdout.count("report.html") == 1
    assert all(name in first.stdout for name in ("v_c", "γ/ν", "β/ν", "1/ν"))
    analysis = tmp_path / "gmm_output" / "analysis"
    assert (analysis / "binder.png").exists()
    (model,) = json.loads((analysis / "results.json").read_text())
    assert model["v_c"]["value"] == pytest.approx(0.8411, abs=3 * model["v_c"]["error"])

    files = sorted((tmp_path / "gmm_output").rglob("*.h5"))
    again = mpirun(3, *command[:2], "run", BUILT_IN, *command[2:], cwd=tmp_path)
    assert again.returncode == 0, again.stderr
    assert files and files == sorted((tmp_path / "gmm_output").rglob("*.h5"))
