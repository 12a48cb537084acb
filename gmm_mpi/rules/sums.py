"""What two neighbouring sites, one of each colour, add to each sum in `measurements`.

A rule sees one component at a time.
"""

from typing import NamedTuple

from gmm_mpi.measurements import GRAINS
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import floor, fma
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
    diagonal0: Lanes  # of K + r
    diagonal1: Lanes
    sharp0: Lanes  # 1/width² of the site's well
    sharp1: Lanes
    grains: float  # of the fixed-point sums, in a unit of z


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
    return fma(p.z0 * p.sharp0, p.phi0, p.z1 * p.sharp1 * p.phi1)


@inline
def z_force(p: Pair) -> Lanes:
    """z (Kφ + rφ − h)."""
    return fma(p.z0, p.force0 - p.near_phi, fma(p.z1, p.force1, -p.phi0 * p.near_z))


@inline
def z_links(p: Pair) -> Lanes:
    """±z_x z_y over links."""
    return p.z0 * p.near_z


@inline
def z2(p: Pair) -> Lanes:
    return fma(p.z0 * p.sharp0, p.z0, p.z1 * p.sharp1 * p.z1)


@inline
def z_diagonal(p: Pair) -> Lanes:
    return fma(p.z0 * p.diagonal0, p.z0, p.z1 * p.diagonal1 * p.z1)


@inline
def z_fixed(p: Pair) -> Lanes:
    return floor(fma(z(p), p.grains, 0.5))


@inline
def links_fixed(p: Pair) -> Lanes:
    return floor(fma(z_links(p), p.grains**2 / GRAINS, 0.5))
