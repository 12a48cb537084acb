"""Reduce raw series to one row per block, keeping what reweighting in v needs.

Shifting φ → φ + δz with the wells, for v → v + δ, changes the action by exactly
ΔS = δ·z_force + ½δ²·z_stiffness. Each block is reweighted to a fixed grid of δ, and a row holds

    log_weight   ln of the mean of exp(−ΔS), for each δ
    grid_NAME    the mean of a feature with weights exp(−ΔS), for each δ
    mean_NAME    the plain mean of a feature

How users' observables change under that shift is unknown. They are reweighted with φ held, by
ΔS = −δ·z_phi/σ², over a narrower grid: `held_log_weight` and `held_NAME`.

Raw series pass through here too, so stored blocks give the same analysis. Stored blocks depend
on NODES, the spans and `bin_edges`: none may change without a new file format.
"""

import math

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from gmm_mpi.model.rounding import least_mass
from gmm_mpi.spec import Point
from gmm_mpi.store import features
from gmm_mpi.store.features import Columns
from gmm_mpi.store.parts import Arrays, concatenated

# Chebyshev points, between which a polynomial interpolates. The middle one is the simulated v.
NODES = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 13))
NEAR_NODES = NODES[5:8]  # enough for a slope
# Values on the nodes, times this, are the polynomial's Chebyshev coefficients.
TO_CHEBYSHEV = np.linalg.inv(chebvander(NODES, len(NODES) - 1)).T
SLAB_ROWS = 4096  # so many rows, times the nodes, stay in the processor's cache
WIDEST_REWEIGHTED = 16  # values in a row of a user's observable
BINS = 64  # of M, for each sign


def span(point: Point) -> float:
    """The largest |δ| of the grid: near v_c, a little beyond where the weights give out."""
    return 0.5 * max(abs(point.v), 0.3) / math.sqrt(point.sites)


def held_span(point: Point) -> float:
    """Likewise with φ held, where the width of a well limits it too."""
    return 1 / math.sqrt(span(point) ** -2 + point.sites / (4 * point.model.sigma2))


def bin_edges(point: Point) -> np.ndarray:
    """Of M, or without h of |M|. They are even in √|M|, since M's scale is not known beforehand."""
    model, mass = point.model, least_mass(point.model)
    h = sum(max(map(abs, term.ends)) for term in model.linear)
    top = (point.v / model.sigma2 + h) / mass + 6 / math.sqrt(mass * point.sites)
    root = np.arange(0 if model.is_symmetric else -BINS, BINS + 1) / BINS
    return top * root * abs(root)


def reduce(point: Point, columns: Columns, block: int, reweight: bool = True) -> Arrays:
    """One row per `block` rows of `columns`, which hold a whole number of blocks.

    Without `reweight` the grid is δ = 0 and its two neighbours.
    """
    stride = block * max(1, SLAB_ROWS // block)
    slabs = (
        {name: cut(x[at : at + stride], block) for name, x in columns.items()}
        for at in range(0, max(len(columns["z"]), 1), stride)
    )
    return concatenated([_reduce_slab(point, slab, reweight) for slab in slabs])


def cut(series: np.ndarray, block: int) -> np.ndarray:
    """To the axes block and measurement, which the functions below expect."""
    return series.reshape(len(series) // block, block, *series.shape[1:])


def _polynomial(shifts: np.ndarray, *coefficients: np.ndarray) -> np.ndarray:
    """In δ, from the constant up. The axes are block, shift and measurement."""
    return np.vander(shifts, len(coefficients), increasing=True) @ np.stack(coefficients, axis=1)


def _normalized(exponents: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Weights that add up to 1 in each block, and ln of the mean that they had."""
    top = exponents.max(axis=2, keepdims=True)
    weights = np.exp(np.subtract(exponents, top, out=exponents), out=exponents)
    total = weights.sum(axis=2, keepdims=True)
    weights *= 1 / total
    return weights, (top + np.log(total / weights.shape[2]))[..., 0]


def shifted_weights(columns: Columns, shifts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    sums = np.stack([columns["z_force"], columns["z_stiffness"]], axis=1)
    return _normalized(np.stack([-shifts, -0.5 * shifts**2], axis=1) @ sums)


def held_weights(
    point: Point, columns: Columns, shifts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    return _normalized(shifts[:, None] / point.model.sigma2 * columns["z_phi"][:, None])


def weighted(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean in each block, with the shift as its last axis."""
    flat = values.reshape(*values.shape[:2], math.prod(values.shape[2:]))
    means = (weights @ flat).swapaxes(1, 2)
    return means.reshape(len(values), *values.shape[2:], weights.shape[1])


def magnetization(point: Point, columns: Columns, shifts: np.ndarray) -> np.ndarray:
    return _polynomial(shifts, columns["phi"] / point.sites, columns["z"] / point.sites)


def histogram(point: Point, weights: np.ndarray, m: np.ndarray) -> np.ndarray:
    """The weight in each bin of `bin_edges`."""
    edges = bin_edges(point)
    bins = np.minimum(BINS * np.sqrt(abs(m) / edges[-1]), BINS - 1).astype(np.intp)
    if not point.model.is_symmetric:
        bins = np.where(m < 0, BINS - 1 - bins, BINS + bins)
    shape = *m.shape[:2], len(edges) - 1
    bins += np.arange(0, math.prod(shape), shape[2]).reshape(*shape[:2], 1)
    return (
        np.bincount(bins.ravel(), weights.ravel(), math.prod(shape)).reshape(shape).swapaxes(1, 2)
    )


def _virial(point: Point, columns: Columns, shifts: np.ndarray, weights: np.ndarray) -> Arrays:
    """Scaling v and h by 1 + ε changes the action by εE + ½ε²R. The energy follows from E/N, and
    the specific heat from that and (E² − R + E)/N²."""
    if not (linear := features.linear_sums(point, columns)):
        return {}
    force, stiffness, (h_phi, h_z) = columns["z_force"], columns["z_stiffness"], linear
    e = _polynomial(shifts, point.v * force - h_phi, force + point.v * stiffness - h_z, stiffness)
    v, first = point.v + shifts, np.vecdot(weights, e)
    r = v * v * weighted(weights, stiffness) - 2 * v * weighted(weights, h_z)
    second = np.vecdot(weights, np.square(e, out=e)) - r + first
    return {"virial": first / point.sites, "virial2": second / float(point.sites) ** 2}


def _reduce_slab(point: Point, columns: Columns, reweight: bool) -> Arrays:
    shifts = span(point) * (NODES if reweight else NEAR_NODES)
    weights, log_weight = shifted_weights(columns, shifts)
    m = magnetization(point, columns, shifts)
    grids = {"histogram": histogram(point, weights, m)} if "distribution" in point.measure else {}
    grids["m"] = np.vecdot(weights, m)
    grids["abs_m"] = np.vecdot(weights, np.abs(m, out=m))
    grids["m2"] = np.vecdot(weights, np.square(m, out=m))
    grids["m4"] = np.vecdot(weights, np.square(m, out=m))
    signs = features.of_signs(point, columns)
    sign_means = np.stack(list(signs.values()), axis=1) @ weights.swapaxes(1, 2)
    grids |= zip(signs, sign_means.swapaxes(0, 1), strict=True)
    grids |= _virial(point, columns, shifts, weights)

    rows = {"log_weight": log_weight} | {f"grid_{name}": x for name, x in grids.items()}
    for name, x in features.unweighted(point, columns, signs).items():
        rows[f"mean_{name}"] = x.sum(axis=1) / x.shape[1]
    own = features.own_columns(point, tuple(columns)) if reweight else ()
    if own := [name for name in own if math.prod(columns[name].shape[2:]) <= WIDEST_REWEIGHTED]:
        weights, rows["held_log_weight"] = held_weights(point, columns, held_span(point) * NODES)
        rows |= {f"held_{features.EXTRA}{n}": weighted(weights, columns[n]) for n in own}
    return rows
