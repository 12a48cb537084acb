"""`run`: a job from its checks to its last message."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from mpi4py import MPI

from gmm_mpi.campaign.capacity import node_memory
from gmm_mpi.campaign.costs import Costs
from gmm_mpi.campaign.failure import aborting_on_failure
from gmm_mpi.campaign.growth import Growth
from gmm_mpi.campaign.launcher import checked_world
from gmm_mpi.campaign.progress import Progress, clock
from gmm_mpi.campaign.runner import Campaign
from gmm_mpi.campaign.sampler import Sampler
from gmm_mpi.campaign.stopping import Deadline, catching_signals, slurm_seconds_left
from gmm_mpi.collective import Comm, on_root
from gmm_mpi.errors import BadInput
from gmm_mpi.sampling.chain import Observable
from gmm_mpi.sampling.walls import check_observables
from gmm_mpi.store import Store
from gmm_mpi.store.directory import OutputDirectory
from gmm_mpi.store.lease import WHOLE, Shard
from gmm_mpi.store.manifest import NAME
from gmm_mpi.study import Study
from gmm_mpi.until.targets import checked_targets, first_study

CHECKPOINT_SECONDS = 300.0


@dataclass(frozen=True)
class Outcome:
    complete: bool  # for a shard: whether its own chains are
    reason: str  # "done", "signal" or "time"
    seconds: float
    sampling_seconds: float  # summed over the ranks


def run(
    study: Study,
    directory: str | os.PathLike[str],
    *,
    comm: Comm | None = None,
    ranks_per_chain: int | None = None,
    walltime: float | None = None,
    checkpoint_every: float = CHECKPOINT_SECONDS,
    shard: Shard | None = None,
    until: Mapping[str, float] | None = None,
    observables: Mapping[str, Observable] | None = None,
    device: str = "cpu",
    quiet: bool = False,
) -> Outcome:
    """Runs `study` into `directory`, or what is left of it. Collective over `comm`, or all ranks.

    Times are in seconds. `shard` = (i, n) runs the i-th of n parts, counted from 0. Each of
    `observables` takes the Chain and returns this rank's part of a sum, which becomes a column.
    With `until`, the study grows until each estimate that it names has that total error.
    With `device="gpu"` each rank drives one GPU.
    Bad input raises on every rank. Any other failure aborts a job of many ranks.
    """
    began = time.monotonic()
    comm = comm or checked_world()
    path, shard, observables = Path(directory), shard or WHOLE, dict(observables or {})
    progress = Progress(silent=comm.rank > 0, quiet=quiet)
    with catching_signals(), aborting_on_failure(comm), closing(progress):
        world = comm.Dup()
        on_root(world, lambda: check_options(study, walltime, checkpoint_every, shard, observables))
        targets = on_root(world, lambda: checked_targets(until or {}, study, path, shard))
        if targets and not on_root(world, (path / NAME).exists):
            study = first_study(study)
        limit = math.inf if walltime is None else walltime
        deadline = Deadline(min(limit, on_root(world, slurm_seconds_left)))
        costs = costs_of(study, world, device, ranks_per_chain, splits=not observables)
        if observables and world.size > 1 and not ranks_per_chain and device == "cpu":
            progress.say("With observables, give ranks_per_chain to have chains split for speed.")
        with closing(OutputDirectory(world, path, shard, progress.warn)) as output:
            sampler = Sampler(
                world, output, costs, progress, deadline, checkpoint_every, observables, device
            )
            grow = partial(pursue, say=progress.say, ranks=world.size, device=device)
            reason = Campaign(study, sampler, targets, grow).run()
        sampler.close()
        world.Free()
    seconds = time.monotonic() - began
    if reason == "done":
        progress.say(f"Finished in {clock(seconds)}. The results are in {path}.")
    else:
        cause = "on a signal" if reason == "signal" else "ahead of the time limit"
        progress.say(f"Stopped {cause}, with all work committed. The same command resumes.")
    return Outcome(reason == "done", reason, seconds, sampler.sampling_seconds)


def pursue(study: Study, store: Store, **options: Any) -> Growth:
    from gmm_mpi.until.pursuit import next_growth  # one rank alone loads the analysis

    return next_growth(study, store, **options)


def check_options(
    study: Study, walltime: float | None, every: float, shard: Shard, observables: Mapping
) -> None:
    if not isinstance(study, Study):
        raise BadInput("run takes a Study: make one with Study(...) or Study.from_file(path)")
    study.require_output()
    if walltime is not None and not walltime > 0:
        raise BadInput(f"--walltime must be positive, not {walltime}")
    if not every >= 0:
        raise BadInput(f"--checkpoint-every must be 0 or more seconds, not {every}")
    if not 0 <= shard[0] < shard[1]:
        raise BadInput("--shard {}/{}: shards count from 0, so I/N needs 0 <= I < N".format(*shard))
    for sampling in study.samplings + study.searches:
        check_observables(sampling.point, observables)


def costs_of(
    study: Study, comm: Comm, device: str, ranks_per_chain: int | None, splits: bool
) -> Costs:
    """Collective. It finds the memory, and each rank's GPU."""
    if device == "cpu":
        placing = comm.size, ranks_per_chain, memory_per_rank(comm), splits
        return on_root(comm, lambda: fitted(study, Costs(*placing)))
    from gmm_mpi.campaign.gpu_costs import GpuCosts
    from gmm_mpi.campaign.gpus import claim_gpus

    free = claim_gpus(comm, device)
    return on_root(comm, lambda: fitted(study, GpuCosts(study, comm.size, ranks_per_chain, free)))


def memory_per_rank(comm: Comm) -> float:
    """Collective. On the node where it is least."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    share = node_memory() / node.Get_size() if node.Get_rank() == 0 else math.inf
    node.Free()
    return comm.allreduce(share, MPI.MIN)


def fitted(study: Study, costs: Costs) -> Costs:
    """Raises BadInput if a lattice cannot be placed."""
    for sampling in study.samplings + study.searches:
        costs.estimated(sampling.point)
    return costs
