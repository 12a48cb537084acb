"""Comparing a segment's bytes with its checksums.

Those of its slabs cover every byte, and say whether the file is damaged. Those of its pieces, taken
in memory, say whether it was written as meant, and which chains any damage has touched.
"""

import os
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gmm_mpi.boxes import Box
from gmm_mpi.store.segment import CHECKS, SLAB_BYTES, Contents, Piece, Segment

READ_BYTES = 1 << 18  # small enough to stay in the cache


class Check(NamedTuple):
    """A record of /checks."""

    piece: int  # a place in /pieces
    box: Box | None
    crc32: int


def checksum_of(arrays: Iterable[np.ndarray]) -> int:
    crc32 = 0
    for array in arrays:
        crc32 = zlib.crc32(array.data, crc32)
    return crc32


def as_records(checks: list[Check]) -> np.ndarray:
    def record(piece: int, box: Box | None, crc32: int) -> tuple:
        parts = (*(box or ()), *[slice(0, 0)] * 4)[:4]
        return piece, [part.start for part in parts], [part.stop for part in parts], crc32

    return np.array([record(*check) for check in checks], CHECKS)


def _from_records(records: np.ndarray) -> Iterator[Check]:
    columns = (records[name].tolist() for name in ("piece", "start", "stop", "crc32"))
    for piece, start, stop, crc32 in zip(*columns, strict=True):
        box = tuple(slice(*ends) for ends in zip(start, stop, strict=True) if ends[1])
        yield Check(piece, box or None, crc32)


def _stored_checksum(file: BinaryIO, spans: Iterable[tuple[int, int]]) -> int:
    crc32 = 0
    for address, length in spans:
        end = address + length
        while data := os.pread(file.fileno(), min(READ_BYTES, end - address), address):
            crc32, address = zlib.crc32(data, crc32), address + len(data)
            if address == end:
                break
    return crc32


def slab_checksum(path: Path, slab: int, size: int) -> int:
    start = slab * SLAB_BYTES
    with path.open("rb", buffering=0) as file:
        return _stored_checksum(file, [(start, min(SLAB_BYTES, size - start))])


def bad_slabs(segment: Segment, slabs: Iterable[int]) -> list[int]:
    size, crc32 = segment.footer.size, segment.footer.crc32
    return [slab for slab in slabs if slab_checksum(segment.path, slab, size) != crc32[slab]]


def failing(path: Path, checks: list[tuple[Piece, Check]]) -> set[Piece]:
    """The pieces that differ in the file from what they were in memory."""
    failed: set[Piece] = set()
    if not checks:
        return failed
    with path.open("rb", buffering=0) as file:
        size = os.fstat(file.fileno()).st_size

        def is_intact(piece: Piece, check: Check) -> bool:
            if check.box is None:
                return _stored_checksum(file, piece.spans()) == check.crc32
            is_cut = max(map(sum, piece.spans())) > size
            return not is_cut and checksum_of(piece.read(check.box).values()) == check.crc32

        for piece, check in checks:
            if piece not in failed and not is_intact(piece, check):
                failed.add(piece)
    return failed


def spoiled_pieces(contents: Contents, bad: list[int]) -> set[Piece]:
    """Of a damaged file with these `bad` slabs. Without /checks, all that lie in those slabs."""
    segment, footer = contents.segment, contents.segment.footer

    def is_suspect(piece: Piece) -> bool:
        return not footer.crc32 or any(
            address // SLAB_BYTES <= slab <= (address + length - 1) // SLAB_BYTES
            for address, length in piece.spans()
            for slab in bad
        )

    suspects = set(filter(is_suspect, contents.pieces))
    if footer.checks is None:
        return suspects
    pieces = segment.pieces()
    checks = _from_records(segment.records(footer.checks, CHECKS))
    return failing(
        segment.path, [(pieces[c.piece], c) for c in checks if pieces[c.piece] in suspects]
    )
