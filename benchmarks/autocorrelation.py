"""Autocorrelation times near v_c, and independent samples per core-second.

python benchmarks/autocorrelation.py      about 6 minutes on one core
"""

import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from gmm_mpi import Chain, Study
from gmm_mpi.bench.timing import NEAR_CRITICAL, SIGMA2, build_baseline, study_keys
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.statistics.autocorrelation import autocorrelation

STEPS = {
    "default": {16: 400_000, 32: 400_000, 64: 200_000, 128: 200_000, 256: 100_000, 512: 60_000},
    "heatbath": {16: 2_000_000, 32: 4_000_000, 64: 6_000_000, 128: 6_000_000},
}


def run(extent, update, steps, **keys):
    """M at each step, and the processor's seconds per step, measuring included."""
    chain = Chain(Study(**study_keys((extent, extent), update, **keys)).chain())
    chain.advance(steps // 50)
    began = time.process_time()
    m = np.concatenate([chain.sample(steps // 20)["phi"] / extent**2 for _ in range(20)])
    return m, (time.process_time() - began) / steps


def tau(series):
    return autocorrelation([series - series.mean()])


def baseline_seconds(extent, steps=5000):
    """Per heat-bath sweep of the C program, measuring included."""
    with tempfile.TemporaryDirectory() as folder:
        program = build_baseline(Path(__file__).with_name("baseline.c"), Path(folder))
        arguments = (
            program,
            2,
            extent,
            SIGMA2,
            NEAR_CRITICAL[2],
            steps,
            "heatbath",
            1,
            Path(folder, "series"),
        )
        return (
            1e-9 * extent**2 * float(subprocess.check_output(list(map(str, arguments))).split()[0])
        )


def main():
    print("| step | L | τ_int of M² | independent samples per core-second |\n|---|--:|--:|--:|")
    taus, rates = {}, {}
    for update, sizes in STEPS.items():
        for extent, steps in sizes.items():
            m, seconds = run(extent, update, steps)
            found = taus[update, extent] = tau(m**2)
            rate = rates[update, extent] = 1 / (2 * found.tau * seconds)
            print(
                f"| {update} | {extent} | {with_error(found.tau, found.tau_error)} | {rate:.4g} |",
                flush=True,
            )

    # The C program runs the same Markov chain as our heat-bath, so it has the same τ.
    paper = 1 / (2 * taus["heatbath", 128].tau * baseline_seconds(128))
    gain = rates["default", 128] / paper
    print(f"\nL = 128: the C heat-bath gives {paper:.3g} a second, the default step {gain:.0f}×")
    field = {"linear": [{"kind": "gaussian", "strength": 0.02}]}
    found = [tau(run(64, "default", 50_000, seed=seed, **field)[0]).tau for seed in range(1, 17)]
    print("L = 64, random h of 0.02: least, median and greatest τ_int of M in 16 realizations")
    print(np.quantile(found, [0, 0.5, 1]).round(2))


if __name__ == "__main__":
    main()
