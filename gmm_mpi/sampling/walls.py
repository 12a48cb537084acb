"""The columns that `measure` asks for, from an engine's sums over walls; and the names in use."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.errors import BadInput
from gmm_mpi.measurements import WALL_SUMS, regions, standard_names, wall_sums
from gmm_mpi.model.action import SEAM
from gmm_mpi.spec import Point


def _correlator(walls: NDArray, seam: int) -> NDArray:
    """The mean over x of W(x) W(x + r), for r up to L/2, with the sign of any seam between them."""
    extent = walls.shape[1]
    r = np.arange(extent // 2 + 1)
    unwrapped = np.fft.irfft(np.abs(np.fft.rfft(walls, 2 * extent)) ** 2)
    return (unwrapped[:, r] + seam * unwrapped[:, extent - r]) / (extent if seam else extent - r)


def extra_columns(point: Point, rows: NDArray) -> dict[str, NDArray]:
    """Each row has the action, and then the sums of each wall of each region."""
    columns = {"action": rows[:, 0].copy()} if "action" in point.measure else {}
    at = 1
    for region in regions(point):
        name, axis, walls = region.name, region.axis, region.walls(point)
        phi, phi2, z = (
            rows[:, at + i : at + WALL_SUMS * walls : WALL_SUMS] for i in range(WALL_SUMS)
        )
        at += WALL_SUMS * walls
        area = region.sites(point) // walls
        if name:
            columns |= {f"{name}_phi": phi.sum(axis=1), f"{name}_z": z.sum(axis=1)}
        elif "profile" in point.measure:
            columns |= {f"profile_phi_{axis}": phi / area, f"profile_phi2_{axis}": phi2 / area}
        if axis is not None and (name or "correlator" in point.measure):
            correlator = _correlator(phi / area, SEAM[point.model.boundary[axis]])
            columns[f"{name}_correlator" if name else f"correlator_{axis}"] = correlator
    return columns


def column_widths(point: Point) -> dict[str, int]:
    """The number of values in a row, for each built-in column."""
    extras = extra_columns(point, np.zeros((0, wall_sums(point))))
    widths = {name: math.prod(column.shape[1:]) for name, column in extras.items()}
    return dict.fromkeys(standard_names(point), 1) | widths


def check_observables(point: Point, observables: Mapping[str, Any]) -> None:
    for name, observable in observables.items():
        if not (isinstance(name, str) and name.isidentifier() and callable(observable)):
            raise BadInput(f"the observable {name!r} needs a name like my_sum, and a function")
        if name in column_widths(point):
            raise BadInput(f"the observable {name!r} has the name of a built-in column")
