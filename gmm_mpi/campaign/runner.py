"""A run from start to end: checks, rounds of chains, and the final tidying."""

import math
import os
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from mpi4py import MPI

from gmm_mpi.campaign.capacity import bytes_left, node_memory, require_disk, sampling_bytes
from gmm_mpi.campaign.compatibility import admit
from gmm_mpi.campaign.costs import Costs
from gmm_mpi.campaign.failure import aborting_on_failure
from gmm_mpi.campaign.launcher import checked_world
from gmm_mpi.campaign.progress import Progress, clock
from gmm_mpi.campaign.rounds import next_round, with_earlier_chains
from gmm_mpi.campaign.sampler import Sampler, unfinished
from gmm_mpi.campaign.stopping import Deadline, catching_signals, slurm_seconds_left, was_signalled
from gmm_mpi.collective import Comm, on_root
from gmm_mpi.errors import BadInput
from gmm_mpi.model.arrays import require_unchanged
from gmm_mpi.sampling.chain import Observable
from gmm_mpi.sampling.walls import check_observables
from gmm_mpi.store import Store
from gmm_mpi.store.directory import OutputDirectory
from gmm_mpi.store.lease import WHOLE, Shard
from gmm_mpi.store.manifest import Entry, Manifest, Provenance, write_manifest
from gmm_mpi.study import Study

CHECKPOINT_SECONDS = 300.0
FILES_PER_POINT = 2  # of series, and as many of checkpoints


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
    observables: Mapping[str, Observable] | None = None,
    quiet: bool = False,
) -> Outcome:
    """Runs `study` into `directory`, or what is left of it. Collective over `comm`, or all ranks.

    Times are in seconds. `shard` = (i, n) runs the i-th of n parts, counted from 0. Each of
    `observables` takes the Chain and returns this rank's part of a sum, which becomes a column.
    Bad input raises on every rank. Any other failure aborts a job of many ranks.
    """
    began = time.monotonic()
    comm = comm or checked_world()
    path, shard, observables = Path(directory), shard or WHOLE, dict(observables or {})
    progress = Progress(silent=comm.rank > 0, quiet=quiet)
    with catching_signals(), aborting_on_failure(comm), closing(progress):
        world = comm.Dup()
        on_root(world, lambda: check_options(study, walltime, checkpoint_every, shard, observables))
        limit = math.inf if walltime is None else walltime
        deadline = Deadline(min(limit, on_root(world, slurm_seconds_left)))
        memory = memory_per_rank(world)
        placing = world.size, ranks_per_chain, memory, not observables
        costs = on_root(world, lambda: fitted(study, Costs(*placing)))
        if observables and world.size > 1 and not ranks_per_chain:
            progress.say("With observables, give ranks_per_chain to have chains split for speed.")
        with closing(OutputDirectory(world, path, shard, progress.warn)) as output:
            sampler = Sampler(
                world, output, costs, progress, deadline, checkpoint_every, observables
            )
            reason = Campaign(study, sampler).run()
        sampler.close()
        world.Free()
    seconds = time.monotonic() - began
    if reason == "done":
        progress.say(f"Finished in {clock(seconds)}. The results are in {path}.")
    else:
        cause = "on a signal" if reason == "signal" else "ahead of the time limit"
        progress.say(f"Stopped {cause}, with all work committed. The same command resumes.")
    return Outcome(reason == "done", reason, seconds, sampler.sampling_seconds)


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


def shard_of(manifest: Manifest, shard: Shard) -> list[Entry]:
    """Dealt out by size, so that shards take equally long. Every shard needs all the pilots."""
    if not manifest.final:
        return manifest.chains
    by_size = sorted(manifest.chains, key=lambda e: -e.steps * manifest.points[e.point].sites)
    dealt = {entry.id for entry in by_size[shard[0] :: shard[1]]}
    return [entry for entry in manifest.chains if entry.id in dealt]


class Campaign:
    """`run` is collective. The study and the manifest are kept on rank 0."""

    def __init__(self, study: Study, sampler: Sampler) -> None:
        self.study, self.sampler = study, sampler
        self.comm, self.output, self.progress = sampler.comm, sampler.output, sampler.progress
        self.directory = self.output.directory
        self.names = sorted(sampler.observables)

    def run(self) -> str:
        on_root(self.comm, self._look_first)
        if not self.output.open(self._must_stop):
            return self._reason_to_stop()
        on_root(self.comm, self._enter)
        while True:
            plan = on_root(self.comm, self._next_round)
            self.output.provenance = plan.provenance
            label = "Sampling" if plan.final else f"Pilots at L = {plan.points[-1].shape[0]}"
            vote = self.sampler.finish(plan.points, plan.chains, label)
            if vote.stops:
                return "signal" if vote.signal else "time"
            if plan.final and self._tidy():
                return "done"
            if self._must_stop():
                return self._reason_to_stop()

    def _must_stop(self) -> bool:
        return bool(self.comm.allreduce(was_signalled() or self.sampler.deadline.is_near()))

    def _reason_to_stop(self) -> str:
        return "signal" if self.comm.allreduce(was_signalled()) else "time"

    def _look_first(self) -> None:
        """Refuses what it can before anything is written."""
        study, store = admit(self.study, self.directory, self.names)
        if store is None:
            samplings = study.samplings + study.searches
            require_unchanged(sampling.point.model for sampling in samplings)
            require_disk(
                self.directory, sum(map(sampling_bytes, samplings)) // self.output.shard[1]
            )

    def _enter(self) -> None:
        """Looks again, now under the lease, and settles the seed."""
        study, store = admit(self.study, self.directory, self.names)
        manifest = store.manifest if store else Manifest(Provenance(study.to_dict()), [], [], False)
        if store is None:
            try:
                write_manifest(self.directory, manifest, exclusive=self.output.shard != WHOLE)
            except FileExistsError:  # another shard was first
                return self._enter()
        elif store.lost_manifest:
            self.progress.warn(f"{store.lost_manifest}. It is rebuilt from the data files.")
            write_manifest(self.directory, manifest)
        self.study, self.manifest = study, manifest
        return None

    def _next_round(self) -> Manifest:
        """Commits the round's decisions, and returns this job's part of it."""
        old, catalog = self.manifest, self.output.catalog
        plan = next_round(self.study, Store(old, catalog), self.names)
        mine = shard_of(plan, self.output.shard)
        left = [(mine[i], c and c.mark) for i, c in unfinished(catalog, mine).items()]
        require_unchanged(plan.points[place].model for place in {e.point for e, _ in left})
        require_disk(self.directory, sum(bytes_left(plan.points[e.point], e, m) for e, m in left))
        self.manifest = with_earlier_chains(plan, old, catalog)
        if self.manifest != old:
            write_manifest(self.directory, self.manifest)
        if plan.final:
            self.progress.say(
                f"{len(mine):,} chain(s) at {len(plan.points):,} point(s), "
                f"{len(mine) - len(left):,} done; {self.comm.size} rank(s); seed {self.study.seed}."
            )
        if redone := sum(catalog.furthest_step(e.id) > (m.step if m else 0) for e, m in left):
            self.progress.warn(
                f"{redone:,} chain(s) lack rows or a checkpoint that they once had. "
                "What is missing is recomputed."
            )
        return Manifest(plan.provenance, plan.points, mine, plan.final)

    def _review(self) -> tuple[int, bool]:
        """The number of points, and whether all shards are done."""
        catalog, entries = self.output.catalog, self.manifest.chains
        catalog.refresh()
        if unsettled := sum(not m.settled for e in entries for m in catalog.marks(e.id)[:1]):
            self.progress.warn(
                f"{unsettled} chain(s) were still drifting when thermalisation reached its limit. "
                'Add "cluster" to update, or give thermalize.'
            )
        return len({e.point for e in entries if not e.pilot}), not unfinished(catalog, entries)

    def _tidy(self) -> bool:
        """Each shard merges its own files, and the last, if it is alone, goes on to all.

        Returns False if that, or damage that is not yet repaired, calls for another round.
        """
        output, stop = self.output, self._must_stop
        points, is_sampled = on_root(self.comm, self._review)
        if not (output.repair(stop) and output.compact(FILES_PER_POINT * points, stop)):
            return False
        return not (output.shard != WHOLE and is_sampled and not stop() and output.take_whole())
