"""What the segments of a directory add up to, chain by chain.

No list of files is kept. A chain is a function of the study alone, so any two copies of a row are
equivalent and any missing row can be computed again: files may overlap, and any may be deleted.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from gmm_mpi.store.checksums import bad_slabs, spoiled_pieces
from gmm_mpi.store.durable import Damage
from gmm_mpi.store.manifest import Entry
from gmm_mpi.store.segment import (
    CARRY,
    CHECKPOINT_STREAMS,
    FIELD,
    SERIES,
    SNAPSHOTS,
    Contents,
    Mark,
    Piece,
    open_segment,
)

DATA = "data"
SERIES_FILE, CHECKPOINT_FILE = "series", "checkpoint"
SEGMENT_NAME = re.compile(r"(series|checkpoint)-(all|\d+of\d+)-\d{6,}\.h5")


class FileName(NamedTuple):
    kind: str
    writer: str  # "all", or a shard such as "3of8"
    number: int

    def __str__(self) -> str:
        return f"{self.kind}-{self.writer}-{self.number:06d}.h5"

    @classmethod
    def of(cls, path: Path) -> FileName:
        kind, writer, number = path.stem.split("-")
        return cls(kind, writer, int(number))


def segment_paths(directory: Path, kind: str) -> list[Path]:
    paths = (directory / DATA).glob(f"{kind}-*.h5")
    return sorted(path for path in paths if SEGMENT_NAME.fullmatch(path.name))


def without_overlaps(pieces: Iterable[Piece]) -> list[Piece]:
    """Pieces of one chain and stream, in order, with each row once."""
    kept: list[Piece] = []
    end = 0
    for piece in sorted(pieces, key=lambda piece: (piece.first, -piece.rows)):
        if piece.stop > end:
            kept.append(piece if piece.first >= end else piece.clip(end, piece.stop))
            end = piece.stop
    return kept


def is_raw(series: Piece) -> bool:
    return "z" in series.table.places


class Checkpoint(NamedTuple):
    mark: Mark
    pieces: dict[str, Piece]  # by stream


class Catalog:
    """Of a damaged file it lists what is intact, once the file has been verified."""

    def __init__(
        self, directory: Path, kinds: tuple[str, ...] = (SERIES_FILE, CHECKPOINT_FILE)
    ) -> None:
        self.directory, self.kinds = directory, kinds
        self.contents: dict[Path, Contents] = {}  # of the files whose index can be read
        self.damage: dict[Path, Damage] = {}
        self.losses: dict[str, Damage] = {}  # by the chains known to have lost a piece
        self._lost_fields: set[str] = set()
        self._verified: set[Path] = set()
        self._pieces: dict[tuple[str, str], list[Piece]] = defaultdict(list)
        self._marks: dict[str, list[Mark]] = defaultdict(list)
        self.refresh()

    def refresh(self) -> None:
        """Safe while a run writes. Series come first, since they are published last."""
        for path in [path for path in self.paths if not path.exists()]:
            self.remove(path)
        seen = set(self.paths)
        for kind in self.kinds:
            # A merged file appears before its sources go, so a second look finds what vanished.
            while new := [p for p in segment_paths(self.directory, kind) if p not in seen]:
                seen.update(new)
                for path in new:
                    with suppress(FileNotFoundError):
                        self.add(path)

    @property
    def paths(self) -> list[Path]:
        return sorted({*self.contents, *self.damage})

    def add(self, path: Path) -> None:
        try:
            self._list(open_segment(path))
        except Damage as damage:
            self.damage[path] = damage
            return
        if not self.contents[path].is_whole:
            self.damage[path] = Damage(f"{path} is damaged: its end or its index is altered")

    def _list(self, contents: Contents) -> None:
        self.contents[contents.segment.path] = contents
        for piece in contents.pieces:
            self._pieces[piece.chain, piece.table.stream].append(piece)
        for mark in contents.marks:
            self._marks[mark.chain].append(mark)

    def remove(self, path: Path) -> None:
        self.damage.pop(path, None)
        if contents := self.contents.pop(path, None):
            for piece in contents.pieces:
                self._pieces[piece.chain, piece.table.stream].remove(piece)
            for mark in contents.marks:
                self._marks[mark.chain].remove(mark)

    def verify(self, paths: Iterable[Path]) -> None:
        """Reads those of the files that are not verified yet."""
        for path in {*paths} - self._verified:
            segment = self.contents[path].segment
            self.judge(path, bad_slabs(segment, range(len(segment.footer.crc32))))

    def judge(self, path: Path, bad: list[int]) -> bool:
        """Drops what the `bad` slabs of a file have spoiled. Returns whether that is news."""
        contents, was_damaged = self.contents[path], path in self.damage
        spoiled = spoiled_pieces(contents, bad) if bad or not contents.is_whole else set()
        self._verified.add(path)
        if not (spoiled or (bad and not was_damaged)):
            return False
        chains = {piece.chain for piece in spoiled}
        damage = Damage(
            f"{path} is damaged: it fails its checksum, which costs {len(chains)} chain(s)"
        )
        if FileName.of(path).kind == CHECKPOINT_FILE:  # a checkpoint's streams go together
            steps = {(piece.chain, piece.first) for piece in spoiled}
            spoiled = {piece for piece in contents.pieces if (piece.chain, piece.first) in steps}
            self._lost_fields |= chains
        self.remove(path)
        self._list(contents._replace(pieces=[p for p in contents.pieces if p not in spoiled]))
        self.damage[path] = damage
        self.losses |= dict.fromkeys(chains, damage)
        return True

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

    def is_finished(self, chain: str, steps: int) -> bool:
        """A last field that was deleted is not missed, but one that is damaged is made again."""
        unreadable = (FileName.of(path).kind for path in self.damage if path not in self.contents)
        wants_field = chain in self._lost_fields or CHECKPOINT_FILE in unreadable
        marks = self.checkpoints(chain) if wants_field else self.marks(chain)
        return bool(marks) and marks[0].steps >= steps

    def furthest_step(self, chain: str) -> int:
        """That the chain is known to have reached, whether or not all its rows are there."""
        return max([*self.fields(chain), *(m.step for m in self._marks.get(chain, ()))], default=0)

    def has_summed(self, chain: str, measure_every: int) -> bool:
        """Whether any of its measurements have gone into a block, finished or not."""
        marks, pieces = self._marks.get(chain, ()), self._pieces.get((chain, SERIES), ())
        return any(m.rows != m.steps // measure_every for m in marks) or not all(
            map(is_raw, pieces)
        )

    def raw_rows(self, chain: str, measure_every: int, block: int) -> int:
        """The row at which the chain's block sums begin, or may: the first whole block's end that
        lies past all raw rows. Marks tell of those that have been lost."""
        raw = filter(is_raw, self._pieces.get((chain, SERIES), ()))
        blocks = [-(-piece.stop // block) for piece in raw]
        for mark in self._marks.get(chain, ()) if block > 1 else ():
            surplus = mark.rows - mark.steps // measure_every // block
            blocks.append(-(-surplus // (block - 1)))
        return block * max(blocks, default=0)

    def fields(self, chain: str) -> dict[int, Piece]:
        return {piece.first: piece for piece in self._pieces.get((chain, FIELD), ())}

    def checkpoints(self, chain: str) -> list[Mark]:
        """The marks that the chain could go on from, newest first."""
        fields = self.fields(chain)
        return [mark for mark in self.marks(chain) if mark.step in fields]

    def newest_checkpoint(self, entry: Entry, measure_every: int) -> Checkpoint | None:
        """A killed job with another `block` may have left a carry of another length. Each holds
        the last measurements before its step, so the end of a longer one serves."""
        for mark in self.checkpoints(entry.id) if entry.id in self._marks else ():
            own = (p for s in CHECKPOINT_STREAMS for p in self._pieces.get((entry.id, s), ()))
            found = sorted((p for p in own if p.first == mark.step), key=lambda p: p.rows)
            pieces = {piece.table.stream: piece for piece in found}
            carry, wanted = pieces.pop(CARRY, None), entry.carried(mark.steps // measure_every)
            if not wanted:
                return Checkpoint(mark, pieces)
            if carry and carry.rows >= wanted:
                return Checkpoint(
                    mark, pieces | {CARRY: carry.clip(carry.stop - wanted, carry.stop)}
                )
        return None
