"""Named columns from an engine's sums, above all those over walls; and the names in use.

The sums may lie on a GPU, and so every table that meets them is made `like` them.
"""

import math
from collections.abc import Mapping
from functools import lru_cache, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.errors import BadInput
from gmm_mpi.measurements import (
    FIRST_WALL,
    LINEAR_SUMS,
    TWIST,
    WALL_SUMS,
    Region,
    is_vector,
    regions,
    standard_names,
    twist_axis,
    wall_sums,
)
from gmm_mpi.model.action import SEAM
from gmm_mpi.spec import Point

MODES = ("transverse", "radial")  # of a field of several components


def correlator(point: Point, axis: int, walls: NDArray) -> NDArray:
    """The mean over x of W(x) W(x + r), for r up to L/2, with the sign of any seam between them.

    The axes are row, any components, and wall. Components are added up.
    """
    extent, seam = point.shape[axis], SEAM[point.model.boundary[axis]]
    r = np.asarray(np.arange(extent // 2 + 1), like=walls)
    power = np.abs(np.fft.rfft(walls, 2 * extent)) ** 2
    unwrapped = np.fft.irfft(power.sum(axis=1) if walls.ndim > 2 else power)
    return (unwrapped[:, r] + seam * unwrapped[:, extent - r]) / (extent if seam else extent - r)


@lru_cache(maxsize=64)
def shell_geometry(point: Point, region: Region) -> tuple[NDArray, NDArray]:
    """The number of sites in each shell, and their mean distance from the centre."""
    number, squares, repeats = region.walls(point), [], []
    for x, extent, period in zip(region.centre, point.shape, region.periods(point), strict=True):
        straight = np.zeros(extent, int) if x is None else abs(np.arange(extent) - x)
        counts = np.bincount(np.minimum(straight, period - straight))
        squares.append(np.arange(len(counts)) ** 2)
        repeats.append(counts)
    # One slice of the first axis at a time, so that no rank holds the whole lattice.
    across = reduce(np.add.outer, squares[1:], np.zeros(1)).ravel()
    weights = reduce(np.multiply.outer, repeats[1:], np.ones(1)).ravel()
    sites, radii = np.zeros((2, number))
    for square, count in zip(squares[0], repeats[0], strict=True):
        distance = np.sqrt(square + across)
        shell = (distance + 0.5).astype(int)
        sites += count * np.bincount(shell, weights, number)[:number]
        radii += count * np.bincount(shell, weights * distance, number)[:number]
    return sites, radii / sites


def _around(point: Point, region: Region, phi: NDArray, phi2: NDArray, z: NDArray) -> dict:
    """`far_z` is the mean sign half-way out, under a window that scales with the lattice."""
    sites, radii = shell_geometry(point, region) if len(z) else np.ones((2, z.shape[-1]))
    window = np.sin(np.pi * radii / (len(radii) - 1)) ** 4 + 1e-30
    sites, window = (np.asarray(x, like=z) for x in (sites, window))
    means = {"radial_phi": phi / sites, "radial_phi2": phi2 / sites}
    means["far_z"] = z @ window / (sites @ window)
    return {f"{region.name}_{name}": x for name, x in means.items()}


def _across(point: Point, region: Region, phi: NDArray, phi2: NDArray, z: NDArray) -> dict:
    name, axis, area = region.name, region.axis, region.sites(point) // region.walls(point)
    columns = {f"{name}_phi": phi.sum(axis=-1), f"{name}_z": z.sum(axis=-1)} if name else {}
    if not name and "profile" in point.measure:
        columns |= {f"profile_phi_{axis}": phi / area, f"profile_phi2_{axis}": phi2 / area}
    if axis is not None and (name or "correlator" in point.measure):
        pairs, means = correlator_names(region)
        columns[pairs] = correlator(point, axis, phi / area)
        if not point.model.is_symmetric:  # for the connected part
            columns[means] = phi / area
        if not name and phi.ndim > 2 and point.model.boundary[axis] == "periodic":
            columns |= _modes(point, axis, phi / area, phi2 / area)
    return columns


def _modes(point: Point, axis: int, phi: NDArray, phi2: NDArray) -> dict[str, NDArray]:
    """Correlators of one component across M, and of |φ|². Neither has a zero mode."""
    m = phi.mean(axis=2, keepdims=True)
    unit = m / np.maximum(np.linalg.norm(m, axis=1, keepdims=True), np.finfo(float).tiny)
    across = phi - unit * (unit * phi).sum(axis=1, keepdims=True)
    walls = across / math.sqrt(phi.shape[1] - 1), phi2 - phi2.mean(axis=1, keepdims=True)
    pairs = zip(MODES, walls, strict=True)
    return {f"{mode}_correlator_{axis}": correlator(point, axis, x) for mode, x in pairs}


def correlator_names(region: Region) -> tuple[str, str]:
    """The columns of its correlator, and of the means of its walls."""
    if region.name:
        return f"{region.name}_correlator", f"{region.name}_profile"
    return f"correlator_{region.axis}", f"profile_phi_{region.axis}"


def extra_columns(point: Point, rows: NDArray) -> dict[str, NDArray]:
    """For each component, a row has the action, the linear sums, the twist's, and then the sums of
    each wall of each region."""
    added = rows.sum(axis=1)
    rows = rows if point.model.potential.shape else added
    columns = {"action": added[:, 0].copy()} if "action" in point.measure else {}
    if point.model.uniform_h is None:
        columns |= zip(LINEAR_SUMS, added[:, 1:TWIST].T.copy(), strict=True)
    if twist_axis(point) is not None:
        columns["stiffness"] = (added[:, TWIST] - added[:, TWIST + 1] ** 2) / point.sites
    at = FIRST_WALL
    for region in regions(point):
        end = at + WALL_SUMS * region.walls(point)
        phi, z = (rows[..., at + i : end : WALL_SUMS] for i in (0, 2))
        phi2, at = added[:, at + 1 : end : WALL_SUMS], end
        columns |= (_around if region.centre else _across)(point, region, phi, phi2, z)
    return columns


def named_columns(point: Point, sums: NDArray, walls: NDArray) -> dict[str, NDArray]:
    """From what `Engine.sample` gives."""
    names = standard_names(point)
    if len(sums) == 1:
        columns = dict(zip(names, sums[0], strict=True))
    else:
        parts = zip(names, sums.transpose(1, 2, 0), strict=True)
        columns = {name: x.copy() if is_vector(name) else x.sum(axis=1) for name, x in parts}
    return columns | (extra_columns(point, walls) if walls.shape[2] else {})


@lru_cache(maxsize=16)
def column_widths(point: Point) -> dict[str, int]:
    """The number of values in a row, for each built-in column."""
    n = point.model.potential.components
    extras = extra_columns(point, np.zeros((0, n, wall_sums(point))))
    widths = {name: math.prod(column.shape[1:]) for name, column in extras.items()}
    return {name: n if is_vector(name) else 1 for name in standard_names(point)} | widths


def check_observables(point: Point, observables: Mapping[str, Any]) -> None:
    for name, observable in observables.items():
        if not (isinstance(name, str) and name.isidentifier() and callable(observable)):
            raise BadInput(f"the observable {name!r} needs a name like my_sum, and a function")
        if name in column_widths(point):
            raise BadInput(f"the observable {name!r} has the name of a built-in column")
