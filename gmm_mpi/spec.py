"""What defines a model, a point and a chain: frozen values that every other layer shares."""

import hashlib
import json
import math
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from typing import Any, Literal, get_args

Boundary = Literal["periodic", "antiperiodic", "open"]
Precision = Literal["float32", "float64"]
Start = Literal["plus", "minus", "hot"]
TermKind = Literal["constant", "gaussian", "bimodal", "box", "defect", "file"]
UpdateKind = Literal["heatbath", "hamiltonian", "reflect", "gibbs", "cluster"]
Extra = Literal["action", "correlator", "profile", "defect", "surface"]

AXIS_NAMES = "xyzt"
SEAM = {"periodic": 1, "antiperiodic": -1, "open": 0}  # the factor on the link around an axis
RANDOM_KINDS = ("gaussian", "bimodal", "box")
# Raised by any change that alters a chain's fields; golden checksums pin it.
SAMPLER_VERSION = 1


class BadInput(ValueError):
    """The user's input is at fault. Every rank raises it alike, and the program exits with 2."""


def _require_among(value: str, words: Any) -> None:
    if value not in get_args(words):
        raise BadInput(f"{value!r} is not one of {', '.join(get_args(words))}")


def digest(value: Any) -> str:
    """128 bits, in hex, of a hash of the canonical JSON form of `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def key_of(hex_digest: str) -> int:
    """The generator's 64-bit key for whatever this digest names."""
    return int.from_bytes(bytes.fromhex(hex_digest[:16]), "big", signed=True)


@dataclass(frozen=True)
class Term:
    """One summand of the field h or r."""

    kind: TermKind
    strength: float = 1.0
    # A defect's place on each axis: a coordinate, a fraction of the extent such as "1/2",
    # or None where the defect extends along the axis.
    at: tuple[int | str | None, ...] = ()
    path: str = ""
    dataset: str = ""
    sha256: str = ""
    file_range: tuple[float, float] = (0.0, 0.0)  # the array's least and greatest value

    def __post_init__(self) -> None:
        _require_among(self.kind, TermKind)
        if not math.isfinite(self.strength):
            raise BadInput(f"a term cannot have the strength {self.strength}")

    @property
    def lowest(self) -> float:
        """The least value that it can take. A Gaussian term is cut off to fit, and counts as 0."""
        ranges = {"constant": (1, 1), "gaussian": (0, 0), "defect": (0, 1), "file": self.file_range}
        return min(self.strength * end for end in ranges.get(self.kind, (-1, 1)))

    def coordinates(self, shape: tuple[int, ...]) -> tuple[int | None, ...]:
        """`at` on a lattice of this shape. Fractions round down, negative places count back."""

        def resolve(place: int | str, extent: int) -> int:
            if isinstance(place, int):
                return place % extent
            numerator, denominator = map(int, place.split("/"))
            return extent * numerator // denominator % extent

        pairs = zip(self.at, shape, strict=True)
        return tuple(None if place is None else resolve(place, n) for place, n in pairs)


@dataclass(frozen=True)
class Update:
    """One place in a step. A trajectory turns by ωτ = angle + ω·length."""

    kind: UpdateKind
    angle: float = 0.0
    length: float = 0.0

    def __post_init__(self) -> None:
        _require_among(self.kind, UpdateKind)


@dataclass(frozen=True)
class Model:
    """The action, apart from the lattice's size and v."""

    sigma2: float
    boundary: tuple[Boundary, ...]
    linear: tuple[Term, ...] = ()
    quadratic: tuple[Term, ...] = ()

    def __post_init__(self) -> None:
        if not 0 < self.sigma2 < math.inf:
            raise BadInput(f"sigma2 must be positive and finite, not {self.sigma2}")
        if not 1 <= self.dim <= len(AXIS_NAMES):
            raise BadInput(f"a model needs one boundary for each of 1 to {len(AXIS_NAMES)} axes")
        for kind in self.boundary:
            _require_among(kind, Boundary)
        if (lowest := sum(term.lowest for term in self.quadratic)) <= -1 / self.sigma2:
            raise BadInput(
                f"these terms can take r down to {lowest:g}, which can leave the action unbounded: "
                f"r must stay above −1/sigma2 = {-1 / self.sigma2:g}"
            )

    @property
    def dim(self) -> int:
        return len(self.boundary)

    @property
    def is_random(self) -> bool:
        return any(term.kind in RANDOM_KINDS for term in self.linear + self.quadratic)

    def without_paths(self) -> "Model":
        """The model with its files known by their contents alone, so that they may move."""
        return replace(
            self,
            linear=tuple(replace(term, path="") for term in self.linear),
            quadratic=tuple(replace(term, path="") for term in self.quadratic),
        )


@dataclass(frozen=True)
class Point:
    """A model at one size and coupling, and how it is sampled and measured."""

    model: Model
    shape: tuple[int, ...]
    v: float
    update: tuple[Update, ...] = (Update("heatbath"), Update("cluster"))
    precision: Precision = "float32"
    measure_every: int = 1
    measure: tuple[Extra, ...] = ()

    def __post_init__(self) -> None:
        if len(self.shape) != self.model.dim or any(n < 2 or n % 2 for n in self.shape):
            raise BadInput(f"a shape needs {self.model.dim} even extents, not {list(self.shape)}")
        if not math.isfinite(self.v) or self.measure_every < 1 or not self.update:
            raise BadInput("a point needs a finite v, an update, and measure_every of 1 or more")
        _require_among(self.precision, Precision)
        for extra in self.measure:
            _require_among(extra, Extra)

    @property
    def sites(self) -> int:
        return math.prod(self.shape)


@dataclass(frozen=True)
class ChainSpec:
    """All that a chain's fields depend on."""

    point: Point
    seed: int
    realization: int = 0
    index: int = 0
    start: Start = "plus"

    def __post_init__(self) -> None:
        _require_among(self.start, Start)

    @cached_property
    def id(self) -> str:
        """Names the chain and keys its random numbers. What is measured plays no part."""
        point = self.point
        return digest(
            {
                "model": asdict(point.model.without_paths()),
                "shape": point.shape,
                "v": point.v,
                "update": [asdict(update) for update in point.update],
                "precision": point.precision,
                "seed": self.seed,
                "realization": self.realization,
                "index": self.index,
                "start": self.start,
            }
        )
