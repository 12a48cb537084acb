"""v = "critical": pilot chains climb in L to the transition, and choose the couplings to sample.

v_c belongs to the bulk, so pilots run on periodic cubes without defects, with the default step.
On each rung L = 4, 8, 16, ... they find the v at which the Binder cumulant U of Σz takes its
critical value. They work with the order y, the logit of U over its value in order. That is nearly
linear in v, and changes by about 1 over the range that one chain can be reweighted through. That
range is a rung's width. Only whole numbers are read, so every rank count makes the same choices.
"""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from gmm_mpi.boxes import shape_text
from gmm_mpi.errors import BadInput
from gmm_mpi.model.action import RANDOM_KINDS, Boundary, Model, Term
from gmm_mpi.model.classes import expected_class
from gmm_mpi.model.ising import mean_field_bound
from gmm_mpi.model.rounding import default_precision
from gmm_mpi.sampling.thermalization import length, whole_columns
from gmm_mpi.spec import ChainSpec, Point, Start, digest, model_form
from gmm_mpi.store.blocksums import span
from gmm_mpi.store.reader import Store
from gmm_mpi.study import Sampling, Study, Task
from gmm_mpi.study.schema import MAX_CHAINS

FIRST_RUNG = 4
# Pilots always climb this far, since a small lattice may misplace v_c by several of its widths.
LEAST_TOP_RUNG = {2: 64, 3: 16, 4: 8}
PILOT_STEPS = 4096  # at each coupling, over all its chains
PILOT_REALIZATIONS = 24
LINEAR_RANGE = 2.0  # of y, on either side of the target
MOST_ATTEMPTS = 20
JUMP_ATTEMPTS = 6  # after so many, a bracket with no smooth rise in it is taken for a jump
FURTHEST = 10  # times the first guess
# In a random field U crosses anywhere between its clean value and 2/3, so sample on past it.
RANDOM_FIELD_WIDTHS = 4
MOST_COUPLINGS = 6


@dataclass(frozen=True)
class Location:
    v: float
    width: float

    def on_volume(self, factor: float) -> Location:
        """On `factor` times as many sites. 1/ν is close to d/2 in every dimension."""
        return Location(self.v, self.width / math.sqrt(factor))


# On a small lattice, a rival well that is nearly as deep keeps U from rising.
NOWHERE = Location(0.0, 0.0)


def rounded(v: float, width: float) -> float:
    """To the decimal place that resolves a hundredth to a thousandth of the width."""
    return round(max(v, 0.0), 2 - math.floor(math.log10(width)))


def order(ordering: float) -> float:
    fraction = min(max(ordering, 0.02), 0.9999)
    return math.log(fraction / (1 - fraction))


def bulk(model: Model) -> Model:
    def kept(terms: tuple[Term, ...]) -> tuple[Term, ...]:
        return tuple(term for term in terms if term.kind != "defect" and term.strength)

    periodic: tuple[Boundary, ...] = ("periodic",)
    h, r = kept(model.linear), kept(model.quadratic)
    return Model(model.sigma2, periodic * model.dim, h, r, model.potential)


def first_guess(model: Model) -> Location:
    """Just above the mean-field bound, in which a constant r rescales σ² and v."""
    r = sum(term.strength for term in model.quadratic if term.kind not in RANDOM_KINDS)
    potential, sigma2 = model.potential, model.widest_sigma2
    scale = 1 + r * sigma2
    square = np.average(np.square(potential.centres).sum(axis=1), weights=potential.weights)
    bound = scale * mean_field_bound(model.dim, sigma2 / scale) / math.sqrt(square / potential.rank)
    return Location(1.2 * bound, 0.2 * bound / model.dim)


def bracket(offsets: Mapping[float, float]) -> tuple[float, float]:
    """The nearest couplings that lie clearly below and above, or infinities."""
    high = min((v for v, y in offsets.items() if y > LINEAR_RANGE / 4), default=math.inf)
    below = (v for v, y in offsets.items() if v < high and y < -LINEAR_RANGE / 4)
    return max(below, default=-math.inf), high


def refine(offsets: Mapping[float, float]) -> Location | list[float]:
    """From y − y* at the couplings tried: the crossing, or else which couplings to try next."""
    tried = sorted(offsets)
    extent = tried[-1] - tried[0]
    near = [v for v in tried if abs(offsets[v]) <= LINEAR_RANGE]
    ys = [offsets[v] for v in near]
    if near and min(ys) < 0 < max(ys) and max(ys) - min(ys) > LINEAR_RANGE / 2:
        slope, intercept = np.polyfit(np.subtract(near, near[0]), ys, 1)
        if slope > 0:
            return Location(float(near[0] - intercept / slope), float(1 / slope))
    low, high = bracket(offsets)
    low = low if math.isfinite(low) else max(tried[0] - 2 * extent, 0.0)
    high = high if math.isfinite(high) else tried[-1] + 2 * extent
    stops = [low, *(v for v in tried if low < v < high), high]
    gaps = sorted(zip(stops, stops[1:], strict=False), key=lambda gap: gap[0] - gap[1])
    if len(gaps) == 1:
        return [low + (high - low) / 3, high - (high - low) / 3]
    return [(start + end) / 2 for start, end in gaps[:2]]


class Search:
    """The climb for one bulk model. `record` holds its decisions, and is added to in place."""

    def __init__(self, model: Model, seed: int, record: dict[str, Any], stored: Mapping) -> None:
        self.model, self.seed, self.record, self.stored = model, seed, record, stored
        self.waiting: list[Task] = []
        # Whether the transition may be of first order.
        is_usual = model.potential.is_transitive and expected_class(model).has_exponents
        self.may_jump = model.potential.has_numbers and not is_usual
        self.target = order(expected_class(model).ordering)

    def pilots(self, size: int, v: float) -> list[Task]:
        shape = (size,) * self.model.dim
        precision = default_precision(self.model, shape, v)
        point = Point(self.model, shape, v, precision=precision, measure_every=4)
        random = self.model.is_random
        starts: list[Start] = ["plus"] * (PILOT_REALIZATIONS if random else 2)
        if self.may_jump and not random:
            starts = ["plus", self.model.potential.rival_start, "half"]
        # Indices past any study's keep a pilot from ever being one of its chains.
        chains = [
            ChainSpec(point, self.seed, n if random else 0, MAX_CHAINS + n, start)
            for n, start in enumerate(starts)
        ]
        steps = PILOT_STEPS // (16 if random else 2)
        return [Task(chain, steps, thermalize=128 + size // 2) for chain in chains]

    def is_done(self, task: Task) -> bool:
        return task.chain.id in self.stored and self.stored[task.chain.id].steps >= task.steps

    def _lengths(self, task: Task) -> np.ndarray:
        """|Σz| at each measurement."""
        name = whole_columns(task.chain.point)[0]
        return length(self.stored[task.chain.id].series([name])[name])

    def _offset(self, *lengths: np.ndarray) -> float:
        z2, n = np.concatenate(lengths) ** 2, self.model.potential.components
        ratio = len(z2) * math.fsum(z2 * z2) / math.fsum(z2) ** 2 if z2.any() else math.inf
        return order((n + 2 - n * ratio) / 2) - self.target

    def offset(self, tasks: list[Task]) -> float:
        """If two starts stay in two phases, it says which of them a third with both tends to."""
        lengths = list(map(self._lengths, tasks))
        if tasks[-1].chain.start == "half":
            plus, rival, half = (math.fsum(x[len(x) // 2 :]) for x in lengths)
            if self._offset(lengths[0]) > LINEAR_RANGE and rival < plus / 2:
                return 2 * LINEAR_RANGE * (2 * (half - rival) / (plus - rival) - 1)
        return self._offset(*lengths)

    def locate(self, size: int, guess: Location) -> Location | None:
        """Replays a rung's finished pilots. None means that it now waits for more."""
        offsets: dict[float, float] = {}
        couplings = [guess.v - guess.width, guess.v + guess.width]
        for attempt in range(MOST_ATTEMPTS):
            if self.may_jump and offsets and couplings[0] > FURTHEST * first_guess(self.model).v:
                break
            spacing = abs(couplings[1] - couplings[0])
            probes = {v: self.pilots(size, v) for v in (rounded(v, spacing) for v in couplings)}
            tasks = [task for probe in probes.values() for task in probe]
            if not all(map(self.is_done, tasks)):
                self.waiting = tasks
                return None
            offsets |= {v: self.offset(probe) for v, probe in probes.items()}
            outcome, (low, high) = refine(offsets), bracket(offsets)
            has_jump = self.may_jump and attempt >= JUMP_ATTEMPTS and high - low < math.inf
            if has_jump and not isinstance(outcome, Location):
                least = span(tasks[0].chain.point) / 4  # for the phases to differ clearly in weight
                outcome = Location((low + high) / 2, max((high - low) / 2, least))
            if isinstance(outcome, Location):
                return Location(*(rounded(x, outcome.width) for x in (outcome.v, outcome.width)))
            couplings = outcome
        if self.may_jump and size < LEAST_TOP_RUNG[self.model.dim]:
            return NOWHERE
        raise BadInput(
            f"pilots at sigma2 = {self.model.sigma2:g}, L = {size} found no transition between "
            f'v = {min(offsets):g} and {max(offsets):g}; give values of v in place of "critical"'
        )

    def rung(self, size: int) -> Location | None:
        rungs = self.record.setdefault("rungs", {})
        if str(size) not in rungs:
            below = self.rung(size // 2) if size > FIRST_RUNG else None
            if self.waiting:
                return None
            guess = first_guess(self.model)
            if below and below != NOWHERE:
                guess = below.on_volume(2**self.model.dim)
            if not (found := self.locate(size, guess)):
                return None
            rungs[str(size)] = asdict(found)
        return Location(**rungs[str(size)])

    def couplings(self, shape: tuple[int, ...]) -> list[float]:
        """Where to sample a shape, or nothing while pilots are outstanding.

        They span the shape's own crossing and the best v_c, and reach one width into the
        disordered side, where χ peaks. Larger sizes play no part, so a study can grow.
        """
        chosen, name = self.record.setdefault("couplings", {}), shape_text(shape)
        if name not in chosen:
            dim, sites = len(shape), math.prod(shape)
            size = max(2 ** ((sites.bit_length() - 1) // dim), FIRST_RUNG)
            own, best = self.rung(size), self.rung(max(size, LEAST_TOP_RUNG[dim]))
            if not own or not best:
                return []
            if own == NOWHERE:
                own = best.on_volume((size / LEAST_TOP_RUNG[dim]) ** dim)
            width = own.on_volume(sites / size**dim).width
            low = min(own.v - width, best.v)
            is_smooth = expected_class(self.model).has_exponents and not self.may_jump
            beyond = RANDOM_FIELD_WIDTHS if self.model.linear else 0 if is_smooth else 1
            high = max(own.v + beyond * width, best.v)
            count = min(1 + math.ceil((high - low) / (1.5 * width)), MOST_COUPLINGS)
            chosen[name] = [rounded(float(v), width) for v in np.linspace(low, high, count)]
        return chosen[name]


def search(
    study: Study, store: Store, decisions: dict[str, Any]
) -> tuple[list[Task], list[Sampling]]:
    """The pilots to run next, and the points found so far. It adds to `decisions`."""
    stored = {chain.id: chain for chain in store.chains}
    searches: dict[str, Search] = {}
    found: list[Sampling] = []
    for sampling in study.searches:
        model, seed = bulk(sampling.point.model), sampling.chain().seed
        key = digest([model_form(model), seed])
        if key not in searches:
            record = decisions.setdefault(key, {"dim": model.dim, "sigma2": model.sigma2})
            searches[key] = Search(model, seed, record, stored)
        for v in searches[key].couplings(sampling.point.shape):
            found.append(replace(sampling, point=replace(sampling.point, v=v)))
    return [task for search in searches.values() for task in search.waiting], found
