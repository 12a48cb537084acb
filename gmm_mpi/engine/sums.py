"""Running sums of the rules in `rules/sums.py`, and the row that they end in.

A pair's terms are formed in the field's precision, which no split or device changes, and summed in
float64.
"""

from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.boxes import Shape
from gmm_mpi.engine.fields import Couplings, Field, diagonal_at
from gmm_mpi.engine.memory import Pointer, load, shifted
from gmm_mpi.engine.wells import Wells, has_signs, sharpness
from gmm_mpi.measurements import MIXTURE_SUMS, SUMS, Sum
from gmm_mpi.model.action import Boundary
from gmm_mpi.rules import sums
from gmm_mpi.rules.jit import Function, inline
from gmm_mpi.rules.lanes import convert, halves, total, view, where
from gmm_mpi.rules.random import philox
from gmm_mpi.rules.vector import Lanes, Mask

# Places in a row, which has the order of `standard_names`.
Z_STIFFNESS, Z_LINKS, Z_FLIPS = map(list(SUMS).index, ("z_stiffness", "z_links", "z_flips"))
MODES = len(SUMS)
_Z_DIAGONAL = list(MIXTURE_SUMS).index("z_diagonal")  # after the modes
ROW = MODES + 4 * 4 + len(MIXTURE_SUMS)  # room for the longest


@inline
def _quarters(values: Lanes) -> Lanes:
    low, high = halves(values)
    low, high = halves(low + high)
    return low + high


def _with_sum(table: dict[str, Sum], others: tuple[Function, ...], name: str) -> tuple:
    """Extends the three functions that start, add to and store nested pairs of running sums."""
    (start, add, finish), rule = others, getattr(sums, name)
    place, is_integer = list(table).index(name), table[name].is_integer

    def add_one(running: tuple, pair: sums.Pair, inside: Mask, of_signs: bool) -> tuple:
        (real, whole, rest), term = running, where(inside, rule(pair), 0)
        if is_integer and of_signs:
            whole += convert(term, whole)
        else:
            real += _quarters(convert(term, real))
        return real, whole, add(rest, pair, inside, of_signs)

    def finish_one(running: tuple, row: Pointer) -> None:
        real, whole, rest = running
        row[place] = total(real + _quarters(convert(whole, real)))
        finish(rest, row)

    def start_one(zero: Lanes) -> tuple:
        return _quarters(convert(zero, np.float64)), convert(zero, np.int32), start(zero)

    return inline(start_one), inline(add_one), inline(finish_one)


def _running_sums(table: dict[str, Sum]) -> Any:
    nothing = inline(lambda a: 0), inline(lambda a, b, c, d: 0), inline(lambda a, b: 0)
    return reduce(partial(_with_sum, table), (n for n in table if table[n].has_rule), nothing)


_start, _add, _finish = _running_sums(SUMS)
_start_more, _add_more, _finish_more = _running_sums(MIXTURE_SUMS)


@inline
def start_sums(zero: Lanes) -> tuple:
    return _start(zero), _start_more(zero)


@inline
def add_sums(wells: Wells, running: tuple, pair: sums.Pair, inside: Mask) -> tuple:
    usual, more = running
    if not has_signs(wells):
        more = _add_more(more, pair, inside, False)
    return _add(usual, pair, inside, has_signs(wells)), more


@inline
def finish_sums(wells: Wells, running: tuple, dim: int, trace: float, row: Pointer) -> None:
    """`trace` is that of K + r, and serves two wells alone."""
    _finish(running[0], row)
    if not has_signs(wells):
        tail = shifted(row, MODES + 4 * dim)
        _finish_more(running[1], tail)
        trace = tail[_Z_DIAGONAL]
    row[Z_STIFFNESS] = trace - 2 * row[Z_LINKS]


@inline
def _site(couplings: Couplings, field: Field, dim: int, at: int) -> tuple:
    """φ, z, the on-site part of Kφ + rφ − h, and the diagonal of K + r."""
    phi, diagonal = load(field.phi, at), diagonal_at(couplings, dim, at)
    force = phi * diagonal
    if couplings.has_h:
        force -= load(couplings.h, at)
    return phi, convert(load(field.z, at), phi), force, diagonal


@inline
def pair_at(
    couplings: Couplings,
    wells: Wells,
    field: Field,
    dim: int,
    span: int,
    at: int,
    near: tuple[Lanes, Lanes],
    grains: float,
) -> sums.Pair:
    """`near` has the sums of φ and of z around the site of colour 0."""
    phi0, z0, force0, diagonal0 = _site(couplings, field, dim, at)
    phi1, z1, force1, diagonal1 = _site(couplings, field, dim, span + at)
    sharp0, sharp1 = sharpness(wells, field, at), sharpness(wells, field, span + at)
    own = phi0, z0, force0, phi1, z1, force1
    return sums.Pair(*(own + near + (diagonal0, diagonal1, sharp0, sharp1, grains)))


def wave_numbers(shape: Shape, boundary: tuple[Boundary, ...]) -> NDArray:
    """Of the lowest mode exp(ik(x + ½)) of each axis."""
    return np.array([(1 + (kind == "periodic")) * np.pi for kind in boundary]) / shape


@inline
def add_mode(row: Pointer, axis: int, phi: complex, z: complex) -> None:
    for place, mode in enumerate((phi, z)):
        row[MODES + 4 * axis + 2 * place] += mode.real
        row[MODES + 4 * axis + 2 * place + 1] += mode.imag


@inline
def hashed(value: Lanes, sign: Lanes, pairs: Lanes, colour: int, key: int) -> Lanes:
    """Of each site's place, value and sign. Their sum modulo 2⁶⁴ is the same on any split."""
    place, bits = 4 * pairs + 2 * colour, view(convert(value, np.float64), np.uint64)
    return philox(where(sign > 0, place + 1, place), bits, key)[0]
