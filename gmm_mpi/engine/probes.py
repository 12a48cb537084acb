"""The terms of the measurements that are taken only on request, and where they are summed."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.engine.fields import Couplings, Field, diagonal_at
from gmm_mpi.engine.memory import Pointer, load
from gmm_mpi.engine.packing import Packing, strides
from gmm_mpi.engine.wells import Wells, sharpness
from gmm_mpi.measurements import regions, twist_axis, wall_sums
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import arange, convert, first_lane, sqrt
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.spec import Point

AXES = 4  # lattices of fewer dimensions get leading axes of extent 1


class Probes(NamedTuple):
    """Boxes within this rank's block, each summed into walls by the distance from a centre."""

    width: int  # of a row: the action, Σhφ, Σhz, the twist's two sums, and then each wall's sums
    has_action: bool
    has_linear: bool
    twist_axis: int  # or −1
    number: int
    # For each probe, [probe, axis] in global coordinates:
    start: Pointer
    stop: Pointer
    centre: Pointer
    period: Pointer  # 0 on an axis that adds nothing to the distance
    first_wall: Pointer
    # Where the pair with global coordinates x lies: origin + Σ stride·x.
    origin: int
    stride: Pointer


def plan_probes(point: Point, block: Packing) -> Probes:
    asked, lead = regions(point), AXES - block.dim
    start, stop, centre, period = np.zeros((4, len(asked), AXES), np.int64)
    stop[:, :lead] = 1
    for i, region in enumerate(asked):
        for axis, (x, own) in enumerate(zip(region.place, block.box, strict=True)):
            start[i, lead + axis] = own.start if x is None else max(own.start, x)
            stop[i, lead + axis] = own.stop if x is None else min(own.stop, x + 1)
            middle = region.centre[axis] if region.centre else 0 if axis == region.axis else None
            if middle is not None:
                centre[i, lead + axis], period[i, lead + axis] = middle, region.periods(point)[axis]
    first_wall = np.cumsum([0, *(region.walls(point) for region in asked)])
    stride = strides(block.stored)
    origin = int(stride @ (block.ghosts - block.origin))
    stride = np.array([0] * lead + list(stride))
    boxes = len(asked), start, stop, centre, period, first_wall, origin, stride
    twist = -1 if (twisted := twist_axis(point)) is None else twisted
    wholes = wall_sums(point), "action" in point.measure, point.model.uniform_h is None, twist
    return Probes._make((*wholes, *boxes))


@inline
def distance(x: int, centre: int, period: int) -> int:
    return max(min(abs(x - centre), period - abs(x - centre)), 0)


@inline
def shell(squared: int) -> int:
    return int(first_lane(sqrt(arange(1, np.float64) + squared)) + 0.5)  # a GPU has no C library


@inline
def action_terms(
    couplings: Couplings, wells: Wells, field: Field, dim: int, span: int, at: int, near: Lanes
) -> Lanes:
    """A pair's part of S = Σ [½(n + r)φ² − hφ + (φ − vz)²/2σ²] − Σ_links ±φ_x φ_y."""
    v = couplings.well / couplings.inverse_sigma2
    terms = -convert(load(field.phi, at), np.float64) * convert(near, np.float64)
    for site in (at, span + at):
        phi = convert(load(field.phi, site), terms)
        force = 0.5 * phi * convert(diagonal_at(couplings, dim, site), terms)
        if couplings.has_h:
            force -= convert(load(couplings.h, site), terms)
        off_well = phi - v * convert(load(field.z, site), terms)
        precision = couplings.inverse_sigma2 * convert(sharpness(wells, field, site), terms)
        terms += phi * force + 0.5 * precision * off_well * off_well
    return terms


@inline
def linear_terms(couplings: Couplings, field: Field, at: int) -> tuple[Lanes, Lanes]:
    """hφ and hz."""
    h = load(couplings.h, at)
    return h * load(field.phi, at), h * convert(load(field.z, at), h)


@inline
def twist_terms(x: Lanes, y: Lanes, xs: tuple, ys: tuple) -> tuple[Lanes, Lanes]:
    """φ·φ′ and φ × φ′ over a site's two links on an axis, from the neighbours behind and ahead."""
    (x_behind, x_ahead), (y_behind, y_ahead) = xs, ys
    along = x * (x_ahead + x_behind) + y * (y_ahead + y_behind)
    return along, x * (y_ahead - y_behind) - y * (x_ahead - x_behind)
