"""Carries the jackknife into quantities of your own.

python analysis/own_quantities.py DIR...
"""

import sys

import gmm_mpi
from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import describe, with_error
from gmm_mpi.fss.results import derive

for result in gmm_mpi.analyze(sys.argv[1:], write=False).models:
    print(describe(result.model))
    estimates = result.estimates

    # A function of estimates keeps their correlations, and their systematic errors.
    gamma = derive(lambda a, b: a / b, estimates["gamma_over_nu"], estimates["one_over_nu"])
    if gamma.reason:
        print(f"  No γ: {gamma.reason}.")
    else:
        print("  γ =", with_error(gamma.value, gamma.error))

    # Reweighted moments are arrays of resamples: compute with them as with numbers.
    v_c = estimates["v_c"]
    for size in result.sizes:
        if size.covers(v_c.value):
            moments = size.moments(v_c.value, offset=v_c.resamples - v_c.value)
            ratio = moments["m2"] / moments["abs_m"] ** 2
            text = with_error(ratio[0], jackknife.error(ratio))
            print(f"  L = {size.length}: ⟨M²⟩/⟨|M|⟩² at v_c = {text}")
