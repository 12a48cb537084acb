"""The signs of a first-order transition in the data, and its place."""

import math

import numpy as np
from scipy.special import log_expit

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.results import Estimate, ModelResult
from gmm_mpi.fss.scaling.crossings import FIND_IT
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.model.action import Model
from gmm_mpi.model.classes import expected_class, symmetry

STEEPER = 0.3  # than the class's 1/ν; a tricritical point's lies 0.4 or more above it
STEEPER_THAN_HALF = 0.4  # of d, if the class is unknown; a first-order transition has d
FLATTEST = 0.7  # in 2D; at a Kosterlitz-Thouless transition small sizes show about 0.4
CLEAR = 2  # errors
LEAST_DIP = 0.1  # of U; three Potts states have a shallower one, which stays
VAGUEST = 0.1  # the largest relative error of a place that still says anything
DOUBT = 0.1  # of the largest size's width, in the place of a first-order transition

Rise = tuple[Size, np.ndarray, np.ndarray]  # where a size's U has a given value, and its slope


def rises_of(result: ModelResult) -> list[Rise]:
    """At the value of U that most sizes reach, and that lies nearest to the transition's."""
    ordered, usual = result.model.potential.ordered_binder, expected_class(result.model).ordering
    targets = ordered * np.array(sorted(np.arange(0.3, 0.97, 0.02), key=lambda x: abs(x - usual)))
    ranges = {
        (size, (low + high) / 2): _binder(size, np.array([low, high]))[0]
        for size in result.sizes
        for low, high in size.intervals
        if low < high
    }

    def reaching(target: float) -> dict[Size, float]:
        return {size: v for (size, v), (low, high) in ranges.items() if low < target < high}

    target, found = max(targets, key=lambda x: len(reaching(x))), []
    for size, near in reaching(target).items():
        if (v := size.solve(size.ratio("binder"), target, near)) is not None:
            slope = size.slope(size.ratio("binder"), v[0], v - v[0])
            found += [(size, v, slope)] * bool(slope.min() > 0)
    return found


def _binder(size: Size, grid: np.ndarray) -> np.ndarray:
    return size.ratio("binder")(size.curves(grid))


def _far_apart(items: list, lengths: list[int]) -> tuple:
    """That of the largest size, after that of about half its length."""
    return items[int(np.argmin(abs(np.log(2 * np.array(lengths[:-1]) / lengths[-1]))))], items[-1]


def signs_of(result: ModelResult, rises: list[Rise]) -> tuple[list[str], str]:
    """What was seen; and, short of that, any reason to distrust exponents."""
    model, signs, doubt = result.model, [], ""
    for p in _hysteresis(result)[-1:]:
        signs.append(f"chains stay in two phases at L = {min(p.point.shape)}, v = {p.point.v:g}")
    expected = expected_class(model)
    # Four Potts states have a dip that deepens for long, and an unknown class may be like them.
    if len(result.sizes) > 1 and expected.order != "logarithmic":
        small, large = _far_apart(result.sizes, [size.length for size in result.sizes])
        low, lower = _lowest_binder(small), _lowest_binder(large)
        deepening = Estimate(np.minimum(low, 0) * large.length / small.length - lower)
        if lower[0] < -LEAST_DIP and low[0] < 0 and deepening.value > CLEAR * deepening.error:
            seen = (
                f"U dips by {-low[0]:.2f} and {-lower[0]:.2f} at L = {small.length}, {large.length}"
            )
            if expected.name or expected.order == "first-order":
                signs.append(seen)
            else:
                doubt = f"{seen}, which may be first order: add a larger size"
    if len(rises) > 1:
        (small, _, gentle), (large, _, steep) = _far_apart(rises, [x[0].length for x in rises])
        y = Estimate(np.log(steep / gentle) / math.log(large.length / small.length))
        seen = f"from L = {small.length} to {large.length} the slope of U grows as L^"
        seen += with_error(y.value, y.error)
        known, most = expected.one_over_nu, steepest(model)
        if y.value - CLEAR * y.error > most:
            signs.append(f"{seen}, where first order has L^{model.dim}")
        elif y.value + y.error > most:
            doubt = f"{seen}, which may be first order: raise `steps`, or add a larger size"
        elif model.dim == 2 and not known and y.value - CLEAR * y.error < FLATTEST:
            doubt = f"{seen}, which may be Kosterlitz-Thouless: raise `steps`, or add a larger size"
    return signs, doubt


def _hysteresis(result: ModelResult) -> list[PointAverages]:
    """The points at which order persists, and yet loses to the other phase. Deep in order a
    shallower well is metastable too, whatever the transition."""
    ordered = expected_class(result.model).ordering * result.model.potential.ordered_binder
    sound = (p for p in result.points if p.means)
    beyond = (
        p.point.v for p in sound if quantities.ratios(p.point, p.moments)["binder"][0] > ordered
    )
    limit = min(beyond, default=math.inf)
    split = ((p, p.diagnostics.phases) for p in result.points if p.point.v < limit)
    return [p for p, phases in split if phases and p.point.has_clusters and not all(phases.votes)]


def steepest(model: Model) -> float:
    """The largest 1/ν that passes for that of an ordinary critical point."""
    known = expected_class(model).one_over_nu
    return known + STEEPER if known else model.dim / 2 + STEEPER_THAN_HALF


def _lowest_binder(size: Size) -> np.ndarray:
    """Over that of disorder, which is negative if M fluctuates more in some directions."""
    potential, n = size.point.model.potential, size.point.model.potential.components
    values = _binder(size, np.concatenate([np.linspace(*ends, 9) for ends in size.intervals]))
    values -= 0 if symmetry(potential) and potential.rank == n else 1 - 3 * n / (n + 2)
    return values[:, np.nanargmin(values[0] + CLEAR * jackknife.error(values))]


def location(result: ModelResult, rises: list[Rise]) -> Estimate:
    """Of a first-order transition: the sharper of two, for small sizes may be far from it."""
    found = _voted(result)
    if len(rises) > 1:
        (small, before, _), (large, v, slope) = _far_apart(rises, [x[0].length for x in rises])
        shift = (v - before) / (large.point.sites / small.point.sites - 1)
        width = result.model.potential.ordered_binder / slope[0]
        how = f"extrapolated in 1/N from the rise of U at L = {small.length} and {large.length}"
        found.append((result.with_rounding(v + shift, math.hypot(shift[0], DOUBT * width)), how))
    if not (found := [pair for pair in found if pair[0].error < VAGUEST * pair[0].value]):
        return Estimate(
            reason="too few points show which phase is stable: run more `chains`, and couplings "
            f"on both sides of the transition, {FIND_IT}"
        )
    estimate, how = min(found, key=lambda pair: pair[0].error)
    result.notes.append(f"v_c is the place of the first-order transition, {how}.")
    return estimate


def _voted(result: ModelResult) -> list[tuple[Estimate, str]]:
    """A chain that begins with half of each phase falls into one. Its wall diffuses, so the odds
    are the root of the ratio of the phases' weights. That gives a likelihood of v_c."""
    split = [(p.point.v, x) for p in result.points if (x := p.diagnostics.phases)]
    votes = [(v, x.gain / (2 if vote else -2)) for v, x in split for vote in x.votes]
    if result.model.is_random or len({slope > 0 for _, slope in votes}) < 2:
        return []
    places, slopes = np.transpose(votes)
    margin = 5 / abs(slopes).min()
    grid = np.linspace(places.min() - margin, places.max() + margin, 4001)
    logs = log_expit(slopes * (places - grid[:, None])).sum(axis=1)
    mean = np.average(grid, weights=(weights := np.exp(logs - logs.max())))
    error = math.sqrt(np.average((grid - mean) ** 2, weights=weights))
    how = f"from the phases that {len(votes)} chains fell into, which began with half of each"
    return [(Estimate(jackknife.drawn(float(mean), error, 0)), how)]
