"""Chains held in memory, with the part of StoredChain that the analysis reads."""

from dataclasses import replace

import numpy as np
from scipy.signal import lfilter

from gmm_mpi.measurements import standard_names
from gmm_mpi.model import exact
from gmm_mpi.model.action import Model, Term
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.sampling.disorder import linear_field, quadratic_field
from gmm_mpi.spec import ChainSpec, Point, Update
from gmm_mpi.store import blocksums

CLEAN = Model(0.2, ("periodic", "periodic"))
H, R = (Term("gaussian", 0.2),), (Term("box", 1.0),)
CASES = {
    "clean": Point(CLEAN, (4, 4), 0.8),
    "ising limit": Point(replace(CLEAN, sigma2=1e-4), (4, 4), 0.6),
    "h and r": Point(Model(0.2, ("periodic", "open"), H, R), (4, 4), 0.8),
    "r in 3D": Point(Model(0.5, ("periodic", "antiperiodic", "open"), (), R), (4, 2, 2), 0.9),
}


def exact_moments(spec, v):
    point = spec.point
    box = tuple(slice(0, n) for n in point.shape)
    h, r = linear_field(spec, box), quadratic_field(spec, box)
    return exact.moments(point.shape, point.model.sigma2, v, h, r, point.model.boundary)


class MemoryChain:
    pilot, settled, thermalization = False, True, 100

    def __init__(self, spec, columns, block=0):
        self.spec, self.id, self.block, self.steps = spec, spec.id, block, len(columns["z"])
        self.data = blocksums.reduce(spec.point, columns, block) if block else columns
        self.columns, self.rows = tuple(self.data), self.steps // (block or 1)

    def series(self, names, start, stop):
        return {name: self.data[name][start:stop] for name in names or self.data}


def sampled(point, steps, thermalize=100, seed=1, **spec):
    chain = Chain(ChainSpec(point, seed, **spec))
    chain.advance(thermalize)
    return MemoryChain(ChainSpec(point, seed, **spec), chain.sample(steps))


def ar1(rng, tau, length):
    """Of unit variance and integrated time `tau`, from its stationary distribution."""
    rho = (2 * tau - 1) / (2 * tau + 1)
    noise = rng.normal(size=length) * np.sqrt(1 - rho**2)
    return lfilter([1], [1, -rho], noise, zi=[rho * rng.normal()])[0]


def with_magnetization(m, rng, model=CLEAN, block=0, **spec):
    """A chain whose M is the given series; its other columns are noise."""
    point = Point(model, (4, 4), 0.8, (Update("heatbath"),))
    columns = {name: rng.normal(size=len(m)) for name in standard_names(point)}
    return MemoryChain(
        ChainSpec(point, 1, **spec),
        columns | {"phi": 16 * m, "z_flips": np.full(len(m), 4.0)},
        block,
    )
