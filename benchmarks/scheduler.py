"""Simulates the scheduler on 64 and 4,096 ranks, with step times measured on this machine.

    python benchmarks/scheduler.py

A step on one rank is timed for every size up to L = 1024; larger and split lattices follow the
cost model from there. The scheduler is told none of this: it learns as it does in a real run. Each
chain is also up to 10% faster or slower than its kind, and a checkpoint stops all ranks.
"""

import sys
import time
from functools import cache
from pathlib import Path

from gmm_mpi.cpu.estimates import seconds_per_step
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.spec import ChainSpec

sys.path.insert(0, str(Path(__file__).parents[1]))  # the tests run short forms of the same trials

from tests.trials.scheduler import STUDIES, point_of, simulate


@cache
def measured_factor(size):
    """A real step's time over the cost model's."""
    chain = Chain(ChainSpec(point := point_of(min(size, 1024)), seed=1))
    chain.advance(20)
    steps, began = max(10, 10**7 // point.sites), time.process_time()
    chain.sample(steps)
    return (time.process_time() - began) / steps / seconds_per_step(point, 1)


if __name__ == "__main__":
    print(f"{'ranks':>5}  {'study':22}{'busy':>7}{'useful':>8}{'minutes':>9}")
    for ranks, studies in STUDIES.items():
        for name, study in studies.items():
            busy, useful, seconds = simulate(study, ranks, measured_factor)
            print(f"{ranks:5}  {name:22}{busy:7.1%}{useful:8.1%}{seconds / 60:9.0f}", flush=True)
