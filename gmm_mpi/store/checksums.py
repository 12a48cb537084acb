"""Comparing a segment's bytes with its checksums.

Those of its slabs cover every byte, and say whether the file is damaged. Those of its pieces, taken
in memory, say whether it was written as meant, and which chains any damage has touched.
"""

import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

import numpy as np

from gmm_mpi.boxes import Box
from gmm_mpi.store.durable import read_at
from gmm_mpi.store.segment import CHECKS, SLAB_BYTES, Contents, Piece, Segment

UNREADABLE = -1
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
    """UNREADABLE unless every byte is there."""
    crc32 = 0
    for address, length in spans:
        for start in range(address, address + length, READ_BYTES):
            count = min(READ_BYTES, address + length - start)
            if len(data := read_at(file, start, count)) < count:
                return UNREADABLE
            crc32 = zlib.crc32(data, crc32)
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

    def stored(piece: Piece, box: Box | None) -> int:
        return (
            checksum_of(piece.read(box).values()) if box else _stored_checksum(file, piece.spans())
        )

    with path.open("rb", buffering=0) as file:
        return {piece for piece, check in checks if stored(piece, check.box) != check.crc32}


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
    with segment.path.open("rb", buffering=0) as file:  # a box is mapped, so it must be there
        lost = {p for p in suspects if _stored_checksum(file, p.spans()) == UNREADABLE}
    pieces, legible = segment.pieces(), suspects - lost
    checks = _from_records(segment.records(footer.checks, CHECKS))
    paired = [(pieces[check.piece], check) for check in checks]
    return lost | failing(segment.path, [pair for pair in paired if pair[0] in legible])
