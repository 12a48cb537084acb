"""The action of φ alone, which is what is left after summing over z."""

import numpy as np

from gmm_mpi.model.action import SEAM
from gmm_mpi.model.potential import potential
from gmm_mpi.spec import Point

SLAB_VALUES = 2**16  # so many stay in the processor's cache


def marginal_action(
    point: Point, phi: np.ndarray, h: np.ndarray | None = None, r: np.ndarray | None = None
) -> np.ndarray:
    """½φ·Kφ + Σ [V(φ) − hφ + ½rφ²] in float64, for each field along the first axis of `phi`."""
    extent, total, wells = point.shape[0], np.zeros(len(phi)), point.model.potential
    fields = max(1, SLAB_VALUES // point.sites)
    layers = max(1, SLAB_VALUES * extent // point.sites)
    r = r[..., None] if r is not None and wells.shape else r
    for first in range(0, len(phi), fields):
        for start in range(0, extent, layers):
            own, stop = phi[first : first + fields], min(start + layers, extent)
            x = own[:, start:stop].astype(float)
            terms = np.zeros(x.shape) if h is None else -h[start:stop] * x
            terms += 0 if r is None else r[start:stop] * x * x / 2
            for axis, kind in enumerate(point.model.boundary, 1):
                is_seam = axis > 1 or stop == extent
                beyond = x.take([0], axis) if axis > 1 else own[:, [stop % extent]]
                if is_seam:
                    beyond = SEAM[kind] * beyond if SEAM[kind] else x.take([-1], axis)
                terms += np.square(np.diff(x, axis=axis, append=beyond)) / 2
            for part in (terms, potential(x, point.model.sigma2, point.v, wells)):
                total[first : first + fields] += part.reshape(len(x), -1).sum(axis=1)
    return total
