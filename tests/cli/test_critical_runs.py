"""v = "critical" from study file to v_c, with no hint."""

import json

import numpy as np
import pytest

import gmm_mpi

STUDY = 'v = "critical"\nsteps = 20_000\nmeasure_every = 4\nseed = 1\n'


def run(mpirun, folder, ranks, keys, *options, output="out"):
    (folder / "study.toml").write_text(STUDY + keys)
    command = ["-m", "gmm_mpi", "run", "study.toml", "-o", output, *options]
    result = mpirun(ranks, *command, cwd=folder, timeout=300)
    assert result.returncode == 0, result.stderr
    return gmm_mpi.load(folder / output)


def critical_couplings(store):
    models = gmm_mpi.analyze(store.directory, write=False).models
    return {result.model.sigma2: result.estimates["v_c"] for result in models}


def binder(size, sigma2, v):
    chain = gmm_mpi.Chain(gmm_mpi.Study(L=size, sigma2=sigma2, v=v).chain())
    chain.advance(500)
    m2 = chain.sample(20_000)["phi"] ** 2
    return 1 - np.mean(m2**2) / (3 * np.mean(m2) ** 2)


def test_the_2d_phase_diagram(mpirun, tmp_path):
    found = critical_couplings(
        run(mpirun, tmp_path, 2, "L = [16, 24, 32, 48, 64]\nsigma2 = [1e-4, 0.2, 1]")
    )
    assert all(v_c.error < 3e-3 for v_c in found.values())
    assert found[1e-4].value == pytest.approx(0.66395, abs=3 * found[1e-4].error)
    assert found[0.2].value == pytest.approx(0.8411, abs=3 * found[0.2].error)
    # No published value: U must fall with L just below the estimate, and rise just above.
    below, above = 0.995 * found[1].value, 1.005 * found[1].value
    assert binder(32, 1, below) > binder(96, 1, below)
    assert binder(32, 1, above) < binder(96, 1, above)


def test_the_3d_ising_limit(mpirun, tmp_path):
    (v_c,) = critical_couplings(
        run(mpirun, tmp_path, 2, "dim = 3\nL = [6, 8, 12, 16]\nsigma2 = 1e-6")
    ).values()
    assert v_c.error < 1e-3
    assert v_c.value == pytest.approx(0.470802, abs=3 * v_c.error)


def test_a_grown_search_on_two_ranks_equals_a_fresh_one_on_one_rank(mpirun, tmp_path):
    keys = "sigma2 = 0.2\nrealizations = 2\nquadratic = {kind = 'box', strength = 1}\n"
    short = ("--set", "steps=100", "--set", "thermalize=10")
    run(mpirun, tmp_path, 2, keys + "L = 16", *short)
    grown = run(mpirun, tmp_path, 2, keys + "L = [16, 128]", *short)
    fresh = run(mpirun, tmp_path, 1, keys + "L = [16, 128]", *short, output="fresh")
    assert json.dumps(grown.decisions, sort_keys=True) == json.dumps(
        fresh.decisions, sort_keys=True
    )
    assert {c.id: c.checksum for c in grown.chains} == {c.id: c.checksum for c in fresh.chains}
