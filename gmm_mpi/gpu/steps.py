"""The launches that make up a step, for chains of one kind."""

import math
from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.engine.moves import move_of
from gmm_mpi.gpu.compiler import Launch, launch
from gmm_mpi.gpu.device import Device
from gmm_mpi.gpu.kernels.cluster import flip_clusters, place_bonds
from gmm_mpi.gpu.kernels.cluster_sums import add_held, sum_energies, sum_weights
from gmm_mpi.gpu.kernels.labels import Graph, merge
from gmm_mpi.gpu.kernels.machine import Machine, tick
from gmm_mpi.gpu.kernels.measure import FAN, Sheet, Waves, fold, measure
from gmm_mpi.gpu.kernels.sweep import sweep
from gmm_mpi.gpu.kernels.walls import add_walls
from gmm_mpi.gpu.layout import Layout
from gmm_mpi.measurements import GRAINS
from gmm_mpi.spec import Update

# Merging odd rows first, then rows 2 apart and so on, keeps the trees low. It takes more launches,
# and so is for this many quads or more.
LEVELS, LEVELLED_QUADS = 3, 2**19
QUEUE = 1024  # threads that may wait to add at one root


class Stepper:
    """It keeps nothing from step to step, and so serves any of a fleet's seats."""

    def __init__(self, layout: Layout, arrays: dict[str, NDArray], device: Device) -> None:
        self.layout, self.probes = layout, layout.probes()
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
        """With a `record`, the chains that are due are also measured."""
        chains, layout = len(m.clock.key), self.layout
        yield launch(tick, chains, m.clock)
        for number, update in enumerate(updates):
            place, quads = np.int32(number), chains * layout.quads
            if update.is_local:
                for colour in np.arange(2, dtype=np.int32):
                    yield launch(sweep, quads, m, move_of(update), place, colour)
                continue
            weighs = layout.asked.weighs and number == len(updates) - 1
            patches, graph = chains * layout.parts[0], self.graph
            yield launch(place_bonds, quads, m, graph, place)
            yield from self._merging(m, chains)
            if m.has_h:
                yield launch(sum_energies, patches, m, graph, place, self.held)
                yield self._adding_held(patches, graph.energy)
            yield launch(flip_clusters, quads, m, graph, place, weighs)
            if weighs and record:
                yield launch(sum_weights, patches, m, graph, self.held)
                yield self._adding_held(patches, graph.weight)
        if record:
            yield from self._measuring(m, chains, record)

    def _merging(self, m: Machine, chains: int) -> Iterator[Launch]:
        levels = LEVELS if chains * self.layout.quads >= LEVELLED_QUADS else 0
        for first, apart in [(1 << i, 2 << i) for i in range(levels)] + [(0, 1 << levels)]:
            if threads := len(range(first, chains * self.layout.rows, apart)) * self.layout.columns:
                rows = np.int32(first), np.int32(apart)
                yield launch(merge, threads, m.grid, m.clock, self.graph, *rows)

    def _adding_held(self, patches: int, sums: NDArray) -> Launch:
        each = min(-(-self.layout.parts[0] // QUEUE), FAN)
        return launch(add_held, -(-patches // each), self.held, *np.array([patches, each]), sums)

    def _measuring(self, m: Machine, chains: int, record: Sheet) -> Iterator[Launch]:
        n, asked, sheets = m.wells.components, self.layout.asked, self.sheets
        for a in np.arange(n):
            tools = asked, self.waves, self.graph.weight, a, sheets[0]
            yield launch(measure, chains * sheets[0].parts, m, *tools)
            for probe in self.probes if record.width > asked.width else ():
                yield launch(add_walls, chains * math.prod(probe.lines), m, probe, a, record)
        for source, target in zip(sheets, [*sheets[1:], record], strict=True):
            threads = chains * n * target.parts * asked.width
            yield launch(fold, threads, m.clock.row, np.int64(n), source, target)
