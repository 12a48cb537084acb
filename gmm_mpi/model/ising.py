"""The long-range Ising model that is left after integrating out φ, on a periodic lattice."""

from collections.abc import Sequence

import numpy as np


def green(shape: Sequence[int], sigma2: float) -> np.ndarray:
    """G(x) = (K + 1/σ²)⁻¹ between the origin and each site x."""
    axes = np.ix_(*(4 * np.sin(np.pi * np.arange(n) / n) ** 2 for n in shape))
    return np.fft.ifftn(1 / (sum(axes) + 1 / sigma2)).real


def couplings(shape: Sequence[int], sigma2: float, v: float) -> np.ndarray:
    """J(x) = v² G(x)/σ⁴ in S = −Σ_pairs J z z, and 0 at the origin."""
    coupling = v**2 * green(shape, sigma2) / sigma2**2
    coupling.flat[0] = 0
    return coupling


def mean_field_bound(dim: int, sigma2: float) -> float:
    """The v at which Σ J = 1 on the infinite lattice: a lower bound on v_c.

    Σ_{x≠0} G = σ² − G(0) = σ² ∫ exp(−u) (1 − P(σ²u)) du, where P(t) = (exp(−2t) I₀(2t))^d is
    the chance that a random walk is at its origin after a time t.
    """
    # SciPy's Bessel function would do, but this runs on the sampling path: average over k instead.
    u = np.exp(np.linspace(-25, 4, 300))
    k2 = 4 * np.sin(np.pi * (np.arange(1024) + 0.5) / 2048) ** 2
    left_along_axis = -np.expm1(-sigma2 * np.outer(u, k2)).mean(1)
    left = sum(left_along_axis * (1 - left_along_axis) ** axis for axis in range(dim))
    return float(np.sqrt(sigma2 / np.trapezoid(u * np.exp(-u) * left, np.log(u))))
