"""What two neighbouring sites, one of each colour, add to each of `measurements.SUMS`."""

from typing import NamedTuple

from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import fma
from gmm_mpi.rules.vector import Lanes


class Pair(NamedTuple):
    """Every link has one end of colour 0, so the neighbours of those sites cover all links."""

    phi0: Lanes
    z0: Lanes
    force0: Lanes  # the on-site part of Kφ + rφ − h
    phi1: Lanes
    z1: Lanes
    force1: Lanes
    near_phi: Lanes  # Σ ±φ over the neighbours of site 0
    near_z: Lanes


@inline
def phi(p: Pair) -> Lanes:
    return p.phi0 + p.phi1


@inline
def z(p: Pair) -> Lanes:
    return p.z0 + p.z1


@inline
def phi2(p: Pair) -> Lanes:
    return fma(p.phi0, p.phi0, p.phi1 * p.phi1)


@inline
def z_phi(p: Pair) -> Lanes:
    return fma(p.z0, p.phi0, p.z1 * p.phi1)


@inline
def z_force(p: Pair) -> Lanes:
    """z (Kφ + rφ − h)."""
    return fma(p.z0, p.force0 - p.near_phi, fma(p.z1, p.force1, -p.phi0 * p.near_z))


@inline
def z_links(p: Pair) -> Lanes:
    """±z_x z_y over links."""
    return p.z0 * p.near_z
