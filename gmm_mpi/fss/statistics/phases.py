"""A point whose chains stay in two phases."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.fss.statistics.loading import Samples, at_simulated_v

APART = 3  # standard deviations of each chain
FEWEST_ROWS = 100  # to show those


class Phases(NamedTuple):
    """Of a point whose chains share no states."""

    gain: float  # by which ln of the ordered phase's weight grows with v, over the other's
    votes: list[bool]  # of each chain that began with both: whether the ordered one prevailed


def two_phases(samples: Samples) -> Phases | None:
    """Those of the first realization whose chains lie far apart in |M|."""
    counts = np.bincount(samples.owner, samples.counts)
    columns = [at_simulated_v(samples.cells[name]) for name in ("grid_abs_m", "grid_m2")]
    means, squares, energies = (
        np.bincount(samples.owner, samples.counts * x) / counts
        for x in (*columns, samples.cells["mean_energy"])
    )
    margin = APART * np.sqrt(np.maximum(squares - means**2, 0))
    starts = np.array([chain.spec.start for chain in samples.chains])
    for own in np.split(np.arange(len(means)), np.flatnonzero(np.diff(samples.realization)) + 1):
        high, low = own[np.argmax((means - margin)[own])], own[np.argmin((means + margin)[own])]
        if (
            means[high] - margin[high] > means[low] + margin[low]
            and counts[own].min() >= FEWEST_ROWS
        ):
            shares = (means[own[starts[own] == "half"]] - means[low]) / (means[high] - means[low])
            votes = [bool(share > 0.5) for share in shares if abs(share - 0.5) > 0.4]
            return Phases(float(samples.point.sites * (energies[low] - energies[high])), votes)
    return None
