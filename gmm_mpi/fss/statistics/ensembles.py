"""One point's measurements, for questions of your own. Answers are resamples: see `jackknife`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gmm_mpi.errors import BadInput
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.autocorrelation import autocorrelation
from gmm_mpi.fss.statistics.averages import PointAverages, average, resampled, thermal_means
from gmm_mpi.fss.statistics.loading import (
    Cells,
    Directories,
    Rows,
    at_simulated_v,
    pieces,
    read_cells,
    read_points,
    realization_of,
)
from gmm_mpi.fss.statistics.reweighting import Size, interpolation
from gmm_mpi.measurements import SUMS
from gmm_mpi.spec import digest
from gmm_mpi.store import StoredChain, blocksums
from gmm_mpi.store.features import EXTRA, Columns
from gmm_mpi.store.parts import Arrays

# A column's name, or a function from the columns to one value or array for each measurement.
Series = str | Callable[[Columns], np.ndarray]
# The sums whose means a block has, for each site.
IN_BLOCKS = {"phi": "grid_m", "z": "grid_mz", "z_force": "mean_energy"}


def ensembles(directories: Directories) -> list[Ensemble]:
    """One for each row of `export`, in the same order."""
    groups = read_points(directories)
    return [Ensemble(average(chains)) for chains in groups]


class Ensemble:
    """Its methods raise BadInput if the point has a `reason` to be withheld, or if they are asked
    for a v beyond the reach of its samples."""

    def __init__(self, averages: PointAverages) -> None:
        self._averages, self.point = averages, averages.point
        self.chains, self.reason = averages.source, averages.diagnostics.reason

    def __repr__(self) -> str:
        return f"<Ensemble: shape {self.point.shape}, v = {self.point.v}>"

    def _require_sound(self) -> None:
        if self.reason:
            raise BadInput(f"this point yields no estimate: {self.reason}")

    def _shift(self, v: float | None, held: bool) -> float:
        self._require_sound()
        shift, reach = 0.0 if v is None else v - self.point.v, self._averages.reach(held)
        if shift and not abs(shift) < reach:
            raise BadInput(f"v = {v} is out of reach: {self.point.v} ± {reach:.2g} has weight")
        return shift

    def observables(self) -> Arrays:
        """The standard ones of `export`, at the simulated v."""
        self._require_sound()
        return quantities.of_point(self.point, self._averages.means)

    def moments(self, v: float | None = None) -> Columns:
        """The standard moments, reweighted."""
        return Size([self._averages]).moments(self.point.v + self._shift(v, False))

    def mean(self, series: Series, v: float | None = None) -> np.ndarray:
        """Its thermal mean, averaged over any disorder."""
        return self.thermal(lambda mean: mean, series, v=v)

    def thermal(
        self, function: Callable[..., np.ndarray], *series: Series, v: float | None = None
    ) -> np.ndarray:
        """A function of the thermal means of some series, which is taken before the average over
        disorder. Its arguments have a leading axis, which it must keep."""
        shift = self._shift(v, True)
        names = [f"held_{i}" for i in range(len(series))]

        def reducer(rows: Rows, cell: int) -> Arrays:
            log_weight, *means = self._reduced(rows, cell, series, shift)
            return {"held_log_weight": log_weight} | dict(zip(names, means, strict=True))

        def estimate(sums: Arrays) -> Arrays:
            means = thermal_means(sums)
            return {"": np.asarray(function(*(means[name][..., 0] for name in names)))}

        cells = read_cells(self.chains, reducer, most=blocksums.SLAB_ROWS)
        tau = max(self._averages.diagnostics.slowest, *(_tau(cells, name) for name in names))
        return resampled(cells, tau, estimate)[""]

    def _reduced(
        self, rows: Rows, cell: int, series: tuple[Series, ...], shift: float
    ) -> list[np.ndarray]:
        """The cells' weights, and their means with one node."""
        if not rows.chain.block:
            names = ("z_phi", "z2")[: 1 + self.point.model.potential.has_numbers]
            sums = {name: blocksums.cut(rows[name], cell) for name in names}
            weights, log_weight = blocksums.held_weights(self.point, sums, np.array([shift]))
            values = [blocksums.cut(self._values(rows, x), cell) for x in series]
            if shift and (bound := rows.keys() & {"action", "z_flips"}):
                raise BadInput(f"{min(bound)!r} itself changes with v, and cannot be reweighted")
            return [log_weight, *(blocksums.weighted(weights, x) for x in values)]
        if not shift:
            means = [self._values(rows, x)[..., None] for x in series]
            return [np.zeros((len(means[0]), 1)), *means]
        if missing := [x for x in series if f"held_{EXTRA}{x}" not in rows.chain.columns]:
            raise BadInput(
                f"these block sums cannot reweight {missing[0]!r}. They can for observables of "
                f"up to {blocksums.WIDEST_REWEIGHTED} values, and moments() has the standard ones"
            )
        basis = interpolation(np.array([shift / blocksums.held_span(self.point)])).T
        return [
            rows["held_log_weight"] @ basis,
            *(rows[f"held_{EXTRA}{x}"] @ basis for x in series),
        ]

    def _values(self, rows: Rows, series: Series) -> np.ndarray:
        """One for each measurement, or with block sums the mean of each block."""
        if rows.chain.block:
            return self._block_means(rows, series)
        values = np.asarray(rows[series] if isinstance(series, str) else series(rows))
        if np.iscomplexobj(values):
            raise BadInput("a series must be real: take its real and imaginary parts as two")
        if values.shape[:1] != (rows.stop - rows.start,):
            raise BadInput("a function of the columns must give one row for each of their rows")
        return values.astype(float)

    def _block_means(self, rows: Rows, series: Series) -> np.ndarray:
        if not isinstance(series, str):
            raise BadInput(
                "block sums have lost the single measurements. Take a function of means with "
                "thermal(), or record this one as an observable, or run without `block`"
            )
        if f"mean_{EXTRA}{series}" in rows.chain.columns:
            return rows[f"mean_{EXTRA}{series}"]
        column = IN_BLOCKS.get(series, f"mean_{series}")
        if column not in rows.chain.columns or series not in SUMS:
            raise BadInput(f"these block sums have no mean of a column {series!r}")
        means = rows[f"{column}_vector" if f"{column}_vector" in rows.chain.columns else column]
        return self.point.sites * (at_simulated_v(means) if means.ndim > 1 else means)

    def distribution(self, v: float | None = None) -> tuple[np.ndarray, np.ndarray]:
        """The edges of the bins of |M|, or of a lone component with a mean, and their shares."""
        shifts, edges = np.array([self._shift(v, False)]), blocksums.bin_edges(self.point)
        if "grid_histogram" in self._averages.means:
            return edges, self.moments(v)["histogram"]
        if self.chains[0].block:
            raise BadInput('block sums have a distribution only with "distribution" in `measure`')

        def reducer(rows: Rows, cell: int) -> Arrays:
            names = ("phi", "z", "z_force", "z_stiffness")
            columns = {name: blocksums.cut(rows[name], cell) for name in names}
            weights, log_weight = blocksums.shifted_weights(columns, shifts)
            m = blocksums.magnetization(self.point, columns, shifts)
            return {"log_weight": log_weight, "grid_": blocksums.histogram(self.point, weights, m)}

        cells, tau = read_cells(self.chains, reducer), self._averages.diagnostics.slowest
        return edges, resampled(cells, tau, thermal_means)["grid_"][..., 0]

    def pyerrors(self, series: Series) -> Any:
        """A `pyerrors.Obs`, or an array of them. Each chain is a replica. With disorder each
        realization's mean is one sample, and all couplings of a size share an ensemble."""
        import pyerrors

        self._require_sound()
        histories: dict[str, Any] = {}
        for chain in self.chains:
            histories[chain.id] = np.concatenate([self._values(x, series) for x in pieces(chain)])
        name, numbers = digest(self.point.identity)[:8], None
        if self._averages.realizations > 1:
            name = digest(self.point.shape)[:8]
            histories, numbers = _by_realization(self.chains, histories)
        names = [f"{name}|r{key}" for key in histories]
        found = np.empty(next(iter(histories.values())).shape[1:], object)
        for place in np.ndindex(found.shape):
            found[place] = pyerrors.Obs([x[:, *place] for x in histories.values()], names, numbers)
        return found[()]


def _by_realization(chains: list[StoredChain], histories: Arrays) -> tuple[dict, list[list[int]]]:
    """For each seed, the means of its realizations; and their numbers."""
    seeds: dict[int, dict[int, list[np.ndarray]]] = {}
    for chain in chains:
        seed, number = realization_of(chain)
        seeds.setdefault(seed, {}).setdefault(number, []).append(histories[chain.id])
    means = {
        seed: np.array([np.concatenate(parts).mean(axis=0) for parts in own.values()])
        for seed, own in seeds.items()
    }
    return means, [list(own) for own in seeds.values()]


def _tau(cells: Cells, name: str) -> float:
    """In measurements, if the series is so slow that the usual blocks would be too short."""
    values = cells.cells[name].reshape(len(cells.counts), -1)[:, 0]
    if cells.realization.any() or not np.isfinite(values).all():
        return 0.0
    starts = np.unique(cells.owner, return_index=True)[1][1:]
    found = autocorrelation(np.split(values - values.mean(), starts))
    return found.tau * cells.counts.max() if found.tau > 0.5 + 3 * found.tau_error else 0.0
