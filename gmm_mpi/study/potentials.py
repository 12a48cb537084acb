"""From a study's [potential] table to its wells."""

from functools import lru_cache

from gmm_mpi.errors import BadInput
from gmm_mpi.model.wells import MAX_WELLS, PARAMETERS, Potential, Well
from gmm_mpi.study.conversion import BadKey, Keys

LISTS = ("centres", "weights", "widths")
WIDTHS, SHORTEST = (1e-3, 1e3), 1e-3
NEARLY = 1e-3  # of the longest centre; a symmetry that fails by less was typed with too few digits

_shared = lru_cache(maxsize=64)(Potential)  # scans then find its mirrors once


def build_potential(table: Keys) -> Potential:
    kind = table["kind"]
    own = LISTS if kind == "mixture" else (PARAMETERS[kind],) if kind in PARAMETERS else ()
    for key in sorted(table.keys() - {"kind", *own}):
        raise BadKey(f"a {kind} potential has no such key", (key,))
    if own and own[0] not in table:
        raise BadInput(f"a {kind} potential needs the key {own[0]!r}")
    if kind != "mixture":
        return _shared(kind, *(table[key] for key in own))
    centres = [tuple(x) if isinstance(x, list) else (x,) for x in table["centres"]]
    if not 0 < len(centres) <= MAX_WELLS:
        raise BadKey(f"a mixture takes 1 to {MAX_WELLS} wells, not {len(centres):,}", ("centres",))
    weights, widths = (_for_each(table, key, len(centres)) for key in LISTS[1:])
    for width in (x for x in widths if x > 0 and not WIDTHS[0] <= x <= WIDTHS[1]):
        problem = "a width must lie from {:g} to {:g}, not {:g}: scale sigma2"
        raise BadKey(problem.format(*WIDTHS, width), ("widths",))
    return _mixture(tuple(map(Well, centres, weights, widths, strict=True)))


@lru_cache(maxsize=64)
def _mixture(wells: tuple[Well, ...]) -> Potential:
    potential = Potential("mixture", listed=wells)
    if potential.radius < SHORTEST:
        raise BadKey(f"the longest must be 0, or {SHORTEST:g} at least: scale v", ("centres",))
    if len(potential.mirrors_within(NEARLY)) > len(potential.mirrors):
        raise BadKey(
            "they are nearly symmetric, but not to eight digits. Give so many, or use a named "
            f"kind; or else break the symmetry by more than {NEARLY:g}",
            ("centres",),
        )
    return potential


def _for_each(table: Keys, key: str, wells: int) -> list[float]:
    if len(values := table.get(key, [1.0])) not in (1, wells):
        problem = f"expected one number, or one for each of {wells} centres, not {len(values)}"
        raise BadKey(problem, (key,))
    return values * (wells // len(values))
