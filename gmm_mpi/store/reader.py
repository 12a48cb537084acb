"""The results in an output directory, as NumPy arrays."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gmm_mpi.boxes import Box, whole
from gmm_mpi.errors import BadInput
from gmm_mpi.spec import ChainSpec
from gmm_mpi.store.catalog import CHECKPOINT_FILE, Catalog
from gmm_mpi.store.durable import Damage
from gmm_mpi.store.manifest import Entry, Manifest
from gmm_mpi.store.parts import Arrays
from gmm_mpi.store.segment import SERIES, SLAB_BYTES, SNAPSHOTS, Column, Piece

T = TypeVar("T")
RETRIES = 10


class Snapshot(NamedTuple):
    step: int  # after thermalisation
    phi: np.ndarray
    z: np.ndarray


class Store:
    """A directory as it was at one commit. Later commits and compactions do not change it."""

    def __init__(self, manifest: Manifest, catalog: Catalog, lost: Damage | None = None) -> None:
        """`lost` says why the manifest had to be rebuilt."""
        self.manifest, self.catalog, self.lost_manifest = manifest, catalog, lost
        self.directory: Path = catalog.directory
        self.study: dict[str, Any] = manifest.provenance.study
        self.decisions: dict[str, Any] = manifest.provenance.decisions
        self.chains = [StoredChain(self, entry) for entry in manifest.chains]
        self.is_sampled = manifest.final and all(c.steps >= c.target for c in self.chains)

    @cached_property
    def complete(self) -> bool:
        """Whether every measurement is there and intact. To say yes, it reads them all."""
        return self.is_sampled and (intact := self.intact()).is_sampled and not intact.damage

    @property
    def damage(self) -> list[Damage]:
        """What has been found so far. `intact` finds all that the measurements have."""
        return [*filter(None, [self.lost_manifest]), *self.catalog.damage.values()]

    def intact(self) -> "Store":
        """Checks every series file. In the result a chain stands at its last intact mark."""
        self.reading(lambda: self.catalog.verify(self.catalog.contents))
        return Store(self.manifest, self.catalog, self.lost_manifest)

    def damaged_checkpoints(self) -> list[Damage]:
        """Checks every checkpoint file."""
        self.reading(lambda: self.checkpoints.verify(self.checkpoints.contents))
        return list(self.checkpoints.damage.values())

    @cached_property
    def checkpoints(self) -> Catalog:
        return Catalog(self.directory, (CHECKPOINT_FILE,))

    def reading(self, read: Callable[[], T]) -> T:
        """Reads again from the merged files if a run has compacted the directory meanwhile."""
        for _ in range(RETRIES):
            try:
                return read()
            except FileNotFoundError:
                self.catalog.refresh()
                self.__dict__.pop("checkpoints", None)
        return read()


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


class StoredChain:
    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self._entry = store, entry
        self.id, self.target = entry.id, entry.steps
        self.observables = store.manifest.provenance.observables  # users', by name
        self._snapshot_pieces: list[Piece] = []  # once they have been looked up
        self.block, self.pilot = entry.block, entry.pilot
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
        """Those that all rows have. A later release may go on with more."""
        tables = [piece.table for piece in self._store.catalog.cover(self.id, SERIES)]
        first = tables[0].columns if tables else ()
        return {c.name: c for c in first if all(c.name in table.places for table in tables)}

    def _loss(self, catalog: Catalog) -> Damage | None:
        if cause := catalog.losses.get(self.id) or next(iter(catalog.damage.values()), None):
            return Damage(f"{cause}. Running the study again recomputes chain {self.id}.")
        return None

    def _pieces(self, stream: str, start: int, stop: int) -> list[Piece]:
        catalog = self._store.catalog

        def choose() -> list[Piece]:
            cover = catalog.cover(self.id, stream)
            return [p.clip(start, stop) for p in cover if max(p.first, start) < min(p.stop, stop)]

        pieces = verified(catalog, choose)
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

        def read() -> None:
            for piece in self._pieces(SERIES, rows.start, rows.stop):
                piece.read_into(arrays, piece.first - rows.start)

        self._store.reading(read)
        return arrays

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
            yield from map(Snapshot, steps, phi, z)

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
