"""The site rules. Each acts lane by lane, for every dimension, boundary, disorder and precision.

A local update first draws the site's well, if its entry in `updates.UPDATES` says so. Its rule then
takes a `Site` for each component, and returns the new φ.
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
    """φ at one site, given its well's centre z and s, has the mean z·pull + s·variance."""

    variance: Lanes  # 1/2A
    width: Lanes
    pull: Lanes


@inline
def gaussian(diagonal: Lanes, inverse_sigma2: Lanes, well: Lanes) -> Gaussian:
    """2A = n + r + 1/σ², where `diagonal` = n + r and `well` = v/σ²."""
    variance = 1 / (diagonal + inverse_sigma2)
    return Gaussian(variance, sqrt(variance), well * variance)


@inline
def mean(gaussian: Gaussian, s: Lanes, z: Lanes) -> Lanes:
    """μ = (zv/σ² + s) / 2A, where s is the sum of the neighbours, plus h."""
    return fma(s, gaussian.variance, z * gaussian.pull)


class Site(NamedTuple):
    phi: Lanes
    mean: Lanes
    width: Lanes  # 1/√2A
    # Fresh only as far as the update's entry asks:
    normal: Lanes
    sin: Lanes
    cos: Lanes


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
def heatbath(site: Site) -> Lanes:
    """φ ← μ + N(0, 1)/√(2A)."""
    return fma(site.normal, site.width, site.mean)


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
def hamiltonian(site: Site) -> Lanes:
    """φ ← μ + (φ − μ) cos ωτ + (p/ω) sin ωτ."""
    return site.mean + fma(site.phi - site.mean, site.cos, site.normal * site.width * site.sin)


@inline
def reflect(site: Site) -> Lanes:
    """φ ← 2μ − φ."""
    return fma(site.mean, 2, -site.phi)


@inline
def gibbs(site: Site) -> Lanes:
    """Only the well moves."""
    return site.phi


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
