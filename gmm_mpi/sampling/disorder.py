"""The fields h and r of a chain, on any box of the lattice."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.boxes import Box, extents
from gmm_mpi.cpu.kernels.draws import fill_words
from gmm_mpi.engine.base import Values
from gmm_mpi.model.action import Term
from gmm_mpi.model.arrays import open_array
from gmm_mpi.rules.lanes import LANES
from gmm_mpi.spec import ChainSpec, digest, key_of


def terms_of(spec: ChainSpec) -> tuple[Values, Values]:
    """h and the diagonal, as an engine takes them."""
    model = spec.point.model
    h = partial(linear_field, spec) if model.linear else None
    return h, partial(diagonal, spec) if model.has_diagonal else None


def linear_field(spec: ChainSpec, box: Box) -> NDArray:
    """h. Several components are a last axis."""
    potential = spec.point.model.potential
    parts = [_sum_of_terms(spec, "linear", box, np.inf, a) for a in range(potential.components)]
    return np.stack(parts, axis=-1) if potential.shape else parts[0]


def quadratic_field(spec: ChainSpec, box: Box) -> NDArray:
    """r. Gaussian terms are cut off, on both sides, where r could reach −1/σ²."""
    model = spec.point.model
    spread = sum(abs(term.strength) for term in model.quadratic if term.kind == "gaussian")
    if not spread:
        return _sum_of_terms(spec, "quadratic", box, np.inf)
    room = 1 / model.widest_sigma2 + model.lowest_r
    return _sum_of_terms(spec, "quadratic", box, room / spread)


def diagonal(spec: ChainSpec, box: Box) -> NDArray:
    """That of K + r: each site's number of links, plus r."""
    point = spec.point
    values = quadratic_field(spec, box) + 2 * point.model.dim
    for x, extent, kind in zip(np.ogrid[box], point.shape, point.model.boundary, strict=True):
        if kind == "open":
            values -= (x == 0) | (x == extent - 1)
    return values


def _sum_of_terms(
    spec: ChainSpec, role: str, box: Box, cutoff: float, component: int = 0
) -> NDArray:
    terms: tuple[Term, ...] = getattr(spec.point.model, role)
    values = np.zeros(extents(box))
    for place, term in enumerate(terms):
        if term.component != component:
            continue
        # Terms of other kinds may come and go without changing this one's numbers.
        twins = sum(earlier.kind == term.kind for earlier in terms[:place])
        name = (spec.seed, spec.point.shape, role, term.kind, twins, spec.realization)
        values += term.strength * _unit_term(
            term, key_of(digest(name)), spec.point.shape, box, cutoff
        )
    return values


def _unit_term(term: Term, key: int, shape: tuple[int, ...], box: Box, cutoff: float) -> NDArray:
    """The term at strength 1."""
    match term.kind:
        case "constant":
            return np.ones(())
        case "defect":
            on_it = np.ones((), bool)
            for x, place in zip(np.ogrid[box], term.coordinates(shape), strict=True):
                on_it = on_it & (place is None or x == place)
            return on_it
        case "file":
            with open_array(term) as array:
                return np.array(array[box], np.float64)
        case "bimodal":
            return np.sign(_symmetric_uniform(key, shape, box))
        case "box":
            return _symmetric_uniform(key, shape, box)
        case "gaussian":
            from scipy.special import erf, erfinv  # slow to import, and needed only here

            return 2**0.5 * erfinv(erf(cutoff / 2**0.5) * _symmetric_uniform(key, shape, box))


def _symmetric_uniform(key: int, shape: tuple[int, ...], box: Box) -> NDArray:
    """Uniform on (−1, 1), and a function of the key and the global site alone."""
    sites = np.ravel_multi_index(np.ogrid[box], shape)
    indices = np.resize(sites, -(-sites.size // LANES) * LANES)
    words = np.empty(len(indices), np.uint32)
    fill_words(key, indices, words)
    return (words[: sites.size].reshape(sites.shape) + 0.5) * 2.0**-31 - 1
