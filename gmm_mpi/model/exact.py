"""Exact moments of a small lattice, by summing over every z.

Given z the field is Gaussian with covariance G = (K + 1/σ² + r)⁻¹ and source b = vz/σ² + h,
so z has the weight exp(b·Gb / 2) and each moment has a closed form.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import erf

from gmm_mpi.errors import BadInput
from gmm_mpi.model.action import SEAM

MAX_SITES = 26
BATCH = 2**15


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


def moments(
    shape: Sequence[int],
    sigma2: float,
    v: float,
    h: ArrayLike = 0.0,
    r: ArrayLike = 0.0,
    boundary: Sequence[str] | None = None,
) -> dict[str, float]:
    """Thermal means on a lattice of up to 26 sites; h and r are numbers or arrays of its shape.

    With M = Σφ/N: m, abs_m, m2, m4, chi and binder. With Σz/N: mz, mz2 and mz4.
    Per site: phi2, z_phi, z_links, action (also named energy), and specific_heat = Var(S)/N.
    For each axis a: phi_mode2_a and z_mode2_a, the mean of |Σφ exp(ikx)|² in the lowest mode.
    """
    n = math.prod(shape)
    if n > MAX_SITES:
        raise BadInput(f"exact sums reach {MAX_SITES} sites, and this lattice has {n}")
    boundary = boundary or ["periodic"] * len(shape)
    field = np.broadcast_to(np.asarray(h, float), shape).ravel()
    mass = np.broadcast_to(np.asarray(r, float), shape).ravel() + 1 / sigma2
    kinetic, hopping = link_matrices(shape, boundary)
    if np.linalg.eigvalsh(kinetic + np.diag(mass))[0] <= 0:
        raise BadInput("K + 1/σ² + r is not positive definite, so the action is unbounded")
    green = np.linalg.inv(kinetic + np.diag(mass))
    variance = green.sum()
    waves = [lowest_wave(shape, axis, kind) for axis, kind in enumerate(boundary)]

    totals: dict[str, float] = {}
    shift = -np.inf
    for first in range(0, 2**n, BATCH):
        codes = np.arange(first, min(first + BATCH, 2**n))
        z = 1.0 - 2.0 * (codes[:, None] >> np.arange(n) & 1)
        source = v * z / sigma2 + field
        mean = source @ green
        log_weight = 0.5 * (source * mean).sum(1)
        psi, mz = mean.sum(1), z.mean(1)
        t = psi / np.sqrt(2 * variance)
        values = {
            "norm": np.ones(len(z)),
            "m": psi / n,
            "abs_m": (psi * erf(t) + np.sqrt(2 * variance / np.pi) * np.exp(-(t**2))) / n,
            "m2": (psi**2 + variance) / n**2,
            "m4": (psi**4 + 6 * psi**2 * variance + 3 * variance**2) / n**4,
            "mz": mz,
            "mz2": mz**2,
            "mz4": mz**4,
            "phi2": ((mean**2).sum(1) + np.trace(green)) / n,
            "z_phi": (z * mean).sum(1) / n,
            "z_links": (z @ hopping * z).sum(1) / n,
            "action": 0.5 + v**2 / (2 * sigma2) - log_weight / n,
        }
        values["action2"] = values["action"] ** 2
        for axis, wave in enumerate(waves):
            values[f"phi_mode2_{axis}"] = abs(mean @ wave) ** 2 + (wave.conj() @ green @ wave).real
            values[f"z_mode2_{axis}"] = abs(z @ wave) ** 2
        # Weights are relative to the largest so far, so that none overflows.
        old_shift, shift = shift, max(shift, log_weight.max())
        weight, rescale = np.exp(log_weight - shift), np.exp(old_shift - shift)
        for name, value in values.items():
            totals[name] = totals.get(name, 0.0) * rescale + weight @ value

    norm = totals.pop("norm")
    means = {name: float(total / norm) for name, total in totals.items()}
    means["chi"] = n * (means["m2"] - means["abs_m"] ** 2)
    means["energy"] = means["action"]  # given z, S is its minimum plus ½χ² of N degrees
    means["specific_heat"] = 0.5 + n * (means.pop("action2") - means["action"] ** 2)
    means["binder"] = 1 - means["m4"] / (3 * means["m2"] ** 2)
    return means
