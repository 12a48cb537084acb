"""Decides how long a chain thermalises, from its integer sums at fixed step counts.

At steps T = 128, 256, 512, ... the stretch from T/2 to T is cut into 64 blocks. While the chain
drifts, or the stretch is short against its slowest mode, neighbouring blocks' means are alike. It
passes once their correlation is below 0.7 in every watched sum, which takes T of about 60
autocorrelation times. It then runs T/4 steps more, to forget the fluctuation that let it pass.
"""

from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmm_mpi.spec import Point

if TYPE_CHECKING:
    from gmm_mpi.chain import Chain

BLOCKS = 64
FIRST_CHECK = 2 * BLOCKS
SAMPLES_PER_BLOCK = 8
MOST_CORRELATION = Fraction(7, 10)
TYPICAL_STEPS = 640  # of the default step near v_c


class Verdict(NamedTuple):
    steps: int
    settled: bool


def next_check(step: int) -> int:
    return max(FIRST_CHECK, 1 << step.bit_length())


def expected_steps(step: int) -> int:
    """For planning: where a chain that has not passed by `step` might end its thermalisation."""
    return max(TYPICAL_STEPS, next_check(step) * 5 // 4)


def last_check(point: Point) -> int:
    """Several times what local updates need at v_c, where τ grows as L^2.17."""
    return max(1 << 13, int(32 * max(point.shape) ** 2.2))


def is_correlated(sums: list[int]) -> bool:
    """In exact arithmetic, so that every machine decides alike."""
    total = sum(sums)
    centred = [len(sums) * value - total for value in sums]
    covariance = sum(a * b for a, b in zip(centred, centred[1:], strict=False))
    return covariance > MOST_CORRELATION * sum(value * value for value in centred)


class Thermalizer:
    def __init__(self, point: Point, window: np.ndarray | None = None) -> None:
        self.point = point
        # The sign of Σz need settle only where a field h makes it matter.
        watched = 3 if point.model.linear else 2
        self.window = np.zeros((BLOCKS, watched), np.int64) if window is None else window

    def advance(self, chain: "Chain", most: int) -> Verdict | None:
        """Collective over the chain's ranks. Takes at least one step and at most `most`."""
        start, check = chain.step, next_check(chain.step)
        if start < check // 2:
            chain.advance(min(most, check // 2 - start))
            return None
        block = check // 2 // BLOCKS
        stride = max(1, block // SAMPLES_PER_BLOCK)
        rows = chain.sample(min(most, check - start), every=stride, extras=False)
        moments = np.arange(start // stride + 1, chain.step // stride + 1) * stride
        values = np.array([abs(rows["z"]), rows["z_links"], rows["z"]], np.int64).T
        blocks = (moments - check // 2 - 1) // block
        np.add.at(self.window, blocks, values[:, : self.window.shape[1]])
        if chain.step < check:
            return None
        settled = not any(map(is_correlated, self.window.T.tolist()))
        self.window = np.zeros_like(self.window)
        if settled or check >= last_check(self.point):
            return Verdict(check * 5 // 4, settled)
        return None
