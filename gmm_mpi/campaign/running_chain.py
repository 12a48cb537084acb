"""One chain on its way: restored, advanced in batches, and saved."""

from functools import partial

from gmm_mpi.campaign.capacity import field_bytes, row_bytes
from gmm_mpi.collective import Comm
from gmm_mpi.engine.stint import Stint
from gmm_mpi.sampling.chain import Chain
from gmm_mpi.sampling.states import state_types
from gmm_mpi.sampling.thermalization import Thermalizer
from gmm_mpi.store.blocksums import reduce
from gmm_mpi.store.catalog import Checkpoint
from gmm_mpi.store.manifest import Entry
from gmm_mpi.store.parts import Arrays, Part, RowFormat, concatenated, format_of
from gmm_mpi.store.segment import CARRY, FIELD, SERIES, SNAPSHOTS, WINDOW, Column, Mark

# A rank's share of a field, in sites, above which it is written straight from the chain.
LARGEST_COPY = 1 << 22


class Buffer:
    """What a rank will write at the next commit."""

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.parts: list[Part] = []
        self.marks: list[Mark] = []
        self.nbytes = 0
        self.borrows = False  # a part reads from a chain, which must stand still until the commit

    def add(self, stream: str, chain: str, first: int, arrays: Arrays) -> None:
        if rows := len(next(iter(arrays.values()))):
            self.parts.append(Part(format_of(stream, arrays), chain, first, rows, lambda: arrays))
            self.nbytes += sum(array.nbytes for array in arrays.values())


class RunningChain:
    """Every rank of `group` calls every method. Its first rank keeps the series."""

    def __init__(self, entry: Entry, chain: Chain, group: Comm, buffer: Buffer) -> None:
        self.entry, self.chain, self.group, self.buffer = entry, chain, group, buffer
        self.point = chain.spec.point
        self.leads = group.rank == 0
        self.is_large = self.point.sites > LARGEST_COPY * group.size
        self.field_bytes = field_bytes(self.point) // group.size
        self.thermalization, self.settled = entry.thermalize, True
        self.thermalizer = Thermalizer(self.point)
        self.carry: list[Arrays] = []  # the measurements of an unfinished block
        self.saved_step = 0

    def restore(self, checkpoint: Checkpoint) -> None:
        mark, pieces = checkpoint
        for box in self.chain.slabs():
            self.chain.write(**pieces[FIELD].read(box), box=box)
        self.chain.step = self.saved_step = mark.step
        if mark.thermalization >= 0:
            self.thermalization, self.settled = mark.thermalization, bool(mark.settled)
        if WINDOW in pieces:
            self.thermalizer = Thermalizer(self.point, pieces[WINDOW].read()["sums"])
        if CARRY in pieces and self.leads:
            self.carry = [pieces[CARRY].read()]

    @property
    def is_measuring(self) -> bool:
        return self.thermalization is not None and self.chain.step >= self.thermalization

    @property
    def steps(self) -> int:
        return self.chain.step - (self.thermalization or 0) if self.is_measuring else 0

    @property
    def is_done(self) -> bool:
        return self.is_measuring and self.steps >= self.entry.steps

    @property
    def is_saved(self) -> bool:
        return self.chain.step == self.saved_step

    @property
    def rows(self) -> int:
        return self.entry.rows(self.steps // self.point.measure_every)

    @property
    def unwritten(self) -> int:
        """The bytes that `save` would add."""
        carried = self.leads * self.entry.carried(self.steps // self.point.measure_every)
        return self.field_bytes + carried * row_bytes(self.point)

    @property
    def block_steps(self) -> int:
        """Of a block, if the next measurements go into one, and else 0."""
        sums = self.is_measuring and self._raw_steps(self.steps) <= 0
        return sums * self.entry.block * self.point.measure_every

    def _raw_steps(self, steps: int) -> int:
        return self.entry.raw_rows * self.point.measure_every - steps

    def advance(self, most: int) -> None:
        stint = self.stint(most)
        self.record(stint, self.chain.take(stint))

    def stint(self, most: int) -> Stint:
        """The next: at least one step and at most `most`."""
        if self.thermalization is None:
            return self.thermalizer.stint(self.chain, most)
        if not self.is_measuring:
            return Stint(min(most, self.thermalization - self.chain.step))
        steps = min(most, self.entry.steps - self.steps)
        if every := self.entry.snapshot_every:
            steps = min(steps, every - self.steps % every)
        if (raw_steps := self._raw_steps(self.steps)) > 0:
            steps = min(steps, raw_steps)
        return self.chain.stint(steps, self.thermalization)

    def record(self, stint: Stint, columns: Arrays, are_blocks: bool = False) -> None:
        """Once it has been taken. If it is whole blocks, the columns may be their sums."""
        if self.thermalization is None:
            if verdict := self.thermalizer.judge(stint, columns):
                self.thermalization, self.settled = verdict
        elif stint.extras:
            before = self.steps - stint.steps
            first = self.entry.rows(before // self.point.measure_every)
            if self.leads and self.entry.block and self._raw_steps(before) <= 0 and not are_blocks:
                self._add_blocks(first, columns)
            elif self.leads:
                self.buffer.add(SERIES, self.entry.id, first, columns)
            if (every := self.entry.snapshot_every) and self.steps % every == 0:
                self._add_field(SNAPSHOTS, self.steps // every - 1)

    def _add_blocks(self, first: int, columns: Arrays) -> None:
        self.carry.append(columns)
        if end := (self.rows - first) * self.entry.block:
            columns = concatenated(self.carry)
            whole = {name: column[:end] for name, column in columns.items()}
            self.carry = [{name: column[end:].copy() for name, column in columns.items()}]
            self.buffer.add(
                SERIES, self.entry.id, first, reduce(self.point, whole, self.entry.block)
            )

    def _add_field(self, stream: str, number: int) -> None:
        buffer, boxes, shape = self.buffer, self.chain.slabs(), self.point.shape
        if self.group.size == 1 and len(boxes) == 1:
            row = {name: array[None] for name, array in self.chain.state(boxes[0]).items()}
            return buffer.add(stream, self.entry.id, number, row)
        types = state_types(self.point).items()
        form = RowFormat(stream, tuple(Column(n, shape + x.shape, x.base.str) for n, x in types))
        for box in boxes:
            load = partial(self.chain.state, box) if self.is_large else self.chain.state(box).copy
            buffer.parts.append(Part(form, self.entry.id, number, 1, load, box))
        buffer.nbytes += self.field_bytes
        buffer.borrows |= self.is_large
        return None

    def save(self) -> None:
        """Adds a checkpoint to the buffer, unless the last one is still current."""
        step, entry = self.chain.step, self.entry
        if self.is_saved:
            return
        self.saved_step = step
        self._add_field(FIELD, step)
        checksum = self.chain.checksum()
        if not self.leads:
            return
        if self.thermalization is None:
            self.buffer.add(WINDOW, entry.id, step, {"sums": self.thermalizer.window.copy()})
        if self.carry:
            self.buffer.add(CARRY, entry.id, step, concatenated(self.carry))
        known = -1 if self.thermalization is None else self.thermalization
        snapshots = entry.snapshot_every and self.steps // entry.snapshot_every
        self.buffer.marks.append(
            Mark(entry.id, step, known, self.settled, self.rows, snapshots, checksum)
        )
