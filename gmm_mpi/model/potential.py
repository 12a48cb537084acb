"""The potential that is left after summing over the wells. φ may be a number or an array."""

import math
from collections.abc import Iterator
from functools import reduce

import numpy as np
from numpy.typing import ArrayLike

from gmm_mpi.model.wells import TWO_WELLS, Potential

DESCENTS = 2000  # steps towards a minimum


def log_weights(phi: np.ndarray, sigma2: float, v: float, wells: Potential) -> Iterator[np.ndarray]:
    """ln[w σ_k⁻ⁿ exp(−|φ − vc|²/2σ_k²)], well by well. The last axis of φ is its components."""
    for centre, weight, width in zip(wells.centres, wells.weights, wells.widths, strict=True):
        variance = sigma2 * width**2
        height = math.log(weight) - wells.components / 2 * math.log(variance)
        yield height - np.square(phi - v * centre).sum(axis=-1) / (2 * variance)


def potential(phi: ArrayLike, sigma2: float, v: float, wells: Potential = TWO_WELLS) -> np.ndarray:
    """V = φ²/(2σ²) − ln cosh(vφ/σ²) for two wells, and else that of `Potential`, in which a
    sphere has the weight 1. Several components are the last axis of φ."""
    if wells.has_signs:
        x = v * np.asarray(phi) / sigma2
        return np.square(phi) / (2 * sigma2) - (np.logaddexp(x, -x) - np.log(2))
    vector = np.asarray(phi, float) if wells.shape else np.asarray(phi, float)[..., None]
    if wells.has_numbers:
        return -reduce(np.logaddexp, log_weights(vector, sigma2, v, wells))
    from scipy.special import hyp1f1  # slow to import, and needed only here

    n, length = wells.components, np.linalg.norm(vector, axis=-1)
    around = hyp1f1((n - 1) / 2, n - 1, -2 * v * length / sigma2)  # the mean of exp(κ(cos θ − 1))
    return np.square(length - v) / (2 * sigma2) + n / 2 * math.log(sigma2) - np.log(around)


def has_rival_minima(sigma2: float, v: float, wells: Potential) -> bool:
    """Whether V has minima that are not mirror images, each of which could hold a phase."""
    if wells.is_transitive:
        return False
    phi = v * wells.centres
    for _ in range(DESCENTS):  # to the mean of the centres, weighted by their pull
        logs = np.transpose(list(log_weights(phi, sigma2, v, wells)))
        pulls = np.exp(logs - logs.max(axis=1, keepdims=True)) / wells.widths**2
        before, phi = phi, v * pulls @ wells.centres / pulls.sum(axis=1, keepdims=True)
        if abs(phi - before).max() < 1e-6 * math.sqrt(sigma2):
            break
    reach = 0.1 * math.sqrt(sigma2) * wells.widths.min()
    joined = np.linalg.norm(phi[:, None] - phi, axis=2) < reach
    joined |= wells.orbits[:, None] == wells.orbits
    return not np.linalg.matrix_power(joined, len(joined)).all()


# The rest is for two wells.
def slope(phi: ArrayLike, sigma2: float, v: float) -> np.ndarray:
    """V′ = (φ − v tanh(vφ/σ²)) / σ²."""
    phi = np.asarray(phi)
    return (phi - v * np.tanh(v * phi / sigma2)) / sigma2


def curvature(phi: ArrayLike, sigma2: float, v: float) -> np.ndarray:
    """V″ = (1 − (v²/σ²) sech²(vφ/σ²)) / σ²."""
    sech2 = 1 - np.tanh(v * np.asarray(phi) / sigma2) ** 2
    return (1 - v**2 / sigma2 * sech2) / sigma2


def is_bimodal(sigma2: float, v: float) -> bool:
    """V″(0) < 0. This is not the critical point, which lies at a larger v."""
    return v**2 > sigma2


def minima(sigma2: float, v: float) -> tuple[float, ...]:
    """The origin, or the two solutions of φ = v tanh(vφ/σ²) when V is bimodal."""
    from scipy.optimize import brentq  # slow to import, and needed only here

    if not is_bimodal(sigma2, v):
        return (0.0,)
    ratio = v**2 / sigma2
    # In u = φ/v, divided by u to remove the root at the origin.
    u = brentq(lambda u: np.tanh(ratio * u) / u - 1 if u else ratio - 1, 0, 1, xtol=1e-15)
    return (-abs(v) * u, abs(v) * u)
