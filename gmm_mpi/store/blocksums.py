"""Reduce raw series to one row per block, keeping what reweighting in v needs.

Shifting φ → φ + δz with the wells, for v → v + δ, changes the action by exactly
ΔS = δ·z_force + ½δ²·z_stiffness. Each block is reweighted to a fixed grid of δ, and a row holds

    log_weight   ln of the mean of exp(−ΔS), for each δ
    grid_NAME    the mean of a feature with weights exp(−ΔS), for each δ
    mean_NAME    the plain mean of a feature

How users' observables change under that shift is unknown. They are reweighted with φ held, by
ΔS = [−δ·z_phi + (vδ + ½δ²)·z2]/σ², over a narrower grid:
`held_log_weight` and `held_NAME`.

Raw series pass through here too, so stored blocks give the same analysis. Stored blocks depend
on NODES, the spans and `bin_edges`: none may change without a new file format.
"""

import math

import numpy as np
from numpy.polynomial.chebyshev import chebvander

from gmm_mpi.model.classes import symmetry
from gmm_mpi.model.rounding import largest_mean, least_mass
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
STEEPNESS = {"S3": 0.1, "S4": 0.2, "S5": 0.25}


def span(point: Point) -> float:
    """The largest |δ| of the grid: near v_c, a little beyond where the weights give out."""
    model = point.model
    usual = 0.5 * max(abs(point.v), 0.3 / model.potential.radius) / math.sqrt(point.sites)
    if model.potential.has_signs:
        return usual
    # With a cubic invariant the specific heat diverges as a power of N, and the range falls faster.
    power = STEEPNESS.get(symmetry(model.potential), 0.0) if model.dim == 2 else 0.0
    return usual * max(point.sites / 4, 1) ** -power


def well_spread(point: Point) -> float:
    """What the widths of the wells add to the variance of ΔS/δ, if φ is held."""
    return point.sites * point.model.potential.radius**2 / point.model.narrowest_sigma2


def held_span(point: Point) -> float:
    """Likewise with φ held, where the width of a well limits it too."""
    return 1 / math.sqrt(span(point) ** -2 + well_spread(point) / 4)


def is_signed(point: Point) -> bool:
    """Whether the distribution is that of M, and not of |M|."""
    return not (point.model.is_symmetric or point.model.potential.shape)


def bin_edges(point: Point) -> np.ndarray:
    """They are even in √|M|, since M's scale is not known beforehand."""
    top = largest_mean(point) + 6 / math.sqrt(least_mass(point.model) * point.sites)
    root = np.arange(-BINS if is_signed(point) else 0, BINS + 1) / BINS
    return top * root * abs(root)


def reduce(
    point: Point,
    columns: Columns,
    block: int,
    reweight: bool = True,
    zoom: float = 1.0,
    slab_rows: int = SLAB_ROWS,
) -> Arrays:
    """One row per `block` rows of `columns`, which hold a whole number of blocks.

    Without `reweight` the grid is δ = 0 and its two neighbours. It is `zoom` times narrower than
    that of stored blocks. Columns on a GPU are reduced there.
    """
    stride = block * max(1, slab_rows // block)
    slabs = (
        {name: cut(x[at : at + stride], block) for name, x in columns.items()}
        for at in range(0, max(len(columns["z"]), 1), stride)
    )
    return concatenated([_reduce_slab(point, slab, reweight, zoom) for slab in slabs])


def cut(series: np.ndarray, block: int) -> np.ndarray:
    """To the axes block and measurement, which the functions below expect."""
    return series.reshape(len(series) // block, block, *series.shape[1:])


def _dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """`np.vecdot`, which CuPy lacks."""
    return (a[..., None, :] @ b[..., None])[..., 0, 0]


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
    exponents = shifts[:, None] / point.model.sigma2 * columns["z_phi"][:, None]
    if point.model.potential.has_numbers:  # for other wells z2 is a constant
        change = (point.v + shifts / 2) * shifts / point.model.sigma2
        exponents -= change[:, None] * columns["z2"][:, None]
    return _normalized(exponents)


def weighted(weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The mean in each block, with the shift as its last axis."""
    flat = values.reshape(*values.shape[:2], math.prod(values.shape[2:]))
    means = (weights @ flat).swapaxes(1, 2)
    return means.reshape(len(values), *values.shape[2:], weights.shape[1])


def magnetization(point: Point, columns: Columns, shifts: np.ndarray) -> np.ndarray:
    """M, or with several components |M|."""
    m, mz = columns["phi"] / point.sites, columns["z"] / point.sites
    if not point.model.potential.shape:
        return _polynomial(shifts, m, mz)
    square = _polynomial(shifts, _dot(m, m), 2 * _dot(m, mz), _dot(mz, mz))
    return np.sqrt(np.abs(square, out=square), out=square)


def histogram(point: Point, weights: np.ndarray, m: np.ndarray) -> np.ndarray:
    """The weight in each bin of `bin_edges`."""
    edges = bin_edges(point)
    bins = np.minimum(BINS * np.sqrt(abs(m) / edges[-1]), BINS - 1).astype(np.intp)
    if is_signed(point):
        bins = np.where(m < 0, BINS - 1 - bins, BINS + bins)
    shape = *m.shape[:2], len(edges) - 1
    bins += np.asarray(np.arange(0, math.prod(shape), shape[2]), like=m).reshape(*shape[:2], 1)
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
    v, first = point.v + shifts, _dot(weights, e)
    r = v * v * weighted(weights, stiffness) - 2 * v * weighted(weights, h_z)
    second = _dot(weights, np.square(e, out=e)) - r + first
    return {"virial": first / point.sites, "virial2": second / float(point.sites) ** 2}


def _reduce_slab(point: Point, columns: Columns, reweight: bool, zoom: float) -> Arrays:
    shifts = np.asarray(span(point) / zoom * (NODES if reweight else NEAR_NODES), like=columns["z"])
    weights, log_weight = shifted_weights(columns, shifts)
    m = magnetization(point, columns, shifts)
    grids = {"histogram": histogram(point, weights, m)} if "distribution" in point.measure else {}
    grids["m"] = _dot(weights, m)
    if point.model.potential.shape:
        phi, z = (weighted(weights, columns[name]) for name in ("phi", "z"))
        grids["m_vector"] = (phi + shifts * z) / point.sites
        grids["m"] = features.main(point, grids["m_vector"], 1)
    grids["abs_m"] = _dot(weights, np.abs(m, out=m))
    grids["m2"] = _dot(weights, np.square(m, out=m))
    grids["m4"] = _dot(weights, np.square(m, out=m))
    signs = features.of_signs(point, columns)
    numbers = {name: x for name, x in signs.items() if x.ndim == 2}
    sign_means = np.stack(list(numbers.values()), axis=1) @ weights.swapaxes(1, 2)
    grids |= zip(numbers, sign_means.swapaxes(0, 1), strict=True)
    grids |= {name: weighted(weights, x) for name, x in signs.items() if name not in numbers}
    grids |= _virial(point, columns, shifts, weights)

    rows = {"log_weight": log_weight} | {f"grid_{name}": x for name, x in grids.items()}
    for name, x in features.unweighted(point, columns, signs).items():
        rows[f"mean_{name}"] = x.sum(axis=1) / x.shape[1]
    own = features.own_columns(point, tuple(columns)) if reweight else ()
    if own := [name for name in own if math.prod(columns[name].shape[2:]) <= WIDEST_REWEIGHTED]:
        shifts = np.asarray(held_span(point) * NODES, like=shifts)
        weights, rows["held_log_weight"] = held_weights(point, columns, shifts)
        rows |= {f"held_{features.EXTRA}{n}": weighted(weights, columns[n]) for n in own}
    return rows
