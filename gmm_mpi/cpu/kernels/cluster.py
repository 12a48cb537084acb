"""The rank-local parts of a Swendsen-Wang flip of the embedded signs: bonds, sums and flips."""

from typing import NamedTuple

import numpy as np

from gmm_mpi.cpu.kernels.bits import exchange_where, first_lanes, popcount, set_bits, window
from gmm_mpi.cpu.kernels.compress import append
from gmm_mpi.cpu.kernels.draws import draw
from gmm_mpi.cpu.kernels.labels import Forest, Graph, of_axis, run_of
from gmm_mpi.cpu.kernels.layout import Field, Layout, Scratch, across, look_ahead, odd_lanes
from gmm_mpi.cpu.kernels.memory import Pointer, kernel, load, retyped, shifted, store
from gmm_mpi.cpu.kernels.wells import Mirror, Wells, components, flip, load_all
from gmm_mpi.rules import sites as rules
from gmm_mpi.rules.jit import Function, inline
from gmm_mpi.rules.lanes import (
    LANES,
    arange,
    bits_of,
    convert,
    floor,
    fma,
    interleave,
    last_lane,
    mask_of,
    popcounts,
    running_total,
    splat,
    total,
    where,
)
from gmm_mpi.rules.random import Stream, word_at
from gmm_mpi.rules.vector import Lanes
from gmm_mpi.rules.wells import dot

_FLIPS = 4  # the purpose of their random numbers; an axis's bonds use its number


class Clusters(NamedTuple):
    graph: Graph
    forest: Forest
    # Global site = origin + site + Σ_axes gap·(site // stride).
    origin: int
    gap: Pointer
    energy_unit: float  # of the fixed-point sums of hφ
    edge_sites: Pointer  # room for the largest face
    # For each seed; the sums are whole at the roots, and zero elsewhere:
    weight: Pointer  # Σ z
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
def place_bonds(
    layout: Layout, graph: Graph, phi: Pointer, scratch: Scratch, stream: Stream
) -> None:
    """Draw each site's bond to the one before it on each axis."""
    tiles, last = layout.tiles, layout.dim - 1
    phi0, phi1 = phi, shifted(phi, layout.span)
    for word in range(layout.dim * (graph.words + 2)):
        graph.bonds[word] = 0
    for tile in range(tiles.number):
        start, length, skip = tiles.at[tile], tiles.length[tile], tiles.first[tile] & 1
        parity, site = tiles.parity[tile], 2 * tiles.local[tile]
        for axis in range(layout.dim):
            draw(stream, axis, tiles.first[tile], length, scratch.low, scratch.high)
            bonds = of_axis(graph, graph.bonds, axis)
            for offset in range(0, length, LANES):
                at = start + offset
                odd = odd_lanes(layout, offset, parity)
                own0, own1 = load(phi0, at), load(phi1, at)
                back0 = across(layout, phi1, at, offset, axis, -1)
                back1 = across(layout, phi0, at, offset, axis, -1)
                if axis == last:
                    look_ahead(layout, phi, at)
                    back0, back1 = (
                        where(mask_of(odd), own1, back0),
                        where(mask_of(odd), back1, own0),
                    )
                bonded0 = bits_of(rules.bond(own0 * back0, load(scratch.low, offset + skip)))
                bonded1 = bits_of(rules.bond(own1 * back1, load(scratch.high, offset + skip)))
                inside = first_lanes(length - offset)
                first, second = exchange_where(odd, bonded0 & inside, bonded1 & inside)
                set_bits(
                    bonds, site + 2 * offset, bits_of(interleave(mask_of(first), mask_of(second)))
                )


@inline
def _z(source: tuple[Pointer], at: int) -> Lanes:
    return convert(load(source[0], at), np.int32)


@inline
def _fixed_point_energy(source: tuple[Pointer, Pointer, float], at: int) -> Lanes:
    """hφ in whole units. Cutting towards zero keeps it odd in φ, as detailed balance needs."""
    phi, h, unit = source
    return convert(load(phi, at) * load(h, at) * (1 / unit), np.int64)


def _summation(values: Function) -> Function:
    @kernel
    def sum_by_cluster(
        layout: Layout, forest: Forest, seeds: int, source: tuple, wide: Pointer, sums: Pointer
    ) -> None:
        """Sum integer `values(source, at)` over each cluster, as differences of running totals."""
        tiles, totals = layout.tiles, retyped(wide, sums)
        for seed in range(seeds):
            sums[seed] = 0
        for tile in range(tiles.number):
            length, site = tiles.length[tile], 2 * tiles.local[tile]
            runs, so_far = 0, splat(0, sums)
            for offset in range(0, length, LANES):
                at, inside = tiles.at[tile] + offset, mask_of(first_lanes(length - offset))
                odd = odd_lanes(layout, offset, tiles.parity[tile])
                value0 = where(inside, values(source, at), 0)
                value1 = where(inside, values(source, layout.span + at), 0)
                after = so_far + running_total(value0 + value1)
                between = after - where(mask_of(odd), value0, value1)
                starts = window(forest.starts, site + 2 * offset) | (offset == 0)
                starts &= ~(-2 << (2 * min(length - offset, LANES) - 1))
                runs = append(totals, runs, interleave(after - (value0 + value1), between), starts)
                so_far = splat(last_lane(after), sums)
            totals[runs] = last_lane(so_far)
            label = shifted(forest.label, run_of(forest, site))
            for run in range(runs):
                sums[label[run]] += totals[run + 1] - totals[run]
        for seed in range(seeds):
            own, sums[seed] = sums[seed], 0
            sums[forest.parent[seed]] += own

    return sum_by_cluster


sum_z = _summation(_z)
sum_energy = _summation(_fixed_point_energy)


@inline
def add_moments(weights: Pointer, count: int, moments: Pointer) -> None:
    """Add Σ W² and Σ W⁴ to the two `moments`."""
    second = fourth = splat(0, np.float64)
    for at in range(0, count, LANES):
        weight = convert(where(mask_of(first_lanes(count - at)), load(weights, at), 0), np.float64)
        second += weight * weight
        fourth = fma(weight * weight, weight * weight, fourth)
    moments[0] += total(second)
    moments[1] += total(fourth)


@inline
def global_sites(clusters: Clusters, sites: Lanes) -> Lanes:
    result = convert(sites, np.int64) + clusters.origin
    for axis in range(clusters.graph.dim - 1):
        if clusters.gap[axis]:
            quotient = floor((convert(sites, np.float64) + 0.5) / clusters.graph.stride[axis])
            result += convert(quotient, np.int64) * clusters.gap[axis]
    return result


@inline
def draw_flips(
    stream: Stream, sites: Lanes, energy: Pointer, at: int, unit: float, like: Lanes
) -> Lanes:
    """−1 for each cluster that flips and 0 for the others, from their smallest global sites.

    `unit` is 0 without h, and the energies are then not read.
    """
    word = word_at(stream, _FLIPS, sites)
    flips = rules.flip(convert(load(energy, at), like) * unit, word) if unit else word < 2**31
    return where(flips, splat(-1, np.int8), 0)


@kernel
def choose_flips(clusters: Clusters, seeds: int, stream: Stream, phi: Pointer) -> None:
    """Draw for all seeds alike, which is quicker than picking out the roots."""
    for at in range(0, seeds, LANES):
        sites = global_sites(clusters, load(clusters.forest.site, at))
        flips = draw_flips(stream, sites, clusters.energy, at, clusters.energy_unit, splat(0, phi))
        store(clusters.flipped, at, flips)


@inline
def spread_flips(parent: Pointer, flipped: Pointer, count: int) -> None:
    for node in range(count):
        flipped[node] = flipped[parent[node]]


@kernel
def flip_tiles(
    layout: Layout, clusters: Clusters, wells: Wells, mirror: Mirror, field: Field, scratch: Scratch
) -> None:
    """Reflect φ and the wells on the flipped clusters."""
    tiles, forest = layout.tiles, clusters.forest
    by_run = retyped(scratch.wide, np.int8)
    # Each half of a vector has 32 sites. These are the bits of those after its first site, up to
    # each pair's first site and up to its second.
    lane = arange(LANES, np.uint32)
    to_first = (2 << 2 * (lane & 15)) - 2
    to_second, upper = 2 * to_first + 2, lane > 15
    for tile in range(tiles.number):
        start, length, site = tiles.at[tile], tiles.length[tile], 2 * tiles.local[tile]
        parity, first_run = tiles.parity[tile], run_of(forest, site)
        label = shifted(forest.label, first_run)
        for run in range(run_of(forest, site + 2 * length - 1) + 1 - first_run):
            by_run[run] = clusters.flipped[label[run]]
        run = 0
        for offset in range(0, length, LANES):
            bits = window(forest.starts, site + 2 * offset)
            middle = run + popcount(bits & 0x1_FFFF_FFFE)
            starts = where(upper, splat(bits >> 32, lane), bits)
            low, high = bits_of(load(by_run, run) < 0), bits_of(load(by_run, middle) < 0)
            flipped = where(upper, splat(high, lane), low)
            run += popcount(window(forest.starts, site + 2 * offset + 1))
            odd = odd_lanes(layout, offset, parity)
            for a in range(components(wells)):
                look_ahead(layout, field.phi, 2 * a * layout.span + start + offset)
                look_ahead(layout, field.z, 2 * a * layout.span + start + offset)
            for colour in range(2):
                later = popcounts(where(mask_of(odd ^ -colour), to_second, to_first) & starts)
                flips = ((flipped >> later) & 1 != 0) & mask_of(first_lanes(length - offset))
                flip(
                    wells, mirror, field, layout.span, colour * layout.span + start + offset, flips
                )
