"""How long the automatic thermalisation takes at v_c, and whether that is long enough.

    python benchmarks/thermalization.py        about 3 minutes

The bias is that of M² at the first measurement, in units of its standard deviation in equilibrium.
"""

import numpy as np

from gmm_mpi import Chain, Study
from gmm_mpi.sampling.thermalization import Thermalizer

DEFAULT, LOCAL = ["heatbath", "cluster"], ["heatbath"]
# L, the step, and the number of chains.
CASES = [(16, DEFAULT, 2000), (64, DEFAULT, 400), (512, DEFAULT, 12)]
CASES += [(16, LOCAL, 2000), (32, LOCAL, 600), (64, LOCAL, 200)]


def thermalized(spec, batch=10**9):
    """The chain at the end of its thermalisation, and the verdict."""
    chain, thermalizer = Chain(spec), Thermalizer(spec.point)
    while not (verdict := thermalizer.advance(chain, batch)):
        pass
    chain.advance(verdict.steps - chain.step)
    return chain, verdict


def trial(size, update, chains, thermalize=thermalized):
    """Each chain's thermalisation, and the bias with its error."""
    keys = {"L": size, "sigma2": 0.2, "v": 0.8411, "seed": 1}
    study = Study(**keys, update=update)
    steps, first = [], []
    for index in range(chains):
        chain, _ = thermalize(study.chain(index))
        steps.append(chain.step)
        first.append(chain.sample(1)["phi"][0] ** 2)
    reference = Chain(Study(**keys).chain(chains))
    reference.advance(1000)
    equilibrium = reference.sample(200 * chains)["phi"] ** 2
    return steps, (np.mean(first) - equilibrium.mean()) / equilibrium.std(), (1.05 / chains) ** 0.5


if __name__ == "__main__":
    for size, update, chains in CASES:
        steps, bias, error = trial(size, update, chains)
        print(
            f"L = {size}, {' + '.join(update)}, {chains} chains: least {min(steps)}, "
            f"median {np.median(steps):.0f}, most {max(steps)} steps; "
            f"bias {bias:+.2f} ± {error:.2f}",
            flush=True,
        )
