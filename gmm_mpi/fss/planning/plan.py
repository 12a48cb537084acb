"""The cheapest study that gives an estimate a smaller error. The report and `run --until` ask."""

import math
from dataclasses import dataclass, replace

import numpy as np

from gmm_mpi.cpu.estimates import seconds_per_step
from gmm_mpi.fss.planning.prospect import Prospect, smallest_described
from gmm_mpi.fss.results import Estimate, ModelResult
from gmm_mpi.fss.scaling import universality
from gmm_mpi.fss.scaling.fits import Law
from gmm_mpi.fss.statistics.averages import BLOCK_LENGTH, PointAverages
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.sampling.thermalization import TYPICAL_STEPS
from gmm_mpi.spec import Point

# Estimates that follow from others' laws.
SOURCES = {
    "nu": ("one_over_nu",),
    "eta": ("gamma_over_nu",),
    "hyperscaling": ("gamma_over_nu", "beta_over_nu"),
}
LEAST_BLOCKS, LEAST_REALIZATIONS = 100, 40  # of a new size
LEAST_GAIN = 0.93  # of the error; a plan for less would be lost in its noise
LEAST_STEP = 1.05  # times a size's effort; less is not worth running
MOST_NEW_SIZES = 10
NEAR_ENOUGH = 0.5  # the `efficiency` from which a point counts as run at v_c
SMALLEST = 3  # the least L to add, in units of the scale of corrections


@dataclass(frozen=True)
class Share:
    """One size's part of a plan. Effort is in measurements at v_c, or else in realizations."""

    point: Point
    like: PointAverages  # the point to go on from, of this size or else the nearest
    had: float
    least: float  # for the size to enter the fits
    wanted: float = 0.0

    @property
    def steps(self) -> float:
        """For a unit of effort."""
        if not self.point.model.is_random:
            return self.point.measure_every
        steps = self.like.samples * self.point.measure_every + self.like.chains * TYPICAL_STEPS
        return steps / self.like.realizations

    @property
    def seconds(self) -> float:
        """For a unit of effort, by a model that is the same on every machine."""
        return self.steps * seconds_per_step(self.point, 1)


@dataclass(frozen=True)
class Plan:
    shares: list[Share]
    reason: str = ""  # why there is none

    @property
    def spent(self) -> float:
        return sum(share.had * share.seconds for share in self.shares)

    @property
    def growing(self) -> list[Share]:
        return [share for share in self.shares if share.wanted > LEAST_STEP * share.had]

    @property
    def cost(self) -> float:
        """With what is spent."""
        return sum(share.wanted * share.seconds for share in self.shares)


def rounded_up(number: float) -> int:
    """To two digits, which also keeps the rounding of sums from deciding anything."""
    unit = 10 ** max(0, int(math.log10(number)) - 1)
    return math.ceil(number / unit - 1e-6) * unit


def efficiency(p: PointAverages, v: float) -> float:
    """The share of a point's samples that keep their weight at v."""
    shift = abs(v - p.point.v)
    return math.exp(-(shift**2) * p.spread()) if shift < p.reach() else 0.0


def ladder(shape: tuple[int, ...]) -> list[tuple[int, ...]]:
    """Shapes of the same aspect ratio, each 3/2 or 4/3 times the one before."""
    unit = math.gcd(*shape)
    factors = sorted(n << power for n in (4, 6) for power in range(20))
    return [tuple(extent // unit * n for extent in shape) for n in factors]


def least_length(result: ModelResult) -> float:
    """Of a size that is added below the others. A defect might lie outside it."""
    scale = universality.correction_scale(result.model.widest_sigma2)
    return math.inf if result.model.defects else max(result.min_L, int(SMALLEST * scale))


def laws_of(result: ModelResult, name: str) -> list[tuple[Law, int]]:
    """With the place of the parameter. Empty unless more data on these sizes would sharpen it."""
    if name in SOURCES:
        return [law for source in SOURCES[name] for law in laws_of(result, source)]
    if (ratio := name.removesuffix("_star")) in (law := result.laws["v_c"]).measured.channels:
        return [(law, 1 + law.measured.channels.index(ratio))]
    is_power = name == "v_c" or name.endswith(("_over_nu", "_exponent"))
    return [(result.laws[name], 0)] if is_power and name in result.laws else []


def plan(result: ModelResult, name: str, target: float) -> Plan:
    """For an estimate of the default method that is not withheld."""
    error, plans = result.estimates[name].error, []
    floor = result.with_rounding(np.full(2, result.critical.value), 0).error * (name == "v_c")
    if floor >= target:
        advice = 'set `precision = "float64"`, and run in a new directory'
        return Plan([], f"rounding alone adds an error of {floor:.2g}: {advice}")
    for law, index in laws_of(result, name):
        factor = math.sqrt((target**2 - floor**2) / (error**2 - floor**2))
        linear = Estimate(*law.parameter(index)).error / law.widening
        # Prospects are linear. Any widening is taken to last until that error has halved.
        own = linear * max(factor, min(factor * law.widening, 0.5))
        plans.append(_cheapest(_shares(result, law), law, index, own))
    return joined(plans)


def joined(plans: list[Plan]) -> Plan:
    """One that meets them all."""
    shares = sorted((share for x in plans for share in x.shares), key=lambda x: x.wanted)
    most = {share.point.shape: share for share in shares}
    reason = next((x.reason for x in plans if x.reason), "")
    return Plan([most[shape] for shape in sorted(most)], reason)


def _sample_seconds(p: PointAverages) -> float:
    """About, for one that is independent of the last."""
    return p.diagnostics.slowest * p.point.measure_every * seconds_per_step(p.point, 1)


def _share_of(size: Size, v: float) -> Share:
    """It goes on with its quickest update, in whose measurements the others' are counted."""
    like = size.points[np.argmax(size.weights(v))]
    if size.point.model.is_random:
        return Share(like.point, like, like.realizations, like.realizations)
    # Far from v_c any update is quick.
    near = [p for p in size.points if efficiency(p, v) > NEAR_ENOUGH]
    update = min(near or [like], key=_sample_seconds).point.update
    is_quick = [p.point.update == update for p in size.points]
    like = size.points[np.argmax(np.where(is_quick, size.weights(v), -np.inf))]
    taus = np.array([p.diagnostics.slowest for p in size.points])
    worth = np.where(is_quick, 1, like.diagnostics.slowest / taus)
    had = float(worth @ [p.samples * efficiency(p, v) for p in size.points])
    return Share(like.point, like, had, had)


def _shares(result: ModelResult, law: Law) -> list[Share]:
    """The law's sizes, and those that might join them."""
    v, model = result.critical.value, result.model
    shares = {x.length: _share_of(x, v) for x in result.sizes if x.length in law.measured.lengths}
    low, high = min(shares), max(shares)
    lowest = min(low, least_length(result)) if smallest_described(law) == low else low
    # More of what has been tried at v_c, and has not entered the law, would not either.
    near = (p for p in result.points if not p.means or efficiency(p, v) > NEAR_ENOUGH)
    taken = [*shares, *(min(p.point.shape) for p in near)]
    lengths, taus = np.transpose([(n, x.like.diagnostics.slowest) for n, x in shares.items()])
    growth = max(np.polyfit(np.log(lengths), np.log(taus), 1)[0], 0)
    # Among and above the law's sizes they are sparse: each costs a least effort, and gives the
    # fits one more to drop.
    largest = shares[high].point.shape
    doubled = [tuple(n << power for n in largest) for power in range(1, MOST_NEW_SIZES)]
    new = {}
    for shape in [*(x for x in ladder(largest) if lowest <= min(x) < high), *doubled]:
        distances = abs(np.log(min(shape) / np.array(taken)))
        if distances.min() > (0.2 if min(shape) < low else 0.5):
            like = shares[taken[np.argmin(distances[: len(shares)])]].like
            tau = like.diagnostics.slowest * (min(shape) / min(like.point.shape)) ** growth
            least = LEAST_REALIZATIONS if model.is_random else LEAST_BLOCKS * BLOCK_LENGTH * tau
            new[min(shape)] = Share(replace(like.point, shape=shape), like, 0, least)
    return [share for _, share in sorted((shares | new).items())]


def _cheapest(shares: list[Share], law: Law, index: int, target: float) -> Plan:
    """Larger sizes join, one by one, for as long as that saves time."""
    lengths = np.array([min(share.point.shape) for share in shares])
    had, least, costs = np.transpose([(x.had, x.least, x.seconds) for x in shares])
    prospect = Prospect(law, index, lengths, had)
    target = min(target, LEAST_GAIN * prospect.error(had))
    efforts: list[np.ndarray] = []
    for top in lengths[lengths >= law.measured.lengths[-1]]:
        efforts.append(prospect.cheapest(target, costs, least * (lengths <= top)))
        totals = np.array(efforts) @ costs
        if np.isfinite(totals.min()) and _chosen(totals) < len(totals) - 1:
            break
    if not np.isfinite(totals.min()):
        return Plan([], "no sizes and steps within reason would give it")
    pairs = zip(shares, efforts[_chosen(totals)], strict=True)
    return Plan([replace(share, wanted=float(n)) for share, n in pairs if n])


def _chosen(totals: np.ndarray) -> int:
    """The first that is about as cheap as any."""
    return int(np.argmax(totals <= 1.1 * totals.min()))
