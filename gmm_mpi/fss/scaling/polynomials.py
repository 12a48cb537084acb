"""Curves through simulated points, where reweighting does not serve."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial import polynomial
from scipy.special import chdtrc

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.scaling.crossings import Curve


def over_blocks(x: np.ndarray) -> np.ndarray:
    """The paper's method appends resamples over chains."""
    return x[: 1 + jackknife.RESAMPLES]


@dataclass(frozen=True)
class Polynomial:
    low: float
    high: float
    coefficients: np.ndarray  # power, resample
    chi2: float
    dof: int

    def __call__(self, v: float | np.ndarray, order: int = 0) -> np.ndarray:
        """At one v, or at one for each resample. A column of v gives one row for each."""
        half = (self.high - self.low) / 2
        series = polynomial.polyder(self.coefficients, order) / half**order
        return np.asarray(polynomial.polyval((v - self.low) / half - 1, series, tensor=False))

    def on(self, grid: np.ndarray) -> np.ndarray:
        """Resamples, with the grid as their last axis."""
        return self(grid[:, None]).T

    @property
    def p_value(self) -> float:
        return float(chdtrc(self.dof, self.chi2)) if self.dof else 1.0


@dataclass(frozen=True)
class Data:
    """One observable of one size, in ascending order of the parameter."""

    name: str
    length: int
    v: np.ndarray
    values: np.ndarray  # resample, point

    def within(self, window: list[float]) -> np.ndarray:
        return (window[0] - 1e-12 <= self.v) & (self.v <= window[1] + 1e-12)

    def nearest(self, v: float, count: int) -> np.ndarray:
        couplings = np.unique(self.v)
        return np.isin(self.v, couplings[np.argsort(abs(couplings - v))[:count]])

    def joined(self, unit: float = 1.0) -> Curve:
        """Straight lines between the points."""

        def at(grid: np.ndarray) -> np.ndarray:
            shares = [np.interp(grid, self.v, row) for row in np.eye(len(self.v))]
            return over_blocks(self.values) @ shares

        return Curve(self.length, [(self.v[0], self.v[-1])], at, unit)

    def fitted(self, mask: np.ndarray, degree: int) -> Polynomial:
        v, values = self.v[mask], self.values[:, mask]
        errors = jackknife.error(over_blocks(values))
        rows = polynomial.polyvander(2 * (v - v[0]) / (v[-1] - v[0]) - 1, degree) / errors[:, None]
        coefficients = np.linalg.pinv(rows) @ (values / errors).T
        chi2 = np.square(rows @ coefficients[:, 0] - values[0] / errors).sum()
        return Polynomial(v[0], v[-1], coefficients, chi2, len(v) - degree - 1)
