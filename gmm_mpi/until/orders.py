"""The points, chains and steps that carry out a plan, or that may give an estimate to plan from."""

import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import replace

from gmm_mpi.campaign.capacity import sampling_bytes
from gmm_mpi.campaign.critical import rounded
from gmm_mpi.fss.planning.plan import (
    LEAST_REALIZATIONS,
    LEAST_STEP,
    Plan,
    Share,
    efficiency,
    ladder,
    least_length,
    rounded_up,
)
from gmm_mpi.fss.results import ModelResult
from gmm_mpi.fss.scaling.selection import flaw, is_short
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.sampling.thermalization import TYPICAL_STEPS
from gmm_mpi.store.blocksums import span
from gmm_mpi.study import Sampling
from gmm_mpi.study.expansion import CRITICAL
from gmm_mpi.study.schema import DEFAULTS, MAX_BLOCK

# A round takes at most this many times what has been spent, and leaves this factor to the last.
BOLDEST, LAST_FACTOR = 16, 2.5
LEAST_ROUND = 1.2  # times what has been spent
SURE = 8  # errors of v_c within the span of a size, unless it is the next one up
# A point goes on while it keeps this share of its samples at v_c, and has so few rows.
NEAR, NEAR_WITH_DISORDER = 0.9, 0.5
MOST_RAW_ROWS, MOST_BLOCKS = 40_000, 4000
BLOCKS, BLOCKS_OF_A_CHAIN = 500, 8  # to begin with
LEAST_BLOCK = 10  # a row of sums takes as much room as about so many raw ones
LONGER = 4
FEWEST_SIZES = 4


def rounds_of(plan: Plan) -> int:
    """A plan from few data is rough, so a large one is made again on the way."""
    before_last = plan.cost / plan.spent / LAST_FACTOR
    return 1 + math.ceil(math.log(before_last, BOLDEST)) if before_last > LEAST_ROUND else 1


def block_for(measurements: float) -> int:
    """The largest of 1, 2, 5, 10, … that does not exceed it."""
    unit = 10 ** int(math.log10(number := min(max(measurements, 1), MAX_BLOCK)))
    return max(n * unit for n in (1, 2, 5) if n * unit <= number)


class Orders:
    """For one model. Each replaces or joins one of `samplings`, which are the study's."""

    def __init__(self, result: ModelResult, samplings: dict[str, Sampling]) -> None:
        self.result, self.samplings = result, samplings

    def _of(self, p: PointAverages) -> Sampling:
        return self.samplings[p.point.identity]

    def next_part(self, plan: Plan) -> list[Sampling]:
        cost = max(plan.cost, LEAST_ROUND * plan.spent)
        if rounds_of(plan) > 1:
            cost = min(cost / LAST_FACTOR, BOLDEST * plan.spent)
        top = 2 * max(x.point.shape[0] for x in plan.shares if x.had)
        doubt = SURE * self.result.critical.error
        shares = (x for x in plan.shares if x.point.shape[0] <= top or span(x.point) > doubt)
        efforts = ((x, max(x.least, x.wanted * cost / plan.cost)) for x in shares)
        more = [(x, n) for x, n in efforts if n > LEAST_STEP * x.had]
        more = more or [(x, LEAST_ROUND * x.had) for x in plan.shares if x.had]
        v = self.result.critical.value
        near = (p for p in self.result.points if abs(p.point.v - v) < span(p.point) / 4)
        return [*(self._grown(*pair) for pair in more), *self._longer(near)]

    def disk_bytes(self, plan: Plan) -> int:
        """What the whole of it would add."""
        whole = [self._grown(x, x.wanted) for x in plan.growing]
        replaced = filter(None, (self.samplings.get(x.point.identity) for x in whole))
        return sum(map(sampling_bytes, whole)) - sum(map(sampling_bytes, replaced))

    def _grown(self, share: Share, effort: float) -> Sampling:
        grow = self._more_realizations if self.result.model.is_random else self._more_steps
        return grow(share, effort)

    def _new(self, like: Sampling, shape: tuple[int, ...], v: float) -> Sampling:
        """At a coupling near v that the shape has yet to run, or else wherever pilots find v_c."""
        point = replace(like.point, shape=shape, v=v)
        if v != CRITICAL:
            width = span(point)
            near = (rounded(v + n * width / 100, width) for n in itertools.count())
            points = (replace(point, v=x) for x in near)
            point = next(x for x in points if x.identity not in self.samplings)
        # What the user has found enough for one size may not be for a larger.
        thermalize = like.thermalize if shape <= like.point.shape else None
        return replace(like, point=point, thermalize=thermalize)

    def _more_steps(self, share: Share, effort: float) -> Sampling:
        old, every, added = self._of(share.like), share.point.measure_every, effort - share.had
        kept = efficiency(share.like, self.result.critical.value)
        if share.had and kept > NEAR:
            row = every * (old.block or 1)
            rows = rounded_up((old.steps + every * added / kept / old.chains) / row)
            if rows * old.chains <= (MOST_BLOCKS if old.block else MOST_RAW_ROWS):
                return replace(old, steps=rows * row)
        # A chain's seconds and their number grow alike, so that many ranks find work.
        thermalization = max(TYPICAL_STEPS, *(c.thermalization for c in share.like.source))
        most = max(every * added // (20 * thermalization), min(old.chains, DEFAULTS["chains"]))
        chains = int(min(max(old.chains, math.sqrt(added * share.seconds)), most))
        block = old.block
        if added > MOST_RAW_ROWS or block:
            block = block_for(added / max(BLOCKS, BLOCKS_OF_A_CHAIN * chains))
        row = every * (block or 1)
        steps = max(rounded_up(every * added / chains / row) * row, old.snapshot_every)
        new = self._new(old, share.point.shape, self.result.critical.value)
        return replace(new, chains=chains, steps=steps, block=block)

    def _more_realizations(self, share: Share, effort: float) -> Sampling:
        new = replace(self._of(share.like), realizations=rounded_up(effort))
        if not share.had or efficiency(share.like, self.result.critical.value) < NEAR_WITH_DISORDER:
            new = self._new(new, share.point.shape, self.result.critical.value)
        return _thrifty(new)

    def _longer(self, points: Iterable[PointAverages]) -> Iterator[Sampling]:
        for p in filter(is_short, points):
            old = self._of(p)
            if p.point.model.is_random and old.realizations < LEAST_REALIZATIONS:
                yield _thrifty(replace(old, realizations=LEAST_REALIZATIONS))
            else:
                yield _thrifty(replace(old, steps=LONGER * old.steps))

    def rescue(self, has_searched: bool) -> list[Sampling]:
        """For an estimate that is withheld. Empty if more data would not bring it."""
        result = self.result
        if longer := list(self._longer(result.points)):
            return longer
        if not (sound := [p for p in result.points if not flaw(p)]):
            return []
        sizes = {size: self._of(size.points[-1]) for size in result.sizes}
        moved = []
        if "v_c" not in result.laws and not has_searched:
            moved = [self._new(x, x.point.shape, CRITICAL) for x in sizes.values()]
        elif v := result.sought_v:
            moved = [self._new(x, x.point.shape, v) for s, x in sizes.items() if not s.covers(v)]
        smaller, larger = self._further([*sizes.values()][-1] if sizes else self._of(sound[-1]))
        has_failed = any(law.failure for law in result.laws.values())
        lacking = (smaller + larger)[: max(FEWEST_SIZES - len(sizes), 0)]
        if added := moved + (lacking or larger[:has_failed]):
            return added
        more = "realizations" if result.model.is_random else "steps"
        every = (self._of(p) for size in sizes for p in size.points)
        longer = [_thrifty(replace(x, **{more: LONGER * getattr(x, more)})) for x in every]
        return longer + larger[:1]

    def _further(self, like: Sampling) -> tuple[list[Sampling], list[Sampling]]:
        """Sizes below and above those that have been tried, nearest first."""
        result, shapes = self.result, ladder(like.point.shape)
        tried = [min(p.point.shape) for p in result.points]
        below = [x for x in shapes[::-1] if least_length(result) <= min(x) <= min(tried) / 1.2]
        above = [x for x in shapes if min(x) >= max(1.2 * max(tried), result.min_L)]
        v = CRITICAL if result.critical.reason else result.critical.value
        return [self._new(like, x, v) for x in below], [self._new(like, x, v) for x in above]


def _thrifty(sampling: Sampling) -> Sampling:
    """With block sums, once its raw rows would be many."""
    rows = sampling.steps // sampling.point.measure_every
    chains = sampling.chains * sampling.realizations
    if sampling.block or rows * chains <= MOST_RAW_ROWS:
        return sampling
    block = block_for(rows / max(BLOCKS / chains, BLOCKS_OF_A_CHAIN))
    return replace(sampling, block=block if block >= LEAST_BLOCK else 0)
