"""The stated bounds of the float32 functions. GMM_STRIDE=1 tries every argument."""

import os

import numba
import numpy as np

from gmm_mpi.cpu.kernels.memory import pointers
from gmm_mpi.engine.memory import load, store
from gmm_mpi.rules import approx, sites
from gmm_mpi.rules.lanes import LANES, last_lane, splat

STRIDE = int(os.environ.get("GMM_STRIDE", "251"))


def lanewise(function):
    @numba.njit
    def apply(x):
        result = np.empty(len(x), np.float32)
        for at in range(0, len(x), LANES):
            store(pointers(result), at, function(load(pointers(x), at), splat(0, np.float32)))
        return result

    return apply


def words(start, stop):
    for first in range(start, stop, STRIDE << 22):
        batch = np.arange(first, min(first + (STRIDE << 22), stop + 1, 2**32), STRIDE).astype(
            np.uint32
        )
        yield np.resize(batch, -(-len(batch) // LANES) * LANES)


def floats(low, high):
    for batch in words(*np.float32([low, high]).view(np.uint32).tolist()):
        yield batch.view(np.float32)


def test_exp2():
    exp2 = lanewise(approx.exp2)
    both = (signed for x in floats(1e-12, 125) for signed in (x, -x))
    worst = max(abs(exp2(x) / np.exp2(x, dtype=float) - 1).max() for x in both)
    assert worst < approx.EXP2_RELATIVE_ERROR
    assert exp2(np.zeros(LANES, np.float32))[0] == 1


def test_log():
    log = lanewise(approx.log)
    worst = max(abs(log(x) / np.log(x, dtype=float) - 1).max() for x in floats(2**-32, 1 - 2**-24))
    assert worst < approx.LOG_RELATIVE_ERROR
    assert log(np.ones(LANES, np.float32))[0] == 0


def test_sincos():
    sin = lanewise(numba.njit(lambda turn, like: approx.sincos(turn, like)[0]))
    cos = lanewise(numba.njit(lambda turn, like: approx.sincos(turn, like)[1]))
    errors = (
        abs((cos(t) + 1j * sin(t) - np.exp(2j * np.pi / 2**32 * t)).view(float)).max()
        for t in words(0, 2**32)
    )
    assert max(errors) < approx.SINCOS_ABSOLUTE_ERROR


def test_a_short_trajectory_keeps_the_variance():
    @numba.njit
    def sin_and_cos(angle):
        sin, cos = sites.rotation(sites.gaussian(splat(4, np.float32), 5.0, 1.0).width, angle, 0.0)
        return np.float64(last_lane(sin)), np.float64(last_lane(cos))

    for angle in (0.003, 0.05, 3.13, 6.27):
        sin, cos = sin_and_cos(angle)
        assert abs(sin**2 / (1 - cos**2) - 1) < 3e-7
