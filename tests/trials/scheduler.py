"""Simulates the scheduler, which learns the speed of each kind of chain as it does in a run."""

import math
import random
from functools import cache
from typing import NamedTuple

from gmm_mpi.campaign.costs import Costs
from gmm_mpi.campaign.schedule import Work, checkpoint_interval, make_schedule, tolerated_idleness
from gmm_mpi.cpu.estimates import seconds_per_step
from gmm_mpi.model.action import Model
from gmm_mpi.spec import Point

CHECKPOINT_EVERY = 300.0
COMMIT_SECONDS = {64: 0.5, 4096: 3.0}  # assumed
# Each is a list of (L, chains, steps).
STUDIES = {
    64: {
        "sizes 16 to 1024": [(2**k, 16, 10**6) for k in range(4, 11)],
        "65 equal chains": [(128, 65, 10**7)],
        "3 large among small": [(4096, 3, 10**5), (32, 100, 10**6)],
        "6,000 realizations": [(size, 2000, 10**5) for size in (32, 64, 128)],
    },
    4096: {
        "sizes 16 to 16384": [(2**k, 16, 10**6) for k in range(4, 15)],
        "5,000 equal chains": [(256, 5000, 10**7)],
        "3 large among small": [(32768, 3, 10**5), (256, 1000, 10**6)],
        "30,000 realizations": [(size, 10_000, 10**7) for size in (64, 128, 256)],
    },
}


class Result(NamedTuple):
    busy: float  # the share of core time in steps
    useful: float  # the same, less what splitting lattices costs
    seconds: float


@cache
def point_of(size):
    return Point(Model(0.2, ("periodic",) * 2), (size, size), 0.8411)


def end_of_schedule(finishes, interval, tolerated):
    """When the ranks would vote for a new one. `finishes` has each group's time and width."""
    idle_ranks, idleness, now = 0, 0.0, 0.0
    for finish, width in sorted(finishes):
        if idle_ranks and idleness + (finish - now) * idle_ranks > tolerated:
            return min(interval, now + (tolerated - idleness) / idle_ranks)
        idleness += (finish - now) * idle_ranks
        idle_ranks, now = idle_ranks + width, finish
    return min(interval, now)


def simulate(study, ranks, factor):
    rng, costs, commit = random.Random(1), Costs(ranks, None, 4e9), COMMIT_SECONDS[ranks]
    chains = [
        {"size": size, "left": steps, "begun": False, "speed": factor(size) * rng.uniform(0.9, 1.1)}
        for size, count, steps in study
        for _ in range(count)
    ]
    modelled = cache(lambda size, width: seconds_per_step(point_of(size), width))

    def step_seconds(chain, width):
        return chain["speed"] * modelled(chain["size"], width)

    useful = sum(chain["left"] * step_seconds(chain, 1) for chain in chains)
    wall = busy = 0.0
    while chains := [chain for chain in chains if chain["left"]]:
        options = {size: costs.options(point_of(size)) for size, _, _ in study}
        work = [Work(chain["left"], options[chain["size"]], chain["begun"]) for chain in chains]
        groups, lifetime = make_schedule(work, ranks)
        queues = [(len(group.ranks), [chains[place] for place in group.queue]) for group in groups]
        finishes = [(sum(c["left"] * step_seconds(c, k) for c in queue), k) for k, queue in queues]
        interval = checkpoint_interval(lifetime, commit, CHECKPOINT_EVERY)
        end = end_of_schedule(finishes, interval, tolerated_idleness(commit, ranks))
        for width, queue in queues:
            now = 0.0
            for chain in queue:
                steps = min(chain["left"], math.ceil((end - now) / step_seconds(chain, width)))
                if steps <= 0:
                    break
                now += (seconds := steps * step_seconds(chain, width))
                chain.update(left=chain["left"] - steps, begun=True)
                costs.learn([(point_of(chain["size"]), width, steps, seconds)])
            busy += now * width
        wall += end + commit
    return Result(busy / wall / ranks, useful / wall / ranks, wall)
