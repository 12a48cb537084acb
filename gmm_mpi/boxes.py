"""Shapes of lattices, and boxes within them."""

import math
from fractions import Fraction

from gmm_mpi.errors import BadInput

Shape = tuple[int, ...]
Box = tuple[slice, ...]


def shape_text(shape: tuple[int, ...]) -> str:
    return "x".join(map(str, shape))


def aspect_ratio(shape: Shape) -> tuple[Fraction, ...]:
    return tuple(Fraction(extent, min(shape)) for extent in shape)


def whole(shape: Shape) -> Box:
    return tuple(slice(0, extent) for extent in shape)


def extents(box: Box) -> Shape:
    return tuple(part.stop - part.start for part in box)


def within(box: Box, outer: Box) -> Box:
    """`box`, counted from the corner of `outer`."""
    pairs = list(zip(box, outer, strict=True))
    if not all(own.start <= part.start < part.stop <= own.stop for part, own in pairs):
        raise BadInput(f"{box} is not within this rank's box, {outer}")
    return tuple(slice(part.start - own.start, part.stop - own.start) for part, own in pairs)


def slabs(box: Box, sites: int = 2**19) -> list[Box]:
    """Boxes of at most `sites` sites, an even number, that tile `box` in order."""
    head, rest = box[0], box[1:]
    inner = math.prod(extents(rest))
    if inner > sites:
        parts = slabs(rest, sites)
        return [(slice(x, x + 1), *part) for x in range(head.start, head.stop) for part in parts]
    step = sites // inner
    return [(slice(x, min(x + step, head.stop)), *rest) for x in range(head.start, head.stop, step)]
