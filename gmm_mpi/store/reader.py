"""The results in an output directory, as NumPy arrays."""

import os
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gmm_mpi.spec import BadInput, ChainSpec
from gmm_mpi.store.catalog import CHECKPOINT_FILE, SERIES_FILE, Catalog
from gmm_mpi.store.durable import Damage
from gmm_mpi.store.manifest import NAME, Entry, Manifest, read_manifest
from gmm_mpi.store.segment import SERIES, SNAPSHOTS, Column, Piece

T = TypeVar("T")
RETRIES = 10


class Snapshot(NamedTuple):
    step: int  # after thermalisation
    phi: np.ndarray
    z: np.ndarray


class Store:
    """A directory as it was at one commit. Later commits and compactions do not change it."""

    def __init__(self, directory: Path, manifest: Manifest, catalog: Catalog) -> None:
        self.directory, self.manifest, self.catalog = directory, manifest, catalog
        self.study: dict[str, Any] = manifest.provenance.study
        self.decisions: dict[str, Any] = manifest.provenance.decisions
        self.chains = [StoredChain(self, entry) for entry in manifest.chains]
        self.complete = manifest.final and all(c.steps >= c.target for c in self.chains)

    @cached_property
    def checkpoints(self) -> Catalog:
        return Catalog.read(self.directory, (CHECKPOINT_FILE,))

    def reading(self, read: Callable[[], T]) -> T:
        """Reads again from the merged files if a run has compacted the directory meanwhile."""
        for _ in range(RETRIES):
            try:
                return read()
            except FileNotFoundError:
                self.catalog = Catalog.read(self.directory, (SERIES_FILE,))
                self.__dict__.pop("checkpoints", None)
        return read()


class StoredChain:
    def __init__(self, store: Store, entry: Entry) -> None:
        self._store, self._entry = store, entry
        self.id, self.target, self.block, self.pilot = (
            entry.id,
            entry.steps,
            entry.block,
            entry.pilot,
        )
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
        pieces = self._store.catalog.cover(self.id, SERIES)
        return {column.name: column for piece in pieces[:1] for column in piece.table.columns}

    def _pieces(self, stream: str, start: int, stop: int) -> list[Piece]:
        cover = self._store.catalog.cover(self.id, stream)
        pieces = [p.clip(start, stop) for p in cover if max(p.first, start) < min(p.stop, stop)]
        if sum(piece.rows for piece in pieces) < stop - start:
            raise Damage(f"a file of {self._store.directory} was deleted while it was being read")
        for piece in pieces:
            piece.segment.verify()
        return pieces

    def series(
        self, names: Iterable[str] | None = None, start: int = 0, stop: int | None = None
    ) -> dict[str, np.ndarray]:
        """Rows `start:stop` of the named columns, or of all. Raises Damage on a failed checksum."""
        names = self.columns if names is None else [names] if isinstance(names, str) else names
        if not self._columns:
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
            catalog = self._store.checkpoints
            piece = catalog.fields(self.id).get(self._mark.step) if self._mark else None
            if piece is None:
                for damage in catalog.damaged_checkpoints.values():
                    raise damage
                raise BadInput(f"no field of chain {self.id} at step {self.steps} is stored")
            piece.segment.verify()
            arrays = piece.read()
            return arrays["phi"][0], arrays["z"][0]

        return self._store.reading(read)

    def snapshots(self) -> Iterator[Snapshot]:
        """The fields kept by `snapshot_every`, one at a time."""
        for row in range(self._mark.snapshots if self._mark else 0):
            arrays = self._store.reading(lambda: self._pieces(SNAPSHOTS, row, row + 1)[0].read())  # noqa: B023
            yield Snapshot((row + 1) * self._entry.snapshot_every, arrays["phi"][0], arrays["z"][0])


def read_store(directory: str | os.PathLike[str]) -> Store:
    """The results so far, of all shards. Safe while a run is writing."""
    path = Path(directory).absolute()
    manifest = read_manifest(path)
    if manifest is None:
        raise BadInput(f"{directory} is not an output directory of gmm_mpi: it has no {NAME}")
    return Store(path, manifest, Catalog.read(path, (SERIES_FILE,)))
