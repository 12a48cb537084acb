"""The Cartesian process grid, and each rank's box in it. Ranks are numbered in row-major order."""

import math
from collections.abc import Iterator
from functools import cache

from gmm_mpi.boxes import Box, Shape, extents
from gmm_mpi.errors import BadInput

MAX_SITES_PER_RANK = 2**30  # cluster labels are 32-bit


def _units(shape: Shape) -> Shape:
    """How finely each axis can be shared. The last goes in pairs of sites."""
    return (*shape[:-1], shape[-1] // 2)


def _grids(units: Shape, ranks: int) -> Iterator[Shape]:
    if len(units) == 1:
        if ranks <= units[0]:
            yield (ranks,)
        return
    for parts in range(min(ranks, units[0]), 0, -1):
        if ranks % parts == 0:
            yield from ((parts, *rest) for rest in _grids(units[1:], ranks // parts))


def largest_share(shape: Shape, grid: Shape) -> Shape:
    return extents(box_of(shape, grid, 0))


def smallest_share(shape: Shape, grid: Shape) -> Shape:
    return extents(box_of(shape, grid, math.prod(grid) - 1))


def _cost(shape: Shape, grid: Shape) -> float:
    """The time of a step on the busiest rank, in site updates."""
    share = largest_share(shape, grid)
    sites = math.prod(share)
    split = [axis for axis, parts in enumerate(grid) if parts > 1]
    faces = sum(2 * sites / share[axis] for axis in split)
    # Each contiguous stretch of sites wastes part of its last vectors.
    stretches = math.prod(share[: max(split, default=0)])
    return sites + 4 * faces + 64 * stretches


def can_split(shape: Shape, ranks: int) -> bool:
    return next(_grids(_units(shape), ranks), None) is not None


@cache
def choose_grid(shape: Shape, ranks: int) -> Shape:
    """The number of ranks along each axis that should be fastest."""
    if not can_split(shape, ranks):
        raise BadInput(f"a lattice of shape {list(shape)} cannot be split over {ranks} ranks")
    return min(_grids(_units(shape), ranks), key=lambda grid: _cost(shape, grid))


def check_grid(shape: Shape, grid: Shape, ranks: int) -> None:
    if grid not in _grids(_units(shape), ranks):
        raise BadInput(f"the grid {list(grid)} does not split {list(shape)} over {ranks} ranks")
    if math.prod(largest_share(shape, grid)) > MAX_SITES_PER_RANK:
        raise BadInput(f"shape {list(shape)} on {ranks} ranks has over 2^30 sites on one: use more")


def coordinates(grid: Shape, rank: int) -> Shape:
    return tuple(rank // math.prod(grid[axis + 1 :]) % parts for axis, parts in enumerate(grid))


def rank_at(grid: Shape, place: Shape) -> int:
    """The rank at these coordinates, which wrap around."""
    return sum(place[a] % parts * math.prod(grid[a + 1 :]) for a, parts in enumerate(grid))


def neighbour(grid: Shape, rank: int, axis: int, way: int) -> int:
    return rank_at(
        grid, tuple(x + way * (a == axis) for a, x in enumerate(coordinates(grid, rank)))
    )


def box_of(shape: Shape, grid: Shape, rank: int) -> Box:
    """Shares along an axis differ by at most one unit, and the larger come first."""
    box = []
    for extent, units, parts, place in zip(
        shape, _units(shape), grid, coordinates(grid, rank), strict=True
    ):
        start, stop = (i * (units // parts) + min(i, units % parts) for i in (place, place + 1))
        box.append(slice(start * extent // units, stop * extent // units))
    return tuple(box)
