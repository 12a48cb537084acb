"""What symmetry says of a model's transition, before anything is sampled."""

from functools import lru_cache
from typing import Literal, NamedTuple

from gmm_mpi.model.action import Model
from gmm_mpi.model.wells import Potential

Order = Literal["continuous", "logarithmic", "first-order", "kosterlitz-thouless"]


class Class(NamedTuple):
    """Exponents that are not known are 0."""

    name: str = ""
    order: Order = "continuous"
    eta: float = 0.0
    one_over_nu: float = 0.0
    omega: float = 0.0
    # U at the transition, over its value in order. Roughly: it only says where to look.
    ordering: float = 0.7

    @property
    def has_exponents(self) -> bool:
        return self.order == "continuous"


# 2D and 4D: exact. 3D: the conformal bootstrap for Ising, and Hasenbusch (2019, 2020) for O(2) and
# O(3). In 4D, ω = 0.5 stands in for logarithms.
ISING = {
    2: Class("Ising", "continuous", 1 / 4, 1.0, 1.75, 0.91605),
    3: Class("Ising", "continuous", 0.036298, 1.587375, 0.83, 0.69825),
    4: Class("Ising", "continuous", 0.0, 2.0, 0.5, 0.40575),
}
XY = {
    2: Class("O(2)", "kosterlitz-thouless", ordering=0.985),
    3: Class("O(2)", "continuous", 0.03810, 1 / 0.67169, 0.789, 0.76),
}
FIRST_ORDER = Class(order="first-order")
MEAN_FIELD = ISING[4]._replace(name="mean-field", ordering=0.5)
CLASSES = {
    "Z2": ISING,
    "S3": {2: Class("three-state Potts", "continuous", 4 / 15, 6 / 5, 0.8, 0.83)},
    "S4": {2: Class("four-state Potts", "logarithmic", 1 / 4, 3 / 2, 0.5, 0.8)},
    "S5": {},
    "O2": XY,
    "O3": {3: Class("O(3)", "continuous", 0.03784, 1 / 0.71164, 0.759, 0.79)},
    "O4": {3: Class("O(4)", omega=0.76, ordering=0.82)},
}


@lru_cache(maxsize=64)
def symmetry(potential: Potential) -> str:
    """A key of CLASSES, or empty. Polygons of five corners or more act as the circle does."""
    rank, mirrors = potential.rank, len(potential.mirrors)
    if potential.kind == "sphere":
        return f"O{rank}"
    if rank == 1 or (potential.kind, mirrors) == ("clock", 4):  # which is two Ising models
        return "Z2"
    # A simplex's mirrors are this many, and meet at 60° or 90°.
    angles = {
        round(abs(a.normal @ b.normal), 5) for a in potential.mirrors for b in potential.mirrors
    }
    if mirrors == rank * (rank + 1) // 2 and 0.5 in angles and angles <= {0, 0.5, 1}:
        return f"S{rank + 1}"
    return "O2" if rank == 2 and mirrors > 4 else ""


def expected_class(model: Model) -> Class:
    """That of the clean model. Listed wells may yet have a first-order transition."""
    group = symmetry(model.potential) if model.potential.is_symmetric else ""
    if found := CLASSES.get(group, {}).get(model.dim):
        return found
    if group.startswith("S") and not model.is_random:  # disorder can round such a transition
        return FIRST_ORDER
    if group.startswith("O") and model.dim == 4:
        return MEAN_FIELD
    return Class(ordering=0.8 if model.dim == 2 else 0.7)


def why_no_exponents(model: Model) -> str:
    """What symmetry alone says. Empty if the transition may have some."""
    match expected_class(model).order:
        case "kosterlitz-thouless":
            return (
                "these wells have Kosterlitz-Thouless transitions in 2D, with no ν and no crossing"
            )
        case "first-order":
            return "the symmetry of these wells makes their transition first order"
    return ""
