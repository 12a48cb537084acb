"""Whether a user's observable is a sum over sites, and so the same on any split."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmm_mpi.boxes import Box, extents, within
from gmm_mpi.model.wells import Potential

TRIALS = 6  # a count of a few links may well agree by chance
TOLERANCE = 1e-9  # relative; far above the rounding of a sum in float64


class RoughField(NamedTuple):
    """Takes an engine's place. A real field can be too smooth to show a wrong neighbour."""

    box: Box
    state: tuple[NDArray, ...]
    step: int = 3_628_800  # late, and a multiple of most intervals

    def read(self, box: Box) -> tuple[NDArray, ...]:
        return tuple(values[within(box, self.box)].copy() for values in self.state)


def rough_field(potential: Potential, box: Box, rng: np.random.Generator) -> RoughField:
    well = rng.integers(len(potential.wells), size=extents(box), dtype=np.int8)
    z = potential.centres.reshape(-1, *potential.shape)[well]
    phi = np.round(64 * rng.normal(z)) / 64  # what cancels is then zero
    z = z.astype(np.int8) if potential.has_signs else z
    return RoughField(box, (phi, z, well) if potential.has_numbers else (phi, z))


@np.errstate(all="ignore")
def is_additive(
    observe: Callable[[RoughField, Box], ArrayLike], potential: Potential, box: Box, axes: list[int]
) -> bool:
    """Compares `box` with two parts. Every rank makes the same calls, whatever they find."""
    rng, found = np.random.default_rng([part.start for part in box]), []
    for trial, axis in product(range(TRIALS), axes):
        field = rough_field(potential, box, rng)
        start, stop = box[axis].start, box[axis].stop
        cut = start + 1 if trial % 2 else (start + stop) // 2  # a roll can fit halves and whole
        for part in (slice(start, stop), slice(start, cut), slice(cut, stop)):
            found.append(np.array(observe(field, (*box[:axis], part, *box[axis + 1 :])), float))
    if len({values.shape for values in found}) > 1:
        return False
    whole, low, high = (np.array(found[first::3]) for first in range(3))
    return not np.any(abs(whole - low - high) > TOLERANCE * np.fmax.reduce(abs(low) + abs(high)))
