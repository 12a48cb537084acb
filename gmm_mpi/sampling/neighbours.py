"""A rank's box of an array, moved along an axis, for code in Python that needs neighbours."""

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.boxes import Shape
from gmm_mpi.collective import Comm
from gmm_mpi.cpu.grid import box_of, neighbour, smallest_share
from gmm_mpi.model.action import SEAM
from gmm_mpi.spec import Point


def shift(
    point: Point, grid: Shape, comm: Comm | None, axis: int, by: int, values: NDArray
) -> NDArray:
    """Collective. The values at x + by, times the factor of each seam on the way."""
    way, left = (1 if by > 0 else -1), abs(by)
    layers = np.moveaxis(values, axis, 0)[::way]
    rank = comm.rank if comm else 0
    own = box_of(point.shape, grid, rank)[axis]
    at_seam = own.stop == point.shape[axis] if way > 0 else own.start == 0
    source, target = (neighbour(grid, rank, axis, w) for w in (way, -way))
    while depth := min(left, smallest_share(point.shape, grid)[axis]):
        arriving = np.array(layers[:depth], order="C")
        if comm is not None:
            comm.Sendrecv_replace(arriving, target, source=source)
        if at_seam:
            arriving *= SEAM[point.model.boundary[axis]]
        layers, left = np.concatenate([layers[depth:], arriving]), left - depth
    return np.moveaxis(layers[::way], 0, axis)
