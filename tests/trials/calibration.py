"""Whole studies, real and planted, whose scatter is compared with their errors."""

import tempfile
from collections import defaultdict

import numpy as np

import gmm_mpi
from gmm_mpi.fss import jackknife
from gmm_mpi.fss.scaling.joint import joint_fits
from gmm_mpi.fss.scaling.models import analyze_points
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.fss.statistics.diagnostics import Diagnostics
from gmm_mpi.model.action import Model
from gmm_mpi.spec import Point
from gmm_mpi.store import blocksums
from gmm_mpi.study.settings import Settings

NAMES = ("v_c", "gamma_over_nu", "beta_over_nu", "one_over_nu", "binder_star")
MODEL = Model(0.2, ("periodic", "periodic"))
TRUTH = dict(zip(NAMES, (0.9, 1.6, 0.21, 1.15, 0.55), strict=True))
PLANTED_Z = 1.4


def collect(results):
    """For each name, rows of (value, statistical error, total error)."""
    rows = defaultdict(list)
    for result in results:
        for name in NAMES:
            if not (x := result.estimates[name]).reason:
                rows[name].append((x.value, x.statistical, x.error))
    return {name: np.array(found) for name, found in rows.items()}


def disordered_study(seed):
    disorder = {"realizations": 40, "quadratic": [{"kind": "box", "strength": 1.0}]}
    return real_study(seed, L=[6, 8, 12, 16], v=0.835, thermalize=60, steps=600, **disorder)


def real_study(seed, **changes):
    keys = {"L": [8, 12, 16, 24], "v": 0.841, "thermalize": 200, "steps": 20_000} | changes
    study = gmm_mpi.Study(dim=2, sigma2=0.2, chains=1, seed=seed, **keys)
    with tempfile.TemporaryDirectory() as folder:
        gmm_mpi.run(study, folder, quiet=True)
        return gmm_mpi.analyze(folder, write=False).models[0]


def planted_point(length, corrections, noise, rng, offset, model=MODEL):
    """Moments that follow TRUTH. `corrections` are relative, on ξ/L, U, ⟨M²⟩, ⟨|M|⟩ and v − v_c."""
    point = Point(model, (length,) * model.dim, TRUTH["v_c"] + offset / length)
    v = point.v + blocksums.span(point) * blocksums.NODES
    x = 0.4 * (v - TRUTH["v_c"]) * length ** TRUTH["one_over_nu"] * (1 + corrections[4])
    # As in real data, most of the noise is one slow mode that acts like a shift of v.
    slow, own = rng.normal(size=(2, 2, 4, jackknife.RESAMPLES, 1)) * noise
    slow, own = slow[:, 0] * jackknife.RESAMPLES**0.5, own * jackknife.RESAMPLES**0.5 / 5
    gain = np.array([1.0, 0.2, 0.5, 0.3])[:, None, None]
    blocks = gain * (x * (1 + 3 * slow[1] + 3 * own[1]) + slow[0] + own[0])
    means = blocks.mean(axis=1, keepdims=True)
    left_out = means + (means - blocks) / (jackknife.RESAMPLES - 1)
    xi, binder, m2, m = np.exp(np.concatenate([means, left_out], axis=1)) * (
        1 + corrections[:4, None, None]
    )
    xi, binder = 0.8 * length * xi, TRUTH["binder_star"] * binder
    m2, m = (
        m2 * length ** (TRUTH["gamma_over_nu"] - model.dim),
        m * length ** -TRUTH["beta_over_nu"],
    )
    moments = {"mz2": m2, "mz4": 3 * (1 - binder) * m2**2, "abs_mz": m, "mz_squared": 0 * m}
    moments |= {"mz_k2": m2 / (1 + (2 * np.sin(np.pi / length) * xi) ** 2)}
    moments |= {"m2": m2, "abs_m_squared": 0 * m, "binder": binder}
    tau = length**PLANTED_Z * (1 + corrections[4])
    checks = Diagnostics(
        tau=tau, tau_error=0.01 * tau, slowest=1.0, energy_variance=1 / point.sites
    )
    grids = {f"grid_{name}": y for name, y in moments.items()}
    return PointAverages(point, 1, 1, 10**6, checks, grids, jackknife.RESAMPLES)


def planted_study(seed, sizes=(16, 32, 64, 128, 256), offset=0.02, noise=5e-4):
    """Two corrections, of about 2% and 0.5% at L = 16, whose exponents the analysis is not told."""
    rng = np.random.default_rng(seed)
    omegas = rng.uniform(1.0, 2.5) * np.array([1, rng.uniform(1.2, 2)])
    amplitudes = rng.normal(size=(5, 2)) * (0.02, 0.005)
    points = [
        planted_point(n, amplitudes @ (16 / n) ** omegas, noise * (n / 16) ** 0.5, rng, offset)
        for n in sizes
    ]
    return analyze_points(MODEL, points, "default", Settings())


def planted_family(seed, sizes=(8, 12, 16, 24, 32, 48), noise=1e-3, slow=0.4):
    """The joint fit of four 3D models, and its truth. The slow correction is about 1% at L = 16."""
    rng = np.random.default_rng(seed)
    truth = {name: TRUTH[name] for name in NAMES[1:]}
    truth |= {"omega": rng.uniform(0.6, 1.1), "sigma2_star": rng.uniform(0.04, 0.11)}
    factors = rng.normal(size=5) + [0, 3, 0, 0, 0]  # so that U at fixed ξ/L does show it
    squares, fast, members = rng.normal(size=5) * 2, rng.uniform(1.8, 2.3), []
    for sigma2 in (0.02, 0.06, 0.1, 0.15):
        model, own = Model(sigma2, ("periodic",) * 3), rng.normal(size=5) * 0.003
        a = slow * (sigma2 - truth["sigma2_star"]) / (1 + 3 * sigma2) / 3
        fourth, ladder = rng.normal(size=5) * 1e-3, {}
        for n in sizes:
            x = a * (16 / n) ** truth["omega"]
            ladder[n] = (
                factors * x + squares * x * x + own * (16 / n) ** fast + fourth * (8 / n) ** 4
            )
        points = [
            planted_point(n, x, noise * n / 16, rng, 0.1 / n**0.5, model) for n, x in ladder.items()
        ]
        members.append(analyze_points(model, points, "default", Settings()))
    return joint_fits(members, Settings())[0], truth


def pulls_of_families(seeds, **changes):
    """For each name, the misses in total errors, where there is an estimate."""
    pulls = defaultdict(list)
    for joint, truth in (planted_family(seed, **changes) for seed in seeds):
        for name, value in truth.items():
            if not (x := joint.estimates[name]).reason:
                pulls[name].append((x.value - value) / x.error)
    return {name: np.array(found) for name, found in pulls.items()}


def scatter_over_error(rows):
    return rows[:, 0].std(ddof=1) / np.sqrt(np.mean(rows[:, 1] ** 2))


def coverage(rows, truth, errors):
    return np.mean(abs(rows[:, 0] - truth) <= errors * rows[:, 2])
