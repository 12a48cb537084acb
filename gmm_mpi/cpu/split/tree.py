"""The tree along which clusters are joined: the process grid, halved again and again."""

import math
from typing import NamedTuple

from gmm_mpi.boxes import Shape
from gmm_mpi.cpu.grid import box_of, coordinates, rank_at

NO_PARENT = -1


class Family(NamedTuple):
    parent: int
    children: list[int]  # in the order in which they report: the smallest region first
    surfaces: list[int]  # sites on the faces of each child's region that look at other regions


def surface(shape: Shape, grid: Shape, low: Shape, high: Shape) -> int:
    """Of the region held by the ranks with coordinates from `low` up to, but not, `high`."""
    sides = _sides(shape, grid, low, high)
    cut = [axis for axis, parts in enumerate(grid) if high[axis] - low[axis] < parts]
    return sum(2 * math.prod(sides) // sides[axis] for axis in cut)


def _sides(shape: Shape, grid: Shape, low: Shape, high: Shape) -> list[int]:
    first = box_of(shape, grid, rank_at(grid, low))
    last = box_of(shape, grid, rank_at(grid, tuple(x - 1 for x in high)))
    return [b.stop - a.start for a, b in zip(first, last, strict=True)]


def family(shape: Shape, grid: Shape, rank: int) -> Family:
    """Each region is cut across its longest side, and its first rank speaks for it."""
    place, low, high = coordinates(grid, rank), (0,) * len(grid), grid
    parent = NO_PARENT
    children: list[int] = []
    surfaces: list[int] = []
    while divisible := [axis for axis in range(len(grid)) if high[axis] - low[axis] > 1]:
        axis = max(divisible, key=_sides(shape, grid, low, high).__getitem__)
        middle = (low[axis] + high[axis] + 1) // 2
        upper = (*low[:axis], middle, *low[axis + 1 :])
        if place == low:
            children.insert(0, rank_at(grid, upper))
            surfaces.insert(0, surface(shape, grid, upper, high))
        elif place == upper:
            parent = rank_at(grid, low)
        if place[axis] < middle:
            high = (*high[:axis], middle, *high[axis + 1 :])
        else:
            low = upper
    return Family(parent, children, surfaces)


def rounds(shape: Shape, grid: Shape, rank: int = 0) -> int:
    """The messages, one after another, until `rank` has heard from all below it."""
    heard = 0
    for child in family(shape, grid, rank).children:
        heard = max(heard, rounds(shape, grid, child)) + 1
    return heard
