"""The measurements that a point lists in `measure`: what to probe, and the columns that result."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.kernels.probes import AXES, WALL_SUMS, Probes
from gmm_mpi.lattice.block import Block, strides
from gmm_mpi.spec import SEAM, Point


class Region(NamedTuple):
    """The sites at `place` (None along a free axis), in walls across `axis` (None: in one)."""

    name: str  # "" for the whole lattice
    place: tuple[int | None, ...]
    axis: int | None

    def walls(self, point: Point) -> int:
        return 1 if self.axis is None else point.shape[self.axis]


def _regions(point: Point) -> list[Region]:
    model, axes = point.model, range(point.model.dim)
    places: dict[str, tuple[int | None, ...]] = {}
    if "defect" in point.measure:
        defects = [term for term in model.linear + model.quadratic if term.kind == "defect"]
        places |= {f"defect{i}": term.coordinates(point.shape) for i, term in enumerate(defects)}
    if "surface" in point.measure:
        for axis in (axis for axis in axes if model.boundary[axis] == "open"):
            places[f"surface{axis}"] = tuple(0 if a == axis else None for a in axes)
    regions = [
        Region(name, at, at.index(None) if None in at else None) for name, at in places.items()
    ]
    if {"profile", "correlator"} & set(point.measure):
        regions += [Region("", (None,) * model.dim, axis) for axis in axes]
    return regions


def plan_probes(point: Point, block: Block) -> Probes:
    regions, lead = _regions(point), AXES - block.dim
    start, stop, wall_step = np.zeros((3, len(regions), AXES), np.int64)
    stop[:, :lead] = 1
    for i, region in enumerate(regions):
        for axis, (x, own) in enumerate(zip(region.place, block.box, strict=True)):
            start[i, lead + axis] = own.start if x is None else max(own.start, x)
            stop[i, lead + axis] = own.stop if x is None else min(own.stop, x + 1)
            wall_step[i, lead + axis] = axis == region.axis
    first_wall = np.cumsum([0, *(region.walls(point) for region in regions)])
    stride = strides(block.stored)
    origin = int(stride @ (block.ghosts - block.origin))
    width = 1 + WALL_SUMS * int(first_wall[-1]) if point.measure else 0
    stride = np.array([0] * lead + list(stride))
    return Probes(
        width,
        "action" in point.measure,
        len(regions),
        start,
        stop,
        wall_step,
        first_wall,
        origin,
        stride,
    )


def _correlator(walls: NDArray, seam: int) -> NDArray:
    """The mean over x of W(x) W(x + r), for r up to L/2, with the sign of any seam between them."""
    extent = walls.shape[1]
    r = np.arange(extent // 2 + 1)
    unwrapped = np.fft.irfft(np.abs(np.fft.rfft(walls, 2 * extent)) ** 2)
    return (unwrapped[:, r] + seam * unwrapped[:, extent - r]) / (extent if seam else extent - r)


def extra_columns(point: Point, rows: NDArray) -> dict[str, NDArray]:
    """From the probes' rows, summed over ranks."""
    columns = {"action": rows[:, 0].copy()} if "action" in point.measure else {}
    at = 1
    for region in _regions(point):
        name, axis, walls = region.name, region.axis, region.walls(point)
        phi, phi2, z = (
            rows[:, at + i : at + WALL_SUMS * walls : WALL_SUMS] for i in range(WALL_SUMS)
        )
        at += WALL_SUMS * walls
        free = [extent for extent, x in zip(point.shape, region.place, strict=True) if x is None]
        area = math.prod(free) // walls
        if name:
            columns |= {f"{name}_phi": phi.sum(axis=1), f"{name}_z": z.sum(axis=1)}
        elif "profile" in point.measure:
            columns |= {f"profile_phi_{axis}": phi / area, f"profile_phi2_{axis}": phi2 / area}
        if axis is not None and (name or "correlator" in point.measure):
            correlator = _correlator(phi / area, SEAM[point.model.boundary[axis]])
            columns[f"{name}_correlator" if name else f"correlator_{axis}"] = correlator
    return columns
