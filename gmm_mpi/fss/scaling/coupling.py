"""The renormalised coupling g_R of the symmetric phase, and its limit at the transition."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.results import Estimate, ModelResult
from gmm_mpi.fss.scaling import fits, universality
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.reweighting import Size

LEAST_LENGTHS = 9  # L/ξ, beyond which the lattice's size hardly matters
SHORTEST = 1.0  # ξ
VAGUEST = 0.2  # the largest relative error that still says anything


class Coupling(NamedTuple):
    xi: np.ndarray
    g_r: np.ndarray


def couplings(result: ModelResult) -> list[Coupling]:
    """Of the points that stand for an infinite lattice, by ξ. Cluster sums lower their noise."""
    model, found = result.model, []
    if not (model.is_symmetric and model.is_homogeneous and model.is_periodic):
        return []
    for size in result.sizes:
        # In order, U is far from 0 and ξ exceeds L.
        for p in (
            p
            for p in size.points
            if p.means["grid_binder"][0].mean() < 0.3 * model.potential.ordered_binder
        ):
            x = quantities.of_point(p.point, p.means)
            if (
                SHORTEST <= x["xi"][0] <= size.length / LEAST_LENGTHS
                and np.isfinite(x["g_r"]).all()
            ):
                g_r = Size([p]).quietest(p.point.v, x["g_r"])
                if _is_clear(g_r):
                    found.append(Coupling(x["xi"], g_r))
    return sorted(found, key=lambda x: x.xi[0])


def _is_clear(g_r: np.ndarray) -> bool:
    """Judged against a typical size, since a cut on its own value would bias it."""
    return bool(jackknife.error(g_r) < VAGUEST * 15)


def estimate(result: ModelResult, omega: float | None) -> None:
    """g_R = g_R* + corrections in ξ."""
    model = result.model
    has_limit = model.dim in (2, 3) and (not model.potential.has_numbers or "v_c" in result.laws)
    found = couplings(result) if has_limit and not result.why_no_exponents else []
    lengths = np.array([x.xi[0] for x in found])
    if len(found) < 3 or lengths[-1] < 2 * lengths[0]:
        return
    values = np.transpose([x.g_r for x in found])[..., None]
    design, covariance = np.ones((len(found), 1, 1)), fits.covariance_of(values)
    units = float(np.median(values[0]))
    measured = fits.FitData(lengths, ("",), values, design, covariance, units=units, length="ξ")
    omegas = universality.correction_exponents(result.model, omega)
    law = fits.average_fits(
        measured, omegas, universality.correction_scale(result.model.widest_sigma2) / 4
    )
    limit = Estimate(*law.parameter(0))
    if not law.failure and limit.error < VAGUEST * limit.value:
        result.laws["g_r_star"], result.estimates["g_r_star"] = law, limit
