"""What labelling needs of the field, as bits: the bonds of a Swendsen-Wang flip, and the signs."""

from gmm_mpi.cpu.kernels.draws import draw
from gmm_mpi.cpu.kernels.labels import Graph, of_axis
from gmm_mpi.cpu.kernels.layout import (
    Layout,
    Scratch,
    Way,
    across,
    lanes_at,
    look_ahead,
    odd_pairs,
    way_of,
)
from gmm_mpi.cpu.kernels.memory import kernel
from gmm_mpi.cpu.kernels.natural import of_colour, to_natural
from gmm_mpi.engine.memory import Pointer, load, shifted
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.lanes import LANES, bits_of, where
from gmm_mpi.rules.random import Stream


@kernel
def _decide(
    own: Pointer,
    other: Pointer,
    back: Way,
    is_last: bool,
    odd: Pointer,
    words: Pointer,
    length: int,
    bonded: Pointer,
) -> None:
    for at in range(0, length, LANES):
        behind = across(back, other, at, at)
        if is_last:
            look_ahead(own, at)
            behind = where(lanes_at(odd, at), load(other, at), behind)
        bonded[at // LANES] = bits_of(rules.bond(load(own, at) * behind, load(words, at)))


@kernel
def place_bonds(
    layout: Layout, graph: Graph, phi: Pointer, scratch: Scratch, stream: Stream
) -> None:
    """Draw each site's bond to the one before it on each axis."""
    tiles, span = layout.tiles, layout.span
    for tile in range(tiles.number):
        start, length, first = tiles.at[tile], tiles.length[tile], tiles.first[tile]
        for axis in range(layout.dim):
            draw(stream, axis, first, length, scratch.low, scratch.high)
            back = way_of(layout, axis, -1)
            for colour in range(2):
                own = shifted(phi, colour * span + start)
                other = shifted(phi, (1 - colour) * span + start)
                words = shifted(scratch.high if colour else scratch.low, first & 1)
                odd, bonded = odd_pairs(layout, tile, colour), of_colour(scratch, colour)
                _decide(own, other, back, axis == layout.dim - 1, odd, words, length, bonded)
            to_natural(layout, tile, scratch, of_axis(graph, graph.bonds, axis))


@kernel
def place_signs(layout: Layout, graph: Graph, z: Pointer, scratch: Scratch) -> None:
    tiles = layout.tiles
    for tile in range(tiles.number):
        for colour in range(2):
            signs = shifted(z, colour * layout.span + tiles.at[tile])
            up = of_colour(scratch, colour)
            for offset in range(0, tiles.length[tile], LANES):
                look_ahead(signs, offset)
                up[offset // LANES] = bits_of(load(signs, offset) > 0)
        to_natural(layout, tile, scratch, graph.up)
