"""Moments of one lattice size as functions of v, from the histograms of all its couplings."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial.chebyshev import chebvander
from scipy.optimize import brentq

from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.store.blocksums import NODES, span
from gmm_mpi.store.parts import Arrays

Interval = tuple[float, float]
Quantity = Callable[[Arrays], np.ndarray]

DEGREE = len(NODES) - 1
TO_CHEBYSHEV = np.linalg.inv(chebvander(NODES, DEGREE)).T
CONTROLS = ("mean_excess2", "mean_excess4", "mean_excess2_z_phi", "mean_excess4_z_phi")


class Size:
    """Each histogram is reweighted to v, and they are joined in proportion to the numbers of
    independent samples that they have there. Results are resamples."""

    def __init__(self, points: list[PointAverages]) -> None:
        self.points, self.point = points, points[0].point
        self.length = min(self.point.shape)
        grids = [name for name in points[0].means if name.startswith("grid_")]
        shared = [name for name in grids if all(name in p.means for p in points)]
        self.names = [name.removeprefix("grid_") for name in shared]
        self._series = [np.stack([p.means[n] for n in shared]) @ TO_CHEBYSHEV for p in points]
        self._couplings = np.array([p.point.v for p in points])
        self._reaches = np.array([p.reach for p in points])

    @property
    def intervals(self) -> list[Interval]:
        """Where the samples have weight."""
        merged: list[Interval] = []
        reaches = self._reaches * (1 - 1e-6)
        for low, high in sorted(
            zip(self._couplings - reaches, self._couplings + reaches, strict=True)
        ):
            if merged and low <= merged[-1][1]:
                merged[-1] = merged[-1][0], max(high, merged[-1][1])
            else:
                merged.append((low, high))
        return merged

    def covers(self, v: float) -> bool:
        return any(low <= v <= high for low, high in self.intervals)

    def weights(self, v: float) -> dict[int, float]:
        """By point. They fall smoothly to zero at the end of each point's reach."""
        shifts = v - self._couplings
        weights = {
            int(i): self.points[i].independent
            * self.points[i].share(shifts[i])
            * (1 - (shifts[i] / self._reaches[i]) ** 4)
            for i in np.flatnonzero(abs(shifts) < self._reaches)
        }
        if not weights:
            raise ValueError(f"the samples of L = {self.length} have no weight at v = {v}")
        total = sum(weights.values())
        return {i: weight / total for i, weight in weights.items()}

    def moments(self, v: float, offset: float | np.ndarray = 0.0) -> Arrays:
        """At v + offset, with the weights of v. The offset may differ between resamples."""
        total = 0.0
        for i, weight in self.weights(v).items():
            node = (v + offset - self._couplings[i]) / span(self.points[i].point)
            total = total + weight * np.vecdot(self._series[i], chebvander(node, DEGREE))
        return dict(zip(self.names, np.asarray(total), strict=True))

    def slope(self, quantity: Quantity, v: float, offset: float | np.ndarray = 0.0) -> np.ndarray:
        step = 1e-4 * span(self.point)
        above, below = (quantity(self.moments(v, offset + s)) for s in (step, -step))
        return (above - below) / (2 * step)

    def solve(self, quantity: Quantity, target: float, near: float) -> np.ndarray | None:
        """The v at which a rising quantity meets `target`, within the interval around `near`."""
        low, high = next(ends for ends in self.intervals if ends[0] <= near <= ends[1])

        def miss(v: float) -> float:
            return float(np.nan_to_num(quantity(self.moments(v))[0]) - target)

        if not miss(low) < 0 < miss(high):
            return None
        root = brentq(miss, low, high, xtol=1e-6 * (high - low))
        slope = self.slope(quantity, root)[0]
        offset = np.zeros(self._series[0].shape[1])
        for _ in range(3):
            offset = offset - (quantity(self.moments(root, offset)) - target) / slope
        return root + offset

    def blocks(self, v: float) -> int:
        """About how many blocks the errors at v rest on."""
        return round(sum(w * self.points[i].blocks for i, w in self.weights(v).items()))

    def controls(self, v: float) -> np.ndarray | None:
        """What the cluster estimators differ from the plain ones by: noise of mean zero."""
        terms = [
            weight * np.stack([self.points[i].means[name] for name in CONTROLS], axis=1)
            for i, weight in self.weights(v).items()
            if CONTROLS[0] in self.points[i].means
        ]
        return np.sum(terms, axis=0) if terms else None
