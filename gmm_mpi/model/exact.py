"""Exact moments of a small lattice, by summing over the wells of all its sites.

Given those, each component is Gaussian with covariance G = (K + 1/σ_k² + r)⁻¹ and source
b = vc/σ_k² + h. So their weight is known, and each moment has a closed form.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf, hyp1f1, poch, roots_gegenbauer

from gmm_mpi.errors import BadInput
from gmm_mpi.model.action import SEAM
from gmm_mpi.model.wells import TWO_WELLS, Potential

MAX_SITES = 26  # for two wells; others may take as many terms
BATCH = 2**15
SPHERE_ERROR = 1e-6


def link_matrices(shape: Sequence[int], boundary: Sequence[str]) -> tuple[np.ndarray, np.ndarray]:
    """K, and the matrix T with z·Tz = Σ ±z_x z_y over links."""
    sites = np.arange(math.prod(shape)).reshape(shape)
    hopping, degree = np.zeros((sites.size, sites.size)), np.zeros(sites.size)
    for axis, kind in enumerate(boundary):
        at_seam = np.indices(shape)[axis].ravel() == shape[axis] - 1
        sign = np.where(at_seam, SEAM[kind], 1.0)
        ahead = np.roll(sites, -1, axis).ravel()
        hopping[sites.ravel(), ahead] += sign
        degree += abs(sign)
        degree[ahead] += abs(sign)
    return np.diag(degree) - hopping - hopping.T, hopping


def lowest_wave(shape: Sequence[int], axis: int, kind: str) -> np.ndarray:
    """exp(ik(x + ½)) on every site, with k = 2π/L on a periodic axis and π/L on any other."""
    k = (2 if kind == "periodic" else 1) * np.pi / shape[axis]
    return np.exp(1j * k * (np.indices(shape)[axis].ravel() + 0.5))


def sphere_nodes(components: int, kappa: float, least: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """Points and weights of a Gauss rule that averages exp(κ cos θ) to SPHERE_ERROR."""
    degree = 2 * max(3, int(least / 2))  # that of the first harmonic which the rule gets wrong
    while degree * math.log(kappa / 2 + 1e-9) - math.lgamma(degree + 1) > math.log(SPHERE_ERROR):
        degree += 2
    angles = 2 * np.pi * np.arange(degree) / degree
    points, weights = np.transpose([np.cos(angles), np.sin(angles)]), np.ones(degree)
    for n in range(2, components):
        cos, own = roots_gegenbauer(degree // 2, (n - 1) / 2)
        rings = np.multiply.outer(np.sqrt(1 - cos**2), points).reshape(-1, n)
        points = np.column_stack([np.repeat(cos, len(points)), rings])
        weights = np.outer(own, weights).ravel()
    return points, weights


def _mean_length(square: np.ndarray, variance: np.ndarray, n: int) -> np.ndarray:
    """Of a Gaussian vector whose mean has this square, with that variance in each component."""
    x = square / (2 * variance)
    if n == 1:  # which is far quicker
        return np.sqrt(square) * erf(np.sqrt(x)) + np.sqrt(2 * variance / np.pi) * np.exp(-x)
    return np.sqrt(2 * variance) * poch(n / 2, 0.5) * hyp1f1(-0.5, n / 2, -x)


def _times(fields: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Fields by component, term and site, times one matrix or one for each term."""
    return fields @ matrix if matrix.ndim == 2 else np.einsum("abx,bxy->aby", fields, matrix)


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("abx,abx->b", a, b)


def moments(
    shape: Sequence[int],
    sigma2: float,
    v: float,
    h: ArrayLike = 0.0,
    r: ArrayLike = 0.0,
    boundary: Sequence[str] | None = None,
    potential: Potential = TWO_WELLS,
) -> dict[str, float]:
    """Thermal means on a lattice of up to 26 sites, or fewer with more wells. h and r are numbers
    or arrays of its shape. h acts on component 0, unless it has a last axis for the components.
    A sphere is integrated to about 10⁻⁶, or for abs_m and chi at small σ to 10⁻⁴.

    With M = Σφ/N: m (of component 0), abs_m, m2, m4, chi and binder. With Σz/N: mz, mz2 and mz4.
    Per site: phi2, z_phi, z_links, action (also named energy), and specific_heat = Var(S)/N.
    For each axis a: phi_mode2_a and z_mode2_a, the mean of |Σφ exp(ikx)|² in the lowest mode.
    """
    sites, n, boundary = (
        math.prod(shape),
        potential.components,
        boundary or ["periodic"] * len(shape),
    )
    if sites > MAX_SITES:
        raise BadInput(f"exact sums reach {MAX_SITES} sites, and this lattice has {sites}")
    h = np.asarray(h, float)
    h = h if h.ndim > len(shape) else np.multiply.outer(h, np.eye(n)[0])
    field = np.broadcast_to(h, (*shape, n)).reshape(sites, 1, n).T
    kinetic, hopping = link_matrices(shape, boundary)
    kinetic += np.diag(np.broadcast_to(np.asarray(r, float), shape).ravel())
    centres, weights, widths = potential.centres, potential.weights, potential.widths
    softest = kinetic + np.eye(sites) / (sigma2 * widths.max() ** 2)
    if np.linalg.eigvalsh(softest)[0] <= 0:
        raise BadInput("K + 1/σ² + r is not positive definite, so the action is unbounded")
    green = np.linalg.inv(softest)
    if potential.kind == "sphere":
        pulls = v**2 / sigma2**2 * abs(green - np.diag(np.diag(green))).sum(axis=1)
        pulls += v / sigma2 * np.linalg.norm(field @ green, axis=0)[0]
        # |M| has a kink at 0, which narrow wells do not smooth.
        affordable = (2 ** (20 / sites) * 2 ** (n - 2)) ** (1 / (n - 1))
        least = min(3 * v / math.sqrt(sigma2 * sites), affordable)
        centres, weights = sphere_nodes(n, min(pulls.max(), 100), least)
        widths = np.ones(len(weights))
    if (terms := len(weights) ** sites) > 2**MAX_SITES:
        raise BadInput(f"exact sums reach 2^{MAX_SITES} terms, and these need {terms:.1e}")
    waves = [lowest_wave(shape, axis, kind) for axis, kind in enumerate(boundary)]

    totals: dict[str, float] = {}
    shift, log_volume = -np.inf, 0.0
    for first in range(0, terms, BATCH):
        codes = np.arange(first, min(first + BATCH, terms))
        wells = np.transpose(np.unravel_index(codes, (len(weights),) * sites))
        z, sharp = centres.T[:, wells], widths[wells] ** -2
        if np.ptp(widths):
            green = np.linalg.inv(kinetic + sharp[:, None] / sigma2 * np.eye(sites))
            log_volume = n / 2 * np.linalg.slogdet(green)[1]
        # Away from the wells, with φ = vc + u, so that nothing cancels at small σ.
        force = field - v * z @ kinetic
        mean = v * z + (u := _times(force, green))
        lowest = -0.5 * (_dot(force + field, v * z) + _dot(force, u))  # of the action
        log_weight = np.log(weights / widths**n)[wells].sum(axis=1) + log_volume - lowest
        m, mz, spread = mean.mean(axis=2), z.mean(axis=2), green.mean(axis=(-2, -1))
        square, mz2 = np.square(m).sum(axis=0), np.square(mz).sum(axis=0)
        values = {
            "norm": np.ones(len(codes)),
            "m": m[0],
            "abs_m": _mean_length(square, spread, n),
            "m2": square + n * spread,
            "m4": square**2 + (n + 2) * spread * (2 * square + n * spread),
            "mz": mz[0],
            "mz2": mz2,
            "mz4": mz2**2,
            "phi2": (_dot(mean, mean) + n * np.trace(green, axis1=-2, axis2=-1)) / sites,
            "z_phi": _dot(z * sharp, mean) / sites,
            "z_links": _dot(z @ hopping, z) / sites,
            "action": n / 2 + lowest / sites,
        }
        values["action2"] = values["action"] ** 2
        for axis, wave in enumerate(waves):
            noise = n * (wave.conj() @ green @ wave).real
            values[f"phi_mode2_{axis}"] = np.square(abs(mean @ wave)).sum(axis=0) + noise
            values[f"z_mode2_{axis}"] = np.square(abs(z @ wave)).sum(axis=0)
        # Weights are relative to the largest so far, so that none overflows.
        old_shift, shift = shift, max(shift, log_weight.max())
        weight, rescale = np.exp(log_weight - shift), np.exp(old_shift - shift)
        for name, value in values.items():
            totals[name] = totals.get(name, 0.0) * rescale + weight @ value

    norm = totals.pop("norm")
    means = {name: float(total / norm) for name, total in totals.items()}
    means["chi"] = sites * (means["m2"] - means["abs_m"] ** 2)
    means["energy"] = means["action"]  # given z, S is its minimum plus ½χ² of nN degrees
    means["specific_heat"] = n / 2 + sites * (means.pop("action2") - means["action"] ** 2)
    means["binder"] = 1 - n * means["m4"] / ((n + 2) * means["m2"] ** 2)
    return means
