"""The compiled loop over steps: rank-local kernels, with the messages between them."""

from typing import NamedTuple

from gmm_mpi.cpu.kernels.cluster import (
    Clusters,
    add_moments,
    choose_flips,
    flip_tiles,
    place_bonds,
    projected,
    spread_flips,
    sum_energy,
    sum_z,
)
from gmm_mpi.cpu.kernels.labels import close_axis, flatten, label_runs
from gmm_mpi.cpu.kernels.layout import Couplings, Field, Layout, Scratch
from gmm_mpi.cpu.kernels.measure import MODES, Z_FLIPS, Waves, measure
from gmm_mpi.cpu.kernels.memory import Pointer, entry, pointers, shifted
from gmm_mpi.cpu.kernels.probes import Probes, probe, twist
from gmm_mpi.cpu.kernels.sweep import IS_LOCAL, Move, update_tiles
from gmm_mpi.cpu.kernels.wells import Wells, components, drawn_mirror, has_signs
from gmm_mpi.cpu.split.halo import SELF, Halo, exchange, finish_exchange, start_exchange
from gmm_mpi.cpu.split.join import Join, finish_join, start_join
from gmm_mpi.cpu.split.link import Link
from gmm_mpi.measurements import MIXTURE_SUMS
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.lanes import splat
from gmm_mpi.rules.random import INDEX_BITS, Stream

ROW = MODES + 4 * 4 + len(MIXTURE_SUMS)  # room for the longest row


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
def _sweep(m: Machine, move: Move, stream: Stream) -> float:
    tiles, phi, changes = m.layout.tiles, m.field.phi, 0
    for colour in range(2):
        # The tiles that touch other ranks go first, and travel while the rest are updated.
        for inner in range(tiles.bordering == 0, 2):
            begin, end = (tiles.bordering, tiles.number) if inner else (0, tiles.bordering)
            changes += update_tiles(
                m.layout, m.couplings, m.wells, m.field, m.scratch, move, stream, colour, begin, end
            )
            if not inner:
                start_exchange(m.halo, m.link, phi, colour, 1)
        finish_exchange(m.halo, m.link, phi, colour, 1)
    return changes


@inline
def _flip_clusters(m: Machine, stream: Stream, weighs: bool) -> None:
    layout, clusters, wells = m.layout, m.clusters, m.wells
    graph, forest = clusters.graph, clusters.forest
    mirror = drawn_mirror(wells, stream, splat(0, m.field.phi))
    phi = projected(layout.span, wells, mirror, m.field.phi, clusters.phi_along)
    place_bonds(layout, graph, phi, m.scratch, stream)
    if m.join.faces.number:
        start_join(m.join.faces, m.link, clusters)
    seeds = label_runs(graph, forest)
    for axis in range(layout.dim):
        if axis >= layout.padded or m.halo.peer[2 * axis] == SELF:
            close_axis(graph, forest, axis, clusters.edge_sites)
    flatten(forest.parent, seeds)

    if weighs:
        sum_z(layout, forest, seeds, (m.field.z,), m.scratch.wide, clusters.weight)
    if clusters.energy_unit:
        h = projected(layout.span, wells, mirror, m.couplings.h, clusters.h_along)
        source = phi, h, clusters.energy_unit
        sum_energy(layout, forest, seeds, source, m.scratch.wide, clusters.energy)
    choose_flips(clusters, seeds, stream, phi)
    moments = shifted(m.row, MODES + 4 * layout.dim)
    moments[0] = moments[1] = 0
    if m.join.faces.number:
        finish_join(m.join, m.link, clusters, stream, phi, moments)
    if weighs:
        add_moments(clusters.weight, seeds, moments)

    spread_flips(forest.parent, clusters.flipped, seeds)
    flip_tiles(layout, clusters, wells, mirror, m.field, m.scratch)
    exchange(m.halo, m.link, m.field.phi, 0, 2)


@inline
def _measure(m: Machine, changes: float, record: Record, probes: Probes, moment: int) -> None:
    layout, wells, c = m.layout, m.wells, m.couplings
    exchange(m.halo, m.link, m.field.z, 1, 1)
    for a in range(components(wells)):
        at = 2 * a * layout.span
        field = Field(shifted(m.field.phi, at), shifted(m.field.z, at), m.field.well)
        h = shifted(c.h, at)
        couplings = Couplings(c.inverse_sigma2, c.well, c.has_h, h, c.has_diagonal, c.diagonal)
        for column in range(MODES + 4 * layout.dim):
            m.row[column] = 0
        measure(layout, couplings, wells, field, m.scratch, m.waves, m.row)
        m.row[Z_FLIPS] = 0 if a else changes
        for column in range(record.sums.shape[1]):
            record.sums[a, column, moment] = m.row[column]
        if record.probed.shape[2]:
            row = pointers(record.probed[moment, a])
            probe(layout, couplings, wells, field, probes, row)
            if not has_signs(wells) and a == 0 and probes.twist_axis >= 0:
                twist(layout, field.phi, probes.twist_axis, row)


@entry
def run_steps(machine: Machine, program: Program, steps: int, record: Record) -> None:
    """Collective: take `steps` more steps."""
    m, updates, probes = pointers(machine), pointers(program), pointers(record.probes)
    (_, columns, rows), recorded = record.sums.shape, 0
    weighs = has_signs(m.wells) and columns > MODES + 4 * m.layout.dim
    exchange(m.halo, m.link, m.field.phi, 0, 2)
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
                _flip_clusters(m, stream, measures and weighs and place == updates.places - 1)
        if measures:
            _measure(m, changes, record, probes, recorded)
            recorded += 1
