"""The terms of h and r: from their tables to `Term`s, and whether the action stays bounded."""

import itertools
import math
import os
import re
from dataclasses import replace
from fractions import Fraction
from pathlib import Path

from gmm_mpi.errors import BadInput
from gmm_mpi.model.action import AXIS_NAMES, RANDOM_KINDS, Term
from gmm_mpi.study import ranges
from gmm_mpi.study.conversion import BadKey, Keys, at
from gmm_mpi.study.schema import MAX_STRENGTH

OWN_KEYS = {"defect": {"at"}, "file": {"path", "dataset", "sha256", "found"}}


def complete(entry: Keys, folder: Path) -> None:
    """Checks a term's keys against its kind, and pins a file by its contents, in place."""
    kind = entry["kind"]
    for key in entry.keys() - {"kind", "strength", "component"} - OWN_KEYS.get(kind, set()):
        raise BadKey(f"a {kind} term has no such key", (key,))
    for key in {"defect": ["at", "strength"], "file": ["path"]}.get(kind, ["strength"]):
        if not entry.get(key):
            raise BadInput(f"a {kind} term needs the key {key!r}")
    if ranges.least(entry.setdefault("strength", [1.0])) < 0 and kind in RANDOM_KINDS:
        raise BadKey(f"the width of a {kind} term cannot be negative", ("strength",))
    if kind == "file" and not {"sha256", "found"} <= entry.keys():
        with at("path"):
            pin_file(entry, folder)


def pin_file(entry: Keys, folder: Path) -> None:
    from gmm_mpi.model.arrays import survey

    entry["path"] = str((folder / os.path.expanduser(entry["path"])).absolute())
    sha256, shape, low, high = survey(
        Term("file", path=entry["path"], dataset=entry.get("dataset", ""))
    )
    if entry.setdefault("sha256", sha256) != sha256:
        raise BadInput(f"the array in {entry['path']} has sha256 {sha256}, not the one given")
    if max(-low, high) > MAX_STRENGTH:
        raise BadInput(f"the array in {entry['path']} has values beyond ±{MAX_STRENGTH:g}")
    entry["found"] = {"shape": list(shape), "low": low, "high": high}


def parse_place(place: int | str, extent: int) -> int | str:
    """A coordinate, or "L/2" and its kin as the fraction that `Term.at` takes."""
    if isinstance(place, str):
        written = place.replace(" ", "").upper()
        if match := re.fullmatch(r"(?:(\d{1,9})\*?)?L/([1-9]\d{0,9})", written):
            fraction = Fraction(int(match[1] or 1), int(match[2]))
            if fraction < 1:
                return f"{fraction.numerator}/{fraction.denominator}"
        if not (match := re.fullmatch(r"L(-[1-9]\d{0,9})|(-?\d{1,10})", written)):
            raise BadInput(f'expected a coordinate such as 3, "L/2" or "L-1", not {place!r}')
        place = int(match[1] or match[2])
    if not -extent <= place < extent:
        raise BadInput(f"{place} lies outside an extent of {extent}")
    return place


def defect_place(entry: Keys, shapes: list[tuple[int, ...]]) -> tuple[int | str | None, ...]:
    smallest = dict(zip(AXIS_NAMES, map(min, zip(*shapes, strict=True)), strict=False))
    places: dict[str, int | str | None] = dict.fromkeys(smallest)
    for axis, place in entry["at"].items():
        with at("at", axis):
            if axis not in smallest:
                raise BadInput(f"a lattice in {len(smallest)} dimensions has no such axis")
            places[axis] = parse_place(place, smallest[axis])
    return tuple(places.values())


def variants(entry: Keys, shapes: list[tuple[int, ...]]) -> list[Term]:
    """The term at each of its strengths."""
    term = Term(entry["kind"], component=entry.get("component", 0))
    if term.kind == "defect":
        term = replace(term, at=defect_place(entry, shapes))
    if term.kind == "file":
        held, low, high = (entry["found"][key] for key in ("shape", "low", "high"))
        if other := next((list(shape) for shape in shapes if list(shape) != held), None):
            raise BadKey(f"the array has shape {held}, but the lattice has {other}", ("path",))
        file = {key: entry.get(key, "") for key in ("path", "dataset", "sha256")}
        term = replace(term, file_range=(low, high), **file)
    with at("strength"):
        return [replace(term, strength=x) for x in ranges.values(entry["strength"])]


def count_fields(entries: list[Keys]) -> int:
    return math.prod(ranges.count(entry["strength"]) for entry in entries)


def fields(
    entries: list[Keys], shapes: list[tuple[int, ...]], components: int = 0
) -> list[tuple[Term, ...]]:
    """Every combination of the terms' strengths. Those of h choose among `components`."""
    options = []
    for index, entry in enumerate(entries):
        with at(index):
            if entry.get("component", -1) >= components:
                own = f"φ has {components} component(s), counted from 0"
                raise BadKey(own if components else "r acts on all alike", ("component",))
            options.append(variants(entry, shapes))
    # A field of zero strength is the clean model; a defect stays, to be measured.
    return [
        terms if any(term.strength or term.kind == "defect" for term in terms) else ()
        for terms in itertools.product(*options)
    ]
