"""Carries a point's bounds on rounding into the errors of its averages."""

import numpy as np

from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.model.rounding import least_mass, rounding
from gmm_mpi.spec import Point
from gmm_mpi.store import blocksums
from gmm_mpi.store.parts import Arrays

# How each goes with the scale of φ, where that is not as its square.
UNSCALED = ("binder", "binder_mean", "binder_z", "xi_over_L_z", "mz", "abs_mz", "mz2", "mz4")
POWERS = {"m": 1, "abs_m": 1, "m4": 4} | dict.fromkeys(UNSCALED, 0)
SUMMING = 2.0**-50  # relative, of a mean in float64; χ is a difference of two


def _moved(averages: PointAverages, means: Arrays, shift: float) -> Arrays:
    """The means at v + shift, by the slope of those that are reweighted."""
    step = averages.span() * blocksums.NEAR_NODES[-1]

    def move(grid: np.ndarray) -> np.ndarray:
        middle = grid.shape[-1] // 2
        slope = (grid[..., middle + 1] - grid[..., middle - 1]) / (2 * step)
        return grid + shift * np.where(np.isfinite(slope), slope, 0)[..., None]

    return {name: move(x) if name.startswith("grid_") else x for name, x in means.items()}


def _noisier(means: Arrays, variance: float) -> Arrays:
    """The means, had each mode of M this much more variance."""
    m2, m4 = means["grid_m2"], means["grid_m4"]
    added = {"grid_m2": m2 + variance + SUMMING * m2, "grid_m4": m4 + 6 * variance * m2}
    return means | added | {name: means[name] + variance for name in {"mean_m_k2"} & set(means)}


def rounding_errors(averages: PointAverages) -> Arrays:
    """By the names of `quantities.of_point`; and the relative ones of φ's "scale" and of M²."""
    point, bounds = averages.point, rounding(averages.point)
    means = {name: x[:1] for name, x in averages.means.items()}
    variance = (
        bounds.noise / least_mass(point.model) / point.sites * point.model.potential.components
    )
    variants = means, _moved(averages, means, bounds.coupling * point.v), _noisier(means, variance)
    values, moved, noisier = (
        {name: x[0] for name, x in quantities.of_point(point, variant).items()}
        for variant in variants
    )
    m_error = bounds.field * abs(values.get("chi_connected", 0.0))
    scale = bounds.coupling + m_error / np.sqrt(values["m2"])
    errors = {
        name: POWERS.get(name, 2) * scale * abs(x)
        + np.nansum([abs(moved[name] - x), abs(noisier[name] - x)])
        for name, x in values.items()
    }
    errors["m"] += m_error
    errors["phi2"] += variance * point.sites
    if "energy" in values:  # the specific heat is what terms of the energy's size leave
        errors["energy"] += bounds.action
        errors["specific_heat"] += errors["energy"] + SUMMING * point.sites * values["energy"] ** 2
    return errors | {"scale": scale, "response": errors["m2"] / values["m2"]}


def rounding_of_extra(point: Point, errors: Arrays, name: str, value: np.ndarray) -> np.ndarray:
    """The extras are not reweighted, and are taken to respond as M² does."""
    if sites := {"action": point.sites, "action_density": 1}.get(name):
        return 2 * errors["scale"] * abs(value) + rounding(point).action * sites
    return errors["response"] * abs(value)
