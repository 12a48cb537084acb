"""Observables as functions of averages, at the simulated v or reweighted."""

import numpy as np

from gmm_mpi.fss.statistics.averages import binder
from gmm_mpi.fss.statistics.loading import at_simulated_v
from gmm_mpi.spec import Point
from gmm_mpi.store.features import periodic_axes
from gmm_mpi.store.parts import Arrays


def correlation_length(point: Point, zero: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """ξ from the zero and lowest modes of a correlator. NaN where noise makes ξ² negative."""
    extent = point.shape[periodic_axes(point)[0]]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.sqrt(zero / lowest - 1) / (2 * np.sin(np.pi / extent))


def susceptibility(point: Point, moments: Arrays) -> np.ndarray:
    return point.sites * (moments["m2"] - moments["abs_m_squared"])


def responses(point: Point, moments: Arrays, m: str = "m") -> tuple[np.ndarray, np.ndarray]:
    """With a field h, the connected and the disconnected χ: of φ, or of z if `m` is "mz"."""
    disconnected = moments[f"{m}_squared"]
    return point.sites * (moments[f"{m}2"] - disconnected), point.sites * disconnected


def unweighted_moments(means: Arrays) -> Arrays:
    """A point's means at its own v, by their bare names."""
    return {
        name[len("grid_") :]: at_simulated_v(x) if name.startswith("grid_") else x
        for name, x in means.items()
    }


def of_point(point: Point, means: Arrays) -> Arrays:
    """The standard observables at the simulated v."""
    x = unweighted_moments(means)
    found = {name: x[name] for name in ("m", "abs_m", "m2", "m4", "phi2")}
    found |= {"chi": susceptibility(point, x), "binder": binder(x["m2"], x["m4"])}
    if "m_k2" in x:
        found["xi"] = correlation_length(point, x["m2"], x["m_k2"])
    found |= {f"mz{n}": x[f"mz{n}"] + x.get(f"excess{n}", 0) for n in (2, 4)}
    found["flip_rate"] = x["z_flips"]
    if point.model.is_random:
        found["binder_mean"] = x["binder"]
    if not point.model.is_symmetric:
        connected, disconnected = responses(point, x)
        found |= {"chi_connected": connected, "chi_disconnected": disconnected}
        if "m_k2" in x:
            both, lowest = point.sites * x["m_k2"], point.sites * x["m_k_squared"]
            found["xi_connected"] = correlation_length(point, connected, both - lowest)
            found["xi_disconnected"] = correlation_length(point, disconnected, lowest)
    return found


def ratios(point: Point, moments: Arrays) -> Arrays:
    """ξ/L and U of z. They tend to those of φ, and lack its Gaussian background."""
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {"binder": binder(moments["mz2"], moments["mz4"])}
    if "mz_k2" not in moments:
        return found
    xi = correlation_length(point, moments["mz2"], moments["mz_k2"])
    return {"xi_over_L": xi / point.shape[periodic_axes(point)[0]]} | found
