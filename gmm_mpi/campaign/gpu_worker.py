"""A rank that drives a GPU: its crew is many chains, and their block sums are made there."""

import time
from collections import defaultdict
from collections.abc import Hashable
from functools import cache

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.campaign.costs import kind_of
from gmm_mpi.campaign.running_chain import RunningChain
from gmm_mpi.campaign.worker import BUFFER_BYTES, Assignment, Observables, Worker
from gmm_mpi.collective import Comm
from gmm_mpi.engine.stint import Stint
from gmm_mpi.gpu.device import Untrusted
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
STRETCH = 2  # by which a batch may be longer, so as to end with a block
CREW_SITES, CREW_CHAINS = 2**25, 4096  # more would not fill a GPU better
RECORD_BYTES = 1 << 30  # of a batch's measurements, on the device
SLAB_ROWS = 1 << 20
Owner = tuple[int, RunningChain, Stint]  # of a seat


@cache
def _crew_kind(point: Point) -> Hashable:
    return kind_of(point), fleet_kind(point)


def _row_bytes(point: Point) -> int:
    return 8 * point.model.potential.components * (len(standard_names(point)) + wall_sums(point))


def _steps_for(running: RunningChain, most: int, crew_row_bytes: int) -> int:
    """Within the memory, and up to the end of a block if that is near."""
    block, point = running.block_steps, running.point
    if not running.is_measuring:
        return most
    rows = (RECORD_BYTES if block else BUFFER_BYTES // 2) // crew_row_bytes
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


def _hand_out(fleet: Fleet, record: NDArray, owners: list[Owner], are_blocks: bool) -> None:
    (_, first, stint), seats = owners[0], np.array([seat for seat, _, _ in owners])
    rows = record[fleet.device.put(seats), : len(stint.moments)]
    if are_blocks:
        columns = _block_sums(fleet, first.point, rows, first.entry.block)
    else:
        columns = _columns(fleet, first.point, fleet.device.fetch(rows), stint.extras)
    each = len(next(iter(columns.values()))) // len(owners)
    for at, (_, running, stint) in enumerate(owners):
        own = {name: x[at * each : (at + 1) * each] for name, x in columns.items()}
        running.record(stint, own, are_blocks)


class GpuWorker(Worker):
    def __init__(self, world: Comm, ranks: range, observables: Observables, device: str) -> None:
        self.device = device
        self.fleet: Fleet | None = None
        super().__init__(world, ranks, observables)

    def _batch_seconds(self) -> float:
        return BATCH_SECONDS

    def _next_crew(self) -> list[Assignment]:
        """The first chain, and those like it. Python's observables see one chain at a time."""
        first = next(iter(self.queue.values()))
        point, entry = first.spec.point, first.entry
        rows = max(entry.block, thermalization.BLOCKS * thermalization.SAMPLES_PER_BLOCK)
        seats = min(CREW_SITES // point.sites, RECORD_BYTES // (rows * _row_bytes(point)))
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
        self.fleet = None

    def _advance(self, most: int) -> float:
        crew, row_bytes = self.crew, len(self.crew) * _row_bytes(self.crew[0].point)
        if len(crew) == 1 or not self.fleet:
            return super()._advance(_steps_for(crew[0], most, row_bytes))
        stints = [
            Stint(0) if running.is_done else running.stint(_steps_for(running, most, row_bytes))
            for running in crew
        ]
        # Seats whose rows are treated at once. Whole blocks are summed, which depends on the point.
        alike = defaultdict(list)
        for seat, (running, stint) in enumerate(zip(crew, stints, strict=True)):
            block = running.block_steps
            is_whole = block and running.steps % block == stint.steps % block == 0
            summed = running.point if is_whole else None
            if stint.steps:
                alike[len(stint.moments), stint.extras, summed].append((seat, running, stint))
        began, record = time.perf_counter(), self.fleet.run(stints)
        seconds = time.perf_counter() - began
        for (_, _, summed), owners in alike.items():
            _hand_out(self.fleet, record, owners, are_blocks=summed is not None)
        return seconds
