"""A run from start to end: checks, rounds of chains, and the final tidying."""

import errno
import math
import os
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path

from mpi4py import MPI

from gmm_mpi.campaign.admission import admit, listing, with_earlier_chains
from gmm_mpi.campaign.capacity import bytes_left, node_memory, require_disk, sampling_bytes
from gmm_mpi.campaign.costs import Costs
from gmm_mpi.campaign.failure import aborting_on_failure
from gmm_mpi.campaign.launcher import check_launcher
from gmm_mpi.campaign.progress import Progress, clock
from gmm_mpi.campaign.sampling import Sampler
from gmm_mpi.campaign.stopping import Deadline, catching_signals, slurm_seconds_left, was_signalled
from gmm_mpi.chain import Observable
from gmm_mpi.columns import standard_names
from gmm_mpi.spec import BadInput
from gmm_mpi.store import Store, read_store
from gmm_mpi.store.collective import is_raised_everywhere, on_root
from gmm_mpi.store.lease import WHOLE, Shard
from gmm_mpi.store.ledger import Ledger
from gmm_mpi.store.manifest import NAME, Entry, Manifest, Provenance, write_manifest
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
    comm: MPI.Intracomm | None = None,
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
    Bad input and damaged files raise on every rank. Any other failure aborts a job of many ranks.
    """
    began = time.monotonic()
    if comm is None:
        check_launcher(comm := MPI.COMM_WORLD)
    path, shard, observables = Path(directory), shard or WHOLE, dict(observables or {})
    progress = Progress(silent=comm.rank > 0, quiet=quiet)
    with catching_signals(), aborting_on_failure(comm), closing(progress):
        world = comm.Dup()
        on_root(world, lambda: check_options(study, walltime, checkpoint_every, shard, observables))
        limit = math.inf if walltime is None else walltime
        deadline = Deadline(min(limit, on_root(world, slurm_seconds_left)))
        memory = memory_per_rank(world)
        costs = on_root(world, lambda: check_fit(study, world.size, ranks_per_chain, memory))
        with closing(Ledger(world, path, shard, progress.warn)) as ledger:
            sampler = Sampler(
                world, ledger, costs, progress, deadline, checkpoint_every, observables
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
    if walltime is not None and not walltime > 0:
        raise BadInput(f"--walltime must be positive, not {walltime}")
    if not every >= 0:
        raise BadInput(f"--checkpoint-every must be 0 or more seconds, not {every}")
    if not 0 <= shard[0] < shard[1]:
        raise BadInput("--shard {}/{}: shards count from 0, so I/N needs 0 <= I < N".format(*shard))
    taken = {name for s in study.samplings + study.searches for name in standard_names(s.point)}
    for name, observable in observables.items():
        if not (isinstance(name, str) and name.isidentifier() and callable(observable)):
            raise BadInput(f"the observable {name!r} needs a name like my_sum, and a function")
        if name in taken:
            raise BadInput(f"the observable {name!r} has the name of a built-in column")


def memory_per_rank(comm: MPI.Intracomm) -> float:
    """Collective. On the node where it is least."""
    node = comm.Split_type(MPI.COMM_TYPE_SHARED)
    share = node_memory() / node.Get_size()
    node.Free()
    return comm.allreduce(share, MPI.MIN)


def check_fit(study: Study, ranks: int, ranks_per_chain: int | None, memory: float) -> Costs:
    costs = Costs(ranks, ranks_per_chain, memory)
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
        self.comm, self.ledger, self.progress = sampler.comm, sampler.ledger, sampler.progress
        self.directory, self.shard = self.ledger.directory, self.ledger.shard
        self.names = sorted(sampler.observables)

    def run(self) -> str:
        on_root(self.comm, self._look_first)
        self.ledger.open()
        on_root(self.comm, self._enter)
        while True:
            plan = on_root(self.comm, self._next_round)
            self.ledger.provenance = plan.provenance
            label = "Sampling" if plan.final else f"Pilots at L = {plan.points[-1].shape[0]}"
            vote = self.sampler.finish(plan.points, plan.chains, label)
            if vote.stops:
                return "signal" if vote.signal else "time"
            if plan.final:
                break
            if self._must_stop():
                return "signal" if self.comm.allreduce(was_signalled()) else "time"
        self._tidy()
        return "done"

    def _must_stop(self) -> bool:
        return bool(self.comm.allreduce(was_signalled() or self.sampler.deadline.is_near()))

    def _look_first(self) -> None:
        """Refuses what it can before anything is written."""
        study, old = admit(self.study, self.directory, self.names)
        if old is None:
            need = sum(map(sampling_bytes, study.samplings + study.searches))
            require_disk(self.directory, need // self.shard[1])

    def _enter(self) -> None:
        """Looks again, now under the lease, and settles the seed."""
        study, old = admit(self.study, self.directory, self.names)
        if old is None:
            old = Manifest(Provenance(study.to_dict()), [], [], final=False)
            try:
                write_manifest(self.directory, old, exclusive=self.shard != WHOLE)
            except FileExistsError:  # another shard was first
                return self._enter()
        self.study, self.manifest = study, old
        return None

    def _next_round(self) -> Manifest:
        """Commits the round's decisions, and returns this job's part of it."""
        study, old, catalog = self.study, self.manifest, self.ledger.catalog
        if study.is_critical:
            from gmm_mpi.campaign.critical import next_round

            found = next_round(study, Store(self.directory, old, catalog))
            provenance = Provenance(study.to_dict(), found.decisions, self.names)
            plan = listing(found.tasks, provenance, found.pilot, found.final)
        else:
            provenance = Provenance(study.to_dict(), old.provenance.decisions, self.names)
            plan = listing(study.tasks(), provenance, pilot=False, final=True)
        mine = shard_of(plan, self.shard)
        marks = [next(iter(catalog.marks(entry.id)), None) for entry in mine]
        pairs = list(zip(mine, marks, strict=True))
        require_disk(self.directory, sum(bytes_left(plan.points[e.point], e, m) for e, m in pairs))
        self.manifest = with_earlier_chains(plan, old, catalog)
        if self.manifest != old or not (self.directory / NAME).exists():
            write_manifest(self.directory, self.manifest)
        if plan.final:
            done = sum(bool(m and m.steps >= e.steps) for e, m in pairs)
            self.progress.say(
                f"{len(mine):,} chain(s) at {len(plan.points):,} point(s), {done:,} done; "
                f"{self.comm.size} rank(s); seed {study.seed}."
            )
        return Manifest(provenance, plan.points, mine, plan.final)

    def _review(self) -> tuple[int, bool]:
        """The number of points, and whether all shards are done."""
        store = read_store(self.directory)
        if unsettled := sum(not chain.settled for chain in store.chains):
            self.progress.warn(
                f"{unsettled} chain(s) were still drifting when thermalisation reached its limit. "
                'Add "cluster" to update, or give thermalize.'
            )
        return len(
            {entry.point for entry in self.manifest.chains if not entry.pilot}
        ), store.complete

    def _tidy(self) -> None:
        """Each shard merges its own files, and the last, if it is alone, those of all."""
        points, complete = on_root(self.comm, self._review)
        try:
            self.ledger.compact(FILES_PER_POINT * points, self._must_stop)
            if self.shard != WHOLE and complete and self.ledger.take_whole():
                self.ledger.compact(FILES_PER_POINT * points, self._must_stop)
        except OSError as error:
            if error.errno != errno.ENOSPC or not is_raised_everywhere(error):
                raise
            self.progress.warn(
                "The results are complete, but there is no room to merge their files."
            )
