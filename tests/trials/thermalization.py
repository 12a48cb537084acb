"""Thermalises many chains at v_c, and measures the bias that is left in M²."""

import numpy as np

from gmm_mpi import Chain, Study
from gmm_mpi.sampling.thermalization import Thermalizer


def thermalized(spec, batch=10**9):
    """The chain at the end of its thermalisation, and the verdict."""
    chain, thermalizer = Chain(spec), Thermalizer(spec.point)
    verdict = None
    while not verdict:
        stint = thermalizer.stint(chain, batch)
        verdict = thermalizer.judge(stint, chain.take(stint))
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
