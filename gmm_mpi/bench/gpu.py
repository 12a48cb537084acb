"""Speed on one GPU, beside one core."""

import math
import tempfile
from collections.abc import Iterator
from typing import Any

from mpi4py import MPI

from gmm_mpi.bench.timing import CORE_EXTENT, chain_timer, race, study_keys
from gmm_mpi.boxes import Shape
from gmm_mpi.gpu.fleet import TEAM_SEATS
from gmm_mpi.job import run
from gmm_mpi.study import Study

LARGE = {"gpu": {2: 16384, 3: 512, 4: 128}, "emulated-gpu": {2: 256, 3: 32, 4: 16}}
SMALL = {2: 32, 3: 16, 4: 8}
CHAINS, BLOCK = 1000, 1000
RUN_TIMINGS = 40  # a whole run lasts as long as so many timings, if it is as fast as one lattice


def _rate(shape: Shape, update: str, seconds: float, device: str) -> float:
    """In sites per nanosecond. The default step is measured every step."""
    timer = chain_timer(study_keys(shape, update), measures=update == "default", device=device)
    return 1e-9 * math.prod(shape) / race({device: timer}, seconds)[device]


def _run_rate(shape: Shape, sites: float, device: str) -> float:
    """Of a whole `run` of about so many site updates: starts, block sums and commits included."""
    steps = math.ceil(sites / CHAINS / math.prod(shape))
    steps -= steps % (block := min(steps, BLOCK))
    for chains, length in ((TEAM_SEATS, block), (CHAINS, steps)):  # the first compiles
        keys = study_keys(shape, chains=chains, steps=length, block=block, thermalize=0)
        with tempfile.TemporaryDirectory() as folder:
            outcome = run(Study(**keys), folder, comm=MPI.COMM_SELF, device=device, quiet=True)
    return 1e-9 * CHAINS * steps * math.prod(shape) / outcome.seconds


def device_rows(
    device: str, dim: int, extent: int | None, seconds: float
) -> Iterator[dict[str, Any]]:
    """Without an extent, in 3D too."""

    def row(shape: Shape, chains: int, update: str, rate: float) -> dict[str, Any]:
        core = _rate(tuple(min(n, CORE_EXTENT[len(shape)]) for n in shape), update, seconds, "cpu")
        case = {"shape": shape, "chains": chains, "update": update}
        return case | {"sites_per_ns": rate, "cores": rate / core}

    for d in (dim,) if extent or dim > 2 else (2, 3):
        large, small = (extent or LARGE[device][d],) * d, (SMALL[d],) * d
        yield row(large, 1, "heatbath", _rate(large, "heatbath", seconds, device))
        yield row(large, 1, "default", rate := _rate(large, "default", seconds, device))
        sites = 1e9 * rate * RUN_TIMINGS * seconds
        yield row(small, CHAINS, "default", _run_rate(small, sites, device))
