"""The site rules. Each acts lane by lane, for every dimension, boundary, disorder and precision.

The rule of a local update takes a `Site`, and returns its new `phi` and `up`.
"""

import math
from typing import NamedTuple

import numpy as np

from gmm_mpi.rules.approx import exp2, sincos
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import convert, floor, fma, sqrt, where
from gmm_mpi.rules.random import uniform
from gmm_mpi.rules.vector import Lanes, Mask

_TWICE_LOG2_E = 2 / math.log(2)
_SATURATED = 64  # 2⁻⁶⁴ is far below the smallest uniform


class Gaussian(NamedTuple):
    """φ at one site, given z and s, has the mean z·pull + s·variance."""

    variance: Lanes  # 1/2A
    width: Lanes
    pull: Lanes


@inline
def gaussian(diagonal: Lanes, inverse_sigma2: float, well: float) -> Gaussian:
    """2A = n + r + 1/σ², where `diagonal` = n + r and `well` = v/σ²."""
    variance = 1 / (diagonal + inverse_sigma2)
    return Gaussian(variance, sqrt(variance), well * variance)


class Site(NamedTuple):
    phi: Lanes
    up: Mask  # z > 0
    s: Lanes  # the sum of the neighbours, plus h
    gaussian: Gaussian
    well: float  # v/σ²
    # Fresh only as far as the update's entry in `updates.UPDATES` asks:
    word: Lanes
    normal: Lanes
    sin: Lanes
    cos: Lanes


@inline
def mean(site: Site, up: Mask) -> Lanes:
    """μ = (zv/σ² + s) / 2A."""
    pull = site.gaussian.pull
    return fma(site.s, site.gaussian.variance, where(up, pull, -pull))


@inline
def choose(t: Lanes, word: Lanes) -> Mask:
    """True with probability sigmoid(2t).

    It draws the less likely outcome, which keeps t → −t exact and small probabilities precise.
    """
    exponent = abs(t) * _TWICE_LOG2_E
    odds = exp2(where(exponent < _SATURATED, exponent, _SATURATED), t)
    u = uniform(word, t)
    return (t > 0) ^ (fma(u, odds, u) < 1)


@inline
def heatbath(site: Site) -> tuple[Lanes, Mask]:
    """z = +1 with probability sigmoid(vs/Aσ²); then φ = μ + N(0, 1)/√(2A)."""
    up = choose(site.gaussian.pull * site.s, site.word)
    return fma(site.normal, site.gaussian.width, mean(site, up)), up


@inline
def rotation(width: Lanes, angle: float, length: float) -> tuple[Lanes, Lanes]:
    """sin ωτ and cos ωτ, for ωτ = angle + ω·length and ω = √(2A).

    The sine's size comes from the rounded cosine, or short trajectories would miss the variance.
    """
    turns = (angle + length / convert(width, np.float64)) * (0.5 / math.pi)
    turn = convert(convert((turns - floor(turns)) * 2.0**32, np.int64), np.uint32)
    sin, cos = sincos(turn, width)
    size = sqrt(abs((1 - cos) * (1 + cos)))
    return where(sin < 0, -size, size), cos


@inline
def hamiltonian(site: Site) -> tuple[Lanes, Mask]:
    """φ ← μ + (φ − μ) cos ωτ + (p/ω) sin ωτ."""
    mu, kick = mean(site, site.up), site.normal * site.gaussian.width * site.sin
    return mu + fma(site.phi - mu, site.cos, kick), site.up


@inline
def reflect(site: Site) -> tuple[Lanes, Mask]:
    """φ ← 2μ − φ."""
    return fma(mean(site, site.up), 2, -site.phi), site.up


@inline
def gibbs(site: Site) -> tuple[Lanes, Mask]:
    """z = +1 with probability sigmoid(2vφ/σ²)."""
    return site.phi, choose(site.well * site.phi, site.word)


@inline
def bond(product: Lanes, word: Lanes) -> Mask:
    """True with probability 1 − exp(−2c) where c = ±φ_x φ_y > 0, and never where c ≤ 0."""
    exponent = product * -_TWICE_LOG2_E
    exponent = where(exponent < 0, exponent, 0)
    return uniform(word, product) > exp2(
        where(exponent > -_SATURATED, exponent, -_SATURATED), product
    )


@inline
def flip(energy: Lanes, word: Lanes) -> Mask:
    """True with probability sigmoid(−2 Σ_C hφ), where `energy` is that sum."""
    return choose(-energy, word)
