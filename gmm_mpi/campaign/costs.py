"""What a chain costs in time, memory and disk, and so on how many ranks it may run."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterable

from gmm_mpi.campaign.schedule import Option, Work
from gmm_mpi.cpu.estimates import bytes_per_rank, seconds_per_step
from gmm_mpi.cpu.grid import MAX_SITES_PER_RANK, can_split, choose_grid, largest_share
from gmm_mpi.errors import BadInput
from gmm_mpi.sampling.thermalization import expected_steps
from gmm_mpi.spec import Point
from gmm_mpi.store.manifest import Entry
from gmm_mpi.store.segment import Mark

LEAST_SHARE = 1 << 14  # sites; on less, a rank mostly waits for its neighbours
SETUP_SECONDS = 5e-4
LEAST_GAIN = 1.03


def kind_of(point: Point) -> Hashable:
    """Points of one kind cost the same."""
    model = point.model
    terms = (bool(model.linear), bool(model.quadratic), model.boundary, model.potential)
    return point.shape, point.update, point.precision, point.measure_every, point.measure, terms


def steps_left(entry: Entry, mark: Mark | None) -> int:
    """Thermalisation included, and guessed where it is not yet known."""
    step = mark.step if mark else 0
    known = mark.thermalization if mark and mark.thermalization >= 0 else entry.thermalize
    return (expected_steps(step) if known is None else known) + entry.steps - step


def work_of(steps: float, options: tuple[Option, ...], begun: bool = False) -> Work:
    return Work(steps + SETUP_SECONDS / options[0].seconds_per_step, options, begun)


def candidate_widths(ranks: int) -> list[int]:
    """Numbers with only small factors make compact grids."""
    return [n for n in range(1, ranks + 1) if n in (ranks, 11, 13) or pow(210, 64, n) == 0]


def gigabytes(count: float) -> str:
    return f"{count / 1e9:.3g} GB"


class Costs:
    """Estimates, corrected by what has been measured. Not collective."""

    def __init__(
        self, ranks: int, ranks_per_chain: int | None, memory_per_rank: float, splits: bool = True
    ) -> None:
        """Unless it `splits`, a chain gets the fewest ranks that can hold it."""
        if ranks_per_chain is not None and (ranks_per_chain < 1 or ranks % ranks_per_chain):
            raise BadInput(f"--ranks-per-chain {ranks_per_chain} does not divide {ranks} rank(s)")
        self.ranks, self.ranks_per_chain, self.memory = ranks, ranks_per_chain, memory_per_rank
        self.splits = splits
        self._estimates: dict[Hashable, tuple[Option, ...]] = {}
        self._measured: dict[Hashable, float] = defaultdict(float)
        self._expected: dict[Hashable, float] = defaultdict(float)

    def seconds(self, point: Point, width: int) -> float:
        """Of a step, before any measurement."""
        return seconds_per_step(point, width)

    def nbytes(self, point: Point, width: int) -> float:
        """Of one chain, on each of its ranks."""
        return bytes_per_rank(point, width)

    def _fits(self, point: Point, width: int) -> bool:
        share = math.prod(largest_share(point.shape, choose_grid(point.shape, width)))
        return share <= MAX_SITES_PER_RANK and bytes_per_rank(point, width) <= self.memory

    def _estimate(self, point: Point) -> tuple[Option, ...]:
        widths = [self.ranks_per_chain] if self.ranks_per_chain else candidate_widths(self.ranks)
        options: list[Option] = []
        for width in widths:
            if options and (point.sites < width * LEAST_SHARE or not self.splits):
                break
            if (self.ranks_per_chain or can_split(point.shape, width)) and self._fits(point, width):
                seconds = seconds_per_step(point, width)
                if not options or seconds * LEAST_GAIN < options[-1].seconds_per_step:
                    options.append(Option(width, seconds))
        if not options:
            raise BadInput(
                f"a lattice of shape {list(point.shape)} does not fit on {widths[-1]} rank(s): "
                f"it needs {gigabytes(bytes_per_rank(point, 1))} of memory in all, and a rank may "
                f"take {gigabytes(self.memory)} and 2^30 sites. Give it more ranks or more nodes."
            )
        return tuple(options)

    def estimated(self, point: Point) -> tuple[Option, ...]:
        """Raises BadInput if the lattice cannot be placed."""
        if (kind := kind_of(point)) not in self._estimates:
            self._estimates[kind] = self._estimate(point)
        return self._estimates[kind]

    def learn(self, timings: Iterable[tuple[Point, int, int, float]]) -> None:
        """Each timing is a point, the ranks it ran on, its steps and their seconds."""
        for point, width, steps, seconds in timings:
            for key in (kind_of(point), None):
                self._measured[key] += seconds
                self._expected[key] += steps * self.seconds(point, width)

    def options(self, point: Point) -> tuple[Option, ...]:
        # A kind that has hardly run is taken to deviate as the others do on average.
        prior = 0.01
        overall = (self._measured[None] + prior) / (self._expected[None] + prior)
        kind = kind_of(point)
        factor = (self._measured[kind] + prior * overall) / (self._expected[kind] + prior)
        return tuple(Option(ranks, seconds * factor) for ranks, seconds in self.estimated(point))

    def work(
        self, points: list[Point], entries: list[Entry], marks: Iterable[Mark | None]
    ) -> list[Work]:
        """What is left of each chain after its mark."""
        options = {place: self.options(points[place]) for place in {e.point for e in entries}}
        pairs = zip(entries, marks, strict=True)
        return [work_of(steps_left(e, mark), options[e.point], bool(mark)) for e, mark in pairs]
