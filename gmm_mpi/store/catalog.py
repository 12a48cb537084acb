"""What the segments of a directory add up to, chain by chain.

No list of files is kept. A chain is a function of the study alone, so any two copies of a row are
equivalent and any missing row can be computed again: files may overlap, and any may be deleted.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from gmm_mpi.store.durable import Damage
from gmm_mpi.store.segment import CHECKPOINT_STREAMS, FIELD, SERIES, SNAPSHOTS, Mark, Piece, Segment

DATA = "data"
SERIES_FILE, CHECKPOINT_FILE = "series", "checkpoint"


class FileName(NamedTuple):
    kind: str
    writer: str  # "all", or a shard such as "3of8"
    number: int

    def __str__(self) -> str:
        return f"{self.kind}-{self.writer}-{self.number:06d}.h5"

    @classmethod
    def of(cls, path: Path) -> "FileName":
        kind, writer, number = path.stem.split("-")
        return cls(kind, writer, int(number))


def segment_paths(directory: Path, kind: str) -> list[Path]:
    paths = (directory / DATA).glob(f"{kind}-*-*.h5")
    ours = (p for p in paths if p.stem.count("-") == 2 and p.stem.rpartition("-")[2].isdecimal())
    return sorted(ours)


def without_overlaps(pieces: Iterable[Piece]) -> list[Piece]:
    """Pieces of one chain and stream, in order, with each row once."""
    kept: list[Piece] = []
    end = 0
    for piece in sorted(pieces, key=lambda piece: (piece.first, -piece.rows)):
        if piece.stop > end:
            kept.append(piece if piece.first >= end else piece.clip(end, piece.stop))
            end = piece.stop
    return kept


class Checkpoint(NamedTuple):
    mark: Mark
    pieces: dict[str, Piece]  # by stream


class Catalog:
    def __init__(self) -> None:
        self.segments: dict[Path, Segment] = {}
        self.contents: dict[Path, tuple[list[Piece], list[Mark]]] = {}
        self.damaged_checkpoints: dict[Path, Damage] = {}
        self._pieces: dict[tuple[str, str], list[Piece]] = defaultdict(list)
        self._marks: dict[str, list[Mark]] = defaultdict(list)

    @classmethod
    def read(
        cls, directory: Path, kinds: tuple[str, ...] = (SERIES_FILE, CHECKPOINT_FILE)
    ) -> "Catalog":
        """Safe while a run writes. Series come first, since they are published last."""
        catalog = cls()
        for kind in kinds:
            # A merged file appears before its sources go, so a second look finds what vanished.
            seen: set[Path] = set()
            while new := [path for path in segment_paths(directory, kind) if path not in seen]:
                seen.update(new)
                for path in new:
                    try:
                        catalog.add(path)
                    except FileNotFoundError:
                        continue
                    except Damage as damage:
                        if kind == SERIES_FILE:
                            raise
                        catalog.damaged_checkpoints[path] = damage
        return catalog

    def add(self, path: Path) -> None:
        segment = Segment(path)
        pieces, marks = self.contents[path] = segment.pieces(), segment.marks()
        self.segments[path] = segment
        for piece in pieces:
            self._pieces[piece.chain, piece.table.stream].append(piece)
        for mark in marks:
            self._marks[mark.chain].append(mark)

    def remove(self, path: Path) -> None:
        del self.segments[path]
        pieces, marks = self.contents.pop(path)
        for piece in pieces:
            self._pieces[piece.chain, piece.table.stream].remove(piece)
        for mark in marks:
            self._marks[mark.chain].remove(mark)

    def cover(self, chain: str, stream: str) -> list[Piece]:
        """The pieces that reach from row 0 to the first gap."""
        pieces = without_overlaps(self._pieces.get((chain, stream), ()))
        end = 0
        for count, piece in enumerate(pieces):
            if piece.first > end:
                return pieces[:count]
            end = piece.stop
        return pieces

    def covered(self, chain: str, stream: str) -> int:
        pieces = self.cover(chain, stream)
        return pieces[-1].stop if pieces else 0

    def marks(self, chain: str) -> list[Mark]:
        """The marks whose rows are all there, newest first."""
        rows, snapshots = self.covered(chain, SERIES), self.covered(chain, SNAPSHOTS)
        marks = set(self._marks.get(chain, ()))
        return sorted(
            (m for m in marks if m.rows <= rows and m.snapshots <= snapshots), reverse=True
        )

    def fields(self, chain: str) -> dict[int, Piece]:
        return {piece.first: piece for piece in self._pieces.get((chain, FIELD), ())}

    def checkpoints(self, chain: str) -> list[Mark]:
        """The marks that the chain could go on from, newest first."""
        fields = self.fields(chain)
        return [mark for mark in self.marks(chain) if mark.step in fields]

    def newest_checkpoint(self, chain: str) -> Checkpoint | None:
        if chain not in self._marks or not (marks := self.checkpoints(chain)):
            return None
        pieces = {
            stream: piece
            for stream in CHECKPOINT_STREAMS
            for piece in self._pieces.get((chain, stream), ())
            if piece.first == marks[0].step
        }
        return Checkpoint(marks[0], pieces)
