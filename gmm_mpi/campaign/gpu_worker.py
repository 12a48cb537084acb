"""A rank that drives a GPU: its crew is many chains, and their block sums are made there."""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.campaign.costs import kind_of
from gmm_mpi.campaign.running_chain import RunningChain
from gmm_mpi.campaign.worker import Assignment, Observables, Worker
from gmm_mpi.collective import Comm
from gmm_mpi.engine.stint import Stint
from gmm_mpi.gpu.device import Untrusted, open_device
from gmm_mpi.gpu.estimates import STEP_SECONDS, seconds_per_step
from gmm_mpi.gpu.fleet import Fleet, fleet_kind
from gmm_mpi.measurements import standard_names, wall_sums
from gmm_mpi.sampling import thermalization
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.sampling.trial import trusted_fleet
from gmm_mpi.sampling.walls import named_columns
from gmm_mpi.spec import ChainSpec, Point
from gmm_mpi.store.blocksums import reduce
from gmm_mpi.store.parts import Arrays

BATCH_SECONDS = 1.5  # of launches; long, since Python then visits every chain
CAUTION = 10  # times slower than planned, which a GPU may be until it has been timed
STRETCH = 2  # by which a batch may be longer, so as to end with a block
CREW_SITES, CREW_CHAINS = 2**25, 4096  # more would not fill a GPU better
BUFFER_BYTES = 1 << 29  # large, since each commit saves the whole crew
# Of a crew's measurements: in a batch of raw rows, and in one block, which may have to leave the
# device too. A batch of whole blocks stays there, and may take a share of its free memory.
RAW_BYTES, BLOCK_BYTES, RECORD_SHARE = 1 << 26, 1 << 30, 1 / 16
SLAB_ROWS = 1 << 21
Owner = tuple[int, RunningChain, Stint]  # of a seat


class Batch(NamedTuple):
    """It has begun on the device."""

    fleet: Fleet
    most: int
    groups: list[tuple[list[Owner], bool]]
    end: Callable[[], NDArray]
    began: float


@cache
def _crew_kind(point: Point) -> Hashable:
    return kind_of(point), fleet_kind(point)


def _row_bytes(point: Point) -> int:
    return 8 * point.model.potential.components * (len(standard_names(point)) + wall_sums(point))


def _steps_for(running: RunningChain, most: int, crew_row_bytes: int, record_bytes: int) -> int:
    """Within the memory, and up to the end of a block if that is near."""
    block, point = running.block_steps, running.point
    if not running.is_measuring:
        return most
    rows = (record_bytes if block else RAW_BYTES) // crew_row_bytes
    most = running.stint(min(most, max(rows, 1) * point.measure_every)).steps
    end = block and (-running.steps % block or max(most // block, 1) * block)
    return end if 0 < end <= STRETCH * most else most


def _columns(fleet: Fleet, point: Point, rows: NDArray, extras: bool = True) -> Arrays:
    """Of one seat after another."""
    return named_columns(point, *fleet.parted(rows.reshape(-1, *rows.shape[2:]), extras))


def _block_sums(fleet: Fleet, point: Point, rows: NDArray, block: int) -> Arrays:
    """The processor repeats the first block, as a check."""
    device = fleet.device
    sums = reduce(point, _columns(fleet, point, rows), block, slab_rows=SLAB_ROWS)
    sums = {name: device.fetch(x) for name, x in sums.items()}
    repeated = reduce(point, _columns(fleet, point, device.fetch(rows[:1, :block])), block)
    for name, first in repeated.items():
        scale = np.abs(first).max(initial=1)
        if not np.allclose(sums[name][:1], first, 1e-6, 1e-9 * scale, equal_nan=True):
            raise Untrusted(device, f"the block sum {name}")
    return sums


def _fetched(fleet: Fleet, record: NDArray, owners: list[Owner], are_blocks: bool) -> Arrays:
    (_, first, stint), seats = owners[0], np.array([seat for seat, _, _ in owners])
    rows = record[fleet.device.put(seats), : len(stint.moments)]
    if are_blocks:
        return _block_sums(fleet, first.point, rows, first.entry.block)
    return _columns(fleet, first.point, fleet.device.fetch(rows), stint.extras)


def _hand_out(columns: Arrays, owners: list[Owner], are_blocks: bool) -> None:
    each = len(next(iter(columns.values()))) // len(owners)
    for at, (_, running, stint) in enumerate(owners):
        own = {name: x[at * each : (at + 1) * each] for name, x in columns.items()}
        running.record(stint, own, are_blocks)


def _alike(crew: list[RunningChain], stints: list[Stint]) -> list[tuple[list[Owner], bool]]:
    """Seats whose rows are treated at once, and whether those are whole blocks."""
    groups = defaultdict(list)
    for seat, (running, stint) in enumerate(zip(crew, stints, strict=True)):
        block = running.block_steps
        is_whole = block and running.steps % block == stint.steps % block == 0
        summed = running.point if is_whole else None  # the sums depend on it
        if stint.steps:
            groups[len(stint.moments), stint.extras, summed].append((seat, running, stint))
    return [(owners, summed is not None) for (_, _, summed), owners in groups.items()]


class GpuWorker(Worker):
    """Teams need Python only to start a batch. So while they make block sums, the next batch runs
    *ahead*: during the handing out of the last one's rows, and during commits."""

    def __init__(self, world: Comm, ranks: range, observables: Observables, device: str) -> None:
        self.device = device
        self.fleet: Fleet | None = None
        self._ahead: Batch | None = None
        super().__init__(world, ranks, observables)

    def _batch_seconds(self) -> float:
        return BATCH_SECONDS

    def _first_steps(self) -> int:
        """A whole block if that is safe, since parts of one go through the processor."""
        if len(self.crew) == 1 or self.device != "gpu":
            return 1
        seconds = STEP_SECONDS + len(self.crew) * seconds_per_step(self.crew[0].point)
        return max(1, int(BATCH_SECONDS / CAUTION / seconds))

    def _buffer_bytes(self) -> int:
        return BUFFER_BYTES

    @cached_property
    def _record_bytes(self) -> int:
        return int(RECORD_SHARE * open_device(self.device).free_bytes())

    def _next_crew(self) -> list[Assignment]:
        """The first chain, and those like it. Python's observables see one chain at a time."""
        first = next(iter(self.queue.values()))
        point, entry = first.spec.point, first.entry
        rows = max(entry.block, thermalization.BLOCKS * thermalization.SAMPLES_PER_BLOCK)
        room = min(BLOCK_BYTES, self._record_bytes)
        seats = min(CREW_SITES // point.sites, room // (rows * _row_bytes(point)))
        crew, kind = [], (_crew_kind(point), entry.block, entry.pilot)
        for x in self.queue.values():
            if (_crew_kind(x.spec.point), x.entry.block, x.entry.pilot) == kind:
                crew.append(x)
            if len(crew) >= min(seats, CREW_CHAINS) or self.observables and not entry.pilot:
                break
        return crew

    def _new_chains(self, specs: list[ChainSpec], observables: Observables) -> list[Chain]:
        self.fleet = fleet = trusted_fleet(self.device, specs[0].point, len(specs))
        return [Chain(spec, observables=observables, device=fleet) for spec in specs]

    def _dismiss(self) -> None:
        super()._dismiss()
        self.fleet = self._ahead = None

    def _limits(self, most: int) -> tuple[int, int, int]:
        return most, len(self.crew) * _row_bytes(self.crew[0].point), self._record_bytes

    def _begin_batch(self, fleet: Fleet, most: int) -> Batch:
        limits = self._limits(most)
        stints = [Stint(0) if x.is_done else x.stint(_steps_for(x, *limits)) for x in self.crew]
        groups, began = _alike(self.crew, stints), time.perf_counter()
        return Batch(fleet, most, groups, fleet.begin(stints), began)

    def _end_batch(self, batch: Batch, next_most: int) -> float:
        """Returns its seconds. Unless `next_most` is 0, another may go ahead."""
        was_ahead, asked = batch is self._ahead, time.perf_counter() - batch.began
        self._ahead, record = None, batch.end()
        if (seconds := time.perf_counter() - batch.began) < 1.05 * asked and was_ahead:
            seconds = min(seconds, BATCH_SECONDS)  # it may have ended long ago
        fetched = [_fetched(batch.fleet, record, *group) for group in batch.groups]
        # A snapshot needs the field to wait, and thermalisation decides the next steps.
        is_plain = all(
            are_blocks and not any(x.entry.snapshot_every for _, x, _ in owners)
            for owners, are_blocks in batch.groups
        )
        if next_most and is_plain and batch.fleet.has_teams:
            self._ahead = self._begin_batch(batch.fleet, next_most)
        for columns, group in zip(fetched, batch.groups, strict=True):
            _hand_out(columns, *group)
        return seconds

    def _advance(self, most: int) -> float:
        if len(self.crew) == 1 or not self.fleet:
            return super()._advance(_steps_for(self.crew[0], *self._limits(most)))
        return self._end_batch(self._ahead or self._begin_batch(self.fleet, most), most)

    @property
    def is_ahead(self) -> bool:
        return self._ahead is not None

    def save(self, large_too: bool, stops: bool) -> None:
        if all(running.is_saved for running in self.crew):
            return
        if batch := self._ahead:
            self._end_batch(batch, 0)
        super().save(large_too, stops)
        if batch and not stops:  # the buffer has copies of fields as small as these
            self._ahead = self._begin_batch(batch.fleet, batch.most)
