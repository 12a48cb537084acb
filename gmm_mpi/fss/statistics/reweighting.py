"""Moments of one lattice size as functions of v, from the histograms of all its couplings."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.store.blocksums import NODES, TO_CHEBYSHEV, span
from gmm_mpi.store.features import EXTRA, Columns

Interval = tuple[float, float]
Quantity = Callable[[Columns], np.ndarray]

CONTROLS = ("mean_excess2", "mean_excess4", "mean_excess2_z_phi", "mean_excess4_z_phi")
BLOCKS_FOR_CONTROLS = 40


class Moments(Mapping):
    """Computes each when it is first asked for."""

    def __init__(self, names: list[str], compute: Callable[[str], np.ndarray]) -> None:
        self._found: dict = dict.fromkeys(names)
        self._compute = compute

    def __getitem__(self, name: str) -> np.ndarray:
        if self._found[name] is None:
            self._found[name] = self._compute(name)
        return self._found[name]

    def __contains__(self, name: object) -> bool:
        return name in self._found

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def __len__(self) -> int:
        return len(self._found)


def interpolation(places: np.ndarray) -> np.ndarray:
    """The weight of each of NODES, as a last axis, in a value between them."""
    return chebvander(places, len(NODES) - 1) @ TO_CHEBYSHEV.T


def root(function: Callable[[np.ndarray], np.ndarray], low: float, high: float) -> float:
    """Where a function of an array of v, which is negative at `low` and not at `high`, rises."""
    for _ in range(3):
        grid = np.linspace(low, high, 17)
        values = np.nan_to_num(function(grid))
        above = 1 + int(np.argmax(np.append(values[1:-1] >= 0, True)))
        low, high = grid[above - 1 : above + 1]
    return float(np.interp(0, values[above - 1 : above + 1], (low, high)))


class Size:
    """Each histogram is reweighted to v, and they are joined in proportion to the numbers of
    independent samples that they have there. Results are resamples."""

    def __init__(self, points: list[PointAverages], held: bool = False) -> None:
        """With φ `held`, the moments are those of users' observables."""
        self.points, self.point = points, points[0].point
        self.length = min(self.point.shape)
        self.span = span(self.point) / max(p.zoom for p in points)  # of its narrowest grid, roughly
        self._prefix = f"held_{EXTRA}" if held else "grid_"
        grids = [name for name in points[0].means if name.startswith(self._prefix)]
        shared = [name for name in grids if all(name in p.means for p in points)]
        self.names = [name.removeprefix(self._prefix) for name in shared]
        self._series: dict[str, np.ndarray] = {}
        rows = [
            (p.point.v, p.reach(held), p.span(held), p.spread(held), p.independent) for p in points
        ]
        self._couplings, self._reaches, self._spans, self._spreads, self._samples = np.transpose(
            rows
        )

    @cached_property
    def own(self) -> Size:
        """Of users' observables, whose range is narrower."""
        return Size(self.points, held=True)

    @cached_property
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

    def weights(self, v: float | np.ndarray) -> np.ndarray:
        """The last axis is the point's. They fall smoothly to zero at the end of its reach."""
        shifts = np.subtract.outer(v, self._couplings)
        with np.errstate(invalid="ignore", divide="ignore"):
            taper = np.where(shifts == 0, 1, np.maximum(1 - (shifts / self._reaches) ** 4, 0))
        weights = self._samples * np.exp(-(shifts**2) * self._spreads) * taper
        if not np.all(total := weights.sum(axis=-1, keepdims=True)):
            raise ValueError(f"the samples of L = {self.length} have no weight at v = {v}")
        return weights / total

    def _on_nodes(self, name: str) -> np.ndarray:
        """The axes are resample, any of the moment's own, point and node."""
        if name not in self._series:
            self._series[name] = np.stack([p.means[self._prefix + name] for p in self.points], -2)
        return self._series[name]

    def _basis(self, weights: np.ndarray, v: np.ndarray) -> tuple[np.ndarray | slice, np.ndarray]:
        """The points that count, and the weight at each v of each of their nodes."""
        used = np.flatnonzero(np.atleast_2d(weights).any(axis=0))
        nodes = np.subtract.outer(v, self._couplings[used]) / self._spans[used]
        weights = np.broadcast_to(weights[..., used], nodes.shape)
        basis = interpolation(np.where(weights > 0, nodes, 0))
        basis = (basis * weights[..., None]).reshape(len(v), -1)
        return slice(used[0], used[-1] + 1) if np.ptp(used) < len(used) else used, basis

    def _gathered(self, name: str, used: np.ndarray | slice) -> np.ndarray:
        values = self._on_nodes(name)[..., used, :]
        return values.reshape(*values.shape[:-2], -1)

    def curves(self, grid: np.ndarray) -> Columns:
        """At each v of a grid, which is the last axis."""
        used, basis = self._basis(self.weights(grid), grid)
        return Moments(self.names, lambda name: self._gathered(name, used) @ basis.T)

    def moments(self, v: float, offset: float | np.ndarray = 0.0) -> Columns:
        """At v + offset, with the weights of v. The offset may differ between resamples."""
        used, basis = self._basis(self.weights(v), np.atleast_1d(v + offset))
        return Moments(
            self.names, lambda name: np.einsum("j...k,jk->j...", self._gathered(name, used), basis)
        )

    def ratio(self, name: str) -> Quantity:
        return lambda moments: quantities.ratios(self.point, moments)[name]

    def slope(self, quantity: Quantity, v: float, offset: float | np.ndarray = 0.0) -> np.ndarray:
        step = 1e-4 * self.span
        above, below = (quantity(self.moments(v, offset + s)) for s in (step, -step))
        return (above - below) / (2 * step)

    def solve(self, quantity: Quantity, target: float, near: float) -> np.ndarray | None:
        """The v at which a rising quantity meets `target`, within the interval around `near`."""
        low, high = next(ends for ends in self.intervals if ends[0] <= near <= ends[1])

        def miss(grid: np.ndarray) -> np.ndarray:
            return np.nan_to_num(quantity(self.curves(grid))[0]) - target

        at_low, at_high = miss(np.array([low, high]))
        if not at_low < 0 < at_high:
            return None
        v = root(miss, low, high)
        slope = self.slope(quantity, v)
        offset = np.zeros(len(slope))
        for _ in range(3):
            offset = offset - (quantity(self.moments(v, offset)) - target) / slope[0]
        return v + offset

    def _blocks(self, v: float) -> int:
        """About how many blocks the errors at v rest on."""
        return round(self.weights(v) @ [p.blocks for p in self.points])

    def _controls(self, v: float) -> np.ndarray | None:
        """What the cluster estimators differ from the plain ones by: noise of mean zero."""
        terms = [
            weight * np.stack([p.means[name] for name in CONTROLS], axis=1)
            for p, weight in zip(self.points, self.weights(v), strict=True)
            if weight and CONTROLS[0] in p.means
        ]
        return np.sum(terms, axis=0) if terms else None

    def quietest(self, v: float, values: np.ndarray) -> np.ndarray:
        """Mix the cluster estimators into resamples at v, as far as that lowers their variance."""
        controls, blocks = self._controls(v), self._blocks(v)
        if controls is None or blocks < BLOCKS_FOR_CONTROLS:
            return values
        return jackknife.with_controls(values, controls, blocks)
