"""Reduce raw series to one row per block, keeping what reweighting in v needs.

Shifting φ → φ + δz with the wells, for v → v + δ, changes the action by exactly
ΔS = δ·z_force + ½δ²·z_stiffness. Each block is reweighted to a fixed grid of δ, and a row holds

    log_weight   ln of the mean of exp(−ΔS), for each δ
    grid_NAME    the mean of a feature with weights exp(−ΔS), for each δ
    mean_NAME    the plain mean of a feature

Raw series pass through here too, so stored blocks give the same analysis. Stored blocks depend
on NODES and `span`: neither may change without a new file format.
"""

import math

import numpy as np

from gmm_mpi.spec import Point
from gmm_mpi.store import features
from gmm_mpi.store.features import Columns
from gmm_mpi.store.parts import Arrays

# Chebyshev points, between which a polynomial interpolates. The middle one is the simulated v.
NODES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 13))
NEAR_NODES = NODES[5:8]  # enough for a slope
SLAB_ROWS = 4096  # so many rows, times the nodes, stay in the processor's cache


def span(point: Point) -> float:
    """The largest |δ| of the grid: near v_c, a little beyond where the weights give out."""
    return 0.5 * max(abs(point.v), 0.3) / math.sqrt(point.sites)


def reduce(point: Point, columns: Columns, block: int, reweight: bool = True) -> Arrays:
    """One row per `block` rows of `columns`, which hold a whole number of blocks.

    Without `reweight` the grid is δ = 0 and its two neighbours.
    """
    shifts = span(point) * (NODES if reweight else NEAR_NODES)
    stride = block * max(1, SLAB_ROWS // block)
    slabs = [
        _reduce_slab(point, {n: x[at : at + stride] for n, x in columns.items()}, block, shifts)
        for at in range(0, max(len(columns["z"]), 1), stride)
    ]
    return concatenate(slabs)


def concatenate(parts: list[Arrays]) -> Arrays:
    """Join rows, keeping the columns that every part has."""
    if len(parts) == 1:
        return parts[0]
    names = [name for name in parts[0] if all(name in part for part in parts)]
    return {name: np.concatenate([part[name] for part in parts]) for name in names}


def _reduce_slab(point: Point, columns: Columns, block: int, shifts: np.ndarray) -> Arrays:
    blocks = len(columns["z"]) // block

    def stack(*series: np.ndarray) -> np.ndarray:
        return np.stack([x.reshape(blocks, block) for x in series], axis=1)

    # Axes: block, shift, measurement.
    weights = np.stack([-shifts, -0.5 * shifts**2], axis=1) @ stack(
        columns["z_force"], columns["z_stiffness"]
    )
    top = weights.max(axis=2, keepdims=True)
    np.exp(np.subtract(weights, top, out=weights), out=weights)
    total = weights.sum(axis=2)

    m = (np.stack([np.ones_like(shifts), shifts], axis=1) / point.sites) @ stack(
        columns["phi"], columns["z"]
    )
    m2 = m * m
    sums = {
        "m": np.vecdot(weights, m),
        "abs_m": np.vecdot(weights, np.abs(m, out=m)),
        "m2": np.vecdot(weights, m2),
        "m4": np.vecdot(weights, np.square(m2, out=m2)),
    }
    signs = features.of_signs(point, columns)
    sign_sums = stack(*signs.values()) @ weights.swapaxes(1, 2)
    sums |= zip(signs, sign_sums.swapaxes(0, 1), strict=True)

    rows = {"log_weight": top[..., 0] + np.log(total / block)}
    rows |= {f"grid_{name}": x / total for name, x in sums.items()}
    for name, x in features.unweighted(point, columns, signs).items():
        rows[f"mean_{name}"] = x.reshape(blocks, block, *x.shape[1:]).sum(axis=1) / block
    return rows
