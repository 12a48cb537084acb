"""A group of ranks working through its queue, in batches of bounded time."""

import time
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np
from mpi4py import MPI

from gmm_mpi.campaign.costs import kind_of
from gmm_mpi.campaign.running_chain import Buffer, RunningChain
from gmm_mpi.campaign.schedule import Work
from gmm_mpi.collective import Comm
from gmm_mpi.sampling.chain import Chain, Observable
from gmm_mpi.spec import ChainSpec
from gmm_mpi.store import Damage
from gmm_mpi.store.catalog import Checkpoint
from gmm_mpi.store.manifest import Entry
from gmm_mpi.store.segment import FIELD

BATCH_SECONDS = 0.02
MOST_GROWTH = 8
# A rank asks for a commit at half of this, and waits for one at all of it.
BUFFER_BYTES = 1 << 27
Observables = Mapping[str, Observable]


class Assignment(NamedTuple):
    entry: Entry
    spec: ChainSpec
    checkpoint: Checkpoint | None
    work: Work


class Worker:
    """Every rank of `ranks` calls every method."""

    def __init__(self, world: Comm, ranks: range, observables: Observables) -> None:
        self.ranks, self.observables = ranks, observables
        everyone = world.Get_group()
        members = everyone.Incl(ranks)
        self.group = world.Create_group(members)
        members.Free()
        everyone.Free()
        self.buffer = Buffer()
        self.crew: list[RunningChain] = []  # the chains in hand: on a processor, one
        self._batch_steps: dict[Hashable, int] = {}
        self.assign([])

    def close(self) -> None:
        self._dismiss()
        self.group.Free()

    def assign(self, queue: Iterable[Assignment]) -> None:
        """Follows a checkpoint. The chains in hand are kept if they come first again."""
        held = {r.entry.id: (r.entry, r.chain.step) for r in self.crew if not r.is_done}
        self.queue = OrderedDict((assignment.entry.id, assignment) for assignment in queue)
        self.timings: dict[Hashable, list] = {}  # as `Costs.learn` takes them
        self._work_finished, self._work_in_hand = 0.0, dict[str, float]()
        wanted = self._next_crew() if self.queue else []
        if held != {x.id: (x, saved and saved.mark.step) for x, _, saved, _ in wanted} or not held:
            self._dismiss()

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
        return (self._work_finished + sum(self._work_in_hand.values())) * (self.group.rank == 0)

    @property
    def wants_commit(self) -> bool:
        """Not collective."""
        return self.buffer.borrows or 2 * self.buffer.nbytes > self._buffer_bytes()

    @property
    def needs_commit(self) -> bool:
        """Not collective."""
        return self.buffer.borrows or self.buffer.nbytes > self._buffer_bytes()

    @property
    def unwritten(self) -> int:
        """Not collective. The bytes that a checkpoint would take."""
        return self.buffer.nbytes + sum(running.unwritten for running in self.crew)

    # A GPU's worker has its own of these eight.
    @property
    def is_ahead(self) -> bool:
        """Not collective. Whether a batch is under way, which `save` must wait for."""
        return False

    def _dismiss(self) -> None:
        self.crew = []

    def _batch_seconds(self) -> float:
        return BATCH_SECONDS

    def _first_steps(self) -> int:
        """Of a batch of a kind that has not been timed yet."""
        return 1

    def _buffer_bytes(self) -> int:
        return BUFFER_BYTES

    def _next_crew(self) -> list[Assignment]:
        return [next(iter(self.queue.values()))]

    def _new_chains(self, specs: list[ChainSpec], observables: Observables) -> list[Chain]:
        return [Chain(spec, self.group, observables=observables) for spec in specs]

    def _advance(self, most: int) -> float:
        """Returns the seconds that fewer steps would have shortened."""
        began = time.perf_counter()
        self.crew[0].advance(most)
        return time.perf_counter() - began

    def _begin(self, crew: list[Assignment]) -> list[RunningChain]:
        observables = {} if crew[0].entry.pilot else self.observables
        chains = self._new_chains([assignment.spec for assignment in crew], observables)
        begun = []
        for (entry, _, checkpoint, _), chain in zip(crew, chains, strict=True):
            begun.append(running := RunningChain(entry, chain, self.group, self.buffer))
            if checkpoint and not self._restored(running, checkpoint):
                return self._begin(
                    [x._replace(checkpoint=None) if x.entry == entry else x for x in crew]
                )
        return begun

    def _restored(self, running: RunningChain, checkpoint: Checkpoint) -> bool:
        vanished = False
        try:
            running.restore(checkpoint)
        except FileNotFoundError:  # merged by another shard, which shares the pilots
            vanished = True
        if self.agree(vanished)[0]:
            return False
        if running.chain.checksum() != checkpoint.mark.checksum:
            path = checkpoint.pieces[FIELD].segment.path
            raise Damage(f"a field in {path} fails its checksum: delete that file, and run again")
        return True

    def run_batch(self) -> None:
        self.crew = self.crew or self._begin(self._next_crew())
        busy = [running for running in self.crew if running.entry.id in self.queue]
        first, kind, limit = busy[0], kind_of(busy[0].point), self._batch_seconds()
        # In a larger crew, some chains measure while others do not yet.
        measures = len(busy) == 1 and first.is_measuring
        pace = kind, len(busy).bit_length(), measures, first.entry.pilot
        most = self._batch_steps.get(pace) or self._first_steps()
        began, before = time.perf_counter(), [running.chain.step for running in busy]
        stepping, seconds = self.agree(self._advance(most), time.perf_counter() - began)
        taken = [running.chain.step - step for running, step in zip(busy, before, strict=True)]
        if 2 * (steps := max(taken)) > most or stepping > limit:
            self._batch_steps[pace] = max(1, int(steps * min(limit / stepping, MOST_GROWTH)))
        if first.leads:
            timing = self.timings.setdefault(kind, [first.point, len(self.ranks), 0, 0.0])
            timing[2:] = timing[2] + sum(taken), timing[3] + seconds
        for running, steps in zip(busy, taken, strict=True):
            self._account(running, steps)
        if all(running.is_done for running in busy):
            self._dismiss()

    def _account(self, running: RunningChain, steps: int) -> None:
        name = running.entry.id
        work, done = self.queue[name].work, self._work_in_hand.pop(name, 0.0)
        if running.is_done:
            # All that was planned: its setting up too, and the thermalisation that it did not need.
            self._work_finished += work.core_seconds
            running.save()
            del self.queue[name]
        else:
            done += work.core_seconds * steps / work.steps
            self._work_in_hand[name] = min(done, work.core_seconds)

    def save(self, large_too: bool, stops: bool) -> None:
        """Unless the job `stops`, a GPU may go on afterwards."""
        for running in self.crew:
            if large_too or not running.is_large:
                running.save()
