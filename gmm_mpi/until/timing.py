"""What a plan will take on this processor. It decides only what is out of reach."""

import math
import time
from dataclasses import replace
from functools import cache

from gmm_mpi.cpu.estimates import seconds_per_step
from gmm_mpi.fss.planning.plan import Plan
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.spec import ChainSpec, Point
from gmm_mpi.store import blocksums
from gmm_mpi.study.expansion import CRITICAL

TIMED_SITES, TIMED_SECONDS = 2**15, 0.005


def seconds_left(plan: Plan, device: str) -> float:
    total = 0.0
    for x in plan.growing:
        steps = (x.wanted - x.had) * x.steps
        if not x.point.model.is_random:  # a realization's steps include its thermalisation
            steps += sum(chain.thermalization for chain in x.like.source)
        total += steps * seconds_here(x.point, device)
    return total


def seconds_here(point: Point, device: str) -> float:
    """For a step. A GPU's is an estimate, since it depends on the chain's company."""
    if device != "cpu":
        from gmm_mpi.gpu import estimates

        return estimates.seconds_per_step(point)
    timed = _small(point) if point.v != CRITICAL else replace(_small(point), v=1.0)
    return seconds_per_step(point, 1) * _slowness(timed)


def _small(point: Point) -> Point:
    most = 2 * math.ceil(TIMED_SITES ** (1 / point.model.dim) / 2)
    return replace(point, shape=tuple(min(extent, most) for extent in point.shape))


@cache
def _slowness(point: Point) -> float:
    """The time that a step takes, with its block sums, over the estimate of it."""
    chain, estimate = Chain(ChainSpec(point, seed=0)), seconds_per_step(point, 1)
    chain.advance(20)
    began, steps = time.thread_time(), math.ceil(TIMED_SECONDS / estimate)
    columns = chain.sample(steps)
    if rows := len(columns["z"]):
        blocksums.reduce(point, columns, rows)
    return (time.thread_time() - began) / (steps * estimate)
