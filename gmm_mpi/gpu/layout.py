"""A lattice on a GPU: the tables and the arrays that the kernels need for it."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gmm_mpi.boxes import whole
from gmm_mpi.engine.packing import Packing, strides
from gmm_mpi.engine.probes import AXES, Probes, plan_probes
from gmm_mpi.engine.sums import MODES, wave_numbers
from gmm_mpi.gpu.kernels.grid import PAIRS, SITES, Grid
from gmm_mpi.gpu.kernels.labels import WORD
from gmm_mpi.gpu.kernels.measure import FAN, Asked
from gmm_mpi.gpu.kernels.threads import Divisor
from gmm_mpi.gpu.kernels.walls import LINE, Probe
from gmm_mpi.gpu.launches import THREADS
from gmm_mpi.measurements import FIRST_WALL, WALL_SUMS, standard_names, wall_sums
from gmm_mpi.model.action import SEAM
from gmm_mpi.spec import Point

PATCHES = 2**16  # of a large lattice: enough threads to fill a GPU
LONG_ROW = 32  # quads, for a patch to have consecutive rows


class Array(NamedTuple):
    length: int
    dtype: DTypeLike


class Layout(Packing):
    def __init__(self, point: Point) -> None:
        self.point, self.shape, self.box = point, point.shape, whole(point.shape)
        self.columns, self.rows = -(-point.shape[-1] // SITES), math.prod(point.shape[:-1])
        self.stored, self.ghosts = (*point.shape[:-1], PAIRS * self.columns), (0,) * self.dim
        self.span, self.quads = math.prod(self.stored), self.rows * self.columns
        # A team's members all get a patch if they can. A patch's sums must be worth storing.
        least = min(max(self.quads // THREADS, 2), 8)
        self.depth = min(max(self.quads // PATCHES, least), 64)
        # The partial sums at each stage of adding, before the record gets them.
        self.parts = [-(-self.rows // self.depth) * self.columns]
        while self.parts[-1] > FAN:
            self.parts.append(-(-self.parts[-1] // FAN))
        self.plane = -(-self.quads * SITES // WORD) * WORD // SITES
        self.wave_length = max(-(-extent // PAIRS) * PAIRS for extent in self.stored)

    @cached_property
    def grid(self) -> Grid:
        pairs, seams = self.shape[-1] // 2, [SEAM[kind] for kind in self.point.model.boundary]
        extent, stride, seam = (
            np.resize(values, AXES - 1) for values in (self.stored, strides(self.stored), seams)
        )
        is_long = self.columns >= LONG_ROW
        return Grid(
            dim=self.dim,
            has_odd_rows=pairs % 2 == 1,
            pairs=np.int32(pairs),
            columns=Divisor.of(self.columns),
            rows=Divisor.of(self.rows),
            span=np.int32(self.span),
            depth=np.int32(self.depth),
            apart=Divisor.of(1 if is_long else self.parts[0] // self.columns),
            lead=np.int32(self.depth if is_long else 1),
            patches=Divisor.of(self.parts[0]),
            last_seam=np.float32(seams[-1]),
            extent=tuple(map(Divisor.of, extent)),
            stride=tuple(stride.astype(np.int32)),
            seam=tuple(seam.astype(np.float32)),
        )

    @cached_property
    def asked(self) -> Asked:
        columns, probes = len(standard_names(self.point)), plan_probes(self.point, self)
        weighs = self.point.model.potential.has_signs and columns > MODES + 4 * self.dim
        width = columns + FIRST_WALL * bool(wall_sums(self.point))
        return Asked(
            columns, width, weighs, probes.has_action, probes.has_linear, probes.twist_axis
        )

    def waves(self) -> tuple[NDArray, complex]:
        """The tables of `Waves`, and its phase."""
        k = wave_numbers(self.shape, self.point.model.boundary)
        angles = np.outer([*k[:-1], 2 * k[-1]], np.arange(self.wave_length) + 0.5)
        return np.exp(1j * angles), complex(np.exp(0.5j * k[-1]))

    def probes(self) -> list[Probe]:
        probes = plan_probes(self.point, self)
        return [self._probe(probes, i) for i in range(probes.number)]

    def _probe(self, p: Probes, i: int) -> Probe:
        """A line stays within one wall if it can."""
        lines = p.stop[i] - p.start[i]
        along = np.argmax(np.minimum(lines, LINE) * np.where(p.period[i], 1, LINE) * (lines > 1))
        lines[along] = -(-lines[along] // LINE)
        column = len(standard_names(self.point)) + FIRST_WALL + WALL_SUMS * p.first_wall[i]
        axes = p.start[i], p.stop[i], p.centre[i], p.period[i], p.stride, map(Divisor.of, lines)
        return Probe._make(
            (along, column, p.first_wall[i + 1] - p.first_wall[i], *map(tuple, axes))
        )

    def arrays(self) -> dict[str, Array]:
        """Those that each chain has."""
        model, potential, asked = self.point.model, self.point.model.potential, self.asked
        sites, n, clusters = 2 * self.span, potential.components, self.point.has_clusters
        counts_flips = potential.has_signs or potential.has_numbers
        return {
            "phi": Array(n * sites, np.float32),
            "z": Array(n * sites, np.int8 if potential.has_signs else np.float32),
            "well": Array(sites * potential.has_numbers, np.int8),
            "h": Array(n * sites * bool(model.linear), np.float32),
            "diagonal": Array(sites * model.has_diagonal, np.float32),
            "changes": Array(self.quads, np.int32 if counts_flips else np.float64),
            "bonds": Array(self.dim * self.plane * clusters, np.uint8),
            "starts": Array(self.plane * clusters, np.uint8),
            "label": Array(sites * clusters, np.uint32),
            "energy": Array(sites * clusters * bool(model.linear), np.int64),
            "held": Array(2 * self.parts[0] * clusters, np.int64),
        } | {f"sums{parts}": Array(n * parts * asked.width, np.float64) for parts in self.parts}

    def nbytes(self) -> int:
        """Of one chain alone."""
        arrays = sum(length * np.dtype(dtype).itemsize for length, dtype in self.arrays().values())
        return arrays + 16 * self.dim * self.wave_length
