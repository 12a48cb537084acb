"""Runs a list of chains to its end: schedule, sample until a checkpoint is due, commit, repeat."""

import time
from collections.abc import Mapping
from dataclasses import dataclass

from gmm_mpi.campaign.costs import SETUP_SECONDS, Costs
from gmm_mpi.campaign.progress import Progress
from gmm_mpi.campaign.schedule import Group, checkpoint_interval, make_schedule, tolerated_idleness
from gmm_mpi.campaign.stop_vote import PendingVote, Vote
from gmm_mpi.campaign.stopping import Deadline, was_signalled
from gmm_mpi.campaign.worker import Assignment, Worker
from gmm_mpi.collective import Comm, on_root
from gmm_mpi.sampling.chain import Observable
from gmm_mpi.sampling.compiling import compile_kernels
from gmm_mpi.spec import Point
from gmm_mpi.store.catalog import Catalog, Checkpoint
from gmm_mpi.store.directory import OutputDirectory
from gmm_mpi.store.manifest import Entry

NAP_SECONDS = 5e-4
REPORT_SECONDS = 0.25
ASSUMED_COMMIT = (2e7, 0.2)  # bytes and seconds, until one of some size has been timed


def unfinished(
    catalog: Catalog, points: list[Point], entries: list[Entry]
) -> dict[int, Checkpoint | None]:
    """Where to go on from, by place in `entries`. Valid until a merge moves the checkpoints."""
    return {
        place: catalog.newest_checkpoint(entry, points[entry.point].measure_every)
        for place, entry in enumerate(entries)
        if not catalog.is_finished(entry.id, entry.steps)
    }


@dataclass
class Sampler:
    """Its public methods are collective over `comm`."""

    comm: Comm
    output: OutputDirectory
    costs: Costs
    progress: Progress
    deadline: Deadline
    checkpoint_every: float
    observables: Mapping[str, Observable]
    device: str

    def __post_init__(self) -> None:
        self.worker = self._new_worker(range(self.comm.rank, self.comm.rank + 1))
        self.sampling_seconds = 0.0  # summed over the ranks
        self._commit_seconds = 0.0  # of the last checkpoint, with its compaction and scheduling
        self._largest_commit = ASSUMED_COMMIT
        self._vote_seconds = self._batch_seconds = 0.0  # the longest of each

    def _new_worker(self, ranks: range) -> Worker:
        if self.device == "cpu":
            return Worker(self.comm, ranks, self.observables)
        from gmm_mpi.campaign.gpu_worker import GpuWorker

        return GpuWorker(self.comm, ranks, self.observables, self.device)

    def close(self) -> None:
        self.worker.close()

    def finish(self, points: list[Point], entries: list[Entry], label: str) -> Vote:
        """Returns the last vote, which says whether, and why, work was left undone."""
        vote, is_compiled = Vote(), False
        began = time.monotonic()
        while True:
            checkpoints = on_root(
                self.comm, lambda: unfinished(self.output.catalog, points, entries)
            )
            left = [(entries[place], checkpoint) for place, checkpoint in checkpoints.items()]
            if not left:
                return Vote()
            if vote.stops:
                return vote
            if not is_compiled:
                compile_kernels(points, self.comm, self.device)
                began, is_compiled = time.monotonic(), True
            lifetime = self._schedule(points, entries, left)
            self._commit_seconds = max(time.monotonic() - began, 0.01)
            vote = self._sample(lifetime, label)
            began = time.monotonic()
            self._commit(large_too=True, stops=vote.stops)
            timings = [t for ts in self.comm.allgather([*self.worker.timings.values()]) for t in ts]
            self.costs.learn(timings)
            self.sampling_seconds += sum(width * seconds for _, width, _, seconds in timings)
            self.output.compact(stop=lambda: vote.stops)  # noqa: B023

    def _schedule(
        self, points: list[Point], entries: list[Entry], left: list[tuple[Entry, Checkpoint | None]]
    ) -> float:
        """Gives this rank its group and queue. Returns the schedule's lifetime."""
        pending = [entry for entry, _ in left]
        work = self.costs.work(points, pending, (c and c.mark for _, c in left))
        schedule = make_schedule(work, self.comm.size)
        alone = Group(range(self.comm.rank, self.comm.rank + 1), [], 0.0)
        group = next((group for group in schedule.groups if self.comm.rank in group.ranks), alone)
        if group.ranks != self.worker.ranks:
            self.worker.close()
            self.worker = self._new_worker(group.ranks)
        self.worker.assign(
            Assignment(pending[i], pending[i].spec(points), left[i][1], work[i])
            for i in group.queue
        )
        self._work_left = sum(w.core_seconds for w in work)
        whole = self.costs.work(points, entries, [None] * len(entries))
        self._work_in_all = max(self._work_left, sum(w.core_seconds for w in whole))
        return schedule.lifetime

    def _sample(self, lifetime: float, label: str) -> Vote:
        """Until the ranks vote to end the schedule."""
        worker, had_work = self.worker, bool(self.worker.queue)
        began = worked = reported = cast = time.monotonic()
        pending, held, result = None, False, Vote()
        while True:
            if worker.queue and not held:
                before = time.monotonic()
                worker.run_batch()
                worked = time.monotonic()
                self._batch_seconds = max(self._batch_seconds, worked - before)
            else:
                time.sleep(NAP_SECONDS)
            now = time.monotonic()
            if pending is None:
                if worker.wants_commit:
                    lifetime = 0.0  # a checkpoint now or soon, after which old ones can go
                interval = checkpoint_interval(
                    lifetime, self._commit_seconds, self.checkpoint_every
                )
                idle = now - worked if had_work and not worker.queue else 0.0
                vote = self._vote(now - began > interval, idle, result.unwritten)
                pending, cast = PendingVote(self.comm, vote), now
            waiting, held = map(bool, worker.agree(not pending.is_counted(), worker.needs_commit))
            if waiting:
                continue
            result, pending = pending.result, None
            self._vote_seconds = max(self._vote_seconds, now - cast)
            if result.ends_schedule:
                return result
            if result.full_buffer:
                self._commit(large_too=False, stops=False)
                held = False
            if now - reported > REPORT_SECONDS:
                reported = now
                self._report(label, result.work_done, now - began)

    def _vote(self, checkpoint: bool, idle_seconds: float, unwritten: float) -> Vote:
        """`unwritten` is the bytes that a checkpoint would take, by the last count."""
        worker = self.worker
        timed_bytes, timed_seconds = self._largest_commit
        commit = unwritten * timed_seconds / timed_bytes + SETUP_SECONDS * len(worker.crew)
        waiting = max(3 * self._vote_seconds, self._batch_seconds)
        waiting += worker.is_ahead * self._batch_seconds
        late = self.deadline.is_near(2 * max(commit, self._commit_seconds) + waiting)
        # A job is not ended on a far extrapolation: it times such a checkpoint first.
        guessed = unwritten > 4 * timed_bytes
        return Vote(
            signal=was_signalled(),
            deadline=late and not guessed,
            checkpoint=checkpoint or late,
            full_buffer=worker.wants_commit,
            busy=bool(worker.queue),
            idleness=idle_seconds / tolerated_idleness(self._commit_seconds, self.comm.size),
            work_done=worker.work_done,
            unwritten=worker.unwritten,
        )

    def _commit(self, large_too: bool, stops: bool) -> None:
        began, buffer = time.monotonic(), self.worker.buffer
        self.worker.save(large_too, stops)
        self.output.commit(buffer.parts, buffer.marks)
        written = self.comm.allreduce(buffer.nbytes)
        if 2 * written > max(self._largest_commit[0], ASSUMED_COMMIT[0]):
            self._largest_commit = written, time.monotonic() - began
        buffer.clear()

    def _report(self, label: str, done: float, seconds: float) -> None:
        left = max(self._work_left - done, 0.0)
        holder = self.output.lease.holder
        holder.fraction_done = 1 - left / self._work_in_all
        holder.seconds_left = left * seconds / done if done else left / self.comm.size
        self.progress.show(label, holder.fraction_done, holder.seconds_left)
