"""A study in its directory: rounds of chains, and the final tidying."""

import time

from msgspec import structs

from gmm_mpi.campaign.capacity import bytes_left, require_disk, sampling_bytes
from gmm_mpi.campaign.compatibility import admit
from gmm_mpi.campaign.growth import Grower, Growth, write_study
from gmm_mpi.campaign.rounds import next_round, with_earlier_chains
from gmm_mpi.campaign.sampler import Sampler, unfinished
from gmm_mpi.campaign.stopping import was_signalled
from gmm_mpi.collective import on_root
from gmm_mpi.errors import BadInput
from gmm_mpi.model.arrays import require_unchanged
from gmm_mpi.store import Store
from gmm_mpi.store.lease import WHOLE, Shard
from gmm_mpi.store.manifest import Entry, Manifest, Provenance, write_manifest
from gmm_mpi.store.segment import Mark
from gmm_mpi.study import Study

FILES_PER_POINT = 2  # of series, and as many of checkpoints


def shard_of(manifest: Manifest, shard: Shard) -> list[Entry]:
    """Dealt out by size, so that shards take equally long. Every shard needs all the pilots."""
    if not manifest.final:
        return manifest.chains
    by_size = sorted(manifest.chains, key=lambda e: -e.steps * manifest.points[e.point].sites)
    dealt = {entry.id for entry in by_size[shard[0] :: shard[1]]}
    return [entry for entry in manifest.chains if entry.id in dealt]


class Campaign:
    """`run` is collective. The study and the manifest are kept on rank 0."""

    def __init__(
        self, study: Study, sampler: Sampler, targets: dict[str, float], grow: Grower
    ) -> None:
        self.study, self.sampler, self.targets, self.grow = study, sampler, targets, grow
        self._growing_seconds = 0.0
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
                if self.targets and self._must_stop(2 * self._growing_seconds):
                    return self._reason_to_stop()
                goes_on = bool(self.targets) and on_root(self.comm, self._grow, is_slow=True)
                if not goes_on:
                    return "done"
            if self._must_stop():
                return self._reason_to_stop()

    def _must_stop(self, ahead: float = 0.0) -> bool:
        return bool(self.comm.allreduce(was_signalled() or self.sampler.deadline.is_near(ahead)))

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
        provenance = Provenance(study.to_dict(), Growth(targets=self.targets).among({}))
        manifest = store.manifest if store else Manifest(provenance, [], [], False)
        if store is None:
            try:
                write_manifest(self.directory, manifest, exclusive=self.output.shard != WHOLE)
            except FileExistsError:  # another shard was first
                return self._enter()
        elif store.lost_manifest:
            self.progress.warn(f"{store.lost_manifest}. It is rebuilt from the data files.")
            write_manifest(self.directory, manifest)
        self.study, self.manifest = study, manifest
        self.growth = structs.replace(Growth.of(manifest.provenance), targets=self.targets)
        return None

    def _grow(self) -> bool:
        """Commits what the targets call for next, and returns whether any is left."""
        began = time.monotonic()
        try:
            self.growth = self.grow(self.study, Store(self.manifest, self.output.catalog))
            self._decide()
        except BadInput:  # what has been run stands as a finished study
            self.growth = structs.replace(Growth.of(self.manifest.provenance), targets={})
            self._decide()
            raise
        self._growing_seconds = time.monotonic() - began
        return bool(self.growth.targets)

    def _decide(self) -> tuple[Manifest, list[tuple[Entry, Mark | None]]]:
        """Commits the round's decisions. Returns this job's part, and what is left of that."""
        old, catalog = self.manifest, self.output.catalog
        plan = next_round(self.study, Store(old, catalog), self.names, self.growth)
        mine = shard_of(plan, self.output.shard)
        left = [(mine[i], c and c.mark) for i, c in unfinished(catalog, plan.points, mine).items()]
        require_unchanged(plan.points[place].model for place in {e.point for e, _ in left})
        for point in plan.points:
            self.sampler.costs.estimated(point)  # which refuses a lattice that is too large
        require_disk(self.directory, sum(bytes_left(plan.points[e.point], e, m) for e, m in left))
        self.manifest = with_earlier_chains(plan, old, catalog)
        if self.manifest != old:
            write_manifest(self.directory, self.manifest)
        if self.targets:
            write_study(plan.provenance.study, self.directory)
        return Manifest(plan.provenance, plan.points, mine, plan.final), left

    def _next_round(self) -> Manifest:
        plan, left = self._decide()
        mine, catalog = plan.chains, self.output.catalog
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
        return plan

    def _review(self) -> tuple[int, bool]:
        """The number of points, and whether all shards are done."""
        catalog, entries = self.output.catalog, self.manifest.chains
        catalog.refresh()
        if unsettled := sum(not m.settled for e in entries for m in catalog.marks(e.id)[:1]):
            self.progress.warn(
                f"{unsettled} chain(s) were still drifting when thermalisation reached its limit. "
                'Add "cluster" to update, or give thermalize.'
            )
        is_sampled = all(catalog.is_finished(e.id, e.steps) for e in entries)
        return len({e.point for e in entries if not e.pilot}), is_sampled

    def _tidy(self) -> bool:
        """Each shard merges its own files, and the last, if it is alone, goes on to all.

        Returns False if that, or damage that is not yet repaired, calls for another round.
        """
        output, stop = self.output, self._must_stop
        points, is_sampled = on_root(self.comm, self._review)
        if not (output.repair(stop) and output.compact(FILES_PER_POINT * points, stop)):
            return False
        return not (output.shard != WHOLE and is_sampled and not stop() and output.take_whole())
