"""Reading a segment: an immutable HDF5 file that holds pieces of many chains.

A footer after the HDF5 data gives the place of every dataset and a checksum of every byte. With it
a read is one system call, and `status` need not load the HDF5 library.
"""

import math
import os
import zlib
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from gmm_mpi.lattice.grid import Box, extents
from gmm_mpi.store.durable import Damage, unseal
from gmm_mpi.store.manifest import Provenance

# The streams. Rows of the first two are numbered from 0, and kept for good in series files.
SERIES, SNAPSHOTS = "series", "snapshots"
# These make up a checkpoint, are numbered by the chain's step, and are kept in checkpoint files.
FIELD, CARRY, WINDOW = CHECKPOINT_STREAMS = "field", "carry", "window"

SLAB_BYTES = 1 << 24
LENGTH_DIGITS = 16
PIECES = np.dtype(
    [("chain", "S32"), ("table", "S24"), ("first", "<i8"), ("rows", "<i8"), ("offset", "<i8")]
)
MARKS = np.dtype(
    [
        ("chain", "S32"),
        ("step", "<i8"),
        ("thermalization", "<i8"),
        ("settled", "i1"),
        ("rows", "<i8"),
        ("snapshots", "<i8"),
        ("checksum", "S64"),
    ]
)


class Column(msgspec.Struct, frozen=True):
    name: str
    shape: tuple[int, ...]  # of one row
    dtype: str

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Table(msgspec.Struct, dict=True):
    """An HDF5 group of datasets with equally many rows."""

    stream: str
    columns: tuple[Column, ...]
    addresses: list[int]

    @cached_property
    def places(self) -> dict[str, tuple[int, int]]:
        """Each column's address in the file, and the size of its rows."""
        pairs = zip(self.columns, self.addresses, strict=True)
        return {column.name: (address, column.row_bytes) for column, address in pairs}

    @cached_property
    def row_bytes(self) -> int:
        return sum(column.row_bytes for column in self.columns)


class Index(msgspec.Struct):
    """Where /pieces or /marks lies."""

    address: int
    length: int
    crc32: int


class Footer(msgspec.Struct):
    provenance: Provenance
    tables: dict[str, Table]
    pieces: Index
    marks: Index
    size: int  # of the HDF5 data
    crc32: list[int]  # of each slab of it


class Mark(NamedTuple):
    """A chain at a commit. It counts once all of its rows and snapshots are in the store."""

    chain: str
    step: int  # thermalisation included
    thermalization: int  # −1 until it is known
    settled: bool  # false if the automatic thermalisation gave up
    rows: int
    snapshots: int
    checksum: str

    @property
    def steps(self) -> int:
        return max(self.step - self.thermalization, 0) if self.thermalization >= 0 else 0


class Segment:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.verified = False
        with path.open("rb") as file:
            end = file.seek(0, os.SEEK_END) - LENGTH_DIGITS
            file.seek(max(end, 0))
            digits = file.read()
            if not digits.isdigit() or int(digits) > end:
                raise self.damage("its end is missing or altered")
            start = file.seek(end - int(digits))
            footer = unseal(file.read(int(digits)), Footer, path)
        if footer is None or footer.size != start:
            raise self.damage("its footer fails its checksum")
        self.footer = footer

    def damage(self, finding: str) -> Damage:
        return Damage(
            f"{self.path} is damaged: {finding}. Restore it, or delete it and run the study "
            "again, which recomputes what it held."
        )

    def read_bytes(self, address: int, length: int) -> bytes:
        with self.path.open("rb") as file:
            file.seek(address)
            return file.read(length)

    def records(self, index: Index, dtype: np.dtype) -> list[tuple]:
        data = self.read_bytes(index.address, index.length)
        if zlib.crc32(data) != index.crc32:
            raise self.damage("its index fails its checksum")
        return np.frombuffer(data, dtype).tolist()

    def pieces(self) -> list["Piece"]:
        return [
            Piece(chain.decode(), table.decode(), first, rows, offset, self)
            for chain, table, first, rows, offset in self.records(self.footer.pieces, PIECES)
        ]

    def marks(self) -> list[Mark]:
        return [
            Mark(chain.decode(), *numbers, checksum.decode())  # type: ignore[call-arg]
            for chain, *numbers, checksum in self.records(self.footer.marks, MARKS)
        ]

    def verify_slab(self, slab: int) -> None:
        if slab_checksum(self.path, slab, self.footer.size) != self.footer.crc32[slab]:
            raise self.damage(f"the bytes from {slab * SLAB_BYTES:,} on fail their checksum")

    def verify(self) -> None:
        if not self.verified:
            for slab in range(len(self.footer.crc32)):
                self.verify_slab(slab)
            self.verified = True


def slab_checksum(path: Path, slab: int, size: int) -> int:
    crc32, buffer = 0, memoryview(bytearray(1 << 18))  # small enough to stay in the cache
    with path.open("rb", buffering=0) as file:
        left = min(SLAB_BYTES, size - file.seek(slab * SLAB_BYTES))
        while count := file.readinto(buffer[:left]):
            crc32 = zlib.crc32(buffer[:count], crc32)
            left -= count
    return crc32


class Piece(NamedTuple):
    """Consecutive rows of one chain, from number `first` on, which lie at `offset` in a table."""

    chain: str
    table_name: str
    first: int
    rows: int
    offset: int
    segment: Segment

    @property
    def table(self) -> Table:
        return self.segment.footer.tables[self.table_name]

    @property
    def stop(self) -> int:
        return self.first + self.rows

    @property
    def nbytes(self) -> int:
        return self.rows * self.table.row_bytes

    def clip(self, start: int, stop: int) -> "Piece":
        start, stop = max(start, self.first), min(stop, self.stop)
        offset = self.offset + start - self.first
        return Piece(self.chain, self.table_name, start, stop - start, offset, self.segment)

    def read_into(self, arrays: dict[str, np.ndarray], row: int = 0) -> None:
        """Fills the arrays from `row` on. The caller sees to it that the segment is verified."""
        places = self.table.places
        with open(self.segment.path, "rb") as file:
            for name, array in arrays.items():
                address, row_bytes = places[name]
                file.seek(address + self.offset * row_bytes)
                if file.readinto(array[row : row + self.rows].data) != self.rows * row_bytes:
                    raise self.segment.damage("it has been cut short")

    def read(self, box: Box | None = None) -> dict[str, np.ndarray]:
        """All the rows, or else `box` of the only row."""
        columns = self.table.columns
        if box is None or extents(box) == columns[0].shape:
            arrays = {c.name: np.empty((self.rows, *c.shape), c.dtype) for c in columns}
            self.read_into(arrays)
            return arrays if box is None else {name: array[0] for name, array in arrays.items()}
        import h5py

        with h5py.File(self.segment.path, "r", locking=False) as file:
            return {c.name: file[self.table_name][c.name][(self.offset, *box)] for c in columns}
