"""Writing a segment from all ranks: collectively through MPI-IO, or in turn with a serial h5py."""

import errno
import json
import os
import shutil
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import h5py
import numpy as np
from mpi4py import MPI

from gmm_mpi.lattice.grid import Box
from gmm_mpi.store.collective import on_all, on_root
from gmm_mpi.store.drivers import opened_alone, opened_together, write_hyperslab
from gmm_mpi.store.durable import FORMAT_VERSION, aside, seal, sync
from gmm_mpi.store.manifest import Provenance
from gmm_mpi.store.segment import (
    LENGTH_DIGITS,
    MARKS,
    PIECES,
    SLAB_BYTES,
    Column,
    Footer,
    Index,
    Mark,
    Table,
    slab_checksum,
)

Arrays = dict[str, np.ndarray]
METADATA_BYTES = 1 << 16
JOINED_BYTES = 1 << 22  # parts are copied together into writes of up to this size


class Layout(NamedTuple):
    stream: str
    columns: tuple[Column, ...]

    @property
    def row_bytes(self) -> int:
        return sum(column.row_bytes for column in self.columns)


@cache
def cached_layout(stream: str, columns: tuple) -> Layout:
    return Layout(stream, tuple(Column(name, shape, kind.str) for name, shape, kind in columns))


def layout_of(stream: str, arrays: Arrays) -> Layout:
    return cached_layout(stream, tuple((name, a.shape[1:], a.dtype) for name, a in arrays.items()))


class Part(NamedTuple):
    """What a rank writes: whole rows of a chain, or else `box` of one row."""

    layout: Layout
    chain: str
    first: int
    rows: int
    load: Callable[[], Arrays]  # called at the last moment, so that one slab is in memory at a time
    box: Box | None = None


class Write(NamedTuple):
    """One hyperslab of a table."""

    start: tuple[int, ...]
    parts: list[Part]

    def load(self) -> Arrays:
        loaded = [part.load() for part in self.parts]
        if self.parts[0].box is not None:
            return {name: array[None] for name, array in loaded[0].items()}
        if len(loaded) == 1:
            return loaded[0]
        return {name: np.concatenate([arrays[name] for arrays in loaded]) for name in loaded[0]}


@dataclass
class TablePlan:
    name: str
    rows: int = 0
    offsets: dict[tuple[str, int], int] = field(default_factory=dict)
    pieces: list[list] = field(default_factory=list)

    def allot(self, chain: str, first: int, rows: int) -> None:
        if (chain, first) in self.offsets:  # another box of the same row
            return
        self.offsets[chain, first] = self.rows
        last = self.pieces[-1] if self.name.startswith("series") and self.pieces else None
        if last and last[0] == chain and last[2] + last[3] == first:
            last[3] += rows
        else:
            self.pieces.append([chain, self.name, first, rows, self.rows])
        self.rows += rows

    def writes(self, parts: list[Part], row_bytes: int) -> list[Write]:
        """Neighbouring parts share a write: ten thousand short chains must not cost one each."""
        writes: list[Write] = []
        end = None
        for part in parts:
            offset = self.offsets[part.chain, part.first]
            if part.box is not None:
                writes.append(Write((offset, *(s.start for s in part.box)), [part]))
            elif (
                offset == end and (end + part.rows - writes[-1].start[0]) * row_bytes < JOINED_BYTES
            ):
                writes[-1].parts.append(part)
            else:
                writes.append(Write((offset,), [part]))
            end = offset + part.rows if part.box is None else None
        return writes


class Draft:
    """A segment on its way to the disk. Every method is collective unless it says otherwise."""

    def __init__(self, comm: MPI.Intracomm, parts: list[Part], marks: list[Mark]) -> None:
        self.comm = comm
        self.is_parallel = comm.size > 1 and h5py.get_config().mpi
        mine: dict[Layout, list[Part]] = {}
        for part in parts:
            mine.setdefault(part.layout, []).append(part)
        claims = {k: [(p.chain, p.first, p.rows) for p in group] for k, group in mine.items()}
        self.tables: dict[Layout, TablePlan] = {}
        all_marks = []
        for their_claims, their_marks in comm.allgather((claims, marks)):
            all_marks += their_marks
            for layout, pieces in their_claims.items():
                name = f"{layout.stream}/{len(self.tables)}"
                table = self.tables.setdefault(layout, TablePlan(name))
                for piece in pieces:
                    table.allot(*piece)
        self.writes = {k: t.writes(mine.get(k, []), k.row_bytes) for k, t in self.tables.items()}
        pieces = [tuple(piece) for table in self.tables.values() for piece in table.pieces]
        self.indexes = {
            "pieces": np.array(pieces, PIECES),
            "marks": np.array(list(map(tuple, all_marks)), MARKS),
        }
        self.is_empty = not pieces and not all_marks
        self.addresses: dict[str, int] = {}

    def require_room(self, directory: Path) -> None:
        """Not collective."""
        need = METADATA_BYTES + sum(index.nbytes for index in self.indexes.values())
        need += sum(table.rows * layout.row_bytes for layout, table in self.tables.items())
        if need > (free := shutil.disk_usage(directory).free):
            cause = f"{os.strerror(errno.ENOSPC)} ({need:,} bytes needed, {free:,} free)"
            raise OSError(errno.ENOSPC, cause, str(directory))

    def create(self, path: Path, provenance: Provenance) -> None:
        """For rank 0 alone: HDF5 hangs if collective work on its metadata fails."""
        shapes = {name: (index.shape, index.dtype) for name, index in self.indexes.items()}
        for layout, table in self.tables.items():
            for c in layout.columns:
                shapes[f"{table.name}/{c.name}"] = ((table.rows, *c.shape), np.dtype(c.dtype))
        with opened_alone(path, "w") as file:
            file.attrs["format_version"] = FORMAT_VERSION
            file.attrs["sampler_version"] = provenance.sampler_version
            file.attrs["code_version"] = np.bytes_(provenance.code_version)
            file.attrs["driver"] = np.bytes_("mpio" if self.is_parallel else "serial")
            file.attrs["study"] = np.bytes_(json.dumps(provenance.study))
            for name, (shape, dtype) in shapes.items():
                options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
                options.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
                data = self.indexes.get(name)
                dataset = file.create_dataset(
                    name, shape, dtype, data, dcpl=options, fill_time="never"
                )
                self.addresses[name] = dataset.id.get_offset() if dataset.size else 0

    def fill(self, file: h5py.File, rounds: list[int]) -> None:
        """Collective over the ranks that have `file` open."""
        for (layout, table), count in zip(self.tables.items(), rounds, strict=True):
            datasets = {c.name: file[f"{table.name}/{c.name}"] for c in layout.columns}
            writes = self.writes[layout]
            for turn in range(count):
                start, arrays = (
                    (writes[turn].start, writes[turn].load()) if turn < len(writes) else ((), {})
                )
                for name, dataset in datasets.items():
                    write_hyperslab(dataset, start, arrays.get(name), self.is_parallel)

    def write(self, path: Path) -> None:
        comm = self.comm
        rounds = [len(writes) for writes in self.writes.values()]
        if self.is_parallel:
            rounds = list(map(max, zip(*comm.allgather(rounds), strict=True)))
            with opened_together(path, comm) as file:
                self.fill(file, rounds)
        else:
            if comm.rank > 0:
                comm.recv(source=comm.rank - 1)
            if any(rounds):
                with opened_alone(path, "r+") as file:
                    self.fill(file, rounds)
            if comm.rank + 1 < comm.size:
                comm.send(None, comm.rank + 1)
        on_all(comm, partial(sync, path))  # each node has its own cache

    def checksums(self, path: Path) -> tuple[int, list[int]]:
        size = on_root(self.comm, lambda: path.stat().st_size)
        slabs = np.array_split(np.arange(-(-size // SLAB_BYTES)), self.comm.size)[self.comm.rank]
        shares = on_all(self.comm, lambda: [slab_checksum(path, int(s), size) for s in slabs])
        return size, [crc32 for share in shares for crc32 in share]

    def append_footer(self, path: Path, provenance: Provenance, size: int, crc32: list) -> None:
        """For rank 0 alone."""
        tables = {
            table.name: Table(
                *layout, [self.addresses[f"{table.name}/{c.name}"] for c in layout.columns]
            )
            for layout, table in self.tables.items()
        }
        pieces, marks = (
            Index(self.addresses[name], index.nbytes, zlib.crc32(index.tobytes()))
            for name, index in self.indexes.items()
        )
        text = seal(Footer(provenance, tables, pieces, marks, size, crc32))
        with path.open("ab") as file:
            file.write(text + b"%0*d" % (LENGTH_DIGITS, len(text)))


def write_aside(
    comm: MPI.Intracomm, path: Path, provenance: Provenance, parts: list[Part], marks: list[Mark]
) -> Path | None:
    """Collective. Returns the file to publish as `path`, or None if no rank has anything."""
    draft = Draft(comm, parts, marks)
    if draft.is_empty:
        return None

    def reserve() -> Path:
        draft.require_room(path.parent)
        draft.create(temporary := aside(path), provenance)
        return temporary

    temporary = on_root(comm, reserve)
    draft.write(temporary)
    size, crc32 = draft.checksums(temporary)
    on_root(comm, lambda: draft.append_footer(temporary, provenance, size, crc32))
    return temporary
