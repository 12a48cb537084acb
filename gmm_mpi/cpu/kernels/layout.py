"""How one rank's sites lie in memory, and how a kernel finds their neighbours.

Sites 2j and 2j + 1 along the last axis form *pair* j, which has one site of each colour. A field
holds all its sites of colour 0, pair by pair, and `span` elements later those of colour 1.
Any further components follow, each in the same way.

The first `padded` axes have a layer of ghosts on either side. The other axes lie whole on this
rank, and wrap around within the vectors, so that short rows still fill all lanes.

Kernels work *tile* by tile. A tile is a stretch of pairs that is contiguous both here and in the
global lattice, and fits the first-level cache. All tiles share one table of lane masks.
"""

from typing import NamedTuple

from gmm_mpi.cpu.kernels.memory import Pointer, load, prefetch
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import LANES, mask_of, where
from gmm_mpi.rules.vector import Lanes

TILE = 1024  # pairs, at most
SLACK = 128  # elements by which vectors may run past the end of a buffer
ROOM = TILE + SLACK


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
    # For each vector of a tile, 2·dim + 1 sets of lanes: those that wrap backward and forward on
    # each axis, and then those in rows of the other parity than the tile's first.
    masks: Pointer


class Field(NamedTuple):
    phi: Pointer
    z: Pointer  # the centre of the site's well
    well: Pointer  # its number, in a list of wells


class Couplings(NamedTuple):
    """The action. `h` lies like φ, and `diagonal` like one component. Each is read only if its
    flag is set."""

    inverse_sigma2: float
    well: float  # v/σ²
    has_h: bool
    h: Pointer
    has_diagonal: bool
    diagonal: Pointer  # of K + r; 2·dim in the clean bulk


class Scratch(NamedTuple):
    """Room for one tile: in `low` and `normals`, ROOM elements for each component."""

    low: Pointer
    high: Pointer
    normals: Pointer
    wide: Pointer  # float64, for four values a pair


@inline
def _mask(layout: Layout, offset: int, which: int) -> int:
    """Of the vector at `offset` within a tile."""
    return layout.masks[offset // LANES * (2 * layout.dim + 1) + which]


@inline
def odd_lanes(layout: Layout, offset: int, parity: int) -> int:
    """The lanes whose site is the second of its pair, for parity = colour ^ the tile's parity."""
    return _mask(layout, offset, 2 * layout.dim) ^ -parity


@inline
def look_ahead(layout: Layout, values: Pointer, at: int) -> None:
    """Fetch both colours a tile further on, for lattices that do not fit the cache."""
    prefetch(values, at + TILE)
    prefetch(values, layout.span + at + TILE)


@inline
def across(layout: Layout, values: Pointer, at: int, offset: int, axis: int, way: int) -> Lanes:
    """`values` one pair backward (way = −1) or forward (+1), times the link's sign."""
    plain = load(values, at + way * layout.stride[axis])
    if axis < layout.padded:
        return plain
    wrapped = load(values, at - way * layout.wrap[axis]) * layout.seam[axis]
    return where(mask_of(_mask(layout, offset, 2 * axis + (way > 0))), wrapped, plain)


@inline
def neighbour_sum(layout: Layout, other: Pointer, at: int, offset: int, parity: int) -> Lanes:
    """Σ_y ±φ_y over the neighbours, from the `other` colour, in an order that no split changes."""
    last, odd = layout.dim - 1, mask_of(odd_lanes(layout, offset, parity))
    backward = across(layout, other, at, offset, last, -1)
    forward = across(layout, other, at, offset, last, 1)
    result = load(other, at) + where(odd, forward, backward)
    for axis in range(last):
        backward = across(layout, other, at, offset, axis, -1)
        result += backward + across(layout, other, at, offset, axis, 1)
    return result
