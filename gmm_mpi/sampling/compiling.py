"""Compiling once for a whole job."""

import zlib
from collections.abc import Sequence

import numpy as np

from gmm_mpi.collective import Comm, rest_until_all_arrive
from gmm_mpi.cpu.kernels.draws import fill_words
from gmm_mpi.engine import cache
from gmm_mpi.model.action import Model
from gmm_mpi.model.wells import Potential
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.spec import ChainSpec, Point, default_step


def compile_kernels(points: Sequence[Point], comm: Comm | None = None, device: str = "cpu") -> None:
    """Collective: have the kernels ready, and any GPU tried.

    For each kind of processor one rank compiles them or reads the cache, and sends them on.
    """
    kinds: dict[tuple, Potential] = {}  # one compilation serves all lists of wells, or all spheres
    for point in points:
        potential = point.model.potential
        kinds[point.precision, potential.has_signs, potential.has_numbers] = potential

    def load() -> None:
        for (precision, *_), potential in kinds.items():
            model = Model(1.0, ("periodic",), potential=potential)
            chain = Chain(ChainSpec(Point(model, (2,), 1.0, default_step(model), precision), 0))
            chain.advance()
            chain.checksum()
        fill_words(0, np.zeros(0, np.int64), np.zeros(0, np.uint32))
        if device != "cpu":
            from gmm_mpi.sampling.trial import trusted_device

            for point in points:
                trusted_device(device, point)

    if comm is None or comm.size == 1:
        return load()
    alike = comm.Split(zlib.crc32(cache.TARGET.encode()) >> 1)
    if alike.rank == 0:
        load()
    rest_until_all_arrive(comm)
    cache.LOADED.update(alike.bcast(cache.LOADED))
    alike.Free()
    return load()
