"""The wells of a Gaussian mixture, and the mirrors that map them onto each other."""

import math
from functools import cached_property
from itertools import combinations
from typing import Any, Literal, NamedTuple, get_args

import msgspec
import numpy as np

from gmm_mpi.errors import BadInput, require_among

Kind = Literal["two-wells", "three-wells", "potts", "clock", "sphere", "mixture"]

MAX_WELLS, MAX_COMPONENTS = 64, 4
PARAMETERS = {"three-wells": "weight", "potts": "states", "clock": "states", "sphere": "components"}
COUNTS = {"potts": MAX_COMPONENTS + 1, "clock": MAX_WELLS, "sphere": MAX_COMPONENTS}  # at most
TOLERANCE = 1e-7  # relative; wells that agree so far count as alike


class Well(NamedTuple):
    centre: tuple[float, ...]  # in units of v
    weight: float = 1.0
    width: float = 1.0  # in units of σ


class Mirror(NamedTuple):
    normal: np.ndarray
    images: np.ndarray  # the well that each becomes


class Potential(msgspec.Struct, frozen=True, omit_defaults=True, dict=True, cache_hash=True):
    """exp(−V) = Σ w σ_k⁻ⁿ exp(−|φ − vc|²/2σ_k²), over wells with σ_k = σ·width."""

    kind: Kind = "two-wells"
    parameter: int | float = 0  # that which PARAMETERS names
    listed: tuple[Well, ...] = ()  # of a mixture

    def __post_init__(self) -> None:
        require_among(self.kind, get_args(Kind))
        if (most := COUNTS.get(self.kind)) and self.parameter not in range(2, most + 1):
            name = PARAMETERS[self.kind]
            raise BadInput(
                f"a {self.kind} potential takes 2 to {most} {name}, not {self.parameter}"
            )
        if not 0 < len(self.wells) <= MAX_WELLS:
            raise BadInput(f"a mixture takes 1 to {MAX_WELLS} wells, not {len(self.wells):,}")
        if len(lengths := sorted({len(well.centre) for well in self.wells})) > 1:
            raise BadInput(
                f"the centres are ragged: they have {lengths[0]} to {lengths[-1]} numbers"
            )
        if not 0 < self.components <= MAX_COMPONENTS:
            raise BadInput(f"a centre takes 1 to {MAX_COMPONENTS} numbers, not {self.components}")
        if not np.isfinite(self.centres).all():
            raise BadInput("a centre must be finite")
        for name, values in (("weight", self.weights), ("width", self.widths)):
            for value in (x for x in values if not 0 < x < math.inf):
                raise BadInput(f"a {name} must be positive and finite, not {value:g}")
        for a, b in np.argwhere(np.triu(self._alike(self.centres, self.widths), 1)):
            raise BadInput(f"wells {a} and {b} coincide: list one, with the sum of their weights")

    @cached_property
    def wells(self) -> tuple[Well, ...]:
        """A sphere's poles stand for it: they have its radius, its mean and its variance."""
        count = int(self.parameter) if self.kind in COUNTS else 0
        match self.kind:
            case "two-wells":
                return Well((1.0,)), Well((-1.0,))
            case "three-wells":
                return Well((1.0,)), Well((-1.0,)), Well((0.0,), self.parameter)
            case "mixture":
                return self.listed
            case "potts":
                centres = _simplex(count)
            case "clock":
                angles = 2 * np.pi * np.arange(count) / count
                centres = np.transpose([np.cos(angles), np.sin(angles)])
            case "sphere":
                centres = np.vstack([np.eye(count), -np.eye(count)])
        # Rounded, so that every machine's cosine gives the same chain.
        return tuple(Well(tuple(centre)) for centre in (centres.round(12) + 0.0).tolist())

    @cached_property
    def centres(self) -> np.ndarray:
        """By well and component."""
        return np.array([well.centre for well in self.wells], float)

    @cached_property
    def weights(self) -> np.ndarray:
        return np.array([well.weight for well in self.wells], float)

    @cached_property
    def widths(self) -> np.ndarray:
        return np.array([well.width for well in self.wells], float)

    @cached_property
    def components(self) -> int:
        return len(self.wells[0].centre)

    @property
    def shape(self) -> tuple[int, ...]:
        """Of φ at one site."""
        return (self.components,) if self.components > 1 else ()

    @cached_property
    def radius(self) -> float:
        """The length of the longest centre, or 1 if all are zero."""
        return float(f"{max(math.hypot(*well.centre) for well in self.wells):.10g}") or 1.0

    @property
    def ordered_binder(self) -> float:
        """U where |M| does not fluctuate."""
        return 2 / (self.components + 2)

    @property
    def has_signs(self) -> bool:
        """Whether these are the paper's two wells."""
        return self.kind == "two-wells"

    @property
    def has_numbers(self) -> bool:
        """Whether a site holds the number of its well, beside the centre."""
        return self.kind not in ("two-wells", "sphere")

    def _alike(
        self, centres: np.ndarray, *others: np.ndarray, within: float = TOLERANCE
    ) -> np.ndarray:
        """Whether row i of `centres` is the centre of well j, and the two agree in `others`."""
        same = abs(centres[:, None] - self.centres).max(axis=2) <= within * self.radius
        for values in others:
            same &= abs(values[:, None] - values) <= TOLERANCE * values
        return same

    def mirrors_within(self, tolerance: float) -> list[Mirror]:
        """All through the origin that move some well. Each swaps a pair, which gives its normal."""
        found: list[Mirror] = []
        centres, apart = self.centres, ~self._alike(self.centres, within=tolerance)
        for a, b in combinations(range(len(centres)), 2):
            if apart[a, b] and not any(mirror.images[a] == b for mirror in found):
                normal = centres[a] - centres[b]
                normal /= np.sqrt(np.square(normal).sum())
                mirrored = centres - 2 * (centres * normal).sum(axis=1, keepdims=True) * normal
                same = self._alike(mirrored, self.weights, self.widths, within=tolerance)
                if same[a, b] and (same.sum(axis=1) == 1).all():
                    found.append(Mirror(normal, same.argmax(axis=1)))
        return found

    @cached_property
    def mirrors(self) -> list[Mirror]:
        return self.mirrors_within(TOLERANCE)

    @cached_property
    def orbits(self) -> np.ndarray:
        """For each well, the first that mirrors can take it to."""
        first = np.arange(len(self.wells))
        for _ in self.wells:
            first = np.min([first, *(first[mirror.images] for mirror in self.mirrors)], axis=0)
        return first

    @cached_property
    def is_transitive(self) -> bool:
        """Whether mirrors can take any well to any other."""
        return not self.orbits.any()

    @cached_property
    def rank(self) -> int:
        """The number of directions that the centres span."""
        return int(np.linalg.matrix_rank(self.centres, 10 * TOLERANCE * self.radius))

    @cached_property
    def is_symmetric(self) -> bool:
        """Whether the mirrors make the mean of φ vanish."""
        normals = np.array([np.zeros(self.components), *(x.normal for x in self.mirrors)])
        return int(np.linalg.matrix_rank(normals, 10 * TOLERANCE)) == self.rank

    def first_well(self, start: str) -> int:
        """That of a "plus" or a "minus" start. Where they can be, the two are not mirror images:
        the second is then the well that a disordered phase would favour, or else the furthest."""
        plus = int(self.centres[:, 0].argmax())
        rivals = self.orbits != self.orbits[plus] if self.orbits.any() else True
        merit = np.square(self.centres - self.centres[plus]).sum(axis=1)
        if self.is_symmetric and not self.is_transitive:
            merit = -np.square(self.centres).sum(axis=1)
        return plus if start == "plus" else int(np.where(rivals, merit.round(9), -np.inf).argmax())

    @property
    def rival_start(self) -> Literal["minus", "hot"]:
        """That which leads to another phase than "plus" does, if there is one."""
        return "hot" if self.is_transitive else "minus"

    def keys(self) -> dict[str, Any]:
        """Its table in a study."""
        if self.kind in PARAMETERS:
            return {"kind": self.kind, PARAMETERS[self.kind]: self.parameter}
        centres = self.centres.reshape(-1, *self.shape)
        lists = {"centres": centres, "weights": self.weights, "widths": self.widths}
        return {"kind": self.kind} | {k: x.tolist() for k, x in lists.items() if self.listed}


def _simplex(corners: int) -> np.ndarray:
    """Unit vectors with equal angles between them. The first lies along component 0."""
    if corners == 1:
        return np.zeros((1, 0))
    back = 1 / (corners - 1)
    rest = math.sqrt(1 - back**2) * _simplex(corners - 1)
    return np.vstack([np.eye(1, corners - 1), np.insert(rest, 0, -back, axis=1)])


TWO_WELLS = Potential()
