"""How a site's well is drawn, from a list or from a sphere, and how it is mirrored."""

import math
from typing import NamedTuple

import numpy as np

from gmm_mpi.rules.approx import exp2, log, sincos
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import bits_of, convert, fma, splat, sqrt, where
from gmm_mpi.rules.random import INDEX_BITS, Stream, normal_pair, philox, uniform
from gmm_mpi.rules.vector import Lanes, Mask

# φ, or a centre: one vector for two wells, and else four, of which the unused are zero.
Components = tuple[Lanes, ...]

_LOG2_E = 1 / math.log(2)
_MIRROR, _TRIES = 5, 64  # the purposes of their random numbers
_MOST_TRIES = 128  # only a field that is not finite needs them all


class Dice(NamedTuple):
    """What the sites of one colour may draw their wells with."""

    words: Components
    stream: Stream
    colour: int
    pairs: Lanes  # their numbers in the global lattice
    inside: Mask  # the lanes that hold sites


@inline
def dot(a: Components, b: Components) -> Lanes:
    result = a[0] * b[0]
    for i in range(1, len(a)):
        result = fma(a[i], b[i], result)
    return result


@inline
def plus(a: Components, factor: Lanes, b: Components) -> Components:
    """a + factor·b."""
    f = factor
    return fma(f, b[0], a[0]), fma(f, b[1], a[1]), fma(f, b[2], a[2]), fma(f, b[3], a[3])


@inline
def times(factor: Lanes, a: Components) -> Components:
    return factor * a[0], factor * a[1], factor * a[2], factor * a[3]


@inline
def reflected(a: Components, normal: Components) -> Components:
    return plus(a, -2 * dot(a, normal), normal)


@inline
def narrowing(diagonal: Lanes, precision: Lanes, components: int) -> tuple[Lanes, Lanes]:
    """g = 1/(2Aσ_k²), by which the links narrow a well, and ln g^(n/2)."""
    g = precision / (diagonal + precision)
    return g, log(g, g) * (0.5 * components)


@inline
def log_weight_given_neighbours(
    s: Components, place: Components, cost: Lanes, variance: Lanes, g: Lanes
) -> Lanes:
    """g (vc·s + ½σ_k²|s|² − ½ cost), with cost = (links + r)|vc|². Nothing cancels as σ → 0."""
    return g * fma(0.5, fma(variance, dot(s, s), -cost), dot(place, s))


@inline
def log_weight_given_phi(phi: Components, place: Components, precision: Lanes) -> Lanes:
    away = plus(phi, splat(-1, phi[0]), place)
    return -0.5 * precision * dot(away, away)


@inline
def tickets(log_weight: Lanes, most: int) -> Lanes:
    """A weight of at most 1, in whole parts of `most`. Whole numbers favour no place in a list."""
    exponent = log_weight * _LOG2_E
    weight = exp2(where(exponent > -64, exponent, -64), exponent)
    return convert(fma(weight, most, 0.5), np.int32)


@inline
def below(count: Lanes, word: Lanes) -> Lanes:
    """Uniform among 0, …, count − 1."""
    return convert(convert(word, np.uint64) * convert(count, np.uint64) >> 32, np.int32)


@inline
def _try(b: Lanes, n: int, proposal: Lanes, test: Lanes) -> tuple[Lanes, Mask]:
    """One of Wood's tries, in a form in which nothing cancels: t, and whether it is accepted.

    It needs t ~ Beta(½(n − 1), ½(n − 1)); for n = 4 the test thins a uniform t to that.
    """
    t = uniform(proposal, b)
    if n == 2:
        t = sincos(proposal, b)[0]
        t *= t
    ratio = (1 + b) / (2 * fma(b - 1, t, 1))
    ratio = where(abs(ratio) < 28, ratio, 28)  # beyond this the chance is below any uniform
    chance = ratio * exp2((1 - ratio) * _LOG2_E, b)
    if n == 3:
        chance *= chance
    elif n == 4:
        chance *= chance * chance * 2 * sqrt(t * (1 - t))
    return t, uniform(test, b) < chance


@inline
def _versine(kappa: Lanes, n: int, dice: Dice) -> Lanes:
    """1 − cos θ. Each site numbers its own tries, so that no split changes them."""
    b = (n - 1) / fma(kappa, 2, sqrt(fma(2 * kappa, 2 * kappa, (n - 1) ** 2)))
    t, done = _try(b, n, dice.words[0], dice.words[1])
    words = spare = dice.pairs
    for turn in range(_MOST_TRIES):
        if not bits_of(dice.inside & (dice.inside ^ done)):
            break
        if turn & 1:
            words = spare
        else:  # a block serves two tries
            position = dice.pairs | (_TRIES + turn + dice.colour) << INDEX_BITS
            words, spare = philox(position, dice.stream.moment, dice.stream.key)
        own, fits = _try(b, n, convert(words, np.uint32), convert(words >> 32, np.uint32))
        t, done = where(done, t, own), done | fits
    return 2 * b * t / fma(b - 1, t, 1)


@inline
def on_sphere(pull: Components, n: int, dice: Dice) -> Components:
    """A unit vector c with the weight exp(pull·c): the von Mises-Fisher law."""
    kappa = sqrt(dot(pull, pull))
    versine, zero = _versine(kappa, n, dice), splat(0, kappa)
    sine = sqrt(abs(versine * (2 - versine)))
    # First about component 0. The lowest bit of a word is the one that `uniform` leaves.
    x, y, z = where(dice.words[1] & 1 != 0, sine, -sine), zero, zero
    if n > 2:
        if n == 4:
            height = fma(uniform(dice.words[3], zero), 2, -1)
            sine, z = sine * sqrt((1 - height) * (1 + height)), sine * height
        x, y = sincos(dice.words[2], zero)
        x, y = sine * x, sine * y
    # Householder's reflection then takes that axis, or its opposite, to the pull's direction.
    has_direction = kappa > 1e-15
    axis = times(where(has_direction, 1 / kappa, zero), pull)
    first = where(has_direction, axis[0], 1)
    side = where(first < 0, splat(-1, zero), 1)
    c, normal = (side * (versine - 1), x, y, z), (first + side, axis[1], axis[2], axis[3])
    return plus(c, -dot(c, normal) / (1 + abs(first)), normal)


@inline
def mirror_words(stream: Stream, like: Lanes) -> tuple[Lanes, Lanes]:
    """The block that chooses a cluster step's mirror, alike in every lane."""
    position = splat(_MIRROR << INDEX_BITS, convert(like, np.uint64))
    return philox(position, stream.moment, stream.key)


@inline
def any_direction(words: tuple[Lanes, Lanes], n: int, like: Lanes) -> Components:
    (a, b), (c, d) = normal_pair(words[0], like), normal_pair(words[1], like)
    zero = splat(0, like)
    # A radius may round to zero.
    direction = a + 1e-15, b, c if n > 2 else zero, d if n > 3 else zero
    return times(1 / sqrt(dot(direction, direction)), direction)
