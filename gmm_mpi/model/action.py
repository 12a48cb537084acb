"""The action, and what can be said of it without sampling."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

from gmm_mpi.errors import BadInput, require_among

Boundary = Literal["periodic", "antiperiodic", "open"]
TermKind = Literal["constant", "gaussian", "bimodal", "box", "defect", "file"]

AXIS_NAMES = "xyzt"
SEAM = {"periodic": 1, "antiperiodic": -1, "open": 0}  # the factor on the link around an axis
RANDOM_KINDS = ("gaussian", "bimodal", "box")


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
        require_among(self.kind, get_args(TermKind))
        if not math.isfinite(self.strength):
            raise BadInput(f"a term cannot have the strength {self.strength}")

    @property
    def ends(self) -> tuple[float, ...]:
        """Those of its values. A Gaussian term is taken to three standard deviations."""
        unit = {"constant": (1, 1), "gaussian": (-3, 3), "defect": (0, 1), "file": self.file_range}
        return tuple(self.strength * end for end in unit.get(self.kind, (-1, 1)))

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
            require_among(kind, get_args(Boundary))
        if (lowest := self.lowest_r) <= -1 / self.sigma2:
            raise BadInput(
                f"these terms can take r down to {lowest:g}, which can leave the action unbounded: "
                f"r must stay above −1/sigma2 = {-1 / self.sigma2:g}"
            )

    @property
    def dim(self) -> int:
        return len(self.boundary)

    @property
    def terms(self) -> tuple[Term, ...]:
        return self.linear + self.quadratic

    @property
    def defects(self) -> list[Term]:
        return [term for term in self.terms if term.kind == "defect"]

    @property
    def lowest_r(self) -> float:
        """Gaussian terms count as 0: they are cut off to fit the room that the others leave."""
        return sum(min(term.ends) for term in self.quadratic if term.kind != "gaussian")

    @property
    def has_diagonal(self) -> bool:
        """Whether that of K + r is anything but 2·dim."""
        return bool(self.quadratic) or "open" in self.boundary

    @property
    def is_symmetric(self) -> bool:
        """Under φ → −φ."""
        return not self.linear

    @property
    def mean_h(self) -> float:
        """The constant part of h."""
        return sum(term.strength for term in self.linear if term.kind == "constant")

    @property
    def uniform_h(self) -> float | None:
        """None if h differs between sites."""
        return self.mean_h if all(term.kind == "constant" for term in self.linear) else None

    @property
    def has_mean_field(self) -> bool:
        """Whether φ has a mean that an average over disorder leaves."""
        return any(term.kind not in RANDOM_KINDS and term.strength for term in self.linear)

    @property
    def is_periodic(self) -> bool:
        return set(self.boundary) == {"periodic"}

    @property
    def is_homogeneous(self) -> bool:
        return not self.defects and "open" not in self.boundary

    @property
    def is_random(self) -> bool:
        return any(term.kind in RANDOM_KINDS for term in self.terms)

    @property
    def has_random_field(self) -> bool:
        return any(term.kind in RANDOM_KINDS and term.strength for term in self.linear)

    @property
    def why_no_transition(self) -> str:
        """Empty if it can have one."""
        if self.dim == 1:
            return "there is no transition in one dimension; run dim = 2 or more for one"
        if self.dim == 2 and self.has_random_field:
            return "a random field leaves no transition in two dimensions; run dim = 3 for one"
        if self.mean_h:
            return "a uniform field leaves no transition; remove the constant linear term for one"
        return ""

    def without_paths(self) -> "Model":
        """The model with its files known by their contents alone, so that they may move."""
        h, r = (tuple(replace(t, path="") for t in own) for own in (self.linear, self.quadratic))
        return replace(self, linear=h, quadratic=r)
