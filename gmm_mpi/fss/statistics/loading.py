"""Gather the chains of each point from output directories, and read them once, in pieces."""

import logging
import math
import os
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import groupby, pairwise

import numpy as np

from gmm_mpi.campaign.recovery import load
from gmm_mpi.errors import BadInput
from gmm_mpi.spec import Point
from gmm_mpi.store import Store, StoredChain, blocksums, features
from gmm_mpi.store.parts import Arrays, concatenated
from gmm_mpi.store.upgrade import with_virial

Directories = str | os.PathLike | Iterable[str | os.PathLike]

CELLS = 600  # a point's rows are cut at least so finely, before τ sets the jackknife's blocks
TRACE_BINS = 2**16  # longer histories are binned before τ is measured
READ_VALUES = 2**22
# ΔS at the end of a grid whose polynomial is faithful: its standard deviation, and its largest.
GENTLE, EXTREME = 2.0, 8.0


@dataclass(frozen=True)
class Cells:
    """A point's series, reduced to rows like those of `blocksums.reduce`, chain after chain."""

    point: Point
    chains: list[StoredChain]  # sorted by realization
    realization: np.ndarray  # of each chain, renumbered from 0
    cells: Arrays
    counts: np.ndarray  # measurements in each cell
    owner: np.ndarray  # the chain of each cell


@dataclass(frozen=True)
class Samples(Cells):
    traces: dict[str, list[np.ndarray]]  # for each chain, the history of a few observables
    bin: int  # measurements per entry of a trace
    zoom: float  # by which the cells' grid is narrower than a stored block's


class Rows(dict):
    """Some rows of a chain. A column is read when it is first asked for."""

    def __init__(self, chain: StoredChain, start: int, stop: int) -> None:
        self.chain, self.start, self.stop = chain, start, stop

    def __missing__(self, name: str) -> np.ndarray:
        self.update(self.chain.series([name], self.start, self.stop))
        return self[name]

    def load(self) -> Arrays:
        """The columns that the standard features need."""
        names = features.needed_columns(self.chain.spec.point, list(self.chain.columns))
        return self.chain.series(names, self.start, self.stop)


def measurements(chain: StoredChain) -> int:
    return chain.rows * (chain.block or 1)


def realization_of(chain: StoredChain) -> tuple[int, int]:
    """Chains see the same disorder if and only if they agree in this."""
    spec = chain.spec
    return (spec.seed, spec.realization) if spec.point.model.is_random else (0, 0)


def as_paths(directories: Directories) -> list[str]:
    listed = [directories] if isinstance(directories, str | os.PathLike) else directories
    paths = [os.fspath(path) for path in listed]
    if not paths:
        raise BadInput("name at least one output directory")
    return paths


def read_stores(directories: Directories) -> list[Store]:
    """With what is intact. Damage strikes blindly, so leaving its chains out biases nothing."""
    stores = [load(path).intact() for path in as_paths(directories)]
    for damage in (damage for store in stores for damage in store.damage):
        logging.getLogger("gmm_mpi").warning(
            "%s. Only what is intact is used; running the study again recomputes the rest.", damage
        )
    return stores


def group_by_point(chains: Iterable[StoredChain]) -> list[list[StoredChain]]:
    """Pilots are left out. Of a chain that is given twice, the copy that ends later counts."""
    ordered = sorted(chains, key=lambda c: (c.rows and c.thermalization + c.steps, measurements(c)))
    longest = {chain.id: chain for chain in ordered if not chain.pilot}
    groups = defaultdict(list)
    for chain in sorted(longest.values(), key=lambda c: (realization_of(c), c.spec.index, c.id)):
        point = chain.spec.point
        groups[replace(point, model=point.model.without_paths()), chain.block].append(chain)

    def place(key: tuple[Point, int]) -> tuple:
        point, model = key[0], key[0].model
        strengths = [term.strength for term in model.terms]
        return model.sigma2, strengths, repr(model), point.sites, point.shape, point.v, repr(key)

    return [groups[key] for key in sorted(groups, key=place)]


def read_points(directories: Directories) -> list[list[StoredChain]]:
    return group_by_point(chain for store in read_stores(directories) for chain in store.chains)


def begun(chains: list[StoredChain]) -> list[StoredChain]:
    """The chains with data. Realizations weigh alike, so those that an unfinished run has barely
    started must wait: a choice by length alone, which biases nothing."""
    chains = [chain for chain in chains if chain.rows]
    lengths: dict[tuple[int, int], int] = defaultdict(int)
    for chain in chains:
        lengths[realization_of(chain)] += chain.rows
    least = np.median(list(lengths.values())) / 2 if chains else 0
    return [chain for chain in chains if lengths[realization_of(chain)] >= least]


def pieces(chain: StoredChain, cell: int = 1, most: int = READ_VALUES) -> Iterator[Rows]:
    """Each of whole cells, but for a last one. They have about `most` rows at most, and a bounded
    number of values however wide the rows are."""
    most = min(most, READ_VALUES // _width(chain))
    whole, stride = chain.rows - chain.rows % cell, cell * max(1, most // cell)
    for start, stop in pairwise(sorted({*range(0, whole, stride), whole, chain.rows})):
        yield Rows(chain, start, stop)


def read_cells(
    chains: list[StoredChain], reducer: Callable[[Rows, int], Arrays], most: int = READ_VALUES
) -> Cells:
    """Of one point's chains, each of which has data. `reducer` makes a cell of every so many
    rows. A stored block is a cell already."""
    keys = [realization_of(chain) for chain in chains]
    number = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    block = chains[0].block
    cell = 1 if block else _cell_rows([chain.rows for chain in chains], Counter(keys))
    cells, counts = [], []
    owner: list[int] = []
    for index, chain in enumerate(chains):
        for rows in pieces(chain, cell, most):
            length = min(cell, rows.stop - rows.start)
            cells.append(reducer(rows, length))
            counts += [length * (block or 1)] * ((rows.stop - rows.start) // length)
            owner += [index] * (len(counts) - len(owner))
    realization = np.array([number[key] for key in keys])
    layout = np.array(counts, dtype=float), np.array(owner)
    return Cells(chains[0].spec.point, chains, realization, concatenated(cells), *layout)


def read_samples(chains: list[StoredChain], reweight: bool) -> Samples:
    """With the standard features."""
    point, block = chains[0].spec.point, chains[0].block
    lengths = [chain.rows for chain in chains]
    merged = max(1, min(sum(lengths) // TRACE_BINS, int(np.median(lengths)) // 16))
    merged = min(1 << merged.bit_length() - 1, blocksums.SLAB_ROWS)
    history: dict[StoredChain, list[Arrays]] = defaultdict(list)
    unbinned: list[Arrays] = []
    zoom = 1.0 if block or point.model.potential.has_signs else _zoom(chains)

    def reducer(rows: Rows, cell: int) -> Arrays:
        columns = rows.load()
        watched = concatenated([*(unbinned if rows.start else ()), _watched(point, columns)])
        whole = len(watched["m"]) // merged * merged
        unbinned[:] = [{name: x[whole:] for name, x in watched.items()}]
        history[rows.chain].append({n: _binned(x[:whole], merged) for n, x in watched.items()})
        if block:
            return _as_stored(with_virial(point, columns), reweight)
        return blocksums.reduce(point, columns, cell, reweight, zoom)

    cells = read_cells(chains, reducer)
    joined = [concatenated(parts) for parts in history.values()]
    traces = {name: [trace[name] for trace in joined] for name in joined[0]}
    return Samples(**vars(cells), traces=traces, bin=merged * (block or 1), zoom=zoom)


def _zoom(chains: list[StoredChain]) -> float:
    """Near a first-order transition the weights give out far inside the usual grid, even if the
    other phase was visited only once."""
    zoom, span = 1.0, blocksums.span(chains[0].spec.point)
    for _, own in groupby(chains, realization_of):
        forces = (rows["z_force"] for chain in own for rows in pieces(chain))
        facts = [(len(x), x.mean(), x.var(), x.min(), x.max()) for x in forces]
        counts, means, variances, lows, highs = np.transpose(facts)
        mean = np.average(means, weights=counts)
        deviation = math.sqrt(np.average(variances + (means - mean) ** 2, weights=counts))
        furthest = max(highs.max() - mean, mean - lows.min())
        zoom = max(zoom, span * deviation / GENTLE, span * furthest / EXTREME)
    return zoom


def at_simulated_v(grid: np.ndarray) -> np.ndarray:
    return grid[..., grid.shape[-1] // 2]


def _cell_rows(lengths: list[int], chains_per_realization: Counter) -> int:
    if len(chains_per_realization) == 1:
        most = math.ceil(sum(lengths) / CELLS)
    else:  # whole chains would do, but a realization's only chain must be cut in two
        lone = min(chains_per_realization.values()) == 1
        most = math.ceil(min(lengths) / 2) if lone else max(lengths)
    most = min(most, blocksums.SLAB_ROWS)
    # A divisor of the chains' length saves reducing a remainder for each.
    return next((n for n in range(most, most // 2, -1) if lengths[0] % n == 0), most)


def _width(chain: StoredChain) -> int:
    return sum(math.prod(x.shape[1:]) for x in chain.series(None, 0, 0).values())


def _as_stored(rows: Arrays, reweight: bool) -> Arrays:
    if reweight:
        return rows
    near = np.isin(blocksums.NODES, blocksums.NEAR_NODES)
    kept = {name: x for name, x in rows.items() if not name.startswith("held_")}
    return {name: x if name.startswith("mean_") else x[..., near] for name, x in kept.items()}


def _watched(point: Point, columns: Arrays) -> Arrays:
    """Where M has a mean, its other components are "m_0" and so on."""
    if "log_weight" in columns:
        m = at_simulated_v(columns.get("grid_m_vector", columns["grid_m"]))
        m2, length = (at_simulated_v(columns[f"grid_{name}"]) for name in ("m2", "abs_m"))
        energy = columns["mean_energy"]
    else:
        m, energy = columns["phi"] / point.sites, columns["z_force"] / point.sites
        length = np.sqrt(m2 := features.dot(point, m, m))
    found = {"m": features.main(point, m), "abs_m": length, "m2": m2, "energy": energy}
    others = range(0 if point.model.is_symmetric else point.model.potential.components)
    return found | {f"m_{a}": m[:, a] for a in others if a != point.model.main_component}


def _binned(series: np.ndarray, size: int) -> np.ndarray:
    return series.reshape(-1, size).sum(axis=1) / size
