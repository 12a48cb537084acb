"""The hops by which one rank's clusters meet those of the others. In each, it may send one parcel
of nodes and receive one.

1. *Across* each axis's faces. Most nodes touch one face only, and are then done with.
2. A *shift* of the blocks by half their extent, axis by axis. The many small clusters around the
   edges of the blocks then lie whole within the shifted ones. In 2D, and between slabs, there is
   nothing to gain by it.
3. Up a *tree*, in which the process grid is halved again and again. Only large clusters are left.
"""

import math
from typing import NamedTuple

from gmm_mpi.boxes import Shape, extents
from gmm_mpi.cpu.grid import box_of, coordinates, neighbour, rank_at

ACROSS, SHIFT, TREE = range(3)
NOBODY = -1


class Hop(NamedTuple):
    kind: int
    axis: int
    target: int
    source: int
    most: int  # nodes, bonds or ports in a parcel


def _sides(shape: Shape, grid: Shape, low: Shape, high: Shape) -> list[int]:
    """Of the region held by the ranks with coordinates from `low` up to, but not, `high`."""
    first = box_of(shape, grid, rank_at(grid, low))
    last = box_of(shape, grid, rank_at(grid, tuple(x - 1 for x in high)))
    return [b.stop - a.start for a, b in zip(first, last, strict=True)]


def _surface(shape: Shape, grid: Shape, low: Shape, high: Shape) -> int:
    """The sites on a region's faces that look at other regions."""
    sides = _sides(shape, grid, low, high)
    cut = [axis for axis, parts in enumerate(grid) if high[axis] - low[axis] < parts]
    return sum(2 * math.prod(sides) // sides[axis] for axis in cut)


def tree_hops(shape: Shape, grid: Shape, rank: int) -> list[Hop]:
    """Each region is cut across its longest side, and its first rank speaks for it."""
    place, low, high = coordinates(grid, rank), (0,) * len(grid), grid
    hops: list[Hop] = []
    while divisible := [axis for axis in range(len(grid)) if high[axis] - low[axis] > 1]:
        axis = max(divisible, key=_sides(shape, grid, low, high).__getitem__)
        middle = (low[axis] + high[axis] + 1) // 2
        upper = (*low[:axis], middle, *low[axis + 1 :])
        # A port for each site of the surface, and another for each that a shift took across it.
        most = 2 * _surface(shape, grid, upper, high)
        if place == low:
            hops.append(Hop(TREE, axis, NOBODY, rank_at(grid, upper), most))
        elif place == upper:
            hops.append(Hop(TREE, axis, rank_at(grid, low), NOBODY, most))
        if place[axis] < middle:
            high = (*high[:axis], middle, *high[axis + 1 :])
        else:
            low = upper
    return hops[::-1]


def route(shape: Shape, grid: Shape, rank: int) -> list[Hop]:
    share = extents(box_of(shape, grid, rank))
    axes = [axis for axis, parts in enumerate(grid) if parts > 1]
    has_edges = len(axes) > 1 and len(shape) > 2
    hops = []
    for kind in (ACROSS, SHIFT) if has_edges else (ACROSS,):
        for axis in axes:
            behind, ahead = (neighbour(grid, rank, axis, way) for way in (-1, 1))
            hops.append(Hop(kind, axis, behind, ahead, math.prod(share) // share[axis]))
    return hops + tree_hops(shape, grid, rank)


def rounds(shape: Shape, grid: Shape) -> int:
    """Of messages that must wait for one another: the bonds, then there and back."""
    return 1 + 2 * len(route(shape, grid, 0))
