"""Whether a user's observable is a sum over sites, and so the same on any split."""

from collections.abc import Callable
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
    step: int = 0

    def read(self, box: Box) -> tuple[NDArray, NDArray]:
        own = within(box, self.box)
        return self.phi[own].copy(), self.z[own].copy()


@np.errstate(all="ignore")
def is_additive(observe: Callable[[RoughField, Box], ArrayLike], box: Box, axes: list[int]) -> bool:
    """Compares `box` with its halves. Every rank makes the same calls, whatever they find."""
    rng, verdicts = np.random.default_rng([part.start for part in box]), []
    for axis in axes * TRIALS:
        z = 2 * rng.integers(2, size=extents(box), dtype=np.int8) - 1
        field = RoughField(box, rng.normal(z), z)
        start, stop = box[axis].start, box[axis].stop
        parts = (
            slice(start, stop),
            slice(start, (start + stop) // 2),
            slice((start + stop) // 2, stop),
        )
        whole, low, high = (
            np.array(observe(field, (*box[:axis], part, *box[axis + 1 :])), float) for part in parts
        )
        margin = TOLERANCE * max(np.abs(half).max(initial=0) for half in (low, high))
        is_alike = whole.shape == low.shape == high.shape
        verdicts.append(is_alike and not np.any(abs(whole - low - high) > margin))
    return all(verdicts)
