"""What defines a point and a chain: frozen values that every later layer shares."""

import hashlib
import json
import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, get_args

from gmm_mpi.errors import BadInput, require_among
from gmm_mpi.measurements import EXTRAS
from gmm_mpi.model.action import Model, Term
from gmm_mpi.updates import UPDATES

Precision = Literal["float32", "float64"]
Start = Literal["plus", "minus", "hot", "half"]

# Raised by any change that alters a chain's fields; golden checksums pin it.
SAMPLER_VERSION = 1
NO_MIRROR = 'these wells have no mirror through the origin, and so no "cluster" step'


def digest(value: Any) -> str:
    """128 bits, in hex, of a hash of the canonical JSON form of `value`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:32]


def key_of(hex_digest: str) -> int:
    """The generator's 64-bit key for whatever this digest names."""
    return int.from_bytes(bytes.fromhex(hex_digest[:16]), "big", signed=True)


@dataclass(frozen=True)
class Update:
    """One place in a step. A trajectory turns by ωτ = angle + ω·length."""

    kind: str
    angle: float = 0.0
    length: float = 0.0

    def __post_init__(self) -> None:
        require_among(self.kind, UPDATES)

    @property
    def is_local(self) -> bool:
        return UPDATES[self.kind].is_local


USUAL_STEP = (Update("heatbath"), Update("cluster"))  # of wells that have a mirror


def default_step(model: Model) -> tuple[Update, ...]:
    return tuple(update for update in USUAL_STEP if update.is_local or model.potential.mirrors)


@dataclass(frozen=True)
class Point:
    """A model at one size and coupling, and how it is sampled and measured."""

    model: Model
    shape: tuple[int, ...]
    v: float
    update: tuple[Update, ...] = USUAL_STEP
    precision: Precision = "float32"
    measure_every: int = 1
    measure: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.shape) != self.model.dim or any(n < 2 or n % 2 for n in self.shape):
            raise BadInput(f"a shape needs {self.model.dim} even extents, not {list(self.shape)}")
        if not math.isfinite(self.v) or self.measure_every < 1 or not self.update:
            raise BadInput("a point needs a finite v, an update, and measure_every of 1 or more")
        require_among(self.precision, get_args(Precision))
        for extra in self.measure:
            require_among(extra, EXTRAS)
        if self.has_clusters and not self.model.potential.mirrors:
            raise BadInput(NO_MIRROR)

    @property
    def sites(self) -> int:
        return math.prod(self.shape)

    @property
    def links(self) -> int:
        axes = zip(self.shape, self.model.boundary, strict=True)
        return sum(self.sites // n * (n - (kind == "open")) for n, kind in axes)

    @property
    def has_clusters(self) -> bool:
        return not all(update.is_local for update in self.update)

    @property
    def identity(self) -> str:
        """Equal for points with the same chains. What is measured plays no part."""
        return json.dumps(point_form(self))


@dataclass(frozen=True)
class ChainSpec:
    """All that a chain's fields depend on."""

    point: Point
    seed: int
    realization: int = 0
    index: int = 0
    start: Start = "plus"

    def __post_init__(self) -> None:
        require_among(self.start, get_args(Start))

    @cached_property
    def id(self) -> str:
        """Names the chain and keys its random numbers."""
        own = {key: getattr(self, key) for key in ("seed", "realization", "index", "start")}
        return digest(point_form(self.point) | own)


# Stored runs are found by the hashes of these forms. A new field may enter one only where it
# differs from its default, so that every earlier id stands.
def model_form(model: Model) -> dict[str, Any]:
    def term_form(term: Term) -> dict[str, Any]:
        keys = ("kind", "strength", "at", "dataset", "sha256", "file_range")
        form = {key: getattr(term, key) for key in keys} | {"path": ""}  # files may move
        return form | ({"component": term.component} if term.component else {})

    h, r = (list(map(term_form, terms)) for terms in (model.linear, model.quadratic))
    form = {"sigma2": model.sigma2, "boundary": model.boundary, "linear": h, "quadratic": r}
    return form if model.potential.has_signs else form | {"potential": model.potential.keys()}


def point_form(point: Point) -> dict[str, Any]:
    own = {key: getattr(point, key) for key in ("shape", "v", "precision")}
    step = [{"kind": u.kind, "angle": u.angle, "length": u.length} for u in point.update]
    return own | {"model": model_form(point.model), "update": step}
