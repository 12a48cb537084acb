"""How one rank's sites lie in memory, and how a kernel finds their neighbours.

`engine/fields.py` says how pairs of sites, colours and components follow one another.

The first `padded` axes have a layer of ghosts on either side. The other axes lie whole on this
rank, and wrap around within the vectors, so that short rows still fill all lanes.

Kernels work *tile* by tile. A tile is a stretch of pairs that is contiguous both here and in the
global lattice, and fits the first-level cache. All tiles share one table of lane masks.
"""

from typing import NamedTuple

from gmm_mpi.engine.memory import Pointer, load, prefetch, shifted, store
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, mask_of, where
from gmm_mpi.rules.vector import Lanes, Mask

TILE = 1024  # pairs, at most
SLACK = 128  # elements by which vectors may run past the end of a buffer
ROOM = TILE + SLACK
WORDS = TILE // LANES  # of bits, for a tile's pairs


class Tiles(NamedTuple):
    """Those that touch another rank come first; there are `bordering` of them."""

    number: int
    bordering: int
    at: Pointer  # place in a field
    local: Pointer  # number of the first pair on this rank, ghosts not counted
    first: Pointer  # number of the first pair in the global lattice
    length: Pointer
    parity: Pointer  # of the sum of the first pair's coordinates


class Layout(NamedTuple):
    dim: int
    padded: int
    span: int
    tiles: Tiles
    # For each axis:
    stride: Pointer
    wrap: Pointer  # from its first pair to its last; 0 if it has ghosts
    seam: Pointer  # the factor on the link around the lattice: 1, −1 or 0
    # Arrays of bits for a tile's pairs: those that wrap backward and forward on each axis, those
    # in rows of the other parity than the tile's first, and those in rows of the same.
    masks: Pointer


class Scratch(NamedTuple):
    """Room for one tile: in `low`, `normals` and `near`, ROOM elements for each component."""

    low: Pointer
    high: Pointer
    normals: Pointer
    near: Pointer
    wide: Pointer  # float64, for four values a pair


class Way(NamedTuple):
    """To the next pair, backward or forward on an axis."""

    step: int
    wrapping: Pointer  # the bits of the pairs that take the next step instead
    around: int
    seam: float


@inline
def way_of(layout: Layout, axis: int, sign: int) -> Way:
    """Read before a loop, since the compiler cannot know that its stores leave the tables alone."""
    wrapping = shifted(layout.masks, (2 * axis + (sign > 0)) * WORDS)
    return Way(sign * layout.stride[axis], wrapping, -sign * layout.wrap[axis], layout.seam[axis])


@inline
def odd_pairs(layout: Layout, tile: int, colour: int) -> Pointer:
    """The bits of those whose site of this colour is their second."""
    return shifted(layout.masks, (2 * layout.dim + (colour ^ layout.tiles.parity[tile])) * WORDS)


@inline
def lanes_at(bits: Pointer, offset: int) -> Mask:
    return mask_of(bits[offset // LANES])


@inline
def look_ahead(values: Pointer, at: int) -> None:
    """Fetch what lies a tile further on, for lattices that do not fit the cache."""
    prefetch(values, at + TILE)


@inline
def across(way: Way, values: Pointer, at: int, offset: int) -> Lanes:
    """`values` one pair further, times the link's sign, for the vector at `offset` in its tile."""
    plain, wrapping = load(values, at + way.step), way.wrapping[offset // LANES]
    if not wrapping:
        return plain
    return where(mask_of(wrapping), load(values, at + way.around) * way.seam, plain)


@inline
def sum_neighbours(layout: Layout, other: Pointer, tile: int, colour: int, sums: Pointer) -> None:
    """Σ_y ±φ_y for a tile's sites, from the `other` colour, in an order that no split changes."""
    start, length, last = layout.tiles.at[tile], layout.tiles.length[tile], layout.dim - 1
    back, forth = way_of(layout, last, -1), way_of(layout, last, 1)
    odd = odd_pairs(layout, tile, colour)
    for offset in range(0, length, LANES):
        at = start + offset
        behind, ahead = across(back, other, at, offset), across(forth, other, at, offset)
        store(sums, offset, load(other, at) + where(lanes_at(odd, offset), ahead, behind))
    for axis in range(last):
        back, forth = way_of(layout, axis, -1), way_of(layout, axis, 1)
        for offset in range(0, length, LANES):
            at = start + offset
            behind, ahead = across(back, other, at, offset), across(forth, other, at, offset)
            store(sums, offset, load(sums, offset) + (behind + ahead))
