"""Access in natural order to arrays that lie as `fields.py` says."""

import math
from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.boxes import Box, Shape, within


def strides(shape: Shape) -> NDArray:
    return np.array([math.prod(shape[axis + 1 :]) for axis in range(len(shape))])


@lru_cache(maxsize=4)  # an observable reads the same box at every step
def _odd_rows(rows: Box) -> NDArray:
    return np.asarray(sum(np.ogrid[(*rows, slice(1))]) % 2 == 1)


class Packing:
    """Each engine sets these."""

    shape: Shape  # of the lattice
    box: Box  # the part that is held here
    stored: Shape  # its pairs, with ghosts and padding
    ghosts: Shape  # layers before the first pair
    span: int
    # From the engine's memory to NumPy's, and back:
    fetch: Callable[..., NDArray] = staticmethod(np.asarray)
    put: Callable[..., NDArray] = staticmethod(np.asarray)

    @property
    def dim(self) -> int:
        return len(self.shape)

    @property
    def origin(self) -> NDArray:
        """The coordinates of the first pair."""
        return np.array([*(part.start for part in self.box[:-1]), self.box[-1].start // 2])

    def planes(self, array: NDArray) -> NDArray:
        """Its components, one after another."""
        return array.reshape(-1, 2 * self.span)

    def read(self, array: NDArray, box: Box) -> NDArray:
        """A copy of the sites in `box`, in natural order. Several components are a last axis."""
        if len(planes := self.planes(array)) > 1:
            return np.stack([self.read(plane, box) for plane in planes], axis=-1)
        colours, odd, trim = self._pairs_of(array, box)
        colours = self.fetch(colours)
        values = np.empty((*colours.shape[1:], 2), array.dtype)
        values[..., 0], values[..., 1] = np.where(odd, colours[::-1], colours)
        return values.reshape(*values.shape[:-2], -1)[..., trim]

    def write(self, array: NDArray, box: Box, values: NDArray) -> None:
        if len(planes := self.planes(array)) > 1:
            for a, plane in enumerate(planes):
                self.write(plane, box, values[..., a])
            return
        colours, odd, trim = self._pairs_of(array, box)
        if trim != slice(0, 2 * colours.shape[-1]):
            start = box[-1].start - trim.start
            whole = self.read(array, (*box[:-1], slice(start, start + 2 * colours.shape[-1])))
            whole[..., trim] = values
            values = whole
        first, second = values[..., 0::2], values[..., 1::2]
        colours[0] = self.put(np.where(odd, second, first))
        colours[1] = self.put(np.where(odd, first, second))

    def _pairs_of(self, array: NDArray, box: Box) -> tuple[NDArray, NDArray, slice]:
        """The pairs over `box` by colour, the rows that begin with colour 1, and its sites."""
        local = [(part.start, part.stop) for part in within(box, self.box)]
        start, stop = local[-1]
        local[-1] = (start // 2, (stop + 1) // 2)
        index = [
            slice(a + ghost, b + ghost) for (a, b), ghost in zip(local, self.ghosts, strict=True)
        ]
        colours = array.reshape(2, -1)[:, : math.prod(self.stored)].reshape(2, *self.stored)
        return colours[:, *index], _odd_rows(box[:-1]), slice(start % 2, stop - start + start % 2)
