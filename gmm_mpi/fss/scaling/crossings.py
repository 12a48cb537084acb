"""Find where the curves of two sizes cross, or say on which side of the data that lies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.statistics.reweighting import Interval, root
from gmm_mpi.model.action import Model

SIGNIFICANCE = 3.0  # by which the curves must differ, on both sides
# Outside these ranges a ratio is deep in a phase, where only noise or rounding tells sizes apart.
UNSATURATED = {"binder": (0.05, 0.666), "xi_over_L": (0.05, 30.0)}  # for one component
FIND_IT = 'or let `v = "critical"` find it in a new directory'


def ratio_unit(ratio: str, model: Model) -> float:
    """The range of a ratio, over that which it has for one component."""
    return 1.5 * model.potential.ordered_binder if ratio == "binder" else 1.0


@dataclass(frozen=True)
class Curve:
    """A ratio against v or another parameter, as resamples, on the intervals where it is known."""

    length: int
    intervals: list[Interval]
    at: Callable[[np.ndarray], np.ndarray]  # with the grid as the last axis
    unit: float = 1.0  # see `ratio_unit`

    def nearest(self, target: float, near: float) -> float:
        """Where it comes closest to a value, within the interval around `near`."""
        low, high = next(ends for ends in self.intervals if ends[0] <= near <= ends[1])
        ends = np.nan_to_num(self.at(np.array([low, high]))[0]) - target
        if ends.prod() >= 0:
            return (low, high)[np.argmin(abs(ends))]
        return root(lambda v: np.sign(ends[1]) * (np.nan_to_num(self.at(v)[0]) - target), low, high)


@dataclass(frozen=True)
class Crossing:
    ratio: str
    lengths: tuple[int, int]
    v: np.ndarray | None
    # The nearest couplings known to lie below and above it.
    below: float = -np.inf
    above: float = np.inf
    overlaps: bool = True  # whether both sizes are known at any one v


def crossings(ratio: str, curves: Sequence[Curve], sign: int = 1) -> list[Crossing]:
    """Of each size with the next that is clearly smaller. `curves` ascend in size, and with a
    negative `sign` each of them falls."""
    found = []
    for large in curves[1:]:
        smaller = [curve for curve in curves if 1.4 * curve.length <= large.length]
        found.append(_cross(ratio, smaller[-1] if smaller else curves[0], large, sign))
    return found


def places(pairs: Sequence[Crossing]) -> list[float]:
    """Of those that cross, with the largest sizes last."""
    return [v for _, v in sorted((c.lengths[::-1], c.v[0]) for c in pairs if c.v is not None)]


def _cross(ratio: str, small: Curve, large: Curve, sign: int) -> Crossing:
    lengths = small.length, large.length
    overlaps = [(max(a, c), min(b, d)) for a, b in small.intervals for c, d in large.intervals]
    overlaps = [(low, high) for low, high in overlaps if low <= high]
    if not overlaps:
        return Crossing(ratio, lengths, None, overlaps=False)
    pieces = [np.linspace(*ends, max(7, 40 // len(overlaps))) for ends in overlaps]

    def gap(v: np.ndarray) -> np.ndarray:
        ends = large.unit * np.array(UNSATURATED[ratio])
        return sign * (large.at(v).clip(*ends) - small.at(v).clip(*ends))

    grid = np.concatenate(pieces)
    with np.errstate(invalid="ignore", divide="ignore"):
        gaps = gap(grid)
        pulls = gaps[0] / jackknife.error(gaps)
    below = grid[pulls < -SIGNIFICANCE].max(initial=-np.inf)
    above = grid[(pulls > SIGNIFICANCE) & (grid > below)].min(initial=np.inf)
    for piece in pieces if np.isfinite(above - below) else []:
        inside = np.flatnonzero((grid >= max(below, piece[0])) & (grid <= min(above, piece[-1])))
        for i, j in zip(inside, inside[1:], strict=False):
            if gaps[0, i] <= 0 < gaps[0, j]:
                slope = (gaps[0, j] - gaps[0, i]) / (grid[j] - grid[i])
                v = root(lambda v: gap(v)[0], grid[i], grid[j])
                return Crossing(ratio, lengths, v - gap(np.array([v]))[:, 0] / slope, below, above)
    return Crossing(ratio, lengths, None, below, above)


def why_none(pairs: Sequence[Crossing], binders: Sequence[tuple[float, float]]) -> str:
    """What to run when no pair crosses. `binders` holds (v, U/unit) for the largest size."""
    below, above = max(p.below for p in pairs), min(p.above for p in pairs)
    couplings, values = zip(*binders, strict=True)
    if np.isfinite(above - below):
        low, high = sorted((below, above))
        return (
            f"the crossing lies between v = {low:.6g} and {high:.6g}, where the samples have too "
            f"little weight: run every size at v = {(low + high) / 2:.6g}, {FIND_IT}"
        )
    if apart := [pair.lengths for pair in pairs if not pair.overlaps]:
        return (
            "the samples of L = {} and {} have no v in common, and cannot cross: run every size "
            "at the same v, {}".format(*apart[-1], FIND_IT)
        )
    if max(values) < 0.1:
        return (
            f"no crossing in range: up to v = {max(couplings):.6g} the model is disordered, or "
            f"in domains whose M cancels. Run larger v, {FIND_IT}"
        )
    if min(values) > 0.655:
        return (
            f"no crossing in range: the model is ordered down to v = {min(couplings):.6g}. "
            f"Run smaller v, {FIND_IT}"
        )
    # Small sizes cross far from v_c, so this says nothing of the phase.
    if below >= max(couplings) or above <= min(couplings):
        higher = below >= max(couplings)
        where = f"above v = {below:.6g}" if higher else f"below v = {above:.6g}"
        advice = f"Run {'larger' if higher else 'smaller'} v too, or larger sizes"
        return f"no crossing in range: the curves cross {where}. {advice}"
    known = f"; they cross above {below:.6g}" if np.isfinite(below) else ""
    known += f"; they cross below {above:.6g}" if np.isfinite(above) else ""
    return (
        f"no crossing stands out from the noise where the sizes overlap{known}. Raise `steps`, "
        f"add a larger size, and run every size at the same v, {FIND_IT}"
    )


def highest(grid: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """Place and height of each resample's maximum on an even grid; None if it is at an end."""
    if not 0 < np.argmax(values[0]) < len(grid) - 1:
        return None
    top = np.argmax(values, axis=1).clip(1, len(grid) - 2)
    left, middle, right = (values[np.arange(len(values)), top + i] for i in (-1, 0, 1))
    bend = np.minimum(left - 2 * middle + right, -1e-100)
    shift = ((left - right) / (2 * bend)).clip(-1, 1)
    return grid[top] + shift * (grid[1] - grid[0]), middle - shift * (left - right) / 4
