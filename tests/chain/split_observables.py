"""Run on several ranks: neighbours are right on every grid, and np.roll is refused."""

import numpy as np
import pytest
from mpi4py import MPI

from gmm_mpi import BadInput, Chain
from tests.chain.cases import BOUNDARIES, spec

world = MPI.COMM_WORLD
CASE = spec((14, 8, 20), boundary=BOUNDARIES)


def links(chain):
    return (chain.read()[0] * chain.shifted(0)[0]).sum()


def z_links(chain):
    return sum((chain.read()[1] * chain.shifted(axis)[1]).sum() for axis in range(3))


def rolled(chain):
    phi = chain.read()[0]
    return sum((phi * np.roll(phi, 1, axis)).sum() for axis in range(3))


def cancelling(chain):
    return [(chain.shifted(0)[0] - chain.read()[0]).sum(), chain.read()[0].sum(dtype=np.float32)]


WRONG = {
    "rolled": rolled,
    "walls": lambda chain: sum(
        (chain.read()[1] != np.roll(chain.read()[1], 1, a)).sum() for a in range(3)
    ),
    "tiny": lambda chain: 1e-20 * rolled(chain),
    "far": lambda chain: (chain.read()[0] * np.roll(chain.read()[0], (14, 8, 20), (0, 1, 2))).sum(),
    "late": lambda chain: rolled(chain) if chain.step > 100 else 0.0,
    "dwarfed": lambda chain: [1e30 * links(chain), chain.read()[0].mean()],
    "mean": lambda chain: chain.read()[0].mean(),
    "corner": lambda chain: chain.read()[0].flat[0],
    "square": lambda chain: chain.read()[0].sum() ** 2,
    "spectrum": lambda chain: abs(np.fft.fftn(chain.read()[0])),
}

for grid in np.eye(3, dtype=int) * (world.size - 1) + 1:
    grid, sound = tuple(grid.tolist()), {"links": links, "bonds": z_links, "zero": cancelling}
    whole, split = Chain(CASE, observables=sound), Chain(CASE, world, grid, sound)
    expected, found = whole.sample(9), split.sample(9)
    np.testing.assert_array_equal(found["bonds"], found["z_links"])
    np.testing.assert_allclose(found["links"], expected["links"], rtol=1e-5)
    for axis, (extent, seam) in enumerate(zip(CASE.point.shape, (1, -1, 0), strict=True)):
        for by in (1, -1, 0, 5, -extent - 3):
            crossings, place = np.divmod(np.arange(extent) + by, extent)
            factor = np.expand_dims(seam ** abs(crossings), [a for a in range(3) if a != axis])
            for values, moved in zip(whole.read(), split.shifted(axis, by), strict=True):
                np.testing.assert_array_equal(moved, (values.take(place, axis) * factor)[split.box])
    for name, observable in WRONG.items():
        with pytest.raises(BadInput, match=f"'{name}' depends on how the lattice is split"):
            Chain(CASE, world, grid, {name: observable})

with pytest.raises(BadInput, match="depends on how"):  # some ranks have a single layer
    Chain(spec((2 * (world.size - 1), 8, 8)), world, (world.size, 1, 1), WRONG).sample(1)
