"""`export --fields`, and the pictures of snapshots."""

import h5py
import numpy as np
import pytest
from scipy.special import logsumexp

import gmm_mpi
from gmm_mpi.fss import figures
from gmm_mpi.fss.fields import export_fields
from gmm_mpi.model import exact, marginal
from tests.fss.studies import run

DISORDER = {
    "linear": {"kind": "gaussian", "strength": 0.3},
    "quadratic": {"kind": "box", "strength": 1},
    "realizations": 2,
}


@pytest.mark.parametrize(
    "keys",
    [
        {"shape": [4, 2], "sigma2": 1e-4},
        {"shape": [4, 2], "boundary": ["antiperiodic", "open"]} | DISORDER,
        {"shape": [2, 2, 2], "dim": 3, "boundary": ["open", "antiperiodic", "periodic"]},
    ],
)
@pytest.mark.parametrize("slab", [4, 64])
def test_the_action_is_the_joint_one_summed_over_z(keys, slab, tmp_path, monkeypatch):
    monkeypatch.setattr(marginal, "SLAB_VALUES", slab)
    run(tmp_path, v=0.8, steps=20, snapshot_every=2, **keys)
    assert "not known to be in equilibrium" in export_fields(tmp_path, tmp_path / "fields.h5")
    chains = sorted(gmm_mpi.load(tmp_path).chains, key=lambda c: c.spec.realization)
    model = chains[0].spec.point.model
    kinetic, _ = exact.link_matrices(keys["shape"], model.boundary)
    signs = 2 * np.indices([2] * 8).reshape(8, -1).T - 1
    with h5py.File(tmp_path / "fields.h5") as file:
        (group,) = file.values()
        assert np.array_equal(group["phi"], [x.phi for c in chains for x in c.snapshots()])
        assert list(group["step"][9:11]) == [20, 2]
        phi, own = group["phi"][:].reshape(-1, 8).astype(float), group["realization"][:]
        h, r = (group[n][:].reshape(-1, 8)[own] if n in group else 0 for n in "hr")
        wells = np.square(phi[:, None] - 0.8 * signs).sum(axis=2) / (2 * model.sigma2)
        rest = np.vecdot(phi, phi @ kinetic / 2 - h + r * phi / 2)
        constant = 8 * (0.32 / model.sigma2 - np.log(2))
        assert group["action"][:] == pytest.approx(rest - logsumexp(-wells, axis=1) - constant)


def test_the_command_writes_a_group_a_point_and_spares_other_files(tmp_path, gmm):
    study = run(tmp_path / "run", L=[4, 6], v=[0.7, 0.8], snapshot_every=1000)
    out = tmp_path / "fields.h5"
    for _ in range(2):
        assert gmm("export", study, "--fields", out).returncode == 0
    with h5py.File(out) as file:
        assert [(g["phi"].shape, g.attrs["v"], g.attrs["reason"]) for g in file.values()] == [
            ((10, n, n), v, "") for n in (4, 6) for v in (0.7, 0.8)
        ]
    for directory, path, words in [
        (study, next(study.glob("data/*.h5")), "no earlier export"),
        (study, tmp_path / "none" / "x.h5", "no directory"),
        (run(tmp_path / "bare", L=4, v=0.7), out, "snapshot_every"),
    ]:
        with pytest.raises(gmm_mpi.BadInput, match=words):
            export_fields(directory, path)
    assert gmm_mpi.load(study).complete


@pytest.mark.parametrize("dim", [1, 3])
def test_pictures_show_the_first_plane(dim, tmp_path):
    run(tmp_path, L=6, dim=dim, v=0.7, steps=8, thermalize=0, start="hot", snapshot_every=2)
    result = gmm_mpi.analyze(tmp_path, write=False).models[0]
    axes = figures.snapshots(result).axes
    last = list(result.points[0].source[0].snapshots())[-1].phi
    assert len(axes) == 4
    assert np.array_equal(
        axes[-1].images[0].get_array().T.squeeze(), last[:, :, 0] if dim > 1 else last
    )
