"""All that the chains of one launch hold, and how a thread picks out its own chain's."""

from typing import NamedTuple

from gmm_mpi.engine.fields import Couplings, Field
from gmm_mpi.engine.memory import Pointer, shifted
from gmm_mpi.engine.wells import Listed, Wells, by_kind, components
from gmm_mpi.gpu.kernels.grid import Grid
from gmm_mpi.rules.jit import inline
from gmm_mpi.rules.random import INDEX_BITS, Stream

IDLE, UNMEASURED = 0, -1


class Clock(NamedTuple):
    """For each chain: what it is to do in a batch, and how far it has come."""

    key: Pointer
    start: Pointer
    steps: Pointer
    first: Pointer  # step to measure
    every: Pointer
    rows: Pointer
    # Set by `tick`:
    ticks: Pointer
    step: Pointer  # or IDLE
    row: Pointer  # of the record, or UNMEASURED


class Numbers(NamedTuple):
    """For each chain."""

    inverse_sigma2: Pointer
    well: Pointer
    energy_unit: Pointer
    trace: Pointer


class Machine(NamedTuple):
    """Each array holds one chain after another."""

    grid: Grid
    clock: Clock
    numbers: Numbers
    wells: Wells  # of a list, the tables that depend on v and σ² have a row for each chain
    field: Field
    has_h: bool
    h: Pointer
    has_diagonal: bool
    diagonal: Pointer
    changes: Pointer  # of wells in each quad, during a step that is measured


def tick(chain: int, clock: Clock) -> None:
    """Begins a step. Since the count is on the device, all steps are the same launches."""
    ticks = clock.ticks[chain] = clock.ticks[chain] + 1
    step, runs = clock.start[chain] + ticks, ticks <= clock.steps[chain]
    row, late = divmod(step - clock.first[chain], clock.every[chain])
    clock.step[chain] = step if runs else IDLE
    clock.row[chain] = row if runs and not late and 0 <= row < clock.rows[chain] else UNMEASURED


@inline
def stream_of(m: Machine, chain: int, place: int) -> Stream:
    return Stream(m.clock.key[chain], m.clock.step[chain] | place << INDEX_BITS)


@inline
def fields_of(m: Machine, chain: int) -> tuple[Field, Couplings]:
    one = 2 * m.grid.span * chain
    every = one * components(m.wells)
    phi, z, well = m.field
    own = m.numbers.inverse_sigma2[chain], m.numbers.well[chain]
    h, diagonal = (m.has_h, shifted(m.h, every)), (m.has_diagonal, shifted(m.diagonal, one))
    field = Field(shifted(phi, every), shifted(z, every), shifted(well, one))
    return field, Couplings(*(own + h + diagonal))


@inline
def _own_list(w: Listed, chain: int, room: Pointer) -> Listed:
    at = chain * w.wells
    return Listed(
        components=w.components,
        wells=w.wells,
        mirrors=w.mirrors,
        is_uneven=w.is_uneven,
        centre=w.centre,
        place=shifted(w.place, at * w.components),
        sharp=w.sharp,
        variance=shifted(w.variance, at),
        precision=shifted(w.precision, at),
        log_weight=w.log_weight,
        log_height=w.log_height,
        normal=w.normal,
        image=w.image,
        room=room,
    )


_same = inline(lambda wells, chain, room: wells)
# (wells, chain, room): fit for drawing, for which a list needs the thread's own room.
wells_of = by_kind(lambda kind: _own_list if kind is Listed else _same)
