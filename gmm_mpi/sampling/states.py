"""The arrays that make up a chain's state, from what a user gives of them."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmm_mpi.boxes import Shape
from gmm_mpi.errors import BadInput
from gmm_mpi.model.potential import log_weights
from gmm_mpi.spec import Point

NEAR = 1e-5  # of z to a centre, in units of the longest


def state_types(point: Point) -> dict[str, np.dtype]:
    """Of one site, by name."""
    potential, real = (
        point.model.potential,
        np.dtype((point.precision, point.model.potential.shape)),
    )
    types = {"phi": real, "z": np.dtype(np.int8) if potential.has_signs else real}
    return types | ({"well": np.dtype(np.int8)} if potential.has_numbers else {})


def completed(
    point: Point, sites: Shape, phi: ArrayLike, z: ArrayLike | None, well: ArrayLike | None
) -> tuple[NDArray, ...]:
    """Checked, and in the order of `state_types`. By default a site is in φ's likeliest well."""
    potential, shape = point.model.potential, (*sites, *point.model.potential.shape)
    phi = _broadcast("φ", np.asarray(phi, point.precision), shape)
    z = None if z is None else _broadcast("z", z, shape)
    if not np.isfinite(phi).all():
        raise BadInput("φ must be finite")
    if potential.has_numbers:
        return phi, *_listed(point, sites, phi, z, well)
    if well is not None:
        raise BadInput("these wells have no numbers: give z")
    if potential.has_signs:
        if z is not None and not (np.abs(z) == 1).all():
            raise BadInput("z must be +1 or −1")
        return phi, np.where(phi < 0, -1, 1) if z is None else z
    if z is None:
        z = np.where(phi.any(axis=-1, keepdims=True), phi, potential.centres[0])
        z /= np.linalg.norm(z, axis=-1, keepdims=True)
    if not (abs(np.linalg.norm(z, axis=-1) - 1) < NEAR).all():
        raise BadInput("z must be a unit vector")
    return phi, z


def _listed(
    point: Point, sites: Shape, phi: NDArray, z: NDArray | None, well: ArrayLike | None
) -> tuple[NDArray, NDArray]:
    potential = point.model.potential

    def is_at(centres: NDArray) -> NDArray:
        away = 0.0 if z is None else abs(z.reshape(*sites, -1) - centres).max(axis=-1)
        return np.asarray(away < NEAR * potential.radius)

    if well is None:
        logs = log_weights(phi.reshape(*sites, -1), point.model.sigma2, point.v, potential)
        pairs = zip(potential.centres, logs, strict=True)
        well = _highest(np.where(is_at(centre), x, -np.inf) for centre, x in pairs)
    well = _broadcast("well", well, sites)
    if well.dtype.kind not in "iu" or not 0 <= well.min() <= well.max() < len(potential.wells):
        raise BadInput(f"a well's number must be whole, from 0 to {len(potential.wells) - 1}")
    if not is_at(centres := potential.centres[well]).all():
        raise BadInput("z must be the centre of the site's well")
    return centres.reshape(phi.shape), well


def _highest(arrays: Iterable[NDArray]) -> NDArray:
    """The number of the highest at each site, with one array in memory at a time."""
    top, found = np.array(-np.inf), np.array(0)
    for number, values in enumerate(arrays):
        top, found = np.maximum(top, values), np.where(values > top, number, found)
    return found


def _broadcast(name: str, values: ArrayLike, shape: Shape) -> NDArray:
    try:
        return np.broadcast_to(values, shape)
    except ValueError:
        raise BadInput(f"{name} has the shape {np.shape(values)}, and needs {shape}") from None
