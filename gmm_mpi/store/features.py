"""The functions of one measurement whose averages the analysis needs."""

from collections.abc import Iterable, Mapping
from functools import lru_cache, reduce

import numpy as np

from gmm_mpi.measurements import (
    CLUSTER_SUMS,
    LINEAR_SUMS,
    MIXTURE_SUMS,
    SUMS,
    layers,
    shells,
    standard_names,
)
from gmm_mpi.sampling.walls import column_widths
from gmm_mpi.spec import Point
from gmm_mpi.store.parts import Arrays

Columns = Mapping[str, np.ndarray]

EXTRA = "extra_"  # keeps users' names apart from ours


def dot(point: Point, a: np.ndarray, b: np.ndarray, axis: int = -1) -> np.ndarray:
    """Of two values like φ, which have an axis for their components only if they have several."""
    return (a * b).sum(axis=axis) if point.model.potential.shape else a * b


def main(point: Point, vector: np.ndarray, axis: int = -1) -> np.ndarray:
    """Its component along h."""
    return vector.take(point.model.main_component, axis) if point.model.potential.shape else vector


def periodic_axes(point: Point) -> list[int]:
    """The first periodic axis, which defines ξ, and after it those equivalent to it."""
    model = point.model
    axes = [axis for axis, kind in enumerate(model.boundary) if kind == "periodic"]
    if any(term.kind in ("defect", "file") for term in model.terms):
        return axes[:1]
    return [axis for axis in axes if point.shape[axis] == point.shape[axes[0]]]


def exported(point: Point, names: Iterable[str]) -> list[str]:
    """Those of the raw columns whose plain means are reported."""
    ours = {*standard_names(point)} - {name for name, entry in SUMS.items() if entry.is_exported}
    ours.update(LINEAR_SUMS if point.model.uniform_h is None else ())
    return [name for name in names if name not in ours]


@lru_cache(maxsize=16)
def own_columns(point: Point, names: tuple[str, ...]) -> list[str]:
    """Those of the raw columns that are users' observables."""
    others = exported(point, names)
    return [name for name in others if name not in column_widths(point) or name in SUMS]


def needed_columns(point: Point, stored: list[str]) -> list[str]:
    """Those of the stored raw columns that the functions here read."""
    axes = periodic_axes(point)
    used = {*SUMS, *MIXTURE_SUMS, *CLUSTER_SUMS, *LINEAR_SUMS}
    used |= {f"z_{wave}_{axis}" for wave in ("cos", "sin") for axis in axes}
    used |= {f"phi_{wave}_{axis}" for wave in ("cos", "sin") for axis in axes[:1]}
    used.update(exported(point, stored))
    return [name for name in stored if name in used]


def linear_sums(point: Point, columns: Columns) -> list[np.ndarray]:
    """Σhφ and Σhz. Empty if h varies, in a run from before they were recorded."""
    if (h := point.model.uniform_h) is not None:
        return [h * main(point, columns[name]) for name in ("phi", "z")]
    return [columns[name] for name in LINEAR_SUMS if name in columns]


def of_signs(point: Point, columns: Columns) -> Arrays:
    """Functions of z alone, which a shift of φ with the wells leaves as they are."""
    mz = columns["z"] / point.sites
    mz2 = dot(point, mz, mz)
    found = {"mz": main(point, mz), "abs_mz": np.sqrt(mz2), "mz2": mz2, "mz4": mz2 * mz2}
    if point.model.potential.shape:
        found["mz_vector"] = mz
    if axes := periodic_axes(point):
        waves = (columns[f"z_{wave}_{axis}"] for axis in axes for wave in ("cos", "sin"))
        power = reduce(np.add, (dot(point, wave, wave) for wave in waves))
        found["mz_k2"] = power / (len(axes) * float(point.sites) ** 2)
    for layer in layers(point):
        if f"{layer.name}_z" in columns:
            own = columns[f"{layer.name}_z"] / layer.sites(point)
            found[f"{layer.name}_overlap"] = dot(point, mz, own)
            if not point.model.is_symmetric:
                found[f"{layer.name}_mz"] = own
    for region, term in zip(shells(point), point.model.defects, strict=True):
        if (
            far := columns.get(name := f"{region.name}_far_z")
        ) is not None and "radial" in point.measure:
            found[name] = far[..., term.component] if point.model.potential.shape else far
    return found


def unweighted(point: Point, columns: Columns, signs: Columns) -> Arrays:
    """What is averaged at the simulated v only. `signs` is the result of `of_signs`."""
    sites = float(point.sites)
    energy = columns["z_force"] / sites
    found = {"energy": energy, "energy2": energy * energy}
    found |= {name: columns[name] / sites for name in ("phi2", "z_phi", "z_flips", "z_links")}
    for axis in periodic_axes(point)[:1]:
        cos, sin = (columns[f"phi_{wave}_{axis}"] / sites for wave in ("cos", "sin"))
        found |= {"m_cos": cos, "m_sin": sin, "m_k2": dot(point, cos, cos) + dot(point, sin, sin)}
    if "cluster_z2" in columns:
        # The average of Z² or Z⁴ over all flips of the clusters, less its value after this one.
        # The mean of that excess vanishes, also times anything that flips leave alone.
        w2, w4 = columns["cluster_z2"] / sites**2, columns["cluster_z4"] / sites**4
        excess = {"excess2": w2 - signs["mz2"], "excess4": 3 * w2 * w2 - 2 * w4 - signs["mz4"]}
        found |= excess | {f"{name}_z_phi": x * found["z_phi"] for name, x in excess.items()}
    return found | {EXTRA + name: x for name, x in _extras(point, columns).items()}


def _extras(point: Point, columns: Columns) -> Arrays:
    found = {name: columns[name] for name in exported(point, columns)}
    if "action" in found:
        found["action_density"] = found["action"] / point.sites
    for layer in layers(point):
        if f"{(name := layer.name)}_phi" in found:
            m = found.pop(f"{name}_phi") / layer.sites(point)
            found.pop(f"{name}_z")
            m2, bulk = dot(point, m, m), dot(point, m, columns["phi"]) / point.sites
            found |= {f"{name}_m": main(point, m), f"{name}_abs_m": np.sqrt(m2), f"{name}_m2": m2}
            found |= {f"{name}_m4": m2 * m2, f"{name}_bulk": bulk}
    return found
