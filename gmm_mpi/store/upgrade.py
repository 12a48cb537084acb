"""Block sums of releases before 0.3.0 lack the energy. Their weights imply it."""

import numpy as np
from numpy.polynomial import chebyshev

from gmm_mpi.spec import Point
from gmm_mpi.store.blocksums import NODES, TO_CHEBYSHEV, span
from gmm_mpi.store.parts import Arrays

# Values on the nodes, times this, are the slopes there.
SLOPE = chebyshev.chebval(NODES, chebyshev.chebder(TO_CHEBYSHEV.T))
STEEPEST = 3.0  # standard deviations of ΔS at the grid's end; beyond, the polynomial fails


def with_virial(point: Point, rows: Arrays) -> Arrays:
    """The mean weight W has the slope −⟨∂ΔS/∂δ⟩ W, and so on. h must be uniform."""
    h, sites = point.model.uniform_h, float(point.sites)
    if "grid_virial" in rows or h is None:
        return rows
    variance = rows["mean_energy2"].mean() - rows["mean_energy"].mean() ** 2
    if variance * (span(point) * sites) ** 2 > STEEPEST**2:
        return rows
    slope = SLOPE / (span(point) * sites)
    # Without their common trend the weights are smooth, and the blocks' errors cancel.
    trend = np.logaddexp.reduce(rows["log_weight"])
    weight, rise, m = np.exp(rows["log_weight"] - trend), trend @ slope, rows["grid_m"]
    own = weight @ slope / weight
    first = own + rise
    second = weight @ slope @ slope / weight + 2 * own * rise + rise @ slope + rise**2
    mixed = (weight * m) @ slope / weight + m * rise
    v = point.v + span(point) * NODES
    virial = -v * first - h * m
    virial2 = v * v * second + 2 * v * h * mixed + h * h * rows["grid_m2"] + virial / sites
    return rows | {"grid_virial": virial, "grid_virial2": virial2}
