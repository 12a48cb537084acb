"""The action, and what can be said of it without sampling."""

import math
from dataclasses import dataclass, replace
from typing import Literal, get_args

from gmm_mpi.errors import BadInput, require_among
from gmm_mpi.model.wells import TWO_WELLS, Potential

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
    component: int = 0  # of φ, on which a term of h acts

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
    potential: Potential = TWO_WELLS

    def __post_init__(self) -> None:
        if not 0 < self.sigma2 < math.inf:
            raise BadInput(f"sigma2 must be positive and finite, not {self.sigma2}")
        if not 1 <= self.dim <= len(AXIS_NAMES):
            raise BadInput(f"a model needs one boundary for each of 1 to {len(AXIS_NAMES)} axes")
        for kind in self.boundary:
            require_among(kind, get_args(Boundary))
        for term in (x for x in self.linear if not 0 <= x.component < self.potential.components):
            raise BadInput(
                f"φ has {self.potential.components} component(s), counted from 0, so there is no "
                f"component = {term.component}"
            )
        if (lowest := self.lowest_r) <= (limit := -1 / self.widest_sigma2):
            name = "sigma2" if self.widest_sigma2 == self.sigma2 else "(sigma2·width²)"
            raise BadInput(
                f"these terms can take r down to {lowest:g}, which can leave the action unbounded: "
                f"r must stay above −1/{name} = {limit:g}"
            )

    @property
    def widest_sigma2(self) -> float:
        return self.sigma2 * max(well.width for well in self.potential.wells) ** 2

    @property
    def narrowest_sigma2(self) -> float:
        return self.sigma2 * min(well.width for well in self.potential.wells) ** 2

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
        """Whether mirrors make the mean of φ vanish."""
        return not self.linear and self.potential.is_symmetric

    @property
    def main_component(self) -> int:
        """That along which M is given: of the first constant term of h, or else of its first."""
        terms = sorted(self.linear, key=lambda x: (not x.strength, x.kind != "constant"))
        return terms[0].component if terms else 0

    @property
    def mean_h(self) -> float:
        """The constant part of h, along the main component."""
        along = (term for term in self.linear if term.component == self.main_component)
        return sum(term.strength for term in along if term.kind == "constant")

    @property
    def uniform_h(self) -> float | None:
        """None if h differs between sites, or has several components."""
        kinds = {(term.kind, term.component) for term in self.linear}
        return self.mean_h if kinds <= {("constant", self.main_component)} else None

    @property
    def has_mean_field(self) -> bool:
        """Whether φ has a mean that an average over disorder leaves."""
        steady = (term.strength for term in self.linear if term.kind not in RANDOM_KINDS)
        return any(steady) or not self.potential.is_symmetric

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
        if self.dim == 2 and self.has_random_field and self.potential.shape:
            return "no transition is sought in a random field in two dimensions"
        if self.dim == 2 and self.has_random_field:
            return "a random field leaves no transition in two dimensions; run dim = 3 for one"
        if self.mean_h:
            return "a uniform field leaves no transition; remove the constant linear term for one"
        if not (self.potential.is_symmetric and self.potential.mirrors):
            return (
                "the analysis needs mirrors that make M vanish, and these wells lack them. Centre "
                "a symmetric mixture on the origin; any other needs two couplings tuned"
            )
        if self.potential.kind == "sphere":
            fields = {term.component for term in self.linear if term.kind in RANDOM_KINDS}
            if self.dim == 2 and self.potential.components > 2:
                return "a sphere of three or four components has no transition in two dimensions"
            if self.has_random_field and len(fields) == self.potential.components:
                return "random fields on every component leave a sphere no transition"
        return ""

    def without_paths(self) -> Model:
        """The model with its files known by their contents alone, so that they may move."""
        h, r = (tuple(replace(t, path="") for t in own) for own in (self.linear, self.quadratic))
        return replace(self, linear=h, quadratic=r)
