"""One rank's block of the lattice: the tables of `kernels.layout`."""

import math
import mmap
from functools import cached_property

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gmm_mpi.boxes import Shape, extents
from gmm_mpi.cpu.grid import box_of
from gmm_mpi.cpu.kernels.layout import SLACK, TILE, Layout, Tiles
from gmm_mpi.cpu.kernels.measure import Waves
from gmm_mpi.engine.packing import Packing, strides
from gmm_mpi.engine.sums import wave_numbers
from gmm_mpi.model.action import SEAM, Boundary
from gmm_mpi.rules.lanes import LANES


def aligned_zeros(count: int, dtype: DTypeLike, at: int = 0) -> NDArray:
    """Zeros whose element `at` begins a cache line. Pages take memory only once they are used."""
    room = np.zeros(count + 64, dtype)
    skip = -(room.ctypes.data // room.itemsize + at) % (64 // room.itemsize)
    return room[skip : skip + count]


def sparse_zeros(count: int, dtype: DTypeLike) -> NDArray:
    """Room for a worst case. NumPy would ask for huge pages, of which the first is much to lose."""
    pages = mmap.mmap(-1, (count + 1) * np.dtype(dtype).itemsize, mmap.MAP_PRIVATE)
    return np.frombuffer(pages, dtype, count)


class Block(Packing):
    def __init__(
        self, shape: Shape, boundary: tuple[Boundary, ...], grid: Shape, rank: int
    ) -> None:
        self.shape, self.boundary, self.grid, self.rank = shape, boundary, grid, rank
        self.box = box_of(shape, grid, rank)
        self.extents = extents(self.box)
        self.pairs = (*self.extents[:-1], self.extents[-1] // 2)
        self.split_axes = [axis for axis, parts in enumerate(grid) if parts > 1]
        # A tile is some whole layers along the last axis with ghosts.
        self.tiled_axis = max(self.split_axes, default=0)
        while math.prod(self.pairs[self.tiled_axis + 1 :]) > TILE:
            self.tiled_axis += 1
        self._layer = math.prod(self.pairs[self.tiled_axis + 1 :])
        self.padded = self.tiled_axis + 1
        self.ghosts = tuple(int(axis < self.padded) for axis in range(self.dim))
        if not self.split_axes and math.prod(self.pairs) <= TILE:
            # A lone tile wraps around on every axis. Its ghosts are only room for vectors.
            self.padded, self.ghosts = 0, (-(-LANES // self._layer), *self.ghosts[1:])
        self.stored = tuple(n + 2 * ghost for n, ghost in zip(self.pairs, self.ghosts, strict=True))
        # Colours that lie a whole number of pages apart would evict each other from the cache.
        self.span = -(-(math.prod(self.stored) + SLACK) // 256) * 256 + SLACK

    def new_array(self, dtype: DTypeLike, components: int = 1) -> NDArray:
        """Zeros for every site and ghost. The first site begins a cache line."""
        first = int(strides(self.stored) @ self.ghosts)
        return aligned_zeros(2 * self.span * components, dtype, at=first)

    @cached_property
    def _layers_per_tile(self) -> int:
        """The number that takes the fewest vectors in all, with a little extra for each tile."""
        depth = self.pairs[self.tiled_axis]
        layers = np.arange(min(depth, TILE // self._layer), 0, -1)
        vectors = [-(-count * self._layer // (2 * LANES)) for count in (layers, depth % layers)]
        return int(layers[np.argmin(depth // layers * (vectors[0] + 1) + vectors[1])])

    @cached_property
    def _corners(self) -> tuple[NDArray, NDArray, int]:
        """Each tile's first pair [axis, tile] and its layers, and how many border other ranks."""
        axis, step = self.tiled_axis, self._layers_per_tile
        counts = (*self.pairs[:axis], -(-self.pairs[axis] // step), *[1] * (self.dim - axis - 1))
        corner = np.indices(counts).reshape(self.dim, -1)
        bordering = np.zeros(corner.shape[1], bool)
        for split in self.split_axes:
            bordering |= (corner[split] == 0) | (corner[split] == counts[split] - 1)
        corner[axis] *= step
        corner = corner[:, np.argsort(~bordering, stable=True)]
        return corner, np.minimum(step, self.pairs[axis] - corner[axis]), int(bordering.sum())

    @cached_property
    def _within(self) -> NDArray:
        """Coordinates [axis, pair] from a tile's corner."""
        tile = (*[1] * self.tiled_axis, TILE, *self.pairs[self.tiled_axis + 1 :])
        return np.array(np.unravel_index(np.arange(TILE), tile))

    @cached_property
    def _global_corners(self) -> NDArray:
        return self._corners[0] + self.origin[:, None]

    @cached_property
    def layout(self) -> Layout:
        corner, layers, bordering = self._corners
        stride, wraps = strides(self.stored), np.arange(self.dim) >= self.padded
        tiles = Tiles(
            number=len(layers),
            bordering=bordering,
            at=stride @ corner + stride @ self.ghosts,
            local=strides(self.pairs) @ corner,
            first=strides((*self.shape[:-1], self.shape[-1] // 2)) @ self._global_corners,
            length=layers * self._layer,
            parity=self._global_corners[:-1].sum(axis=0) % 2,
        )
        ends = [
            (x == end) & wrap
            for x, n, wrap in zip(self._within, self.pairs, wraps, strict=True)
            for end in (0, n - 1)
        ]
        odd = self._within[:-1].sum(axis=0) % 2 == 1
        masks = np.packbits([*ends, odd, ~odd], bitorder="little").view("<u4")
        wrap = wraps * (np.array(self.pairs) - 1) * stride
        seam = np.array([SEAM[kind] for kind in self.boundary], np.float32)
        return Layout(self.dim, self.padded, self.span, tiles, stride, wrap, seam, masks)

    @cached_property
    def waves(self) -> Waves:
        """The engine fills in what depends on the model."""
        k = wave_numbers(self.shape, self.boundary)
        per_pair = np.array([*k[:-1], 2 * k[-1]])[:, None]
        angles = per_pair * self._within
        within = aligned_zeros(2 * angles.size, np.float64)
        within[:] = np.stack([np.cos(angles), np.sin(angles)], axis=1).ravel()
        of_tile = np.exp(1j * per_pair * (self._global_corners + 0.5)).T.copy()
        return Waves(within, of_tile, complex(np.exp(0.5j * k[-1])), 0.0, 0.0)
