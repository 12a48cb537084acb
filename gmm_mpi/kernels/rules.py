"""The site rules. Each acts lane by lane, for every dimension, boundary, disorder and precision.

`s` is the sum of the neighbours plus h, and a sign z travels as the mask `up` = (z > 0).
"""

import math
from typing import NamedTuple

import numpy as np

from gmm_mpi.kernels.approx import exp2, sincos
from gmm_mpi.kernels.jit import inline
from gmm_mpi.kernels.random import uniform
from gmm_mpi.kernels.simd import convert, floor, fma, sqrt, where
from gmm_mpi.kernels.vector import Lanes, Mask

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


@inline
def mean(site: Gaussian, up: Mask, s: Lanes) -> Lanes:
    """μ = (zv/σ² + s) / 2A."""
    return fma(s, site.variance, where(up, site.pull, -site.pull))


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
def heatbath(site: Gaussian, s: Lanes, word: Lanes, normal: Lanes) -> tuple[Lanes, Mask]:
    """z = +1 with probability sigmoid(vs/Aσ²); then φ = μ + N(0, 1)/√(2A)."""
    up = choose(site.pull * s, word)
    return fma(normal, site.width, mean(site, up, s)), up


@inline
def rotation(site: Gaussian, angle: float, length: float) -> tuple[Lanes, Lanes]:
    """sin ωτ and cos ωτ, for ωτ = angle + ω·length and ω = √(2A).

    The sine's size comes from the rounded cosine, or short trajectories would miss the variance.
    """
    turns = (angle + length / convert(site.width, np.float64)) * (0.5 / math.pi)
    turn = convert(convert((turns - floor(turns)) * 2.0**32, np.int64), np.uint32)
    sin, cos = sincos(turn, site.width)
    size = sqrt(abs((1 - cos) * (1 + cos)))
    return where(sin < 0, -size, size), cos


@inline
def hamiltonian(
    site: Gaussian, phi: Lanes, mu: Lanes, momentum: Lanes, sin: Lanes, cos: Lanes
) -> Lanes:
    """φ ← μ + (φ − μ) cos ωτ + (p/ω) sin ωτ."""
    return mu + fma(phi - mu, cos, momentum * site.width * sin)


@inline
def reflect(phi: Lanes, mu: Lanes) -> Lanes:
    """φ ← 2μ − φ."""
    return fma(mu, 2, -phi)


@inline
def gibbs(phi: Lanes, well: float, word: Lanes) -> Mask:
    """z = +1 with probability sigmoid(2vφ/σ²)."""
    return choose(well * phi, word)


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
