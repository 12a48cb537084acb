"""Chains of one kind on a device, which take their steps in the same launches."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gmm_mpi.engine.fields import Field
from gmm_mpi.engine.stint import Stint
from gmm_mpi.engine.wells import Listed, Wells
from gmm_mpi.gpu.device import Device
from gmm_mpi.gpu.kernels.machine import Clock, Machine, Numbers
from gmm_mpi.gpu.kernels.measure import Sheet
from gmm_mpi.gpu.launches import THREADS
from gmm_mpi.gpu.layout import Layout
from gmm_mpi.gpu.steps import Stepper
from gmm_mpi.measurements import regions, wall_sums
from gmm_mpi.spec import Point, Update

TEAM_STEPS = 100  # of one launch
TEAM_SEATS = 16  # for which a team's code is worth compiling


def suits_teams(point: Point, seats: int) -> bool:
    """Whether each chain is best left to a *team*: one block of threads, for whole steps.

    Other wells take too many registers. Long steps take too much code, and many regions too many
    parameters. Where most members would be idle, teams lose once there are chains enough to fill
    a launch.
    """
    quads, is_short = Layout(point).quads, len(point.update) <= 4 and len(regions(point)) <= 12
    is_fit = point.model.potential.has_signs and is_short and quads <= 4 * THREADS
    return is_fit and seats >= TEAM_SEATS and (quads >= THREADS or seats <= 2048)


def fleet_kind(point: Point) -> Hashable:
    """Chains of one kind may share a fleet. They may differ in v, σ² and the values of h and r."""
    model = point.model
    terms = bool(model.linear), model.uniform_h is None, model.has_diagonal, tuple(regions(point))
    return point.shape, point.update, point.measure, model.boundary, model.potential, terms


@dataclass
class Seat:
    """What a chain has besides its part of the arrays."""

    key: int
    wells: Wells
    numbers: Numbers
    step: int = 0


class Fleet:
    """Each `GpuEngine` takes the next of its seats."""

    def __init__(self, point: Point, seats: int, device: Device, has_teams: bool) -> None:
        self.device, self.layout, self.seats = device, Layout(point), list[Seat]()
        self.layout.fetch, self.layout.put = device.fetch, device.put
        self.arrays = {
            name: device.zeros((seats, length), dtype)
            for name, (length, dtype) in self.layout.arrays().items()
        }
        self._stepper = Stepper(self.layout, self.arrays, device, has_teams)
        self._walls = wall_sums(point)

    @property
    def has_teams(self) -> bool:
        return self._stepper.has_teams

    def field(self, seats: int | slice) -> Field:
        return Field(*(self.arrays[name][seats] for name in Field._fields))

    def _joined(self, wells: Sequence[Wells]) -> Wells:
        """Each chain's, as a `Machine` has them."""
        if not isinstance(first := wells[0], Listed):
            return first
        names = "place", "variance", "precision"
        own: dict[str, Any] = {name: np.stack([getattr(x, name) for x in wells]) for name in names}
        members = first._replace(**own)
        return Listed._make(x if isinstance(x, int) else self.device.put(x) for x in members)

    def _machine(self, places: slice, stints: Sequence[Stint]) -> Machine:
        seats, put = self.seats[places], self.device.put
        clocks = [
            Clock(seat.key, seat.step, steps, moments.start, moments.step, len(moments), 0, 0, 0)
            for seat, (steps, moments, _) in zip(seats, stints, strict=True)
        ]
        clock = Clock(*put(np.transpose(clocks).copy()))
        numbers = Numbers(*put(np.transpose([seat.numbers for seat in seats]).copy()))
        wells, field = self._joined([seat.wells for seat in seats]), self.field(places)
        h, diagonal = self.arrays["h"][places], self.arrays["diagonal"][places]
        terms = h.size > 0, h, diagonal.size > 0, diagonal
        return Machine(
            self.layout.grid, clock, numbers, wells, field, *terms, self.arrays["changes"]
        )

    def _starts(
        self, m: Machine, updates: tuple[Update, ...], record: Sheet, is_measured: NDArray
    ) -> Iterator[Callable[[], None]]:
        """Each starts some of the steps. A chain sits out any beyond its own."""
        step, prepare = partial(self._stepper.step, m, updates), self.device.prepare
        if self.has_teams and updates == self.layout.point.update:
            team = self._stepper.team(m, record, min(count := len(is_measured), TEAM_STEPS))
            return repeat(prepare([team]), -(-count // TEAM_STEPS))
        steps = {
            measures: prepare([x for x in step(record if measures else None) if x.threads])
            for measures in np.unique(is_measured)
        }
        return map(steps.__getitem__, is_measured)

    def run(
        self, stints: Sequence[Stint], first: int = 0, updates: tuple[Update, ...] = ()
    ) -> NDArray:
        """One for each seat from the `first` on, by default with the point's own updates.

        The record stays on the device. Its axes are seat, row, component and column.
        """
        return self.begin(stints, first, updates)()

    def begin(
        self, stints: Sequence[Stint], first: int = 0, updates: tuple[Update, ...] = ()
    ) -> Callable[[], NDArray]:
        """Starts what `run` does. The function that it returns waits, and gives the record.

        Until that is called, the fields are ahead of their seats' steps.
        """
        places, asked = slice(first, first + len(stints)), self.layout.asked
        m, pairs = self._machine(places, stints), [*zip(self.seats[places], stints, strict=True)]
        rows = max(len(stint.moments) for stint in stints)
        width = max(asked.width, asked.columns + self._walls * any(x.extras for x in stints))
        record = self.device.zeros((len(stints), rows, m.wells.components, width), np.float64)
        sheet = Sheet(record, *np.array([rows, 1, width]))
        updates = updates or self.layout.point.update

        is_measured = np.zeros(max(stint.steps for stint in stints), bool)
        for seat, (_, moments, _) in pairs:
            is_measured[moments.start - seat.step - 1 :: moments.step][: len(moments)] = True

        def end() -> NDArray:
            ticks = int(self.device.fetch(m.clock.ticks)[0])
            for seat, stint in pairs:
                seat.step += min(ticks, stint.steps)
            return record

        try:
            for start in self._starts(m, updates, sheet, is_measured):
                start()
        except BaseException:  # an interrupt must not part the steps from the fields
            end()
            raise
        return end

    def parted(self, rows: NDArray, extras: bool) -> tuple[NDArray, NDArray]:
        """Rows of a record, on the device or off it, as `Engine.sample` gives them."""
        columns = self.layout.asked.columns
        walls = rows[..., columns : columns + self._walls * extras]
        return rows[..., :columns].transpose(1, 2, 0).copy(), walls
