"""Gather the chains of each point from output directories, and read them once, in pieces."""

import logging
import math
import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from gmm_mpi.campaign.recovery import load
from gmm_mpi.errors import BadInput
from gmm_mpi.spec import Point
from gmm_mpi.store import Store, StoredChain, blocksums, features
from gmm_mpi.store.parts import Arrays

Directories = str | os.PathLike | Iterable[str | os.PathLike]

CELLS = 600  # a point's rows are cut at least so finely, before τ sets the jackknife's blocks
TRACE_BINS = 2**16  # longer histories are binned before τ is measured
READ_VALUES = 2**22


@dataclass(frozen=True)
class Samples:
    """What is kept of a point's series."""

    point: Point
    chains: list[StoredChain]  # sorted by realization
    realization: np.ndarray  # of each chain, renumbered from 0
    cells: Arrays  # rows of `blocksums.reduce`, chain after chain
    counts: np.ndarray  # measurements in each cell
    owner: np.ndarray  # the chain of each cell
    traces: dict[str, list[np.ndarray]]  # for each chain, the history of a few observables
    bin: int  # measurements per entry of a trace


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


def begun(chains: list[StoredChain]) -> list[StoredChain]:
    """The chains with data. Realizations weigh alike, so those that an unfinished run has barely
    started must wait: a choice by length alone, which biases nothing."""
    chains = [chain for chain in chains if chain.rows]
    lengths: dict[tuple[int, int], int] = defaultdict(int)
    for chain in chains:
        lengths[realization_of(chain)] += chain.rows
    least = np.median(list(lengths.values())) / 2 if chains else 0
    return [chain for chain in chains if lengths[realization_of(chain)] >= least]


def read_samples(chains: list[StoredChain], reweight: bool) -> Samples:
    """Reduce the chains of one point, each of which has data."""
    point, block = chains[0].spec.point, chains[0].block
    lengths = [chain.rows for chain in chains]
    merged = max(1, min(sum(lengths) // TRACE_BINS, int(np.median(lengths)) // 16))
    merged = min(1 << merged.bit_length() - 1, blocksums.SLAB_ROWS)
    keys = [realization_of(chain) for chain in chains]
    number = {key: i for i, key in enumerate(dict.fromkeys(keys))}
    cell = _cell_rows(lengths, Counter(keys))

    cells, counts, owner = [], [], []
    traces = defaultdict(list)
    piece = _rows_per_read(chains[0])
    for index, chain in enumerate(chains):
        history = []
        for columns in _pieces(chain, piece):
            if block:
                parts = [(_as_stored(columns, reweight), block)]
            else:
                parts = list(_reduced(point, columns, cell, reweight))
            for rows, count in parts:
                cells.append(rows)
                counts += [count] * len(rows["log_weight"])
                owner += [index] * len(rows["log_weight"])
            history.append({n: _binned(x, merged) for n, x in _watched(point, columns).items()})
        for name, trace in blocksums.concatenate(history).items():
            traces[name].append(trace)
    return Samples(
        point=point,
        chains=chains,
        realization=np.array([number[key] for key in keys]),
        cells=blocksums.concatenate(cells),
        counts=np.array(counts, dtype=float),
        owner=np.array(owner),
        traces=dict(traces),
        bin=merged * (block or 1),
    )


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


def _names(chain: StoredChain) -> list[str]:
    return features.needed_columns(chain.spec.point, list(chain.columns))


def _rows_per_read(chain: StoredChain) -> int:
    """A multiple of every bin, with a bounded number of values however wide the rows are."""
    width = sum(x.size for x in chain.series(_names(chain), 0, 1).values())
    return blocksums.SLAB_ROWS * max(1, READ_VALUES // (width * blocksums.SLAB_ROWS))


def _pieces(chain: StoredChain, rows: int) -> Iterator[Arrays]:
    names = _names(chain)
    for start in range(0, chain.rows, rows):
        yield chain.series(names, start, min(start + rows, chain.rows))


def _reduced(
    point: Point, columns: Arrays, cell: int, reweight: bool
) -> Iterator[tuple[Arrays, int]]:
    rows = len(columns["z"])
    whole = rows - rows % cell
    for start, stop, count in ((0, whole, cell), (whole, rows, rows - whole)):
        if stop > start:
            part = {name: x[start:stop] for name, x in columns.items()}
            yield blocksums.reduce(point, part, count, reweight), count


def _as_stored(rows: Arrays, reweight: bool) -> Arrays:
    if reweight:
        return rows
    near = np.isin(blocksums.NODES, blocksums.NEAR_NODES)
    return {name: x if name.startswith("mean_") else x[:, near] for name, x in rows.items()}


def _watched(point: Point, columns: Arrays) -> Arrays:
    if "log_weight" in columns:
        moments = {name: at_simulated_v(columns[f"grid_{name}"]) for name in ("m", "abs_m", "m2")}
        return moments | {"energy": columns["mean_energy"]}
    m = columns["phi"] / point.sites
    return {"m": m, "abs_m": np.abs(m), "m2": m * m, "energy": columns["z_force"] / point.sites}


def _binned(series: np.ndarray, size: int) -> np.ndarray:
    return series[: len(series) - len(series) % size].reshape(-1, size).sum(axis=1) / size
