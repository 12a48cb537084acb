"""A point's averages, as resamples: over blocks of its chains, or over its realizations."""

import math
from dataclasses import dataclass, field

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.jackknife import RESAMPLES, along_rows
from gmm_mpi.fss.statistics.diagnostics import Diagnostics, diagnose
from gmm_mpi.fss.statistics.loading import (
    Samples,
    begun,
    measurements,
    read_samples,
    realization_of,
)
from gmm_mpi.spec import Point
from gmm_mpi.store import StoredChain, blocksums
from gmm_mpi.store.parts import Arrays

BLOCK_LENGTH = 30  # in units of τ; errors then come out about 2% low
FEWEST_BLOCKS = 10
# Reweighting keeps at least this share of a point's independent samples, and at least so many.
LEAST_SHARE, LEAST_SAMPLES, LEAST_SAMPLES_PER_REALIZATION = 0.1, 25, 10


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

    @property
    def independent(self) -> float:
        return self.samples / (2 * self.diagnostics.slowest)

    def share(self, shift: float) -> float:
        """The effective share of the samples that keep weight at v + shift."""
        return math.exp(-((shift * self.point.sites) ** 2) * self.diagnostics.energy_variance)

    @property
    def reach(self) -> float:
        """How far from the simulated v reweighting may go."""
        least = LEAST_SAMPLES
        if self.realizations > 1:
            least = LEAST_SAMPLES_PER_REALIZATION * self.realizations
        room = -math.log(min(1, max(LEAST_SHARE, least / self.independent)))
        reach = math.sqrt(room / self.diagnostics.energy_variance) / self.point.sites
        return min(reach, blocksums.span(self.point))


# Beyond a point's reach, one block may have all the weight.
@np.errstate(invalid="ignore", divide="ignore")
def average(
    chains: list[StoredChain], reweight: bool = True, chain_resamples: int = 0
) -> PointAverages:
    """Average one point's chains, filling `by_chain` with so many resamples."""
    point = chains[0].spec.point
    chains = begun(chains)
    if not chains:
        reason = "nothing is stored yet: resume the run"
        return PointAverages(point, 0, 0, 0, Diagnostics(reason))
    samples = read_samples(chains, reweight)
    diagnostics = diagnose(samples)
    realizations = int(samples.realization.max()) + 1
    facts = point, len(chains), realizations, sum(map(measurements, chains)), diagnostics
    if diagnostics.reason:
        return PointAverages(*facts)

    sums = _additive(samples)
    if realizations > 1:
        means = _over_realizations(samples, sums)
        blocks = min(realizations, RESAMPLES)
        return PointAverages(*facts, means, blocks, means if chain_resamples else {})
    slots = _time_blocks(samples, diagnostics.slowest)
    means = jackknife.resample(_estimate, sums, slots, RESAMPLES)
    by_chain = {}
    if chain_resamples and len(chains) > 1:
        by_chain = jackknife.resample(
            _estimate, sums, samples.owner % chain_resamples, chain_resamples
        )
    return PointAverages(*facts, means, len(np.unique(slots)), by_chain)


def _additive(samples: Samples) -> Arrays:
    """The cells as sums, which may be added within a realization."""
    cells, group = samples.cells, samples.realization[samples.owner]
    top = np.maximum.reduceat(cells["log_weight"], np.unique(group, return_index=True)[1])
    weight = samples.counts[:, None] * np.exp(cells["log_weight"] - top[group])
    sums = {"count": samples.counts, "weight": weight}
    for name, x in cells.items():
        if name.startswith("grid_"):
            sums[name] = x * weight
        elif name.startswith("mean_"):
            sums[name] = x * along_rows(samples.counts, x)
    return sums


def _per_count(sums: Arrays, prefix: str = "") -> Arrays:
    names = [name for name in sums if name.startswith(prefix) and name != "count"]
    return {name: sums[name] / along_rows(sums["count"], sums[name]) for name in names}


def _estimate(sums: Arrays) -> Arrays:
    """Thermal means, and those functions of them that precede an average over disorder."""
    means = _per_count(sums, "mean_")
    means |= {name: x / sums["weight"] for name, x in sums.items() if name.startswith("grid_")}
    means |= {f"grid_{n}_squared": means[f"grid_{n}"] ** 2 for n in ("m", "abs_m", "mz")}
    means["grid_binder"] = binder(means["grid_m2"], means["grid_m4"])
    if "mean_m_cos" in means:
        means["mean_m_k_squared"] = means["mean_m_cos"] ** 2 + means["mean_m_sin"] ** 2
    for name in ("mean_excess2", "mean_excess4"):
        if name in means:
            means[f"{name}_z_phi"] -= means[name] * means["mean_z_phi"]
    return means


def binder(second: np.ndarray, fourth: np.ndarray) -> np.ndarray:
    return 1 - fourth / (3 * second**2)


def _time_blocks(samples: Samples, tau: float) -> np.ndarray:
    counts = samples.counts
    blocks = int(np.clip(counts.sum() / (BLOCK_LENGTH * tau), FEWEST_BLOCKS, RESAMPLES))
    block = ((np.cumsum(counts) - counts / 2) * blocks / counts.sum()).astype(int)
    # Short points use few slots. Scattering those keeps chance correlations between points small.
    return (block + int(samples.chains[0].id, 16) % RESAMPLES) % RESAMPLES


def _over_realizations(samples: Samples, sums: Arrays) -> Arrays:
    group = samples.realization[samples.owner]
    # The independent parts of a realization are its chains, or a lone chain's halves.
    cells = np.bincount(samples.owner)
    place = np.arange(len(group)) - (np.cumsum(cells) - cells)[samples.owner]
    lone = np.bincount(samples.realization)[group] == 1
    parts = 2 * samples.owner + (lone & (2 * place >= cells[samples.owner]))
    each = jackknife.unbiased(_estimate, sums, parts, group)
    # A realization has the same slot at every point, which keeps their correlation.
    keys = dict.fromkeys(map(realization_of, samples.chains))
    slots = np.array([(seed + number) % RESAMPLES for seed, number in keys])
    if len(set(slots)) == 1:  # a few seeds with one realization each may collide
        slots = np.arange(len(slots)) % RESAMPLES
    return jackknife.resample(_per_count, each | {"count": np.ones(len(slots))}, slots, RESAMPLES)
