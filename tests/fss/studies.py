"""Small real studies, and what is asked of their estimates."""

import numpy as np

import gmm_mpi
from gmm_mpi.fss import jackknife

DEFAULTS = {"dim": 2, "sigma2": 0.2, "chains": 2, "thermalize": 200, "steps": 5000, "seed": 1}


def run(folder, observables=None, **keys):
    gmm_mpi.run(gmm_mpi.Study(**DEFAULTS | keys), folder, quiet=True, observables=observables)
    return folder


def assert_covers(estimate, truth, precision):
    assert not estimate.reason
    assert abs(estimate.value - truth) < 3 * estimate.error < 3 * precision


def pull(resamples, truth):
    """The largest, if they are arrays."""
    return np.max(abs(resamples[0] - truth) / jackknife.error(resamples))


def pull_of(row, name, truth):
    return np.max(abs(np.subtract(row[name], truth)) / row[f"{name}_err"])
