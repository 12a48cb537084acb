"""Divides the ranks into groups, and the chains among them. Pure, so every rank works it out.

A chain runs fastest per core on the fewest ranks, so it is split only if it would otherwise end
after all the rest. A schedule lasts until the next checkpoint, through which any chain can move to
any group; where no division comes out even, short-lived schedules make it so on average.
"""

import heapq
import math
from collections import defaultdict
from typing import NamedTuple

TOLERANCE = 1.02
UNEVEN_LIFETIME = 1 / 16  # of the time that is left
# Checkpoints that the user did not ask for take at most one part in this many of the time.
THRIFT = 40


class Option(NamedTuple):
    ranks: int
    seconds_per_step: float


class Work(NamedTuple):
    """What is left of a chain. Its options get wider and faster."""

    steps: float
    options: tuple[Option, ...]
    begun: bool = False

    def seconds(self, option: int = 0) -> float:
        return self.steps * self.options[option].seconds_per_step

    @property
    def core_seconds(self) -> float:
        return self.seconds() * self.options[0].ranks


class Group(NamedTuple):
    ranks: range
    queue: list[int]  # places in the list of work
    seconds: float


class Schedule(NamedTuple):
    groups: list[Group]
    lifetime: float  # seconds after which to make a new one; infinite if this one is even


def checkpoint_interval(lifetime: float, commit_seconds: float, at_most: float) -> float:
    return min(at_most, max(lifetime, THRIFT * commit_seconds))


def tolerated_idleness(commit_seconds: float, ranks: int) -> float:
    """The core-seconds without work after which a new schedule is worth its checkpoint."""
    return commit_seconds * ranks


class Pool:
    """Chains that queue for groups of one width. It claims one more group at a time."""

    def __init__(self, width: int, durations: dict[int, float]) -> None:
        self.width, self.durations, self.count = width, durations, 0
        self.total = sum(durations.values())

    def claim(self) -> float:
        return self.width if self.count < len(self.durations) else math.inf

    def grant(self) -> float:
        self.count += 1
        return self.total / self.count

    def queues(self) -> list[tuple[int, list[int], float]]:
        """The longest chain first, each to the group that has least."""
        heap: list[tuple[float, int, list[int]]] = [(0.0, n, []) for n in range(self.count)]
        for place in sorted(self.durations, key=lambda place: -self.durations[place]):
            load, n, queue = heap[0]
            queue.append(place)
            heapq.heapreplace(heap, (load + self.durations[place], n, queue))
        return [(self.width, queue, load) for load, _, queue in sorted(heap, key=lambda g: g[1])]


class Soloist:
    """A long chain with a group of its own. It claims one step in width at a time."""

    def __init__(self, place: int, work: Work) -> None:
        self.place, self.work, self.count = place, work, 0

    def claim(self) -> float:
        widths = [0, *(option.ranks for option in self.work.options), math.inf]
        return widths[self.count + 1] - widths[self.count]

    def grant(self) -> float:
        self.count += 1
        return self.work.seconds(self.count - 1)

    def queues(self) -> list[tuple[int, list[int], float]]:
        option = self.count - 1
        return [(self.work.options[option].ranks, [self.place], self.work.seconds(option))]


def share_ranks(claimants: list[Pool | Soloist], ranks: int) -> None:
    """Whoever would finish last gets the next ranks."""
    heap = [(-math.inf, place) for place in range(len(claimants))]
    while heap:
        _, place = heapq.heappop(heap)
        if (claim := claimants[place].claim()) <= ranks:
            ranks -= int(claim)
            heapq.heappush(heap, (-claimants[place].grant(), place))


def least_seconds(work: list[Work], ranks: int) -> float:
    """No schedule can finish sooner."""
    return max(sum(w.core_seconds for w in work) / ranks, max(w.seconds(-1) for w in work))


def make_schedule(work: list[Work], ranks: int) -> Schedule:
    """Groups take their chains in the order of `work`, but for those begun or short of time."""
    ideal = least_seconds(work, ranks)
    pools: dict[int, dict[int, float]] = defaultdict(dict)
    soloists = []
    for place, left in enumerate(work):
        if left.seconds() > TOLERANCE * ideal:
            soloists.append(Soloist(place, left))
        else:
            pools[left.options[0].ranks][place] = left.seconds()
    soloists.sort(key=lambda soloist: -soloist.work.seconds())
    claimants: list[Pool | Soloist] = [*(Pool(*pool) for pool in sorted(pools.items())), *soloists]
    share_ranks(claimants, ranks)
    queues = [queue for claimant in claimants if claimant.count for queue in claimant.queues()]
    even = max(seconds for _, _, seconds in queues) <= TOLERANCE * ideal
    relaxed = math.inf if even else (1 - 2 * UNEVEN_LIFETIME) * ideal

    def turn(place: int) -> tuple[bool, bool, int]:
        return work[place].seconds() < relaxed, not work[place].begun, place

    groups, first = [], 0
    # Widest first, so that groups tend to lie within nodes.
    for width, queue, seconds in sorted(queues, key=lambda queue: -queue[0]):
        groups.append(Group(range(first, first + width), sorted(queue, key=turn), seconds))
        first += width
    return Schedule(groups, math.inf if even else UNEVEN_LIFETIME * ideal)
