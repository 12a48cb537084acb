"""The integrated autocorrelation time τ = ½ + Σρ, by the Γ-method (U. Wolff, 2004)."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

WINDOW_FACTOR = 2.0  # Wolff's S: the assumed ratio of the slowest time to τ


@dataclass(frozen=True)
class Autocorrelation:
    tau: float
    tau_error: float
    error: float  # of the mean
    dof: float  # with which that error is known


def autocorrelation(residuals: Sequence[np.ndarray], means: int = 1) -> Autocorrelation:
    """Of independent chains, from which `means` estimated means have been subtracted."""
    total = sum(map(len, residuals))
    longest = max(map(len, residuals))
    # Each subtracted mean takes 2W + 1 rows' worth out of the sum; that may be half at most.
    widest = max(0, min(longest - 1, (total // max(2 * means, 2) - 1) // 2))
    gamma = _autocovariance(residuals, widest)
    if gamma[0] == 0:
        return Autocorrelation(0.5, 0.0, 0.0, total)
    sums = 2 * np.cumsum(gamma) - gamma[0]
    window = _window(sums / (2 * gamma[0]), total)
    summed = max(sums[window], 0.1 * gamma[0]) / (1 - (2 * window + 1) * means / total)
    tau = float(summed / (2 * (gamma[0] + summed * means / total)))
    tau_error = 2 * tau * np.sqrt(max(window + 0.5 - tau, 0.5) / total)
    return Autocorrelation(tau, tau_error, np.sqrt(summed / total), total / (2 * window + 1))


def _autocovariance(residuals: Sequence[np.ndarray], widest: int) -> np.ndarray:
    by_length = defaultdict(list)
    for series in residuals:
        by_length[len(series)].append(series)
    products, pairs = np.zeros(widest + 1), np.zeros(widest + 1)
    for length, group in by_length.items():
        lags = min(length, widest + 1)
        padded = 1 << (length + lags).bit_length()
        power = np.square(np.abs(np.fft.rfft(group, padded))).sum(axis=0)
        products[:lags] += np.fft.irfft(power, padded)[:lags]
        pairs[:lags] += len(group) * (length - np.arange(lags))
    return products / pairs


def _window(taus: np.ndarray, total: int) -> int:
    """The first W at which summing further would add more noise than it removes bias."""
    windows = np.arange(1, len(taus))
    tau = np.maximum(taus[1:], 0.5 + 1e-9)
    slowest = WINDOW_FACTOR / np.log((2 * tau + 1) / (2 * tau - 1))
    enough = np.exp(-windows / slowest) < slowest / np.sqrt(windows * total)
    return int(windows[enough][0]) if enough.any() else len(taus) - 1
