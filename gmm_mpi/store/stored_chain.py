"""One chain of an output directory: its series, its field and its snapshots."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmm_mpi.boxes import Box, whole
from gmm_mpi.errors import BadInput
from gmm_mpi.spec import ChainSpec
from gmm_mpi.store import blocksums
from gmm_mpi.store.catalog import Catalog
from gmm_mpi.store.durable import Damage
from gmm_mpi.store.manifest import Entry
from gmm_mpi.store.parts import Arrays, format_of
from gmm_mpi.store.segment import SERIES, SLAB_BYTES, SNAPSHOTS, Column, Piece

if TYPE_CHECKING:
    from gmm_mpi.store.reader import Store

REDUCED_ROWS = 2**16  # raw ones, at a time


class Snapshot(NamedTuple):
    step: int  # after thermalisation
    phi: np.ndarray
    z: np.ndarray


def verified(catalog: Catalog, choose: Callable[[], list[Piece]]) -> list[Piece]:
    """Verifying may drop a piece, and so bring another copy of its rows into the choice."""
    pieces: list[Piece] = []
    while pieces != (pieces := choose()):
        catalog.verify(piece.segment.path for piece in pieces)
    return pieces


def coalesced(pieces: list[Piece]) -> list[Piece]:
    """Consecutive pieces that are also neighbours in a table become one."""
    runs: list[list[Piece]] = []
    for piece in pieces:
        head = runs[-1][0] if runs else None
        if (
            head
            and head.table is piece.table
            and 0 < piece.offset - head.offset == piece.first - head.first
            and (piece.stop - head.first) * head.table.row_bytes <= SLAB_BYTES
        ):
            runs[-1].append(piece)
        else:
            runs.append([piece])
    return [run[0]._replace(rows=run[-1].stop - run[0].first) for run in runs]


def shared_columns(pieces: list[Piece]) -> dict[str, Column]:
    """A later release may go on with more."""
    first = pieces[0].table.columns if pieces else ()
    return {c.name: c for c in first if all(c.name in piece.table.places for piece in pieces)}


class StoredChain:
    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self._entry = store, entry
        self.id, self.target = entry.id, entry.steps
        self.observables = store.manifest.provenance.observables  # users', by name
        self._snapshot_pieces: list[Piece] = []  # once they have been looked up
        self.block, self.pilot = entry.block, entry.pilot
        self.raw: StoredChain | None = None  # the rows from before `block` was switched on
        self._mark = mark = next(iter(store.catalog.marks(entry.id)), None)
        self.steps = mark.steps if mark else 0
        self.rows = mark.rows if mark else 0
        self.checksum = mark.checksum if mark else None
        self.settled = bool(mark.settled) if mark else True
        # Until thermalisation is over, the steps spent on it so far.
        self.thermalization = mark.step - mark.steps if mark else 0

    def __repr__(self) -> str:
        point = self.spec.point
        return f"<StoredChain {self.id}: shape {point.shape}, v = {point.v}, {self.steps} steps>"

    @cached_property
    def spec(self) -> ChainSpec:
        return self._entry.spec(self._store.manifest.points)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(self._columns)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        """Later rows may be of another kind, if a run has switched `block` on meanwhile."""
        return shared_columns(self._cover(0, self.rows))

    def _cover(self, start: int, stop: int, stream: str = SERIES) -> list[Piece]:
        cover = self._store.catalog.cover(self.id, stream)
        return [p.clip(start, stop) for p in cover if max(p.first, start) < min(p.stop, stop)]

    def _loss(self, catalog: Catalog) -> Damage | None:
        if cause := catalog.losses.get(self.id) or next(iter(catalog.damage.values()), None):
            return Damage(f"{cause}. Running the study again recomputes chain {self.id}.")
        return None

    def _pieces(self, stream: str, start: int, stop: int) -> list[Piece]:
        catalog = self._store.catalog
        pieces = verified(catalog, lambda: self._cover(start, stop, stream))
        if sum(piece.rows for piece in pieces) < stop - start:
            deleted = Damage(f"a file of {catalog.directory} was deleted while it was being read")
            raise self._loss(catalog) or deleted
        return pieces

    def series(
        self, names: Iterable[str] | None = None, start: int = 0, stop: int | None = None
    ) -> dict[str, np.ndarray]:
        """Rows `start:stop` of the named columns, or of all. Raises Damage on a failed checksum."""
        names = self.columns if names is None else [names] if isinstance(names, str) else names
        if not self._columns:
            if self.rows:
                self._pieces(SERIES, 0, self.rows)  # says what became of them
            return {name: np.empty(0) for name in names}
        rows = range(self.rows)[start:stop]
        arrays = {}
        for name in names:
            if name not in self._columns:
                raise BadInput(f"no column {name!r}; there are {', '.join(self._columns)}")
            column = self._columns[name]
            arrays[name] = np.empty((len(rows), *column.shape), column.dtype)
        self._store.reading(lambda: self._fill(arrays, rows.start, rows.stop))
        return arrays

    def _fill(self, arrays: Arrays, start: int, stop: int) -> None:
        for piece in self._pieces(SERIES, start, stop):
            piece.read_into(arrays, piece.first - start)

    def field(self) -> tuple[np.ndarray, np.ndarray]:
        """(φ, z) after `steps` steps, whole, in this process's memory."""

        def read() -> tuple[np.ndarray, np.ndarray]:
            catalog, step = self._store.checkpoints, self._mark.step if self._mark else -1
            pieces = verified(catalog, lambda: [*filter(None, [catalog.fields(self.id).get(step)])])
            if not pieces:
                absent = BadInput(f"no field of chain {self.id} at step {self.steps} is stored")
                raise self._loss(catalog) or absent
            arrays = pieces[0].read()
            return arrays["phi"][0], arrays["z"][0]

        return self._store.reading(read)

    @property
    def snapshot_count(self) -> int:
        return self._mark.snapshots if self._mark else 0

    def snapshots(self) -> Iterator[Snapshot]:
        """The fields kept by `snapshot_every`, one at a time."""
        for steps, phi, z in self.snapshot_batches():
            yield from map(Snapshot, steps, phi, z, strict=True)

    def snapshot_batches(self) -> Iterator[tuple[range, np.ndarray, np.ndarray]]:
        """Their steps, φ and z, for as many at a time as lie together in a few megabytes."""
        done, every = 0, self._entry.snapshot_every
        while done < self.snapshot_count:
            arrays = self._store.reading(partial(self._read_snapshots, done, self.snapshot_count))
            first, done = done + 1, done + len(arrays["z"])
            yield range(first * every, done * every + 1, every), arrays["phi"], arrays["z"]

    def snapshot(self, number: int, box: Box | None = None) -> Snapshot:
        """One of them, counted as in a list, or else the slices `box` of it."""
        row = range(self.snapshot_count)[number]
        box = box or whole(self.spec.point.shape)
        arrays = self._store.reading(partial(self._read_snapshots, row, row + 1, box))
        return Snapshot((row + 1) * self._entry.snapshot_every, arrays["phi"], arrays["z"])

    def _read_snapshots(self, start: int, stop: int, box: Box | None = None) -> Arrays:
        """Up to the end of the piece that holds the first."""
        pieces = self._snapshot_pieces
        if not pieces:
            pieces += coalesced(self._pieces(SNAPSHOTS, 0, self.snapshot_count))
        piece = pieces[bisect_right(pieces, start, key=lambda piece: piece.first) - 1]
        try:
            return piece.clip(start, stop).read(box)
        except FileNotFoundError:
            pieces.clear()
            raise


class RawPart(StoredChain):
    def __init__(self, store: Store, entry: Entry) -> None:
        super().__init__(store, entry)
        self.block, self.rows = 0, min(self.rows, entry.raw_rows)


class SwitchedChain(StoredChain):
    """It began with raw rows. They are reduced as they are read, so it shows blocks throughout."""

    raw: RawPart

    def __init__(self, store: Store, entry: Entry) -> None:
        super().__init__(store, entry)
        self.raw = RawPart(store, entry)
        self._early = self.raw.rows // self.block  # blocks
        self.rows += self._early - self.raw.rows

    def _reduced(self, start: int, stop: int) -> Arrays:
        rows = self.raw.series(None, start * self.block, stop * self.block)
        return blocksums.reduce(self.spec.point, rows, self.block)

    @cached_property
    def _columns(self) -> dict[str, Column]:
        if not self.raw.columns:
            return {}
        later = self._cover(self.raw.rows, self.raw.rows + self.rows - self._early)
        columns = format_of(SERIES, self._reduced(0, 0)).columns
        return {c.name: c for c in columns if all(c.name in p.table.places for p in later)}

    def _fill(self, arrays: Arrays, start: int, stop: int) -> None:
        turn, stride = min(max(start, self._early), stop), max(1, REDUCED_ROWS // self.block)
        for at in range(start, turn, stride):
            blocks = self._reduced(at, end := min(at + stride, turn))
            for name, array in arrays.items():
                array[at - start : end - start] = blocks[name]
        shift = self.raw.rows - self._early
        rest = {name: array[turn - start :] for name, array in arrays.items()}
        super()._fill(rest, turn + shift, stop + shift)
