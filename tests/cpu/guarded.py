"""Run on 1 rank or 4: steps with each buffer against a page that may not be touched.

Kernels check no bounds, so a read or write beyond a buffer ends this with a segmentation fault.
With an argument, the buffer of that name is made too short.
"""

import sys

import numpy as np
from mpi4py import MPI

from gmm_mpi.cpu.kernels.bits import MARGIN
from gmm_mpi.measurements import EXTRAS
from gmm_mpi.model.action import Term
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.sampling.compiling import compile_kernels
from tests.chain.cases import CLUSTER, POTENTIALS, RANDOM_H, mixtures, spec, varied
from tests.fences import fenced

world = MPI.COMM_WORLD
SHAPES = [(2050,), (6, 6), (14, 22), (12, 2110), (66, 64), (6, 10, 14), (6, 36, 62), (6, 2, 6, 6)]


def guarded(value, at_end, name=""):
    if isinstance(value, np.ndarray):
        return fenced(value[: len(value) // 2] if name in sys.argv else value, at_end)
    if not isinstance(value, tuple):
        return value
    fields = {name: guarded(item, at_end, name) for name, item in value._asdict().items()}
    if "runs_before" in fields:  # as `Forest` says, some have a margin, and two lie back to back
        for name in ("singles", "starts", "runs_before"):
            fields[name] = fenced(np.pad(fields[name], (MARGIN, 0)), at_end)[MARGIN:]
        fields["parent"], fields["label"] = fenced(np.stack([value.parent, value.label]), at_end)
    return type(value)(**fields)


def cases():
    yield spec((14, 22), potential=POTENTIALS["O(2)"])  # which has a stiffness
    for shape in SHAPES:
        yield from varied(shape)
        yield from mixtures(shape, measure=("action", "correlator"))
        line = Term("defect", 0.7, (-1, *[None] * (len(shape) - 1)))
        site = Term("defect", 0.3, (0,) * len(shape))
        yield spec(shape, boundary=("open", "periodic"), h=(site,), r=(line,), measure=EXTRAS)
        yield spec(shape, (CLUSTER,), v=1e-9, h=RANDOM_H)  # every site is a cluster
        yield spec(shape, (CLUSTER,), v=9.0)  # every link of like signs is bonded
        yield spec(shape, (CLUSTER,), v=9.0, start="plus")


def grids(dim):
    """Split along the first axis alone, and along the first and the last."""
    along_first = (world.size, *[1] * (dim - 1))
    return [along_first] + [(2, *[1] * (dim - 2), 2)] * (dim > 1 and world.size == 4)


compile_kernels([case.point for case in (spec((2,)), *mixtures((2,)))], world)
for case in cases():
    for grid in grids(len(case.point.shape)):
        plain = Chain(case, world, grid)
        expected = plain.sample(2)
        for at_end in (True, False):
            chain = Chain(case, world, grid)
            engine = chain._engine
            engine.machine = guarded(engine.machine, at_end)
            engine._probes = guarded(engine._probes, at_end)
            np.testing.assert_equal(chain.sample(2), expected)
            assert chain.checksum() == plain.checksum()
