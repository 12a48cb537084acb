"""What the kernels ask of a potential. Each of the three kinds answers with its own methods.

The kind is a type, so the compiler picks the method, and two wells pay nothing for the others.
Component a of a field lies 2·a·span elements on.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload
from numpy.typing import NDArray

from gmm_mpi.engine.fields import Field
from gmm_mpi.engine.memory import Pointer, load, retyped, shifted, store, width
from gmm_mpi.rules import wells as rules
from gmm_mpi.rules.jit import INLINED, Function, inline
from gmm_mpi.rules.lanes import bits_of, convert, last_lane, popcount, splat, total, where
from gmm_mpi.rules.random import Stream
from gmm_mpi.rules.sites import choose
from gmm_mpi.rules.vector import Lanes, Mask
from gmm_mpi.rules.wells import Components, Dice
from gmm_mpi.spec import Point

# In a listed well's room: three vectors that `prepare` sets, and that of its weight.
_G, _FACTOR, _COST, _WEIGHT, WELL_ROOM = range(5)


class Well(NamedTuple):
    """Of each lane's site."""

    label: Any  # what tells it from the others, as each kind sees fit
    centre: Components  # unless the label says it all


class Evidence(NamedTuple):
    """What a well is drawn from: φ itself, or else s with φ integrated out."""

    is_phi: bool
    x: Components
    strength: Lanes  # for unit centres of one width, c has the weight exp(strength·x·c)


class Mirror(NamedTuple):
    number: int
    normal: Components


class Signs(NamedTuple):
    """The paper's two wells. z is an int8, and a well's label says whether it is +1."""

    components: int

    @inline
    def well_at(self, field: Field, span: int, at: int) -> Well:
        return Well(load(field.z, at) > 0, ())

    @inline
    def drawn_well(self, evidence: Evidence, dice: Dice) -> Well:
        return Well(choose(evidence.strength * evidence.x[0], dice.words[0]), ())

    @inline
    def set_well(self, field: Field, span: int, at: int, old: Well, new: Well, on: Mask) -> int:
        changed, z = (old.label ^ new.label) & on, load(field.z, at)
        store(field.z, at, z ^ where(changed, splat(-2, z), 0))  # ±1 differ in these bits
        return popcount(bits_of(changed))

    @inline
    def drawn_mirror(self, stream: Stream, like: Lanes) -> Mirror:
        return Mirror(0, (splat(1, like),))

    @inline
    def flip(self, mirror: Mirror, field: Field, span: int, at: int, flips: Mask) -> None:
        phi, z = load(field.phi, at), load(field.z, at)
        store(field.phi, at, where(flips, -phi, phi))
        store(field.z, at, where(flips, -z, z))


class Sphere(NamedTuple):
    """z is the unit vector c."""

    components: int

    @inline
    def well_at(self, field: Field, span: int, at: int) -> Well:
        return Well(0, load_all(self, field.z, span, at))

    @inline
    def drawn_well(self, evidence: Evidence, dice: Dice) -> Well:
        pull = rules.times(evidence.strength, evidence.x)
        return Well(0, rules.on_sphere(pull, self.components, dice))

    @inline
    def set_well(self, field: Field, span: int, at: int, old: Well, new: Well, on: Mask) -> float:
        """A turn by θ counts as (1 − cos θ)/2 of a flip."""
        _store_all(self, field.z, span, at, new.centre, on)
        turned = where(on, 1 - rules.dot(old.centre, new.centre), 0)
        return 0.5 * total(convert(turned, np.float64))

    @inline
    def drawn_mirror(self, stream: Stream, like: Lanes) -> Mirror:
        words = rules.mirror_words(stream, like)
        return Mirror(0, rules.any_direction(words, self.components, like))

    @inline
    def flip(self, mirror: Mirror, field: Field, span: int, at: int, flips: Mask) -> None:
        _reflect_phi(self, mirror, field, span, at, flips)
        c = rules.reflected(load_all(self, field.z, span, at), mirror.normal)
        # Without a fresh draw, rounding would take it off the sphere, flip by flip.
        _store_all(self, field.z, span, at, rules.times(1.5 - 0.5 * rules.dot(c, c), c), flips)


class Listed(NamedTuple):
    """Any list of wells. z is the centre, and the label is the well's number."""

    components: int
    wells: int
    mirrors: int
    is_uneven: bool  # in width
    # For each well; the first two by [component, well]:
    centre: Pointer
    place: Pointer  # vc
    sharp: Pointer  # 1/width²
    variance: Pointer  # σ_k²
    precision: Pointer  # 1/σ_k²
    log_weight: Pointer
    log_height: Pointer  # ln(weight/widthⁿ)
    # For each mirror:
    normal: Pointer  # [component, mirror]
    image: Pointer  # [mirror, well]
    room: Pointer  # WELL_ROOM vectors for each well

    @inline
    def well_at(self, field: Field, span: int, at: int) -> Well:
        return Well(convert(load(field.well, at), np.int32), load_all(self, field.z, span, at))

    @inline
    def prepare(self, diagonal: Lanes) -> None:
        g = log_g = diagonal
        for k in range(self.wells):
            if k == 0 or self.sharp[k] != self.sharp[k - 1]:
                g, log_g = rules.narrowing(diagonal, splat(self.precision[k], g), self.components)
            place = _entry(self, self.place, self.wells, k)
            store(_room(self, k, _G), 0, g)
            store(_room(self, k, _FACTOR), 0, self.log_weight[k] + log_g)
            store(_room(self, k, _COST), 0, diagonal * rules.dot(place, place))

    @inline
    def drawn_well(self, evidence: Evidence, dice: Dice) -> Well:
        x, top = evidence.x, splat(-np.inf, self.room)
        for k in range(self.wells):
            place = _entry(self, self.place, self.wells, k)
            if evidence.is_phi:
                weight = rules.log_weight_given_phi(x, place, splat(self.precision[k], top))
                weight += self.log_height[k]
            else:
                cost, g = load(_room(self, k, _COST), 0), load(_room(self, k, _G), 0)
                weight = rules.log_weight_given_neighbours(x, place, cost, self.variance[k], g)
                weight += load(_room(self, k, _FACTOR), 0)
            store(_room(self, k, _WEIGHT), 0, weight)
            top = where(weight > top, weight, top)
        so_far = number = splat(0, retyped(self.room, np.int32))
        for k in range(self.wells):
            weight = _room(self, k, _WEIGHT)
            so_far += rules.tickets(load(weight, 0) - top, 2**30 // self.wells)
            store(weight, 0, so_far)
        ticket = rules.below(so_far, dice.words[0])
        for k in range(self.wells - 1):
            sums = retyped(_room(self, k, _WEIGHT), np.int32)
            number = where(ticket < load(sums, 0), number, k + 1)
        return _numbered(self, number)

    @inline
    def set_well(self, field: Field, span: int, at: int, old: Well, new: Well, on: Mask) -> int:
        changed = (old.label != new.label) & on
        _store_well(self, field, span, at, new, changed)
        return popcount(bits_of(changed))

    @inline
    def has_widths(self) -> bool:
        return self.is_uneven

    @inline
    def sharpness(self, field: Field, at: int) -> Lanes:
        count = self.wells if self.is_uneven else 1
        return _looked_up(0, self.sharp, count, convert(load(field.well, at), np.int32))

    @inline
    def drawn_mirror(self, stream: Stream, like: Lanes) -> Mirror:
        word = convert(rules.mirror_words(stream, like)[0], np.uint32)
        number = last_lane(rules.below(splat(self.mirrors, word), word))
        return Mirror(number, _entry(self, self.normal, self.mirrors, number))

    @inline
    def flip(self, mirror: Mirror, field: Field, span: int, at: int, flips: Mask) -> None:
        _reflect_phi(self, mirror, field, span, at, flips)
        old = convert(load(field.well, at), np.int32)
        new = _looked_up(0, shifted(self.image, mirror.number * self.wells), self.wells, old)
        _store_well(self, field, span, at, _numbered(self, new), flips)


Wells = Signs | Sphere | Listed


def plan_wells(point: Point, room: NDArray) -> Wells:
    potential, real = point.model.potential, point.precision
    n, mirrors, widths = potential.components, potential.mirrors, potential.widths
    if not potential.has_numbers:
        return Signs(n) if potential.has_signs else Sphere(n)
    variances, log_weights = point.model.sigma2 * widths**2, np.log(potential.weights)
    tables = (
        potential.centres.T,
        potential.centres.T * point.v,
        widths**-2,
        variances,
        1 / variances,
        log_weights,
        log_weights - n * np.log(widths),
        np.transpose([mirror.normal for mirror in mirrors]),
    )
    images = np.array([mirror.images for mirror in mirrors], np.int32).ravel()
    counts = n, len(widths), len(mirrors), bool((widths != 1).any())
    return Listed._make((*counts, *(np.ravel(x).astype(real) for x in tables), images, room))


def by_kind(pick: Function) -> Function:
    """A function of (wells, ...) that is `pick(the class of wells)`."""

    def function(wells: Wells, *args: Any) -> Any:
        raise TypeError("only compiled code can call this")

    @overload(function, strict=False, jit_options=INLINED)
    def _choose(wells: Any, *args: Any) -> Function:
        chosen = pick(wells.instance_class)
        return lambda wells, *args: chosen(wells, *args)

    return function


def _method(name: str, usual: Function | None = None) -> Function:
    return by_kind(lambda kind: getattr(kind, name, usual))


def componentwise(function: Function) -> Function:
    """From `function(component, ...)`, a function of (wells, ...) that gives all `Components`."""
    each = inline(function)

    @inline
    def four(wells: Wells, *args: Any) -> Components:
        first, n = each(0, *args), wells.components
        zero = splat(0, first)
        second = each(1, *args) if n > 1 else zero
        return first, second, each(2, *args) if n > 2 else zero, each(3, *args) if n > 3 else zero

    one = inline(lambda wells, *args: (each(0, *args),))
    return by_kind(lambda kind: one if kind is Signs else four)


_yes, _no = inline(lambda wells: True), inline(lambda wells: False)
has_signs = by_kind(lambda kind: _yes if kind is Signs else _no)
well_at, drawn_well = _method("well_at"), _method("drawn_well")
set_well = _method("set_well")  # on some lanes; it returns the number of flips that this makes
prepare = _method("prepare", inline(lambda wells, diagonal: None))  # to draw at sites with this one
has_widths = _method("has_widths", _no)
sharpness = _method("sharpness", inline(lambda wells, field, at: splat(1, field.phi)))  # 1/width²
drawn_mirror, flip = _method("drawn_mirror"), _method("flip")


@inline
def components(wells: Wells) -> int:
    return 1 if has_signs(wells) else wells.components


@componentwise
def load_all(a: int, values: Pointer, span: int, at: int) -> Lanes:
    return load(values, 2 * a * span + at)


@inline
def _store_all(
    wells: Wells, values: Pointer, span: int, at: int, new: Components, chosen: Mask
) -> None:
    for a in range(4):
        if a < wells.components:
            place = 2 * a * span + at
            store(values, place, where(chosen, new[a], load(values, place)))


@inline
def _reflect_phi(
    wells: Wells, mirror: Mirror, field: Field, span: int, at: int, flips: Mask
) -> None:
    phi = rules.reflected(load_all(wells, field.phi, span, at), mirror.normal)
    _store_all(wells, field.phi, span, at, phi, flips)


@componentwise
def _entry(a: int, table: Pointer, count: int, number: int) -> Lanes:
    return splat(table[a * count + number], table)


def _look_up(row: int, table: Pointer, count: int, numbers: Lanes) -> Lanes:
    """For tables this short, blending is quicker than gathering."""
    result = splat(table[row * count], table)
    for k in range(1, count):
        result = where(numbers < k, result, table[row * count + k])
    return result


_looked_up, _all_looked_up = inline(_look_up), componentwise(_look_up)


@inline
def _room(wells: Listed, well: int, vector: int) -> Pointer:
    return shifted(wells.room, (well * WELL_ROOM + vector) * width(wells.room))


@inline
def _numbered(wells: Listed, numbers: Lanes) -> Well:
    return Well(numbers, _all_looked_up(wells, wells.centre, wells.wells, numbers))


@inline
def _store_well(wells: Listed, field: Field, span: int, at: int, new: Well, chosen: Mask) -> None:
    store(field.well, at, where(chosen, convert(new.label, np.int8), load(field.well, at)))
    _store_all(wells, field.z, span, at, new.centre, chosen)
