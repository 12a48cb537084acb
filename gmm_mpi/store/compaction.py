"""Chooses the files to delete or to merge, and what of them to keep. Not collective."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from gmm_mpi.boxes import slabs, whole
from gmm_mpi.store.catalog import SERIES_FILE, Catalog, FileName, without_overlaps
from gmm_mpi.store.parts import Part, RowFormat
from gmm_mpi.store.segment import SERIES, SLAB_BYTES, Mark, Piece

GENERATIONS = 2
MERGE_COUNT = 8
# During a run only files below this size are merged, which bounds the cost of a commit.
SMALL_BYTES = 1 << 24


class Merge(NamedTuple):
    """Replaces `sources` by one file of these pieces and marks, or by none if there are none."""

    kind: str
    sources: list[Path]
    pieces: list[Piece]
    marks: list[Mark]


def living(catalog: Catalog, paths: list[Path], generations: int) -> dict[Path, list[Piece]]:
    """The pieces of checkpoint files that belong to their chain's newest checkpoints.

    Later ones stay too: they count again as soon as a gap in the chain's rows is filled.
    """
    chains = {piece.chain for path in paths for piece in catalog.contents[path].pieces}
    oldest = {
        chain: min((mark.step for mark in catalog.checkpoints(chain)[:generations]), default=0)
        for chain in chains
    }
    return {
        path: [p for p in catalog.contents[path].pieces if p.first >= oldest[p.chain]]
        for path in paths
    }


def merge_series(catalog: Catalog, paths: list[Path]) -> Merge:
    pieces, marks = defaultdict(list), defaultdict(set)
    for path in paths:
        for piece in catalog.contents[path].pieces:
            pieces[piece.chain, piece.table.stream].append(piece)
        for mark in catalog.contents[path].marks:
            marks[mark.chain].add(mark)
    once = [piece for group in pieces.values() for piece in without_overlaps(group)]
    every = (mark for group in marks.values() for mark in sorted(group))
    useful = [m for m in every if m == max(marks[m.chain]) or m.step in catalog.fields(m.chain)]
    return Merge(SERIES_FILE, paths, once, useful)


def groups_to_merge(sizes: dict[Path, int], limit: int | None) -> list[list[Path]]:
    """Files of like size while the run lasts; at its end, enough to leave `limit` files."""
    if limit is None:
        tiers = defaultdict(list)
        for path, size in sizes.items():
            if size < SMALL_BYTES:
                tiers[int(math.log(max(size, 1 << 16), MERGE_COUNT))].append(path)
        return [paths for paths in tiers.values() if len(paths) >= MERGE_COUNT]
    if sum(sizes.values()) < MERGE_COUNT * SMALL_BYTES:
        limit = 1
    # Smallest first, and no more than need be: a large file is better left where it is.
    groups = [(size, [path]) for path, size in sizes.items()]
    while len(groups) > limit:
        groups.sort(reverse=True)
        (size, paths), (other_size, other_paths) = groups.pop(), groups.pop()
        groups.append((size + other_size, paths + other_paths))
    return [sorted(paths) for _, paths in groups if len(paths) > 1]


def choose_merges(catalog: Catalog, paths: list[Path], limit: int | None) -> list[Merge]:
    """`limit` is the number of files of each kind that a finished study may keep, else None."""
    series = [path for path in paths if FileName.of(path).kind == SERIES_FILE]
    alive = living(catalog, sorted({*paths} - {*series}), 1 if limit else GENERATIONS)
    sizes = {
        path: sum(piece.nbytes for piece in pieces) for path, pieces in alive.items() if pieces
    }
    # The two newest generations stay in files of their own, so that one fault cannot take both.
    newest = (
        [] if limit else sorted(sizes, key=lambda path: FileName.of(path).number)[-GENERATIONS:]
    )
    groups = groups_to_merge({p: size for p, size in sizes.items() if p not in newest}, limit)
    grouped = {path for group in groups for path in group}
    for path in alive.keys() - grouped:
        mostly_dead = 2 * sizes.get(path, 0) <= sum(p.nbytes for p in catalog.contents[path].pieces)
        if path not in sizes:
            groups.insert(0, [path])
        elif mostly_dead and path not in newest:
            groups.append([path])
    merges = []
    for group in groups:
        by_length = sorted((p for path in group for p in alive[path]), key=lambda p: p.rows)
        unique = {(p.chain, p.table.stream, p.first): p for p in by_length}  # the longest carry
        merges.append(Merge(FileName.of(group[0]).kind, group, list(unique.values()), []))
    sizes = {path: catalog.contents[path].segment.footer.size for path in series}
    return merges + [merge_series(catalog, group) for group in groups_to_merge(sizes, limit)]


def salvage(catalog: Catalog, path: Path) -> Merge:
    """What is intact in a damaged file."""
    contents = catalog.contents.get(path)
    kept = (contents.pieces, contents.marks) if contents else ([], [])
    return Merge(FileName.of(path).kind, [path], *kept)


def parts_of(piece: Piece) -> Iterator[tuple[int, Part]]:
    """The parts that copy `piece`, each with its size in bytes."""
    table = piece.table
    part = partial(Part, RowFormat(table.stream, table.columns), piece.chain)
    if table.stream == SERIES:
        rows = max(1, SLAB_BYTES // table.row_bytes)
        for cut in (piece.clip(row, row + rows) for row in range(piece.first, piece.stop, rows)):
            yield cut.nbytes, part(cut.first, cut.rows, cut.read)
    elif table.row_bytes <= SLAB_BYTES or piece.rows > 1:
        yield piece.nbytes, part(piece.first, piece.rows, piece.read)
    else:
        boxes = slabs(whole(table.columns[-1].shape[:4]))  # φ may have a further axis
        for box in boxes:
            yield piece.nbytes // len(boxes), part(piece.first, 1, partial(piece.read, box), box)


def share_out(pieces: list[Piece], ranks: int) -> list[list[Part]]:
    """Consecutive runs of about equal size. A small merge is left to few ranks."""
    parts = [part for piece in pieces for part in parts_of(piece)]
    total, done = sum(size for size, _ in parts), 0
    ranks_used = min(ranks, 1 + total // SLAB_BYTES)
    shares: list[list[Part]] = [[] for _ in range(ranks)]
    for size, part in parts:
        shares[done * ranks_used // total].append(part)
        done += size
    return shares
