"""Observables as functions of averages, at the simulated v or reweighted."""

from functools import partial

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.statistics.loading import at_simulated_v
from gmm_mpi.spec import Point
from gmm_mpi.store.features import Columns, periodic_axes
from gmm_mpi.store.parts import Arrays

ROUNDED_LENGTH = 1e12  # ξ/L from a lowest mode that is all rounding is about 10¹⁵


def binder(point: Point, second: np.ndarray, fourth: np.ndarray) -> np.ndarray:
    n = point.model.potential.components
    return 1 - n * fourth / ((n + 2) * second**2)


def correlation_length(point: Point, zero: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """ξ from the zero and lowest modes of a correlator. NaN where noise makes ξ² negative."""
    extent = point.shape[periodic_axes(point)[0]]
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.sqrt(zero / lowest - 1) / (2 * np.sin(np.pi / extent))


@np.errstate(divide="ignore", invalid="ignore")
def widened_length(point: Point, zero: np.ndarray, lowest: np.ndarray) -> np.ndarray:
    """Far below L it is ξ² whose noise is Gaussian. Three errors then reach as low as its do."""
    if len(xi := correlation_length(point, zero, lowest)) == 1:
        return xi
    three = 3 * jackknife.error(xi) / xi[0]
    return xi[0] + (xi - xi[0]) * np.fmax(1, (1 - np.sqrt(np.maximum(1 - 2 * three, 0))) / three)


def connected_length(point: Point, x: Columns) -> np.ndarray:
    return widened_length(point, x["m2"] - x["m_squared"], x["m_k2"] - x["m_k_squared"])


def susceptibility(point: Point, moments: Columns) -> np.ndarray:
    return point.sites * (moments["m2"] - moments["abs_m_squared"])


def responses(point: Point, moments: Columns, m: str = "m") -> tuple[np.ndarray, np.ndarray]:
    """With a field h, the connected and the disconnected χ: of φ, or of z if `m` is "mz"."""
    disconnected = moments[f"{m}_squared"]
    return point.sites * (moments[f"{m}2"] - disconnected), point.sites * disconnected


def energy(point: Point, moments: Columns) -> np.ndarray:
    """⟨S⟩/N. Scaling S by β is the same as scaling v and h by √β."""
    return point.model.potential.components / 2 + moments["virial"] / 2


def specific_heat(point: Point, moments: Columns) -> np.ndarray:
    """Var(S)/N."""
    variance = moments["virial2"] - moments["virial_squared"]
    return point.model.potential.components / 2 + point.sites * variance / 4


def unweighted_moments(means: Arrays) -> Arrays:
    """A point's means at its own v, by their bare names."""
    return {
        name[len("grid_") :]: at_simulated_v(x) if name.startswith("grid_") else x
        for name, x in means.items()
        if not name.startswith("held_")
    }


@np.errstate(divide="ignore", invalid="ignore")
def of_point(point: Point, means: Arrays) -> Arrays:
    """The standard observables at the simulated v."""
    x, model = unweighted_moments(means), point.model
    found = {name: x[name] for name in ("m", "abs_m", "m2", "m4", "phi2", "mz", "abs_mz")}
    found |= {"chi": susceptibility(point, x), "binder": binder(point, x["m2"], x["m4"])}
    found |= {f"mz{n}": x[f"mz{n}"] + x.get(f"excess{n}", 0) for n in (2, 4)}
    found |= {f"{name}_z": ratio for name, ratio in quoted_ratios(point, x).items()}
    found["flip_rate"] = x["z_flips"]
    if "virial" in x:
        found |= {"energy": energy(point, x), "specific_heat": specific_heat(point, x)}
    if model.is_random:
        found["binder_mean"] = x["binder"]
    if not model.is_symmetric:
        found["chi_connected"], found["chi_disconnected"] = responses(point, x)
    return found | _lengths(point, x) if "m_k2" in x else found


@np.errstate(divide="ignore", invalid="ignore")
def _lengths(point: Point, x: Columns) -> Arrays:
    """ξ, and the renormalised mass and coupling."""
    length = partial(widened_length, point)
    xi = length(x["m2"], x["m_k2"])
    if point.model.is_symmetric:
        g_r = 3 * binder(point, x["m2"], x["m4"]) * point.sites / xi**point.model.dim
        return {"xi": xi, "m_r": 1 / xi, "g_r": g_r}
    connected = connected_length(point, x)
    return {
        "xi": connected if point.model.has_mean_field else xi,  # or ⟨M⟩² would pass for a length
        "m_r": 1 / connected,
        "xi_connected": connected,
        "xi_disconnected": length(x["m_squared"], x["m_k_squared"]),
    }


def ratios(point: Point, moments: Columns) -> Arrays:
    """ξ/L and U of z. They tend to those of φ, and lack its Gaussian background."""
    with np.errstate(invalid="ignore", divide="ignore"):
        found = {"binder": binder(point, moments["mz2"], moments["mz4"])}
    if "mz_k2" not in moments or point.model.mean_h:
        return found
    xi = correlation_length(point, moments["mz2"], moments["mz_k2"])
    return {"xi_over_L": xi / point.shape[periodic_axes(point)[0]]} | found


def quoted_ratios(point: Point, moments: Columns) -> Arrays:
    """NaN where z was uniform throughout. Root finding is better served by a huge number."""
    found = ratios(point, moments)
    return {name: np.where(x < ROUNDED_LENGTH, x, np.nan) for name, x in found.items()}
