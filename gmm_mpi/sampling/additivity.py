"""Whether a user's observable is a sum over sites, and so the same on any split."""

from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gmm_mpi.boxes import Box, extents, within

TRIALS = 6  # a count of a few links may well agree by chance
TOLERANCE = 1e-9  # relative; far above the rounding of a sum in float64


class RoughField(NamedTuple):
    """Takes an engine's place. A real field can be too smooth to show a wrong neighbour."""

    box: Box
    phi: NDArray
    z: NDArray
    step: int = 3_628_800  # late, and a multiple of most intervals

    def read(self, box: Box) -> tuple[NDArray, NDArray]:
        own = within(box, self.box)
        return self.phi[own].copy(), self.z[own].copy()


@np.errstate(all="ignore")
def is_additive(observe: Callable[[RoughField, Box], ArrayLike], box: Box, axes: list[int]) -> bool:
    """Compares `box` with two parts. Every rank makes the same calls, whatever they find."""
    rng, found = np.random.default_rng([part.start for part in box]), []
    for trial, axis in product(range(TRIALS), axes):
        z = 2 * rng.integers(2, size=extents(box), dtype=np.int8) - 1
        field = RoughField(box, np.round(64 * rng.normal(z)) / 64, z)  # what cancels is then zero
        start, stop = box[axis].start, box[axis].stop
        cut = start + 1 if trial % 2 else (start + stop) // 2  # a roll can fit halves and whole
        for part in (slice(start, stop), slice(start, cut), slice(cut, stop)):
            found.append(np.array(observe(field, (*box[:axis], part, *box[axis + 1 :])), float))
    if len({values.shape for values in found}) > 1:
        return False
    whole, low, high = (np.array(found[first::3]) for first in range(3))
    return not np.any(abs(whole - low - high) > TOLERANCE * np.fmax.reduce(abs(low) + abs(high)))
