"""From a study's keys to its points and chains. Limits are checked before anything is built."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from gmm_mpi.errors import BadInput
from gmm_mpi.model.action import Model
from gmm_mpi.model.rounding import default_precision
from gmm_mpi.spec import ChainSpec, Point, Precision, default_step
from gmm_mpi.study import ranges, terms
from gmm_mpi.study.conversion import BadKey, Keys, at
from gmm_mpi.study.ergodicity import build_update, require_ergodic
from gmm_mpi.study.potentials import build_potential
from gmm_mpi.study.schema import DEFAULTS, MAX_CHAINS, MAX_POINTS, MAX_SITES

STARTS: Keys = {"mixed": ("plus", "minus", "hot"), "cold": ("plus",), "hot": ("hot",)}
# Stands for v in a point whose coupling is yet to be found.
CRITICAL = -1.0


@dataclass(frozen=True)
class Task:
    """A chain, how far to run it, and what to keep."""

    chain: ChainSpec
    steps: int
    thermalize: int | None = None  # None finds a safe number
    snapshot_every: int = 0
    block: int = 0  # measurements to a stored block sum; 0 keeps the raw series


@dataclass(frozen=True)
class Sampling:
    """A point and the effort that the study spends on it."""

    point: Point
    seed: int | None
    chains: int
    realizations: int
    steps: int
    thermalize: int | None
    start: str
    snapshot_every: int
    block: int

    def chain(self, index: int = 0, realization: int = 0) -> ChainSpec:
        if self.seed is None:
            raise BadInput("this study has no seed yet: give it one, or call with_seed")
        starts = STARTS[self.start]
        if self.start == "mixed" and self.point.model.potential.has_numbers:
            # At a first-order transition, the first two find a phase each, and the last the stable.
            rival = self.point.model.potential.rival_start
            starts = ("plus", rival, "minus" if rival == "hot" else "hot", "half")
        return ChainSpec(self.point, self.seed, realization, index, starts[index % len(starts)])

    def tasks(self) -> list[Task]:
        effort = (self.steps, self.thermalize, self.snapshot_every, self.block)
        return [
            Task(self.chain(index, realization), *effort)
            for realization in range(self.realizations)
            for index in range(self.chains)
        ]

    def merge(self, other: Sampling) -> Sampling:
        """For a point that is named twice: the larger counts, and all that either measures."""
        mine, theirs = vars(self) | vars(self.point), vars(other) | vars(other.point)
        for key in ("measure_every", "start", "snapshot_every", "block"):
            if mine[key] != theirs[key] and (key != "block" or self.block and other.block):
                raise BadInput(
                    f"the point of shape {self.point.shape} is named twice, "
                    f"with {key} = {mine[key]} and {theirs[key]}"
                )
        larger = {
            key: max((n for n in (mine[key], theirs[key]) if n is not None), default=None)
            for key in ("chains", "realizations", "steps", "thermalize", "block")
        }
        measure = tuple(sorted({*self.point.measure, *other.point.measure}))
        return replace(self, point=replace(self.point, measure=measure), **larger)  # type: ignore[arg-type]


def merged(samplings: list[Sampling]) -> list[Sampling]:
    """Each point once, in the order of first mention."""
    unique: dict[tuple, Sampling] = {}
    for sampling in samplings:
        key = sampling.point.identity, sampling.seed
        unique[key] = unique[key].merge(sampling) if key in unique else sampling
    return list(unique.values())


def scan_keys(study: Keys, scan: Keys) -> Keys:
    """The study with the keys of one scan block in place of its own."""
    sizes = {"L", "shape"}
    replaced = sizes if sizes & scan.keys() else set()
    keys = DEFAULTS | {key: value for key, value in study.items() if key not in replaced} | scan
    if len(sizes & keys.keys()) != 1:
        raise BadInput("give the size by exactly one of the keys 'L' and 'shape'")
    for key in {"sigma2", "v"} - keys.keys():
        raise BadInput(f"missing key {key!r}")
    return keys


def count_points(keys: Keys) -> int:
    couplings = 1 if keys["v"] == "critical" else ranges.count(keys["v"])
    models = ranges.count(keys["sigma2"]) * terms.count_fields(keys["linear"] + keys["quadratic"])
    return models * len(keys.get("L") or keys["shape"]) * couplings


def lattice_shapes(keys: Keys) -> list[tuple[int, ...]]:
    key = "L" if "L" in keys else "shape"
    implied = len(keys["shape"][0]) if key == "shape" else max(len(keys["boundary"]), 2)
    dim = keys.get("dim", implied)
    shapes = [(size,) * dim if key == "L" else tuple(size) for size in keys[key]]
    for shape in shapes:
        if len(shape) != dim:
            raise BadKey(f"{list(shape)} does not have {dim} extents", (key,))
        if odd := [extent for extent in shape if extent % 2]:
            raise BadKey(f"extents must be even, and {odd[0]} is odd", (key,))
        if math.prod(shape) > MAX_SITES:
            raise BadKey(f"{list(shape)} has more sites than the limit of 2^46", (key,))
    return shapes


def models(keys: Keys, shapes: list[tuple[int, ...]]) -> list[Model]:
    dim, given = len(shapes[0]), keys["boundary"]
    if len(given) not in (1, dim):
        raise BadKey(f"expected one boundary, or one for each of {dim} axes", ("boundary",))
    boundary = tuple(given * (dim // len(given)))
    with at("potential"):
        potential = build_potential(keys["potential"])
    with at("sigma2"):
        variances = ranges.values(keys["sigma2"])
    with at("linear"):
        linear = terms.fields(keys["linear"], shapes, potential.components)
    with at("quadratic"):
        quadratic = terms.fields(keys["quadratic"], shapes)
        choices = itertools.product(variances, linear, quadratic)
        found = [Model(sigma2, boundary, h, r, potential) for sigma2, h, r in choices]
    if {"defect", "radial"} & set(keys["measure"]) and not found[0].defects:
        raise BadKey("there is no defect to measure", ("measure",))
    if "surface" in keys["measure"] and "open" not in boundary:
        raise BadKey("there is no open boundary, so no surface to measure", ("measure",))
    return found


def precision_at(keys: Keys, model: Model, shape: tuple[int, ...], v: float) -> Precision:
    if keys["precision"] != "auto":
        return keys["precision"]
    typical = (1 + math.sqrt(model.widest_sigma2)) / model.potential.radius
    return default_precision(model, shape, typical if v == CRITICAL else v)


def scan_samplings(keys: Keys) -> Iterator[Sampling]:
    shapes = lattice_shapes(keys)
    given = tuple(build_update(index, x) for index, x in enumerate(keys.get("update", [])))
    measure = tuple(sorted(set(keys["measure"])))
    with at("v"):
        couplings = [CRITICAL] if keys["v"] == "critical" else ranges.values(keys["v"])
    for model in models(keys, shapes):
        with at("update"):
            require_ergodic(step := given or default_step(model), model)
        if keys["v"] == "critical":
            with at("v"):
                require_transition(model)
        for shape, v in itertools.product(shapes, couplings):
            precision = precision_at(keys, model, shape, v)
            yield Sampling(
                Point(model, shape, v, step, precision, keys["measure_every"], measure),
                seed=keys.get("seed"),
                realizations=keys["realizations"] if model.is_random else 1,
                thermalize=None if keys["thermalize"] == "auto" else keys["thermalize"],
                **{k: keys[k] for k in ("chains", "steps", "start", "snapshot_every", "block")},
            )


def require_transition(model: Model) -> None:
    if reason := model.why_no_transition:
        raise BadInput(f'"critical" cannot be found: {reason}, or give values of v')
    if any(term.kind == "file" for term in model.terms):
        raise BadInput('"critical" climbs through sizes, and a file term has one: give values of v')


def expand(study: Keys) -> list[Sampling]:
    scans = study.get("scan") or [{}]
    samplings: list[Sampling] = []
    for index, scan in enumerate(scans):
        try:
            keys = scan_keys(study, scan)
            if (points := len(samplings) + count_points(keys)) > MAX_POINTS:
                raise BadInput(f"{points:,} points are more than the limit of {MAX_POINTS:,}")
            samplings.extend(scan_samplings(keys))
        except BadKey as error:
            inherited = error.place[0] not in scan
            raise BadKey(error.problem, ("scan", index) * (not inherited) + error.place) from None
        except BadInput as error:
            raise BadKey(str(error), ("scan", index) if scan else ()) from None
    samplings = merged(samplings)
    if (chains := sum(s.chains * s.realizations for s in samplings)) > MAX_CHAINS:
        raise BadInput(f"{chains:,} chains are more than the limit of {MAX_CHAINS:,}")
    return samplings
