"""Counts the messages and bytes that a rank sends in a step near v_c. Cores may be shared.

mpirun -n 64 python benchmarks/traffic.py      for 4, 8, ... ranks, up to all of them
"""

import numpy as np
from mpi4py import MPI

from gmm_mpi import Chain, Study
from gmm_mpi.bench.timing import STEPS, study_keys
from gmm_mpi.collective import rest_until_all_arrive
from gmm_mpi.cpu.split.route import rounds
from gmm_mpi.sampling.compiling import compile_kernels

SHAPES = ((2048, 2048), (128, 128, 128))
COUNTED = 10


def sent(chain, steps):
    before = np.array(chain.traffic)
    chain.advance(steps)
    return np.array(chain.traffic) - before


def count(comm, shape, update):
    chain = Chain(Study(**study_keys(shape, update)).chain(), comm)
    chain.advance(30 if update == "default" else 0)
    # Each call begins with one exchange of its own, which is no part of a step.
    per_step = comm.gather((sent(chain, COUNTED) - sent(chain, 0)) / COUNTED)
    if comm.rank == 0:
        (messages, size), (most_messages, most) = (
            np.mean(per_step, axis=0),
            np.max(per_step, axis=0),
        )
        joining = rounds(shape, chain.grid) if update == "default" else 0
        cells = [
            shape,
            update,
            chain.grid,
            f"{messages:.1f}",
            f"{most_messages:.0f}",
            f"{size / 1e3:.1f}",
            f"{most / 1e3:.1f}",
            joining,
        ]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main(world):
    compile_kernels([Study(**study_keys(SHAPES[0])).chain().point], world)
    if world.rank == 0:
        print("| lattice | step | grid | messages | at most | kB | at most | joining rounds |")
        print("|---|---|---|--:|--:|--:|--:|--:|")
    for shape in SHAPES:
        for update in STEPS:
            for ranks in (2**power for power in range(2, world.size.bit_length())):
                group = world.Split(world.rank < ranks)
                if world.rank < ranks:
                    count(group, shape, update)
                rest_until_all_arrive(world)
                group.Free()


if __name__ == "__main__":
    main(MPI.COMM_WORLD)
