"""Which clusters flip. h enters by sums in fixed point, which come out alike in any order."""

import math

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.collective import Comm
from gmm_mpi.engine.memory import Pointer, load_like
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import convert, splat, where
from gmm_mpi.rules.random import Stream, word_at
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.spec import Point

_FLIPS = 4  # the purpose of their random numbers; an axis's bonds use its number


def energy_unit(point: Point, h: NDArray, comm: Comm | None) -> float:
    """A power of two in which Σ|hφ| cannot overflow 62 bits. It is 0 if h is."""
    largest_h = float(max(h.max(), -h.min()))
    if comm is not None:
        largest_h = comm.allreduce(largest_h, op=max)
    if not largest_h:
        return 0.0
    sigma2, potential = point.model.widest_sigma2, point.model.potential
    largest_h *= math.sqrt(potential.components)
    variance = 1 / (1 / sigma2 + min(point.model.lowest_r, 0))
    mean = (point.v * potential.radius / sigma2 + largest_h) * variance
    largest_phi = 256 * (mean + math.sqrt(variance))  # the margin covers a Gaussian r too
    return 2.0 ** max(math.frexp(point.sites * largest_h * largest_phi)[1] - 62, -120)


@inline
def energies(phi: Lanes, h: Lanes, unit: float) -> Lanes:
    """hφ in whole units. Cutting towards zero keeps it odd in φ, as detailed balance needs."""
    return convert(phi * h * (1 / unit), np.int64)


@inline
def draw_flips(
    stream: Stream, sites: Lanes, energy: Pointer, at: int, unit: float, like: Lanes
) -> Lanes:
    """−1 for each cluster that flips and 0 for the others, from their smallest global sites.

    `unit` is 0 without h, and the energies are then not read.
    """
    word = word_at(stream, _FLIPS, sites)
    if unit:
        flips = rules.flip(convert(load_like(energy, at, word), like) * unit, word)
    else:
        flips = word < 2**31
    return where(flips, splat(-1, convert(word, np.int8)), 0)
