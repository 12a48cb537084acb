"""First-order bounds on the bias that rounding leaves at a point. docs/model.md derives them."""

import math
from typing import NamedTuple

from gmm_mpi.model.action import Model
from gmm_mpi.spec import Point, Precision, default_step

UNIT_ROUNDOFF = {"float32": 2.0**-24, "float64": 2.0**-53}
TOLERATED = 1e-3  # the default precision is float32 up to this bound
FIRST_ORDER = 0.05  # beyond this the bounds do not hold, and a point yields no estimate


class Rounding(NamedTuple):
    coupling: float  # relative, of v and of the scale of φ
    noise: float  # the variance added to φ at a site, as a share of its own
    field: float  # absolute, of h
    field_share: float  # relative, of h or else of the weight of a field of φ
    action: float  # absolute, for each site

    @property
    def worst(self) -> float:
        return max(self.coupling, self.noise, self.field_share)


def least_mass(model: Model) -> float:
    """1/σ² + r where it is least. Gaussian terms reach their cutoff on lone sites at most."""
    room = 1 / model.widest_sigma2 + model.lowest_r
    spread = sum(abs(term.strength) for term in model.quadratic if term.kind == "gaussian")
    return room - min(3 * spread, 0.9 * room)


def largest_mean(point: Point) -> float:
    """Of |φ|, given the wells."""
    model, mass = point.model, least_mass(point.model)
    h, place = sum(max(map(abs, x.ends)) for x in model.linear), point.v * model.potential.radius
    return max(
        (place / sigma2 + h) / (mass + (1 / sigma2 - 1 / model.widest_sigma2))
        for sigma2 in (model.narrowest_sigma2, model.widest_sigma2)
    )


def rounding(point: Point) -> Rounding:
    model, u = point.model, UNIT_ROUNDOFF[point.precision]
    mass, links, softest = least_mass(model), 2 * model.dim, 1 / model.widest_sigma2
    diagonal = links + abs(mass - softest)
    # The mass is what is left of 2A once the neighbours are taken off, but has all its rounding.
    drift = 3 * u * (diagonal + softest) / mass
    h = [size for term in model.linear if (size := max(map(abs, term.ends)))]
    mean = largest_mean(point)
    largest = mean + 1 / math.sqrt(mass)
    sharpest = mass + (1 / model.narrowest_sigma2 - softest)
    coupling, noise = 12 * u + drift, ((u + drift) * mean) ** 2 * sharpest
    if not model.potential.has_signs:  # centres, mirrors and the logarithms of the wells' weights
        coupling += u * (12 + 2 * diagonal * largest**2 * model.potential.has_numbers)
    field = u * links * largest * bool(h)  # h is added to the sum of the neighbours
    share = field * min(1 / min(h), point.sites * largest) if h else 0.0
    action = noise / 2 + 4 * coupling + u * diagonal * largest**2 * bool(model.quadratic)
    return Rounding(coupling, noise, field, share, action)


def default_precision(model: Model, shape: tuple[int, ...], v: float) -> Precision:
    point = Point(model, shape, v, default_step(model))
    return "float32" if rounding(point).worst <= TOLERATED else "float64"
