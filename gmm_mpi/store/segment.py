"""Reading a segment: an immutable HDF5 file that holds pieces of many chains.

A footer after the HDF5 data gives the place of every dataset and a checksum of every slab of bytes.
With it a read is one system call, and `status` need not load the HDF5 library. Should the end of
the file or an index be damaged, a spare footer and spare indexes lie before the HDF5 data.
"""

import math
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np

from gmm_mpi.boxes import Box, extents
from gmm_mpi.store.durable import SEAL_START, Damage, read_bytes, unseal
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
# The CRC-32 that a piece had in memory or, unless `stop` is zero, that a box of its one row had.
CHECKS = np.dtype([("piece", "<i8"), ("start", "<i8", 4), ("stop", "<i8", 4), ("crc32", "<u4")])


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
    """Where /pieces, /marks or /checks lies."""

    address: int
    length: int
    crc32: int


class Footer(msgspec.Struct):
    provenance: Provenance
    tables: dict[str, Table]
    pieces: Index
    marks: Index
    size: int  # of all that precedes it; 0 in the spare
    crc32: list[int]  # of each slab of that
    checks: Index | None = None  # release 0.1.0 wrote none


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


_MARK_TYPES = ("S32", "<i8", "<i8", "i1", "<i8", "<i8", "S64")
MARKS = np.dtype(list(zip(Mark._fields, _MARK_TYPES, strict=True)))


class Segment:
    def __init__(self, path: Path, footer: Footer) -> None:
        self.path, self.footer = path, footer

    def records(self, index: Index, dtype: np.dtype) -> np.ndarray:
        data = read_bytes(self.path, index.address, index.length)
        if zlib.crc32(data) != index.crc32:
            raise Damage(f"{self.path} is damaged: its index fails its checksum")
        return np.frombuffer(data, dtype)

    def pieces(self) -> list[Piece]:
        records = self.records(self.footer.pieces, PIECES).tolist()
        return [
            Piece(chain.decode(), table.decode(), first, rows, offset, self)
            for chain, table, first, rows, offset in records
        ]

    def marks(self) -> list[Mark]:
        return [
            Mark(chain.decode(), *numbers, checksum.decode())  # type: ignore[call-arg]
            for chain, *numbers, checksum in self.records(self.footer.marks, MARKS).tolist()
        ]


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

    def clip(self, start: int, stop: int) -> Piece:
        start, stop = max(start, self.first), min(stop, self.stop)
        offset = self.offset + start - self.first
        return Piece(self.chain, self.table_name, start, stop - start, offset, self.segment)

    def spans(self) -> Iterator[tuple[int, int]]:
        """The address and the length of each column."""
        for address, row_bytes in self.table.places.values():
            yield address + self.offset * row_bytes, self.rows * row_bytes

    def read_into(self, arrays: dict[str, np.ndarray], row: int = 0) -> None:
        """Fills the arrays from `row` on. The caller sees to it that the segment is verified."""
        places = self.table.places
        with open(self.segment.path, "rb") as file:
            for name, array in arrays.items():
                address, row_bytes = places[name]
                file.seek(address + self.offset * row_bytes)
                if file.readinto(array[row : row + self.rows].data) != self.rows * row_bytes:
                    raise Damage(f"{self.segment.path} is damaged: it has been cut short")

    def read(self, box: Box | None = None) -> dict[str, np.ndarray]:
        """All the rows, or else `box` of the only row."""
        columns = self.table.columns
        if box is None or extents(box) == columns[0].shape[: len(box)]:
            arrays = {c.name: np.empty((self.rows, *c.shape), c.dtype) for c in columns}
            self.read_into(arrays)
            return arrays if box is None else {name: array[0] for name, array in arrays.items()}
        return {
            c.name: np.array(np.memmap(self.segment.path, c.dtype, "r", address, c.shape)[box])
            for c, (address, _) in zip(columns, self.spans(), strict=True)
        }


class Contents(NamedTuple):
    segment: Segment
    pieces: list[Piece]
    marks: list[Mark]
    is_whole: bool  # as far as its footer and indexes show


def _footers(path: Path, size: int) -> Iterator[bytes]:
    """The footer; the spare; and the footer again, found without its length."""

    def last(count: int) -> bytes:
        return read_bytes(path, max(size - count, 0), min(count, size))

    digits = last(LENGTH_DIGITS)
    yield last(int(digits) + LENGTH_DIGITS)[:-LENGTH_DIGITS] if digits.isdigit() else b""
    with suppress(OSError), path.open("rb") as file:
        yield file.readline(SLAB_BYTES)  # a longer read could reach the same bad block
    tail = last(SLAB_BYTES)
    yield tail[tail.rfind(SEAL_START) : tail.rfind(b"}}") + 2]


def open_segment(path: Path) -> Contents:
    """Raises Damage if nothing in the file can be trusted."""
    size = path.stat().st_size
    for attempt, text in enumerate(_footers(path, size)):
        if not (footer := unseal(text, Footer, path)):
            continue
        segment = Segment(path, footer)
        is_whole = attempt == 0 and size == footer.size + len(text) + LENGTH_DIGITS
        with suppress(Damage):
            if footer.checks:
                segment.records(footer.checks, CHECKS)
            return Contents(segment, segment.pieces(), segment.marks(), is_whole)
    raise Damage(f"{path} is damaged: no copy of its index is left")
