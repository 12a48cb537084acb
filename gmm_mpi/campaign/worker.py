"""A group of ranks working through its queue, in batches of bounded time."""

import time
from collections import deque
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from gmm_mpi.campaign.costs import kind_of
from gmm_mpi.campaign.running_chain import Buffer, RunningChain
from gmm_mpi.campaign.schedule import Work
from gmm_mpi.collective import Comm
from gmm_mpi.sampling.chain import Observable
from gmm_mpi.spec import ChainSpec
from gmm_mpi.store import Damage
from gmm_mpi.store.catalog import Checkpoint
from gmm_mpi.store.manifest import Entry
from gmm_mpi.store.segment import FIELD

BATCH_SECONDS = 0.02
MOST_GROWTH = 8
# A rank asks for a commit at half of this, and waits for one at all of it.
BUFFER_BYTES = 1 << 27


class Assignment(NamedTuple):
    entry: Entry
    spec: ChainSpec
    checkpoint: Checkpoint | None
    work: Work


class Worker:
    """Every rank of `ranks` calls every method."""

    def __init__(self, world: Comm, ranks: range, observables: Mapping[str, Observable]) -> None:
        self.ranks, self.observables = ranks, observables
        everyone = world.Get_group()
        members = everyone.Incl(ranks)
        self.group = world.Create_group(members)
        members.Free()
        everyone.Free()
        self.buffer = Buffer()
        self.queue: deque[Assignment] = deque()
        self.running: RunningChain | None = None
        self._batch_steps: dict[Hashable, int] = {}
        self.assign([])

    def close(self) -> None:
        self.running = None
        self.group.Free()

    def assign(self, queue: Iterable[Assignment]) -> None:
        """Follows a checkpoint. The chain in hand is kept if it is the first again."""
        self.queue = deque(queue)
        self.timings: dict[Hashable, list] = {}  # as `Costs.learn` takes them
        self._work_finished = self._work_in_hand = 0.0
        entry, _, checkpoint, _ = self.queue[0] if self.queue else (None,) * 4
        held = self.running and (self.running.entry, self.running.chain.step)
        if not checkpoint or held != (entry, checkpoint.mark.step):
            self.running = None

    def agree(self, *values: float) -> list[float]:
        """The largest of each value within the group."""
        if len(self.ranks) == 1:
            return list(values)
        largest = np.array(values, float)
        self.group.Allreduce(MPI.IN_PLACE, largest, MPI.MAX)
        return largest.tolist()

    @property
    def work_done(self) -> float:
        """Not collective. In the core-seconds that were planned for it, on the first rank."""
        return (self._work_finished + self._work_in_hand) * (self.group.rank == 0)

    @property
    def wants_commit(self) -> bool:
        """Not collective."""
        return self.buffer.borrows or 2 * self.buffer.nbytes > BUFFER_BYTES

    @property
    def needs_commit(self) -> bool:
        """Not collective."""
        return self.buffer.borrows or self.buffer.nbytes > BUFFER_BYTES

    def _begin(self, entry: Entry, spec: ChainSpec, checkpoint: Checkpoint | None) -> RunningChain:
        running = RunningChain(entry, spec, self.group, self.buffer, self.observables)
        if checkpoint is None:
            return running
        vanished = False
        try:
            running.restore(checkpoint)
        except FileNotFoundError:  # merged by another shard, which shares the pilots
            vanished = True
        if self.agree(vanished)[0]:
            return self._begin(entry, spec, None)
        if running.chain.checksum() != checkpoint.mark.checksum:
            path = checkpoint.pieces[FIELD].segment.path
            raise Damage(f"a field in {path} fails its checksum: delete that file, and run again")
        return running

    def run_batch(self) -> None:
        entry, spec, checkpoint, work = self.queue[0]
        running = self.running = self.running or self._begin(entry, spec, checkpoint)
        kind = kind_of(spec.point)
        pace = (kind, running.is_measuring, entry.pilot)
        most = self._batch_steps.get(pace, 1)
        began, step = time.perf_counter(), running.chain.step
        running.advance(most)
        (seconds,) = self.agree(time.perf_counter() - began)
        steps = running.chain.step - step
        if steps == most or seconds > BATCH_SECONDS:
            self._batch_steps[pace] = max(1, int(steps * min(BATCH_SECONDS / seconds, MOST_GROWTH)))
        if running.leads:
            timing = self.timings.setdefault(kind, [spec.point, len(self.ranks), 0, 0.0])
            timing[2:] = timing[2] + steps, timing[3] + seconds
        self._work_in_hand = min(
            self._work_in_hand + work.core_seconds * steps / work.steps, work.core_seconds
        )
        if running.is_done:
            # All that was planned: its setting up too, and the thermalisation that it did not need.
            self._work_finished, self._work_in_hand = self._work_finished + work.core_seconds, 0.0
            running.save()
            self.running = None
            self.queue.popleft()

    def save(self, large_too: bool) -> None:
        if self.running and (large_too or not self.running.is_large):
            self.running.save()
