"""A point's averages, as resamples: over blocks of its chains, or over its realizations."""

import math
from dataclasses import dataclass, field
from functools import cached_property, partial

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.jackknife import RESAMPLES, Estimator, along_rows
from gmm_mpi.fss.statistics.correlations import CONNECTED
from gmm_mpi.fss.statistics.diagnostics import Diagnostics, diagnose
from gmm_mpi.fss.statistics.loading import Cells, begun, measurements, read_samples, realization_of
from gmm_mpi.fss.statistics.quantities import binder, unweighted_moments
from gmm_mpi.fss.statistics.quench import Quench, quench
from gmm_mpi.measurements import regions
from gmm_mpi.sampling.walls import correlator, correlator_names
from gmm_mpi.spec import Point
from gmm_mpi.store import StoredChain, blocksums
from gmm_mpi.store.features import EXTRA, dot
from gmm_mpi.store.parts import Arrays

BLOCK_LENGTH = 30  # in units of τ; errors then come out about 2% low
FEWEST_BLOCKS = 10
# Reweighting keeps at least this share of a point's independent samples, and at least so many.
LEAST_SHARE, LEAST_SAMPLES, LEAST_SAMPLES_PER_REALIZATION = 0.1, 25, 10
WEIGHTS = {"grid_": "log_weight", "held_": "held_log_weight"}


@dataclass(frozen=True)
class PointAverages:
    point: Point
    chains: int
    realizations: int
    samples: int
    diagnostics: Diagnostics
    # Resamples of the columns of `blocksums.reduce` and of their products. Empty if withheld.
    means: Arrays = field(default_factory=dict)
    blocks: int = 0
    by_chain: Arrays = field(default_factory=dict)  # likewise, leaving out one chain at a time
    source: list[StoredChain] = field(default_factory=list)  # the chains
    zoom: float = 1.0  # by which its grid is narrower than a stored block's

    @cached_property
    def moments(self) -> Arrays:
        """At the simulated v, by their bare names."""
        return unweighted_moments(self.means)

    @cached_property
    def quench(self) -> Quench | None:
        return quench(self.source) if self.samples else None

    @property
    def independent(self) -> float:
        return self.samples / (2 * self.diagnostics.slowest)

    def spread(self, held: bool = False) -> float:
        """The variance of ΔS/δ: with φ shifted, or else held."""
        shifted = self.point.sites**2 * self.diagnostics.energy_variance
        return shifted + blocksums.well_spread(self.point) if held else shifted

    def span(self, held: bool = False) -> float:
        return blocksums.held_span(self.point) if held else blocksums.span(self.point) / self.zoom

    @cached_property
    def is_too_steep(self) -> bool:
        """Whether ⟨M²⟩ changes so abruptly between the nodes that no polynomial follows it."""
        m2 = self.means["grid_m2"]
        if self.point.model.potential.has_signs or m2.shape[1] < len(blocksums.NODES):
            return False
        last_terms = abs(m2[0] @ blocksums.TO_CHEBYSHEV[:, -2:]).sum()
        return bool(last_terms > max(jackknife.error(self.moments["m2"]), 1e-4 * m2[0].min()))

    def reach(self, held: bool = False) -> float:
        """How far from the simulated v reweighting may go. The share of the samples that keep
        their weight is exp(−δ² spread)."""
        if self.is_too_steep:
            return 0.0
        least = LEAST_SAMPLES
        if self.realizations > 1:
            least = LEAST_SAMPLES_PER_REALIZATION * self.realizations
        room = -math.log(min(1, max(LEAST_SHARE, least / self.independent)))
        return min(math.sqrt(room) / math.sqrt(self.spread(held)), self.span(held))


# Beyond a point's reach, one block may have all the weight.
@np.errstate(invalid="ignore", divide="ignore")
def average(
    chains: list[StoredChain], reweight: bool = True, chain_resamples: int = 0
) -> PointAverages:
    """Average one point's chains, filling `by_chain` with so many resamples."""
    point = chains[0].spec.point
    if not any(chain.rows for chain in chains):
        reason = "nothing is stored yet: resume the run"
        return PointAverages(point, 0, 0, 0, Diagnostics(reason), source=chains)
    chains = begun(chains)
    samples = read_samples(chains, reweight)
    diagnostics = diagnose(samples)
    realizations = int(samples.realization.max()) + 1
    facts = point, len(chains), realizations, sum(map(measurements, chains)), diagnostics
    if diagnostics.reason:
        return PointAverages(*facts, source=chains)

    estimate = partial(_estimate, point)
    means = resampled(samples, diagnostics.slowest, estimate)
    if realizations > 1:
        by_chain = means if chain_resamples else {}
        return PointAverages(
            *facts, means, min(realizations, RESAMPLES), by_chain, chains, samples.zoom
        )
    by_chain = {}
    if chain_resamples and len(chains) > 1:
        slots = samples.owner % chain_resamples
        by_chain = jackknife.resample(estimate, _additive(samples), slots, chain_resamples)
    blocks = len(np.unique(_time_blocks(samples, diagnostics.slowest)))
    return PointAverages(*facts, means, blocks, by_chain, chains, samples.zoom)


def resampled(cells: Cells, tau: float, estimate: Estimator) -> Arrays:
    """A function of one realization's sums, averaged over the realizations."""
    if cells.realization.any():
        return _over_realizations(cells, estimate)
    return jackknife.resample(estimate, _additive(cells), _time_blocks(cells, tau), RESAMPLES)


def _additive(samples: Cells) -> Arrays:
    """The cells as sums, which may be added within a realization."""
    cells, group = samples.cells, samples.realization[samples.owner]
    sums, firsts = {"count": samples.counts}, np.unique(group, return_index=True)[1]
    for name in cells.keys() & WEIGHTS.values():
        top = np.maximum.reduceat(cells[name], firsts)
        sums[name] = samples.counts[:, None] * np.exp(cells[name] - top[group])
    sums |= {name: x * _weight(sums, name, x) for name, x in cells.items() if name not in sums}
    return sums


def _weight(sums: Arrays, name: str, like: np.ndarray) -> np.ndarray:
    """That of a column, by the prefix of its name, shaped to multiply it."""
    if name.startswith("mean_"):
        return along_rows(sums["count"], like)
    return np.expand_dims(sums[WEIGHTS[name[:5]]], tuple(range(1, like.ndim - 1)))


def thermal_means(sums: Arrays) -> Arrays:
    names = [name for name in sums if name not in ("count", *WEIGHTS.values())]
    return {name: sums[name] / _weight(sums, name, sums[name]) for name in names}


def _vector(means: Arrays, name: str) -> np.ndarray:
    return means.get(f"{name}_vector", means[name])


def _square(point: Point, vector: np.ndarray) -> np.ndarray:
    return dot(point, vector, vector, 1)


def _estimate(point: Point, sums: Arrays) -> Arrays:
    """Thermal means, and those functions of them that precede an average over disorder."""
    means = thermal_means(sums)
    for name in ("grid_abs_m", "grid_virial"):
        if name in means:
            means[f"{name}_squared"] = means[name] ** 2
    square = partial(_square, point)
    means |= {f"{name}_squared": square(_vector(means, name)) for name in ("grid_m", "grid_mz")}
    means["grid_binder"] = binder(point, means["grid_m2"], means["grid_m4"])
    if "mean_m_cos" in means:
        means["mean_m_k_squared"] = square(means["mean_m_cos"]) + square(means["mean_m_sin"])
    for name in ("mean_excess2", "mean_excess4"):
        if name in means:
            means[f"{name}_z_phi"] -= means[name] * means["mean_z_phi"]
    return means if point.model.is_symmetric else means | _connected(point, means)


def _connected(point: Point, means: Arrays) -> Arrays:
    """With h, correlations less the products of their means."""
    found = {}
    for region in regions(point):
        if (own := means.get(f"grid_{region.name}_mz")) is not None:
            overlap = means[f"grid_{region.name}_overlap"]
            found[f"grid_{region.name}_connected"] = overlap - dot(
                point, own, _vector(means, "grid_mz"), 1
            )
        pairs, walls = (f"mean_{EXTRA}{name}" for name in correlator_names(region))
        if region.axis is not None and pairs in means and walls in means:
            product = correlator(point, region.axis, means[walls])
            found[f"mean_{CONNECTED}{correlator_names(region)[0]}"] = means[pairs] - product
    return found


def _time_blocks(samples: Cells, tau: float) -> np.ndarray:
    counts = samples.counts
    blocks = int(np.clip(counts.sum() / (BLOCK_LENGTH * tau), FEWEST_BLOCKS, RESAMPLES))
    block = ((np.cumsum(counts) - counts / 2) * blocks / counts.sum()).astype(int)
    # Short points use few slots. Scattering those keeps chance correlations between points small.
    return (block + int(samples.chains[0].id, 16) % RESAMPLES) % RESAMPLES


def _over_realizations(samples: Cells, estimate: Estimator) -> Arrays:
    group = samples.realization[samples.owner]
    # The independent parts of a realization are its chains, or a lone chain's halves.
    cells = np.bincount(samples.owner)
    place = np.arange(len(group)) - (np.cumsum(cells) - cells)[samples.owner]
    lone = np.bincount(samples.realization)[group] == 1
    parts = 2 * samples.owner + (lone & (2 * place >= cells[samples.owner]))
    each = jackknife.unbiased(estimate, _additive(samples), parts, group)
    # A realization has the same slot at every point, which keeps their correlation.
    keys = dict.fromkeys(map(realization_of, samples.chains))
    slots = np.array([(seed + number) % RESAMPLES for seed, number in keys])
    if len(set(slots)) == 1:  # a few seeds with one realization each may collide
        slots = np.arange(len(slots)) % RESAMPLES
    return jackknife.resample(
        jackknife.per_count, each | {"count": np.ones(len(slots))}, slots, RESAMPLES
    )
