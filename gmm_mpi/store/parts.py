"""What each rank has to write, and where in a segment's tables it goes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gmm_mpi.boxes import Box
from gmm_mpi.store.segment import SERIES, Column

Arrays = dict[str, np.ndarray]
JOINED_BYTES = 1 << 22  # parts are copied together into pieces and writes of up to this size


class RowFormat(NamedTuple):
    stream: str
    columns: tuple[Column, ...]

    @property
    def row_bytes(self) -> int:
        return sum(column.row_bytes for column in self.columns)


@cache
def _cached_format(stream: str, columns: tuple) -> RowFormat:
    return RowFormat(stream, tuple(Column(name, shape, kind.str) for name, shape, kind in columns))


def format_of(stream: str, arrays: Arrays) -> RowFormat:
    return _cached_format(stream, tuple((name, a.shape[1:], a.dtype) for name, a in arrays.items()))


class Part(NamedTuple):
    """What a rank writes: whole rows of a chain, or else `box` of one row."""

    form: RowFormat
    chain: str
    first: int
    rows: int
    load: Callable[[], Arrays]  # called at the last moment, so that one slab is in memory at a time
    box: Box | None = None


def concatenated(loaded: list[Arrays]) -> Arrays:
    """Joins rows, keeping the columns that all of them have."""
    if len(loaded) == 1:
        return loaded[0]
    names = [name for name in loaded[0] if all(name in arrays for arrays in loaded)]
    return {name: np.concatenate([arrays[name] for arrays in loaded]) for name in names}


def _runs(
    parts: list[Part], row_bytes: int, follows: Callable[[Part, Part], bool]
) -> Iterator[list[Part]]:
    """Of parts that follow one another, each small enough to copy together."""
    run: list[Part] = []
    rows = 0
    for part in parts:
        if run and not (follows(run[-1], part) and (rows + part.rows) * row_bytes < JOINED_BYTES):
            yield run
            run, rows = [], 0
        run.append(part)
        rows += part.rows
    if run:
        yield run


def _load_all(parts: list[Part]) -> Arrays:
    return concatenated([part.load() for part in parts])


def joined(form: RowFormat, parts: list[Part]) -> list[Part]:
    """A chain's batches become one piece, which has one record and one checksum."""
    if form.stream != SERIES:
        return parts

    def follows(last: Part, part: Part) -> bool:
        return (part.chain, part.first) == (last.chain, last.first + last.rows)

    # A GPU's chains take turns, batch by batch.
    order = {chain: at for at, chain in enumerate(dict.fromkeys(part.chain for part in parts))}
    parts = sorted(parts, key=lambda part: order[part.chain])
    return [
        run[0]._replace(rows=sum(part.rows for part in run), load=partial(_load_all, run))
        for run in _runs(parts, form.row_bytes, follows)
    ]


class Place(NamedTuple):
    piece: int  # in /pieces
    offset: int  # in the table


@dataclass
class TablePlan:
    name: str
    rows: int = 0
    places: dict[tuple[str, int], Place] = field(default_factory=dict)

    def allot(self, pieces: list[tuple], chain: str, first: int, rows: int) -> None:
        """Adds a record to `pieces`, unless this is another box of a row that has one."""
        if (chain, first) not in self.places:
            self.places[chain, first] = Place(len(pieces), self.rows)
            pieces.append((chain, self.name, first, rows, self.rows))
            self.rows += rows

    def place(self, part: Part) -> Place:
        return self.places[part.chain, part.first]

    def writes(self, form: RowFormat, parts: list[Part]) -> list[list[Part]]:
        """Neighbouring parts share a write: ten thousand short chains must not cost one each."""

        def follows(last: Part, part: Part) -> bool:
            is_next = self.place(part).offset == self.place(last).offset + last.rows
            return is_next and last.box is None and part.box is None

        return list(_runs(parts, form.row_bytes, follows))
