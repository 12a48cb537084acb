"""The potential that is left after summing over z. φ may be a number or an array."""

import numpy as np
from numpy.typing import ArrayLike


def potential(phi: ArrayLike, sigma2: float, v: float) -> np.ndarray:
    """V = φ²/(2σ²) − ln cosh(vφ/σ²)."""
    x = v * np.asarray(phi) / sigma2
    return np.square(phi) / (2 * sigma2) - (np.logaddexp(x, -x) - np.log(2))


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
