"""Averages over chains against time, for chains that are measured from their first step on."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.loading import at_simulated_v, pieces, realization_of
from gmm_mpi.model.rounding import FIRST_ORDER, rounding
from gmm_mpi.spec import Point
from gmm_mpi.store import StoredChain, blocksums
from gmm_mpi.store.parts import Arrays, concatenated

TIMES_PER_DECADE = 20
MOMENTS = ("m", "m_vector", "abs_m", "m2", "m4", "phi2", "z_links", "m_k2", "m_cos", "m_sin")
FEWEST_FOR_XI = 10  # chains
CLEAR = 5  # errors above zero; a smaller ξ is mostly noise


class Quench(NamedTuple):
    start: str  # "cold" or "hot"
    time: np.ndarray  # in steps; of a block, its middle
    means: Arrays  # resamples, by time


def start_of(chains: list[StoredChain]) -> str:
    """Empty unless they make a quench: no thermalisation, and all from one kind of start."""
    starts = {chain.spec.start for chain in chains}
    is_inexact = rounding(chains[0].spec.point).worst > FIRST_ORDER
    if any(chain.thermalization for chain in chains) or len(starts) > 1 or is_inexact:
        return ""
    return "hot" if starts == {"hot"} else "cold"


def quench(chains: list[StoredChain]) -> Quench | None:
    """Of chains with data. The jackknife leaves out chains, or else any realizations."""
    if not (start := start_of(chains)):
        return None
    point, block = chains[0].spec.point, chains[0].block or 1
    length = sorted(chain.rows for chain in chains)[len(chains) // 2]
    chains = [chain for chain in chains if chain.rows >= length]  # of an unfinished run
    if len(chains) < 2:
        return None
    count = 1 + int(TIMES_PER_DECADE * np.log10(length))
    rows = np.unique(np.geomspace(1, length, count).round().astype(int)) - 1
    sums = concatenated([_history(point, chain, rows) for chain in chains])
    owners = np.unique(list(map(realization_of, chains)), axis=0, return_inverse=True)[1].ravel()
    slots = (owners if owners.any() else np.arange(len(chains))) % jackknife.RESAMPLES
    modes = {name: sums.pop(name) for name in ("m_k2", "m_cos", "m_sin") if name in sums}
    m = sums.pop("m_vector", sums["m"])
    is_scrambled = point.has_clusters and point.model.is_symmetric  # ⟨M⟩ then hides the order
    if modes and len(chains) >= FEWEST_FOR_XI:
        if start == "hot" and point.model.is_symmetric:
            sums |= {"zero": sums["m2"], "lowest": modes["m_k2"]}
        elif np.bincount(owners).min() > 1 and not is_scrambled:  # subtract the means
            lowest = _scatter(modes["m_cos"], owners) + _scatter(modes["m_sin"], owners)
            sums |= {"zero": _scatter(m, owners), "lowest": lowest}
    sums["count"] = np.ones(len(chains))
    means = jackknife.resample(jackknife.per_count, sums, slots, jackknife.RESAMPLES)
    means["binder"] = quantities.binder(point, means["m2"], means.pop("m4"))
    if "zero" in means:
        xi = quantities.widened_length(point, means.pop("zero"), means.pop("lowest"))
        means["xi"] = np.where(CLEAR * jackknife.error(xi) < xi[0], xi, np.nan)
    return Quench(start, point.measure_every * (block * rows + (block + 1) / 2), means)


def _scatter(x: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Each chain's part of an unbiased variance within its realization."""
    x = x.reshape(*x.shape[:2], -1)  # chain, time, component
    counts = np.bincount(owners)[owners, None, None]
    means = jackknife.add_up({"": x}, owners)[""][owners] / counts
    return (np.square(x - means) * counts / (counts - 1)).sum(axis=2)


def _history(point: Point, chain: StoredChain, rows: np.ndarray) -> Arrays:
    """One row, whose entries are the moments at those rows of the chain."""
    parts = []
    for piece in pieces(chain):
        inside = rows[(piece.start <= rows) & (rows < piece.stop)] - piece.start
        parts.append({name: x[inside] for name, x in piece.load().items()})
    columns = concatenated(parts)
    cells = columns if chain.block else blocksums.reduce(point, columns, 1, reweight=False)
    found = {n: at_simulated_v(cells[f"grid_{n}"]) for n in MOMENTS if f"grid_{n}" in cells}
    found |= {name: cells[f"mean_{name}"] for name in MOMENTS if f"mean_{name}" in cells}
    return {name: x[None] for name, x in found.items()}
