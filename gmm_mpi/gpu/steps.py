"""The launches that make up a step, for chains of one kind."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.engine.moves import MOVES_Z, move_of
from gmm_mpi.gpu.device import Device
from gmm_mpi.gpu.kernels.cluster import flip_clusters, place_bonds
from gmm_mpi.gpu.kernels.cluster_sums import add_held, sum_energies, sum_weights
from gmm_mpi.gpu.kernels.labels import Graph, merge
from gmm_mpi.gpu.kernels.machine import Machine, tick
from gmm_mpi.gpu.kernels.measure import FAN, Sheet, Waves, fold, measure
from gmm_mpi.gpu.kernels.sweep import sweep
from gmm_mpi.gpu.kernels.threads import Divisor
from gmm_mpi.gpu.kernels.walls import add_walls
from gmm_mpi.gpu.launches import THREADS, Launch, in_teams, launch
from gmm_mpi.gpu.layout import Layout
from gmm_mpi.measurements import GRAINS
from gmm_mpi.spec import Update

# Merging the odd rows first keeps the trees low. It takes a launch more, and so is for this many
# quads or more.
LEVELLED_QUADS = 2**19
QUEUE = 1024  # threads that may wait to add at one root


class Stepper:
    """It keeps nothing from step to step, and so serves any of a fleet's seats."""

    def __init__(
        self, layout: Layout, arrays: dict[str, NDArray], device: Device, has_teams: bool
    ) -> None:
        self.layout, self.probes, self.has_teams = layout, layout.probes(), has_teams
        # Fewer registers leave room for more threads. Any further sums would spill from them.
        has_signs, asked = layout.point.model.potential.has_signs, layout.asked
        self.is_lean = has_signs and asked.width == asked.columns and layout.dim < 4
        self.graph = Graph(np.int32(layout.plane), *(arrays[name] for name in Graph._fields[1:]))
        self.held = arrays["held"]
        self.sheets = [
            Sheet(arrays[f"sums{parts}"], *np.array([0, parts, layout.asked.width]))
            for parts in layout.parts
        ]
        waves, half = layout.waves()
        tables = device.put(waves.real.copy()), device.put(waves.imag.copy())
        grains = GRAINS / layout.point.model.potential.radius
        self.waves = Waves(*tables, np.int64(layout.wave_length), half.real, half.imag, grains)

    def step(
        self, m: Machine, updates: tuple[Update, ...], record: Sheet | None
    ) -> Iterator[Launch]:
        """With a `record`, the chains that are due are also measured. Some have no threads."""
        chains, layout, has_counted = len(m.clock.key), self.layout, False
        yield launch(tick, chains, m.clock)
        for number, update in enumerate(updates):
            place, quads = np.int32(number), chains * layout.quads
            if update.is_local:
                for colour in np.arange(2, dtype=np.int32):
                    move = move_of(update)
                    yield launch(sweep, quads, m, move, place, colour, np.int32(has_counted))
                    has_counted |= MOVES_Z[move.kind]
                continue
            weighs = layout.asked.weighs and number == len(updates) - 1
            patches, graph = chains * layout.parts[0], self.graph
            yield launch(place_bonds, quads, m, graph, place)
            yield from self._merging(m, chains)
            if m.has_h:
                yield launch(sum_energies, patches, m, graph, place, self.held)
                yield self._adding_held(patches, graph.energy)
            yield launch(flip_clusters, quads, m, graph, place, weighs, registers=80)
            if weighs and record:
                yield launch(sum_weights, patches, m, graph, self.held)
                yield self._adding_held(patches, graph.label)
        if record:
            yield from self._measuring(m, chains, record)

    def team(self, m: Machine, record: Sheet, steps: int) -> Launch:
        """It has every kernel, measured or not, so that one trial covers all that it runs."""
        # With a quad each at most, members mostly wait, and so more teams should be at hand.
        registers = 64 if self.layout.quads <= THREADS and self.is_lean else 128
        step = self.step(m, self.layout.point.update, record)
        return in_teams(step, len(m.clock.key), steps, self.graph.label, registers)

    def _merging(self, m: Machine, chains: int) -> Iterator[Launch]:
        quads = chains * self.layout.quads
        is_levelled = quads >= LEVELLED_QUADS and self.layout.dim > 1 and not self.has_teams
        for first, apart in ((1, 2), (0, 2)) if is_levelled else ((0, 1),):
            rows = np.int32(first), np.int32(apart)
            yield launch(merge, quads // apart, m.grid, m.clock, self.graph, *rows)

    def _adding_held(self, patches: int, sums: NDArray) -> Launch:
        each = min(-(-self.layout.parts[0] // QUEUE), FAN)  # 1 for a team
        return launch(add_held, -(-patches // each), self.held, *np.array([patches, each]), sums)

    def _measuring(self, m: Machine, chains: int, record: Sheet) -> Iterator[Launch]:
        n, asked, sheets = m.wells.components, self.layout.asked, self.sheets
        for a in np.arange(n):
            tools = asked, self.waves, self.graph, a, sheets[0]
            yield launch(measure, chains * sheets[0].parts, m, *tools, registers=128 * self.is_lean)
            for probe in self.probes:
                lines = math.prod(int(x.number) for x in probe.lines) * (record.width > asked.width)
                yield launch(add_walls, chains * lines, m, probe, a, record)
        for source, target in zip(sheets, [*sheets[1:], record], strict=True):
            threads = chains * n * target.parts * asked.width
            counts = tuple(map(Divisor.of, (target.parts, asked.width, n)))
            yield launch(fold, threads, m.clock.row, counts, source, target)
