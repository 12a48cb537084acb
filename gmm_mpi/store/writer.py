"""Writing a segment from all ranks: collectively through MPI-IO, or in turn with a serial h5py.

No report of success is believed. A file is handed on only once it reads back as it was in memory.
"""

import errno
import json
import os
import shutil
import zlib
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import h5py
import numpy as np
from mpi4py import MPI
from msgspec import structs

from gmm_mpi.collective import Comm, attempt, on_all, on_root
from gmm_mpi.store import checksums, drivers
from gmm_mpi.store.checksums import Check
from gmm_mpi.store.durable import FORMAT_VERSION, lost_write, seal, sync, write_and_compare
from gmm_mpi.store.manifest import Provenance
from gmm_mpi.store.parts import Arrays, Part, RowFormat, TablePlan, concatenated, joined
from gmm_mpi.store.segment import (
    CHECKS,
    LENGTH_DIGITS,
    MARKS,
    PIECES,
    SLAB_BYTES,
    Footer,
    Index,
    Mark,
    Piece,
    Segment,
    Table,
)

METADATA_BYTES = 1 << 16
LARGEST_NUMBER = 2**63 - 1  # takes the most room in a footer


class Draft:
    """A segment on its way to the disk. Every method is collective unless it says otherwise."""

    def __init__(
        self, comm: Comm, provenance: Provenance, parts: list[Part], marks: list[Mark]
    ) -> None:
        self.comm, self.provenance = comm, provenance
        self.is_parallel = comm.size > 1 and h5py.get_config().mpi
        mine: dict[RowFormat, list[Part]] = {}
        for part in parts:
            mine.setdefault(part.form, []).append(part)
        mine = {form: joined(form, group) for form, group in mine.items()}
        claims = {k: [(p.chain, p.first, p.rows) for p in group] for k, group in mine.items()}
        self.tables: dict[RowFormat, TablePlan] = {}
        pieces: list[tuple] = []
        all_marks, part_count = [], 0
        for their_claims, their_marks in comm.allgather((claims, marks)):
            all_marks += their_marks
            for form, claimed in their_claims.items():
                name = f"{form.stream}/{len(self.tables)}"
                table = self.tables.setdefault(form, TablePlan(name))
                part_count += len(claimed)
                for claim in claimed:
                    table.allot(pieces, *claim)
        self.writes = {k: table.writes(k, mine.get(k, [])) for k, table in self.tables.items()}
        self.indexes = {
            "pieces": np.array(pieces, PIECES),
            "marks": np.array(list(map(tuple, all_marks)), MARKS),
            "checks": np.zeros(part_count, CHECKS),
        }
        self.is_empty = not pieces and not all_marks
        self.checks: list[Check] = []  # of what this rank has written
        self.addresses: dict[str, int] = {}  # of the datasets, on rank 0

    def save(self, path: Path, may_fail: bool) -> None:
        """A failure is raised on every rank, except in a collective write, which the other ranks
        then never leave. So where the job `may_fail` and go on, each rank writes independently."""
        on_root(self.comm, partial(self._create, path))
        self.write(path, may_fail)
        checks = [check for own in self.comm.gather(self.checks) or () for check in own]
        size = on_root(self.comm, partial(self._write_indexes, path, checks))
        crc32 = self._read_back(path, size, checks)
        on_root(self.comm, partial(self._close, path, size, crc32))

    def _footer(self, addresses: dict[str, int]) -> Footer:
        """Not collective. It does not cover the slabs yet."""

        def table(form: RowFormat, name: str) -> Table:
            names = (f"{name}/{column.name}" for column in form.columns)
            return Table(*form, [addresses.get(name, LARGEST_NUMBER) for name in names])

        tables = {plan.name: table(form, plan.name) for form, plan in self.tables.items()}
        pieces, marks, checks = (
            Index(addresses.get(name, LARGEST_NUMBER), index.nbytes, zlib.crc32(index.tobytes()))
            for name, index in self.indexes.items()
        )
        return Footer(self.provenance, tables, pieces, marks, 0, [], checks)

    def _create(self, path: Path) -> None:
        """For rank 0 alone: HDF5 hangs if collective work on its metadata fails."""
        provenance, index_bytes = self.provenance, sum(i.nbytes for i in self.indexes.values())
        # HDF5 leaves a block at the start of the file to us, if its size is a power of two.
        self._spare_bytes = 1 << (len(seal(self._footer({}))) + 512 + index_bytes).bit_length()
        need = METADATA_BYTES + self._spare_bytes + index_bytes
        need += sum(table.rows * form.row_bytes for form, table in self.tables.items())
        if need > (free := shutil.disk_usage(path.parent).free):
            cause = f"{os.strerror(errno.ENOSPC)} ({need:,} bytes needed, {free:,} free)"
            raise OSError(errno.ENOSPC, cause, str(path.parent))
        shapes = {name: (index.shape, index.dtype) for name, index in self.indexes.items()}
        for form, table in self.tables.items():
            for c in form.columns:
                shapes[f"{table.name}/{c.name}"] = ((table.rows, *c.shape), np.dtype(c.dtype))
        with drivers.opened_alone(path, "w", userblock_size=self._spare_bytes) as file:
            file.attrs["format_version"] = FORMAT_VERSION
            file.attrs["sampler_version"] = provenance.sampler_version
            file.attrs["code_version"] = np.bytes_(provenance.code_version)
            file.attrs["driver"] = np.bytes_("mpio" if self.is_parallel else "serial")
            file.attrs["study"] = np.bytes_(json.dumps(provenance.study))
            options = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            options.set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            options.set_fill_time(h5py.h5d.FILL_TIME_NEVER)
            for name, (shape, dtype) in shapes.items():
                dataset = file.create_dataset(name, shape, dtype, dcpl=options.copy())
                self.addresses[name] = dataset.id.get_offset() if dataset.size else 0
        sync(path)
        try:
            with h5py.File(path, "r", **drivers.OPTIONS) as file:  # HDF5 checksums its own metadata
                file.visit(lambda _: None)
        except OSError, RuntimeError, KeyError:
            raise lost_write(path) from None

    def _load(self, table: TablePlan, parts: list[Part]) -> tuple[tuple[int, ...], Arrays]:
        """Not collective. Where one write begins, and its arrays."""
        loaded = [{n: np.ascontiguousarray(a) for n, a in part.load().items()} for part in parts]
        for part, arrays in zip(parts, loaded, strict=True):
            self.checks.append(
                Check(table.place(part).piece, part.box, checksums.checksum_of(arrays.values()))
            )
        offset, arrays = table.place(parts[0]).offset, concatenated(loaded)
        if box := parts[0].box:
            return (offset, *(s.start for s in box)), {n: a[None] for n, a in arrays.items()}
        return (offset,), arrays

    def _fill(self, file: h5py.File, together: Comm | None) -> None:
        """Collective over `together`, if given."""
        rounds = [len(writes) for writes in self.writes.values()]
        if together:
            rounds = list(map(max, zip(*together.allgather(rounds), strict=True)))
        for (form, table), count in zip(self.tables.items(), rounds, strict=True):
            datasets = {c.name: file[f"{table.name}/{c.name}"] for c in form.columns}
            writes = self.writes[form]
            for turn in range(count):
                start, arrays = self._load(table, writes[turn]) if turn < len(writes) else ((), {})
                for name, dataset in datasets.items():
                    drivers.write_hyperslab(dataset, start, arrays.get(name), bool(together))

    def _write_among(self, writers: Comm, path: Path, may_fail: bool) -> Exception | None:
        """Collective over `writers`. Returns an error that left the ranks in step."""

        def write_alone() -> None:
            with drivers.opened_alone(path, "r+") as file:
                self._fill(file, None)

        error = None
        if not self.is_parallel:
            if writers.rank > 0:
                writers.recv(source=writers.rank - 1)
            _, error = attempt(write_alone)
            if writers.rank + 1 < writers.size:
                writers.send(None, writers.rank + 1)
        else:
            with drivers.opened_together(path, writers) as file:
                if may_fail:
                    _, error = attempt(partial(self._fill, file, None))
                else:
                    self._fill(file, writers)
        node = writers.Split_type(MPI.COMM_TYPE_SHARED)
        node.Barrier()
        if node.Get_rank() == 0:  # each node has one cache
            error = error or attempt(partial(sync, path))[1]
        node.Free()
        return error

    def write(self, path: Path, may_fail: bool) -> None:
        """Only the ranks that have something to write open the file."""
        has_writes = any(self.writes.values())
        writers = MPI.Intracomm(self.comm.Split(has_writes))
        error = self._write_among(writers, path, may_fail) if has_writes else None
        writers.Free()

        def report() -> None:
            if error:
                raise drivers.failed_write(path, error)

        on_all(self.comm, report)

    def _write_indexes(self, path: Path, checks: list[Check]) -> int:
        """For rank 0 alone. With their spares and the spare footer. Returns the file's size."""
        self.indexes["checks"] = checksums.as_records(checks)
        texts, spares, end = [], {}, self._spare_bytes
        for name, index in self.indexes.items():
            spares[name] = end = end - index.nbytes
            texts += [(self.addresses[name], index.tobytes()), (end, index.tobytes())]
        texts.append((0, seal(self._footer(self.addresses | spares)) + b"\n"))
        write_and_compare(path, texts)
        return path.stat().st_size

    def _read_back(self, path: Path, size: int, checks: list[Check]) -> list[int]:
        """Returns each slab's checksum. One rank reads for each slab, if there are enough."""
        comm, slabs = self.comm, range(-(-size // SLAB_BYTES))
        readers = min(comm.size, len(slabs))

        def share(items: Sequence, rank: int) -> Sequence:
            return items[len(items) * rank // readers : len(items) * (rank + 1) // readers]

        shares = None
        if comm.rank == 0:
            pieces = Segment(path, self._footer(self.addresses)).pieces()
            paired = [(pieces[check.piece], check) for check in checks]
            shares = [share(paired, rank) for rank in range(comm.size)]
        mine: list[tuple[Piece, Check]] = comm.scatter(shares)
        # The slabs first: their checksums must not vouch for what changes after it was compared.
        own = share(slabs, comm.rank)
        found = on_all(comm, lambda: [checksums.slab_checksum(path, slab, size) for slab in own])
        crc32 = [value for values in found for value in values]

        def compare() -> None:
            if (mine and checksums.failing(path, mine)) or checksums.UNREADABLE in crc32:
                raise lost_write(path)

        on_all(comm, compare)
        return crc32

    def _close(self, path: Path, size: int, crc32: list[int]) -> None:
        """For rank 0 alone."""
        text = seal(structs.replace(self._footer(self.addresses), size=size, crc32=crc32))
        write_and_compare(path, [(size, text + b"%0*d" % (LENGTH_DIGITS, len(text)))])
