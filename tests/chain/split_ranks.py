"""Run on several ranks: on every process grid, a split chain equals the one on a single rank."""

import itertools
import math
from functools import cache

import numpy as np
from mpi4py import MPI

from gmm_mpi.measurements import EXTRAS
from gmm_mpi.model.action import Term
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.sampling.compiling import compile_kernels
from tests.chain.cases import (
    BOUNDARIES,
    CLUSTER,
    POTENTIALS,
    RANDOM_R,
    mazes,
    mixtures,
    spec,
    varied,
)

SHAPES = [(38,), (4, 4), (14, 22), (70, 150), (6, 10, 14), (4, 2, 6, 6)]
world = MPI.COMM_WORLD


def grids(shape):
    limits = (*shape[:-1], shape[-1] // 2)
    every = itertools.product(*(range(1, min(limit, world.size) + 1) for limit in limits))
    return [grid for grid in every if math.prod(grid) == world.size]


def cube(chain):
    return np.sum(chain.read()[0].astype(float) ** 3)


def outcome(case, field, *split):
    """Without an observable, both steps are taken in one call."""
    observables = None if case.point.model.linear else {"cube": cube}
    chain = Chain(case, *split, observables=observables)
    if field is not None:
        chain.write(field[chain.box])
    return chain.sample(2), chain.read(), chain.checksum(), chain.box


@cache
def unsplit(case):
    return outcome(case, None)


def compare(case, grid, field=None):
    expected, whole, checksum, _ = unsplit(case) if field is None else outcome(case, field)
    found, parts, own_checksum, box = outcome(case, field, world, grid)
    for everything, part in zip(whole, parts, strict=True):
        assert everything[box].tobytes() == part.tobytes(), (case, grid)
    assert own_checksum == checksum
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        np.testing.assert_allclose(found[name], values, rtol=1e-12, atol=1e-10, err_msg=name)


def comparisons():
    for shape in SHAPES:
        line = Term("defect", 0.7, ("1/2", *[None] * (len(shape) - 1)))
        for grid in grids(shape):
            for case in varied(shape):
                yield case, grid
            terms = {"h": (Term("defect", 0.3, (1,) * len(shape)),), "r": (line, *RANDOM_R)}
            yield spec(shape, boundary=BOUNDARIES[::-1], measure=EXTRAS, **terms), grid
            for case in mixtures(shape, measure=("action", "correlator", "profile")):
                yield case, grid
    for grid in grids((14, 22)):
        yield spec((14, 22), potential=POTENTIALS["O(2)"]), grid  # which has a stiffness
    for grid in grids((70, 74)):
        for maze in mazes((70, 74)):
            yield spec((70, 74), (CLUSTER,)), grid, maze
    critical = Chain(spec((22, 24, 26), v=0.66))  # with clusters of all sizes on the blocks' edges
    critical.advance(30)
    for grid, h in itertools.product(grids((22, 24, 26)), ((), (Term("gaussian", 0.01),))):
        yield spec((22, 24, 26), v=0.66, h=h), grid, critical.read()[0]


compile_kernels([case.point for case in (spec((2,)), *mixtures((2,)))], world)
count = len([compare(*arguments) for arguments in comparisons()])
if world.rank == 0:
    print(count)
