"""The rank-local parts of a Swendsen-Wang flip, once it has labels: sums and flips."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import first_bits, first_lanes, window, within
from gmm_mpi.cpu.kernels.compress import append, deposit
from gmm_mpi.cpu.kernels.draws import BLOCKS, load_blocks
from gmm_mpi.cpu.kernels.labels import CHUNK, Forest, Graph, run_of
from gmm_mpi.cpu.kernels.layout import Layout, Scratch, lanes_at, look_ahead, odd_pairs
from gmm_mpi.cpu.kernels.memory import align_stack, kernel
from gmm_mpi.cpu.kernels.natural import from_natural, of_colour
from gmm_mpi.engine.fields import Field
from gmm_mpi.engine.flips import draw_flips, energies
from gmm_mpi.engine.memory import Pointer, load, retyped, shifted, store
from gmm_mpi.engine.wells import Mirror, Wells, components, flip, load_all
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import (
    LANES,
    arange,
    bits_of,
    convert,
    first_lane,
    fma,
    interleave,
    last_lane,
    popcount,
    running_total,
    splat,
    total,
    view,
    where,
)
from gmm_mpi.rules.random import Stream
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.rules.wells import dot


class Clusters(NamedTuple):
    graph: Graph
    forest: Forest
    # Global site = origin + site + Σ_axes gap·(site // stride).
    origin: int
    gap: Pointer
    gaps: int  # the later ones are 0
    energy_unit: float  # of the fixed-point sums of hφ
    edge_sites: Pointer  # room for the largest face
    flips: Pointer  # a bit for each site
    # For each seed:
    energy: Pointer  # Σ hφ
    flipped: Pointer
    # With several components, φ and h along the mirror's normal. Each lies like one component.
    phi_along: Pointer
    h_along: Pointer


@inline
def projected(span: int, wells: Wells, mirror: Mirror, values: Pointer, room: Pointer) -> Pointer:
    """`values` along the mirror's normal, ghosts included. A lone component is its own."""
    if components(wells) == 1:
        return values
    for at in range(0, 2 * span, LANES):
        store(room, at, dot(load_all(wells, values, span, at), mirror.normal))
    return room


@kernel
def sum_energies(
    layout: Layout, clusters: Clusters, seeds: int, phi: Pointer, h: Pointer, wide: Pointer
) -> None:
    """By label, as differences of running totals. Every site must be in a run."""
    tiles, forest, sums, unit = layout.tiles, clusters.forest, clusters.energy, clusters.energy_unit
    totals = retyped(wide, sums)
    for seed in range(seeds):
        sums[seed] = 0
    for tile in range(tiles.number):
        length, site = tiles.length[tile], 2 * tiles.local[tile]
        runs, so_far, odd = 0, splat(0, sums), odd_pairs(layout, tile, 0)
        for offset in range(0, length, LANES):
            at, inside = tiles.at[tile] + offset, within(length - offset)
            value0 = where(inside, energies(load(phi, at), load(h, at), unit), 0)
            at += layout.span
            value1 = where(inside, energies(load(phi, at), load(h, at), unit), 0)
            after = so_far + running_total(value0 + value1)
            between = after - where(lanes_at(odd, offset), value0, value1)
            words = window(forest.starts, site + 2 * offset) & first_bits(2 * (length - offset))
            starts = first_lane(view(words, np.int64)) | (offset == 0)
            runs = append(totals, runs, interleave(after - (value0 + value1), between), starts)
            so_far = splat(last_lane(after), sums)
        totals[runs] = last_lane(so_far)
        label = shifted(forest.label, run_of(forest, site))
        for run in range(runs):
            sums[label[run]] += totals[run + 1] - totals[run]


@inline
def add_moments(weights: Pointer, count: int, moments: Pointer) -> None:
    """Add Σ W² and Σ W⁴ to the two `moments`."""
    second = fourth = splat(0, np.float64)
    for at in range(0, count, LANES):
        weight = convert(where(within(count - at), load(weights, at), 0), np.float64)
        second += weight * weight
        fourth = fma(weight * weight, weight * weight, fourth)
    moments[0] += total(second)
    moments[1] += total(fourth)


@inline
def global_sites(clusters: Clusters, sites: Lanes) -> Lanes:
    result = convert(sites, np.int64) + clusters.origin
    for axis in range(clusters.gaps):
        quotient = (convert(sites, np.float64) + 0.5) * (1 / clusters.graph.stride[axis])
        result += convert(convert(quotient, np.int32), result) * clusters.gap[axis]
    return result


@kernel
def choose_flips(
    clusters: Clusters, sites: Pointer, count: int, stream: Stream, phi: Pointer, flipped: Pointer
) -> None:
    """For the clusters that begin at these sites of the rank."""
    align_stack()
    for at in range(0, count, BLOCKS):
        first = global_sites(clusters, load_blocks(sites, at))
        flips = draw_flips(stream, first, clusters.energy, at, clusters.energy_unit, splat(0, phi))
        store(flipped, at, flips)


@inline
def spread_flips(parent: Pointer, flipped: Pointer, count: int) -> None:
    """From the roots. No parent comes after its child."""
    for node in range(count):
        flipped[node] = flipped[parent[node]]


@inline
def _dealt(flipped: Pointer, first: int, places: int) -> int:
    """The list's flips from `first` on, one to each of the `places` in a word."""
    return deposit(bits_of(load(flipped, first) < 0), places)


@kernel
def flip_singles(clusters: Clusters, stream: Stream, phi: Pointer, scratch: Scratch) -> int:
    """Begin the bits of `flips` with theirs, and return their number."""
    graph, singles, sites = clusters.graph, clusters.forest.singles, clusters.forest.near
    flipped = retyped(scratch.wide, np.int8)
    number = graph.extent[0] * graph.stride[0] - LANES * graph.words
    for begin in range(0, graph.words, CHUNK):
        words, count = range(begin, min(begin + CHUNK, graph.words)), 0
        for word in words:
            count = append(sites, count, arange(LANES, np.int32) + LANES * word, singles[word])
        choose_flips(clusters, sites, count, stream, phi, flipped)
        number, count = number + count, 0
        for word in words:
            clusters.flips[word] = _dealt(flipped, count, singles[word])
            count += popcount(singles[word])
    return number


@kernel
def flip_runs(clusters: Clusters, scratch: Scratch) -> None:
    """Complete the bits of `flips`, from those of the seeds."""
    forest, flipped = clusters.forest, retyped(scratch.wide, np.int8)
    for begin in range(0, clusters.graph.words, CHUNK):
        end, first = min(begin + CHUNK, clusters.graph.words), forest.runs_before[begin]
        label = shifted(forest.label, first)
        for run in range(run_of(forest, LANES * end - 1) + 1 - first):
            flipped[run] = clusters.flipped[label[run]]
        for word in range(begin, end):
            starts = forest.starts[word]
            heads = _dealt(flipped, forest.runs_before[word] - first, starts)
            # A carry runs from each flipped head through the rest of its run.
            rest = ~(starts | forest.singles[word]) & 2**LANES - 1
            clusters.flips[word] |= heads | rest & ~(rest + 2 * heads)


@kernel
def flip_tiles(
    layout: Layout,
    flips: Pointer,
    wells: Wells,
    mirror: Mirror,
    field: Field,
    scratch: Scratch,
    begin: int,
    end: int,
) -> None:
    """Reflect φ and the wells at the `flips`, on the tiles from `begin` to `end`."""
    tiles, span = layout.tiles, layout.span
    for tile in range(begin, end):
        from_natural(layout, tile, flips, scratch)
        length = tiles.length[tile]
        for colour in range(2):
            start, bits = colour * span + tiles.at[tile], of_colour(scratch, colour)
            bits[length // LANES] &= first_lanes(length % LANES)
            for offset in range(0, length, LANES):
                for a in range(components(wells)):
                    look_ahead(field.phi, 2 * a * span + start + offset)
                    look_ahead(field.z, 2 * a * span + start + offset)
                flip(wells, mirror, field, span, start + offset, lanes_at(bits, offset))
