"""Rough costs of a chain, for planning. `benchmarks/README.md` has the measurements behind them."""

import math

from gmm_mpi.boxes import Shape
from gmm_mpi.cpu.grid import choose_grid, largest_share
from gmm_mpi.model.wells import Potential
from gmm_mpi.spec import Point, Update
from gmm_mpi.updates import UPDATES

_MEASURING_NANOSECONDS = 0.8
_WELL_NANOSECONDS, _SPHERE_NANOSECONDS = 0.15, 2.0  # of drawing: for each well of a list, or in all
_MIRRORING_NANOSECONDS = 0.2  # for each component
_FLOAT64_SLOWDOWN = 8
_CALL_SECONDS = 1e-7
_ROW_SECONDS = 5e-7  # of a measurement, whatever the size
_MESSAGE_SECONDS = 2e-6


def _share(point: Point, ranks: int) -> Shape:
    return largest_share(point.shape, choose_grid(point.shape, ranks))


def bytes_per_rank(point: Point, ranks: int) -> int:
    """For the field, disorder and cluster labels, at the coupling where those take most."""
    model, potential, n = point.model, point.model.potential, point.model.potential.components
    arrays = n * (1 + bool(model.linear) + (not potential.has_signs)) + model.has_diagonal
    if point.has_clusters and n > 1:
        arrays += 1 + bool(model.linear)
    per_site = 1.25 + arrays * (4 if point.precision == "float32" else 8)
    if point.has_clusters:
        per_site += 24 if model.linear else 5 + model.dim
    *layers, row = _share(point, ranks)
    return int(per_site * row * math.prod(n + 2 for n in layers))  # with ghosts


def _nanoseconds(update: Update, potential: Potential) -> float:
    kind, n = UPDATES[update.kind], potential.components
    if potential.has_signs:
        return kind.nanoseconds
    if not kind.is_local:
        return kind.nanoseconds + _MIRRORING_NANOSECONDS * n
    choosing = _WELL_NANOSECONDS * len(potential.wells)
    return n * kind.nanoseconds + kind.moves_z * (
        choosing if potential.has_numbers else _SPHERE_NANOSECONDS
    )


def seconds_per_step(point: Point, ranks: int) -> float:
    potential = point.model.potential
    per_site = sum(_nanoseconds(update, potential) for update in point.update)
    per_site *= (0.5 + 0.25 * point.model.dim) * (
        _FLOAT64_SLOWDOWN if point.precision == "float64" else 1
    )
    per_site += _MEASURING_NANOSECONDS * potential.components / point.measure_every
    rounds = sum(2 + 2 * math.log2(ranks) * (not update.is_local) for update in point.update)
    waiting = rounds * (_MESSAGE_SECONDS if ranks > 1 else _CALL_SECONDS)
    sites = math.prod(_share(point, ranks))
    return 1e-9 * per_site * sites + waiting + _ROW_SECONDS / point.measure_every
