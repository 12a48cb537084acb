"""A rank's box of an array, moved along an axis, for code in Python that needs neighbours."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.lattice.block import Block
from gmm_mpi.lattice.grid import neighbour, smallest_share
from gmm_mpi.spec import SEAM

if TYPE_CHECKING:
    from mpi4py.MPI import Intracomm


def shift(values: NDArray, block: Block, comm: "Intracomm | None", axis: int, by: int) -> NDArray:
    """Collective. The values at x + by, times the factor of each seam on the way."""
    way, left = (1 if by > 0 else -1), abs(by)
    layers = np.moveaxis(values, axis, 0)[::way]
    own = block.box[axis]
    at_seam = own.stop == block.shape[axis] if way > 0 else own.start == 0
    source, target = (neighbour(block.grid, block.rank, axis, w) for w in (way, -way))
    while depth := min(left, smallest_share(block.shape, block.grid)[axis]):
        arriving = np.array(layers[:depth], order="C")
        if comm is not None:
            comm.Sendrecv_replace(arriving, target, source=source)
        if at_seam:
            arriving *= SEAM[block.boundary[axis]]
        layers, left = np.concatenate([layers[depth:], arriving]), left - depth
    return np.moveaxis(layers[::way], 0, axis)
