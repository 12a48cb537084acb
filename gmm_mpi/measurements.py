"""The table of measurements, and the names of the columns that a point records."""

import math
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from gmm_mpi.spec import Point

Place = tuple[int | None, ...]  # a coordinate on each axis, or None along a free one


class Sum(NamedTuple):
    """Over the lattice, of the rule of the same name in `rules/sums.py`."""

    is_exported: bool = True  # as its plain mean; the analysis has its own uses for the others
    is_integer: bool = False  # with two wells: small ones, which add up exactly and faster
    has_rule: bool = True  # if not, the engine comes by it on the way
    is_vector: bool = False  # if not, the components are added up


SUMS = {
    "phi": Sum(is_exported=False, is_vector=True),
    "z": Sum(is_exported=False, is_integer=True, is_vector=True),
    "phi2": Sum(is_exported=False),
    "z_phi": Sum(is_exported=False),
    "z_force": Sum(is_exported=False),
    "z_stiffness": Sum(is_exported=False, has_rule=False),  # z·(K + r)z
    "z_links": Sum(is_exported=False, is_integer=True),
    "z_flips": Sum(is_exported=False, has_rule=False),  # by local updates, in the measured step
}
# For all but two wells. The last two are whole numbers, on which adaptive choices can rest.
MIXTURE_SUMS = {
    "z2": Sum(is_exported=False),
    "z_diagonal": Sum(is_exported=False),
    "z_fixed": Sum(is_exported=False, is_vector=True),
    "links_fixed": Sum(is_exported=False),
}
GRAINS = 64  # of those two, in the longest centre and in its square
# Σ W² and Σ W⁴ over the clusters of the step's last update, with W = Σ_C z.
CLUSTER_SUMS = ("cluster_z2", "cluster_z4")
# What `measure` may ask for. All but the first two are sums over the walls of `regions`.
EXTRAS = ("action", "distribution", "correlator", "profile", "defect", "surface", "radial")
# Σhφ and Σhz, which the energy needs unless h is uniform.
LINEAR_SUMS = ("linear_phi", "linear_z")
# Places in a row of extra sums, after the action and those: two for the stiffness, and the walls.
TWIST = 1 + len(LINEAR_SUMS)
FIRST_WALL = TWIST + 2
WALL_SUMS = 3  # φ, φ² and z


def standard_names(point: Point) -> tuple[str, ...]:
    """The modes are Σ φ cos k(x + ½) and its kin, with k = 2π/L, or π/L if x is not periodic."""
    waves = ("phi_cos", "phi_sin", "z_cos", "z_sin")
    modes = (f"{wave}_{axis}" for axis in range(point.model.dim) for wave in waves)
    if not point.model.potential.has_signs:
        return (*SUMS, *modes, *MIXTURE_SUMS)
    # Cluster sums estimate moments only if flips are fair and nothing moves φ afterwards.
    weighs = not point.update[-1].is_local and point.model.is_symmetric
    return (*SUMS, *modes, *CLUSTER_SUMS * weighs)


def is_vector(name: str) -> bool:
    """Whether a standard column has an entry for each component."""
    return (SUMS | MIXTURE_SUMS).get(name, Sum(is_vector=name not in CLUSTER_SUMS)).is_vector


def twist_axis(point: Point) -> int | None:
    """That along which the stiffness is measured: in the O(2) model in 2D, without h."""
    model = point.model
    if (model.potential.kind, model.potential.components, model.dim) != ("sphere", 2, 2):
        return None
    wraps = "periodic" in model.boundary and not model.linear
    return model.boundary.index("periodic") if wraps else None


class Region(NamedTuple):
    """The sites at `place`. Those at one rounded distance from `centre` make up a wall."""

    name: str  # "" for the whole lattice
    place: Place
    axis: int | None  # walls lie across it; None if there is one wall, or if they are shells
    centre: Place = ()  # of the shells

    def periods(self, point: Point) -> list[int]:
        """On each axis a distance d counts as period − d, if that is less."""
        wraps = (bool(self.centre) and kind == "periodic" for kind in point.model.boundary)
        return [n if wrap else 2 * n for n, wrap in zip(point.shape, wraps, strict=True)]

    def walls(self, point: Point) -> int:
        """Shells end where the first axis does."""
        if not self.centre:
            return 1 if self.axis is None else point.shape[self.axis]
        axes = zip(self.centre, point.shape, self.periods(point), strict=True)
        return 1 + min(min(max(x, n - 1 - x), p // 2) for x, n, p in axes if x is not None)

    def sites(self, point: Point) -> int:
        return math.prod(n for n, x in zip(point.shape, self.place, strict=True) if x is None)


def layers(point: Point) -> list[Region]:
    """Each defect and free surface, measured or not."""
    model, axes = point.model, range(point.model.dim)
    places = {f"defect{i}": term.coordinates(point.shape) for i, term in enumerate(model.defects)}
    for axis in (axis for axis in axes if model.boundary[axis] == "open"):
        places[f"surface{axis}"] = tuple(0 if a == axis else None for a in axes)
    return [Region(name, at, at.index(None) if None in at else None) for name, at in places.items()]


def shells(point: Point) -> list[Region]:
    """Around each defect, measured or not."""
    places = [term.coordinates(point.shape) for term in point.model.defects]
    return [Region(f"defect{i}", (None,) * len(at), None, at) for i, at in enumerate(places)]


def regions(point: Point) -> list[Region]:
    """Those that `measure` asks for."""
    dim, is_whole = point.model.dim, bool({"profile", "correlator"} & set(point.measure))
    asked = [layer for layer in layers(point) if layer.name.startswith(point.measure)]
    asked += shells(point) if "radial" in point.measure else []
    return asked + [Region("", (None,) * dim, axis) for axis in range(dim * is_whole)]


def wall_sums(point: Point) -> int:
    """How many extra sums an engine takes at a measurement, for each component."""
    if not point.measure and point.model.uniform_h is not None and twist_axis(point) is None:
        return 0
    return FIRST_WALL + WALL_SUMS * sum(region.walls(point) for region in regions(point))
