"""Fits an ansatz of your own to reweighted moments, with the jackknife's errors.

    python analysis/own_ansatz.py DIR...

Here it is N⟨M²⟩ = a L^(γ/ν) + b at v_c, where b is the background that φ has and z lacks.
"""

import sys

import numpy as np
from scipy.optimize import curve_fit

import gmm_mpi
from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import describe, with_error

NAMES, GUESS = ("γ/ν", "a", "b"), (1.8, 1.0, 0.0)


def ansatz(length, exponent, a, b):
    return a * length**exponent + b


def measured(size, v_c):
    """Resamples: row 0 is the estimate. Each is taken at its own v_c, which carries that error."""
    moments = size.moments(v_c.value, offset=v_c.resamples - v_c.value)
    return size.point.sites * moments["m2"]


for result in gmm_mpi.analyze(sys.argv[1:], write=False).models:
    print(describe(result.model))
    v_c = result.estimates["v_c"]
    sizes = [size for size in result.sizes if size.covers(v_c.value)]
    if (reason := result.why_no_exponents or v_c.reason) or len(sizes) <= len(NAMES):
        print(f"  No fit: {reason or 'it needs more sizes than parameters'}.")
        continue
    lengths = np.array([size.length for size in sizes])
    values = np.transpose([measured(size, v_c) for size in sizes])

    # v_c correlates the sizes, so the fit takes their whole covariance.
    noise = jackknife.deviations(values)
    covariance = noise.T @ noise
    fits = np.array([curve_fit(ansatz, lengths, row, GUESS, covariance, True)[0] for row in values])
    for name, value, error in zip(NAMES, fits[0], jackknife.error(fits), strict=True):
        print(f"  {name:4} {with_error(value, error)}")
    residuals = values[0] - ansatz(lengths, *fits[0])
    chi2 = residuals @ np.linalg.solve(covariance, residuals)
    print(f"  χ²/dof = {chi2:.1f}/{len(lengths) - len(NAMES)}; the errors are statistical only")
