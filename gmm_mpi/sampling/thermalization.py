"""Decides how long a chain thermalises, from its integer sums at fixed step counts.

At steps T = 128, 256, 512, ... the stretch from T/2 to T is cut into 64 blocks. While the chain
drifts, or the stretch is short against its slowest mode, neighbouring blocks' means are alike. It
passes once their correlation is below 0.7 in every watched sum, which takes T of about 60
autocorrelation times. It then runs T/4 steps more, to forget the fluctuation that let it pass.

Under local updates a critical lattice has quiet spells, which look settled and are not. Such a
chain must therefore also outlast the relaxation time that the size of its fluctuations implies.
"""

from collections.abc import Mapping
from fractions import Fraction
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gmm_mpi.engine.stint import Stint
from gmm_mpi.measurements import GRAINS
from gmm_mpi.spec import Point

if TYPE_CHECKING:
    from gmm_mpi.sampling.chain import Chain

BLOCKS = 64
FIRST_CHECK = 2 * BLOCKS
SAMPLES_PER_BLOCK = 8
MOST_CORRELATION = Fraction(7, 10)
# A local chain whose block means of |Σz| have the variance χ·sites needs this many times χ^(5/4)
# steps. At v_c in 2D, τ grows as that power of χ; in more dimensions it grows more slowly.
STEPS_PER_SUSCEPTIBILITY = 800
TYPICAL_STEPS = 640  # of the default step near v_c


class Verdict(NamedTuple):
    steps: int
    settled: bool


def next_check(step: int) -> int:
    return max(FIRST_CHECK, 1 << step.bit_length())


def expected_steps(step: int) -> int:
    """For planning: where a chain that has not passed by `step` might end its thermalisation."""
    return max(TYPICAL_STEPS, next_check(step) * 5 // 4)


def critical_steps(point: Point) -> int:
    """Twenty autocorrelation times of the heat-bath at v_c."""
    return int(1.5 * max(point.shape) ** 2.17)


def last_check(point: Point) -> int:
    # Listed wells may have a first-order transition, through which small lattices tunnel slowly.
    least = 1 << (17 if point.model.potential.has_numbers else 13)
    return max(least, 24 * critical_steps(point))


def scatter(sums: list[int], lag: int = 0) -> int:
    """len(sums)³ times their autocovariance, exactly, so that every machine decides alike."""
    total = sum(sums)
    centred = [len(sums) * value - total for value in sums]
    return sum(a * b for a, b in zip(centred, centred[lag:], strict=False))


def is_correlated(sums: list[int]) -> bool:
    return scatter(sums, lag=1) > MOST_CORRELATION * scatter(sums)


def whole_columns(point: Point) -> tuple[str, str, int]:
    """Those of Σz and of Σzz over links that no split changes, and their grains in a unit."""
    return (
        ("z", "z_links", 1)
        if point.model.potential.has_signs
        else ("z_fixed", "links_fixed", GRAINS)
    )


def length(z: np.ndarray) -> np.ndarray:
    """Of each row, by operations that round alike on every machine."""
    return np.sqrt(sum(z.T * z.T)) if z.ndim > 1 else abs(z)


class Thermalizer:
    def __init__(self, point: Point, window: np.ndarray | None = None) -> None:
        self.point = point
        # The sign of Σz need settle only where a field h makes it matter.
        watched = 2 if point.model.is_symmetric else 3
        self.window = np.zeros((BLOCKS, watched), np.int64) if window is None else window

    def stint(self, chain: Chain, most: int) -> Stint:
        """The next: at least one step and at most `most`."""
        start, check = chain.step, next_check(chain.step)
        if start < check // 2:
            return Stint(min(most, check // 2 - start))
        stride = max(1, check // 2 // BLOCKS // SAMPLES_PER_BLOCK)
        return chain.stint(min(most, check - start), every=stride, extras=False)

    def judge(self, stint: Stint, rows: Mapping[str, np.ndarray]) -> Verdict | None:
        """Once it has been taken."""
        if not (moments := stint.moments):
            return None
        check = next_check(moments[-1] - 1)
        block = check // 2 // BLOCKS
        *names, grains = whole_columns(self.point)
        z, links = (rows[name] / grains for name in names)
        signed = z[:, self.point.model.main_component] if z.ndim > 1 else z
        values = np.array([length(z), links, signed], np.int64).T
        blocks = (np.array(moments) - check // 2 - 1) // block
        np.add.at(self.window, blocks, values[:, : self.window.shape[1]])
        if moments[-1] < check:
            return None
        sums = self.window.T.tolist()
        settled = not any(map(is_correlated, sums))
        if settled and not self.point.has_clusters and check < critical_steps(self.point):
            samples = block // moments.step
            chi = Fraction(scatter(sums[0]), BLOCKS**3 * samples**2 * self.point.sites)
            settled = Fraction(check, STEPS_PER_SUSCEPTIBILITY) ** 4 >= chi**5
        self.window = np.zeros_like(self.window)
        if settled or check >= last_check(self.point):
            return Verdict(check * 5 // 4, settled)
        return None
