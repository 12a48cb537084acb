"""The specific heat and the distribution of M of each size, at the transition."""

import numpy as np
from scipy.special import ndtr

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.results import Distribution, Estimate, ModelResult
from gmm_mpi.fss.scaling import fits, universality
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.ensembles import Ensemble
from gmm_mpi.spec import Point

NARROWEST_BIN = 0.05  # of M/√⟨M²⟩; narrower ones are merged


def specific_heats(result: ModelResult) -> None:
    """At v_c. In clean 2D they are fitted as A ln L + B + corrections, which begin with 1/L."""
    v_c, model = result.estimates["v_c"], result.model
    sizes = [x for x in result.sizes if x.covers(v_c.value) and "virial" in x.names]
    if v_c.resamples is None or len(sizes) < 2 or result.why_no_exponents:
        return

    def heats(offset: float | np.ndarray) -> np.ndarray:
        found = [quantities.specific_heat(x.point, x.moments(v_c.value, offset)) for x in sizes]
        return np.transpose(found)[..., None]

    lengths, values = np.array([x.length for x in sizes]), heats(v_c.resamples - v_c.value)
    result.heats = dict(zip(lengths.tolist(), values[..., 0].T, strict=True))
    if model.dim != 2 or model.is_random or not universality.is_ising(model) or len(sizes) < 3:
        return
    design, omegas = fits.power_law_design(lengths, 1, 1), (1.0, universality.LATTICE_OMEGA)
    scale, covariance = (
        universality.correction_scale(model.widest_sigma2),
        fits.covariance_of(heats(0.0)),
    )
    law, moved = (
        fits.average_fits(fits.FitData(lengths, ("",), y, design, covariance), omegas, scale)
        for y in (values, heats(v_c.systematic))
    )
    resamples, systematic = law.parameter(0)
    if not law.failure:
        systematic = float(np.hypot(systematic, moved.parameter(0)[0][0] - resamples[0]))
        result.laws["specific_heat_log"] = law
        result.estimates["specific_heat_log"] = Estimate(resamples, systematic)


def distributions(result: ModelResult) -> None:
    """At v_c where a size reaches it, and else at the coupling that `showcase` picks."""
    v_c = result.critical.value
    for p in result.showcase(result.points):
        if p.source and ("grid_histogram" in p.means or not p.source[0].block):
            v = v_c if abs(v_c - p.point.v) < p.reach() else p.point.v
            ensemble = Ensemble(p)
            edges, shares = ensemble.distribution(v)
            edges = _between_values(p.point, v, edges) / np.sqrt(ensemble.moments(v)["m2"][0])
            kept = _coarsened(edges, np.flatnonzero(shares[0]))
            density = np.add.reduceat(shares[:, : kept[-1]], kept[:-1], axis=1) / np.diff(
                edges[kept]
            )
            errors = jackknife.error(density)
            result.distributions.append(
                Distribution(p.point.shape, v, edges[kept], density[0], errors)
            )


def _between_values(point: Point, v: float, edges: np.ndarray) -> np.ndarray:
    """In the clean model M is vΣz/N plus a Gaussian. If that is narrower than the steps of Σz,
    each edge moves to where a bin's width counts the steps that fall into it."""
    step, width = 2 * v / point.sites, np.sqrt(point.model.sigma2 / point.sites)
    is_plain = point.model.potential.has_signs and not point.model.terms
    if width > step / 2 or not is_plain or "antiperiodic" in point.model.boundary:
        return edges
    nearest, around = np.round(edges / step), np.arange(-3, 4)[:, None]
    below = ndtr((edges - step * (nearest + around)) / width).sum(axis=0)
    return step * (nearest + below - len(around) / 2)


def _coarsened(edges: np.ndarray, filled: np.ndarray) -> list[int]:
    """The numbers of the edges that stay."""
    kept = [filled[0]]
    for i in range(filled[0] + 1, filled[-1] + 1):
        if min(edges[i] - edges[kept[-1]], edges[filled[-1] + 1] - edges[i]) >= NARROWEST_BIN:
            kept.append(i)
    return [*kept, filled[-1] + 1]
