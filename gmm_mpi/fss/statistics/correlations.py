"""What follows from the extra measurements: structure factors, effective masses and densities."""

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.statistics.loading import at_simulated_v
from gmm_mpi.measurements import shells
from gmm_mpi.model.action import SEAM
from gmm_mpi.sampling.walls import MODES, shell_geometry
from gmm_mpi.spec import Point
from gmm_mpi.store.blocksums import bin_edges
from gmm_mpi.store.features import EXTRA
from gmm_mpi.store.parts import Arrays

CONNECTED = "connected_"  # among a point's means, before the name of a correlator
CLEAR = 5  # errors above zero, for a correlator to give a mass


def momenta(point: Point, axis: int) -> np.ndarray:
    """Up to π. Those of an antiperiodic axis lie half-way between the periodic ones."""
    extent, is_twisted = point.shape[axis], point.model.boundary[axis] == "antiperiodic"
    return np.pi / extent * np.arange(is_twisted, extent + 1, 2)


def structure_factor(point: Point, axis: int, correlator: np.ndarray) -> np.ndarray:
    """⟨|Σφ exp(ikx)|²⟩/N at the `momenta` of an axis that is not open."""
    extent, seam = point.shape[axis], SEAM[point.model.boundary[axis]]
    around = np.hstack([correlator, seam * correlator[:, -2:0:-1]])
    return point.sites / extent * np.fft.rfft(around, 2 * extent).real[:, seam < 0 :: 2]


@np.errstate(invalid="ignore", divide="ignore")
def effective_mass(correlator: np.ndarray) -> np.ndarray:
    """cosh m = (C(r − 1) + C(r + 1)) / 2C(r), from r = 1 on. NaN where C is lost in the noise."""
    middle = correlator[:, 1:-1]
    mass = np.arccosh((correlator[:, :-2] + correlator[:, 2:]) / (2 * middle))
    return np.where(middle[0] > CLEAR * jackknife.error(middle), mass, np.nan)


def measured(means: Arrays, kind: str = EXTRA) -> Arrays:
    """The means of what `measure` asked for, and of users' observables."""
    prefix = f"mean_{kind}"
    return {name[len(prefix) :]: x for name, x in means.items() if name.startswith(prefix)}


def _of_mode(point: Point, mode: str, axis: int, correlator: np.ndarray) -> Arrays:
    """S(k) ∝ 1/(k̂² + m²) through the two lowest k but zero, at which it is not measured."""
    factor = structure_factor(point, axis, correlator)
    factor[:, 0] = np.nan
    found = {f"{mode}_structure_factor_{axis}": factor}
    if factor.shape[1] > 2:
        lowest, k2 = factor[:, 1:3], 4 * np.sin(momenta(point, axis)[1:3] / 2) ** 2
        found[f"{mode}_mass2_{axis}"] = -(np.diff(lowest * k2) / np.diff(lowest))[:, 0]
    return found


def derived(point: Point, means: Arrays) -> Arrays:
    """With h they rest on the connected correlators."""
    found = {f"{name}_connected": x for name, x in measured(means, CONNECTED).items()}
    extras = measured(means, EXTRA if point.model.is_symmetric else CONNECTED)
    for axis, kind in enumerate(point.model.boundary if "correlator" in point.measure else ()):
        if kind != "open" and (pairs := extras.get(f"correlator_{axis}")) is not None:
            found[f"structure_factor_{axis}"] = structure_factor(point, axis, pairs)
            found[f"effective_mass_{axis}"] = effective_mass(pairs)
        for mode in MODES:
            if (pairs := means.get(f"mean_{EXTRA}{mode}_correlator_{axis}")) is not None:
                found |= _of_mode(point, mode, axis, pairs)
    if "grid_histogram" in means:
        found["m_distribution"] = at_simulated_v(means["grid_histogram"]) / np.diff(
            bin_edges(point)
        )
    return found


def abscissae(point: Point) -> Arrays:
    """Where the entries of those arrays lie that are not simply numbered."""
    found = {"m_edges": bin_edges(point)} if "distribution" in point.measure else {}
    for axis, kind in enumerate(point.model.boundary if "correlator" in point.measure else ()):
        if kind != "open":
            found[f"momentum_{axis}"] = momenta(point, axis)
    for region in shells(point) if "radial" in point.measure else ():
        found[f"{region.name}_radius"] = shell_geometry(point, region)[1]
    return found
