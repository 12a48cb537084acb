"""The compiled loop over steps: rank-local kernels, with the messages between them."""

from typing import NamedTuple

from gmm_mpi.cpu.kernels.bonds import place_bonds, place_signs
from gmm_mpi.cpu.kernels.cluster import (
    Clusters,
    add_moments,
    choose_flips,
    flip_runs,
    flip_singles,
    flip_tiles,
    projected,
    spread_flips,
    sum_energies,
)
from gmm_mpi.cpu.kernels.labels import close_axis, gather_at_roots, label_runs
from gmm_mpi.cpu.kernels.layout import Layout, Scratch, Tiles
from gmm_mpi.cpu.kernels.measure import Waves, measure
from gmm_mpi.cpu.kernels.memory import entry, pointers
from gmm_mpi.cpu.kernels.probes import probe, twist
from gmm_mpi.cpu.kernels.sweep import update_tiles
from gmm_mpi.cpu.split.halo import SELF, Halo, exchange, finish_exchange, start_exchange
from gmm_mpi.cpu.split.join import Join, finish_join, start_join
from gmm_mpi.cpu.split.link import Link
from gmm_mpi.engine.fields import Couplings, Field, component_of
from gmm_mpi.engine.memory import Pointer, shifted
from gmm_mpi.engine.moves import IS_LOCAL, Move
from gmm_mpi.engine.probes import Probes
from gmm_mpi.engine.sums import MODES, Z_FLIPS
from gmm_mpi.engine.wells import Mirror, Wells, components, drawn_mirror, has_signs
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import splat
from gmm_mpi.rules.random import INDEX_BITS, Stream


class Machine(NamedTuple):
    """All that a chain holds on one rank."""

    key: int
    field: Field
    couplings: Couplings
    wells: Wells
    layout: Layout
    waves: Waves
    scratch: Scratch
    clusters: Clusters
    halo: Halo
    join: Join
    link: Link
    row: Pointer
    step: Pointer  # counted here, so that no interrupt in Python can part it from the field


class Program(NamedTuple):
    """The updates of one step."""

    places: int
    kind: Pointer
    angle: Pointer
    length: Pointer


class Record(NamedTuple):
    """When to measure, and room for this rank's part of the results."""

    first: int
    every: int
    sums: Pointer  # [component, column, measurement]
    probes: Probes
    probed: Pointer  # zeros, [measurement, component, width]


@inline
def _part(tiles: Tiles, is_inner: int) -> tuple[int, int]:
    """The tiles that touch other ranks go first, and travel while the rest are updated."""
    return (tiles.bordering, tiles.number) if is_inner else (0, tiles.bordering)


@inline
def _sweep(m: Machine, move: Move, stream: Stream) -> float:
    tiles, phi, changes = m.layout.tiles, m.field.phi, 0
    for colour in range(2):
        for is_inner in range(tiles.bordering == 0, 2):
            begin, end = _part(tiles, is_inner)
            changes += update_tiles(
                m.layout, m.couplings, m.wells, m.field, m.scratch, move, stream, colour, begin, end
            )
            if not is_inner:
                start_exchange(m.halo, m.link, phi, colour, 0)
        if m.halo.faces:
            finish_exchange(m.halo, m.link, phi, colour, 0)
    return changes


@inline
def _choose_flips(m: Machine, mirror: Mirror, stream: Stream, weighs: bool) -> None:
    """Set the bits of `clusters.flips`. The ghosts of both colours must be fresh."""
    layout, clusters, wells = m.layout, m.clusters, m.wells
    graph, forest = clusters.graph, clusters.forest
    phi = projected(layout.span, wells, mirror, m.field.phi, clusters.phi_along)
    place_bonds(layout, graph, phi, m.scratch, stream)
    if m.join.hops:
        start_join(m.join.faces, m.join.hop, m.link, clusters)
    if weighs:
        place_signs(layout, graph, m.field.z, m.scratch)
    seeds = label_runs(graph, forest, weighs)
    for axis in range(layout.dim):
        if axis >= layout.padded or m.halo.peer[2 * axis] == SELF:
            close_axis(graph, forest, axis, clusters.edge_sites)

    if weighs:
        gather_at_roots(forest.parent, forest.weight, seeds)
    if clusters.energy_unit:
        h = projected(layout.span, wells, mirror, m.couplings.h, clusters.h_along)
        sum_energies(layout, clusters, seeds, phi, h, m.scratch.wide)
        gather_at_roots(forest.parent, clusters.energy, seeds)
    # For all seeds alike, which is quicker than picking out the roots.
    choose_flips(clusters, forest.site, seeds, stream, phi, clusters.flipped)
    moments = shifted(m.row, MODES + 4 * layout.dim)
    moments[0] = moments[1] = flip_singles(clusters, stream, phi, m.scratch)
    if m.join.hops:
        finish_join(m.join, m.link, clusters, stream, phi, moments)
    if weighs:
        add_moments(forest.weight, seeds, moments)
    spread_flips(forest.parent, clusters.flipped, seeds)
    flip_runs(clusters, m.scratch)


@inline
def _flip_clusters(m: Machine, stream: Stream, weighs: bool, sends_z: bool) -> None:
    """It renews only the ghosts of colour 1, since a sweep or a measurement needs no others."""
    mirror, (phi, z, _) = drawn_mirror(m.wells, stream, splat(0, m.field.phi)), m.field
    _choose_flips(m, mirror, stream, weighs)
    for is_inner in range(m.layout.tiles.bordering == 0, 2):
        begin, end = _part(m.layout.tiles, is_inner)
        flip_tiles(m.layout, m.clusters.flips, m.wells, mirror, m.field, m.scratch, begin, end)
        if not is_inner:
            start_exchange(m.halo, m.link, phi, 1, 0)
            if sends_z:
                start_exchange(m.halo, m.link, z, 1, 1)
    if m.halo.faces:
        finish_exchange(m.halo, m.link, phi, 1, 0)
        if sends_z:
            finish_exchange(m.halo, m.link, z, 1, 1)


@inline
def _measure(m: Machine, changes: float, record: Record, probes: Probes, moment: int) -> None:
    layout, wells = m.layout, m.wells
    for a in range(components(wells)):
        field, couplings = component_of(m.field, m.couplings, layout.span, a)
        for column in range(MODES + 4 * layout.dim):
            m.row[column] = 0
        measure(layout, couplings, wells, field, m.scratch, m.waves, m.row)
        m.row[Z_FLIPS] = 0 if a else changes
        for column in range(record.sums.shape[1]):
            record.sums[a, column, moment] = m.row[column]
        if record.probed.shape[2]:
            row = pointers(record.probed[moment, a])
            probe(layout, couplings, wells, field, m.scratch, probes, row)
            if not has_signs(wells) and a == 0 and probes.twist_axis >= 0:
                twist(layout, field.phi, probes.twist_axis, row)


@entry
def run_steps(machine: Machine, program: Program, steps: int, record: Record) -> None:
    """Collective: take `steps` more steps."""
    m, updates, probes = pointers(machine), pointers(program), pointers(record.probes)
    (_, columns, rows), recorded = record.sums.shape, 0
    weighs = has_signs(m.wells) and columns > MODES + 4 * m.layout.dim
    last, has_swept = updates.places - 1, False
    exchange(m.halo, m.link, m.field.phi, 1)
    for _ in range(steps):
        step = m.step[0] = m.step[0] + 1
        measures = recorded < rows and step == record.first + recorded * record.every
        changes = 0
        for place in range(updates.places):
            stream = Stream(m.key, step | place << INDEX_BITS)
            move = Move(updates.kind[place], updates.angle[place], updates.length[place])
            if IS_LOCAL[move.kind]:
                changes += _sweep(m, move, stream)
            else:
                if not has_swept:
                    exchange(m.halo, m.link, m.field.phi, 0)
                is_measured = measures and place == last
                _flip_clusters(m, stream, is_measured and weighs, is_measured)
            has_swept = IS_LOCAL[move.kind]
        if measures:
            if has_swept:
                exchange(m.halo, m.link, m.field.z, 1)
            _measure(m, changes, record, probes, recorded)
            recorded += 1
