"""The generator and its normals. GMM_NORMALS=1e9 runs the long form."""

import os

import numba
import numpy as np
import pytest
from scipy import stats

from gmm_mpi.cpu.kernels.draws import draw, fill_normals
from gmm_mpi.cpu.kernels.memory import pointers
from gmm_mpi.rules.lanes import last_lane, splat
from gmm_mpi.rules.random import Stream, philox
from tests.chain import reference

BATCH = 2**20
BATCHES = -(-int(float(os.environ.get("GMM_NORMALS", "2e7"))) // BATCH)
TAILS = np.array([0.01, 1, 2, 3, 4, 4.5, 5, 5.5])
# Random123's known answers: counter, key and block.
KNOWN_ANSWERS = [
    ((0, 0, 0, 0), (0, 0), (0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8)),
    ((0xFFFFFFFF,) * 4, (0xFFFFFFFF,) * 2, (0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD)),
    (
        (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
        (0xA4093822, 0x299F31D0),
        (0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1),
    ),
]


@numba.njit
def block(position, moment, key):
    low, high = philox(splat(position, np.uint64), splat(moment, np.uint64), key)
    return last_lane(low), last_lane(high)


@numba.njit
def normals(step):
    low, high = np.empty(BATCH + 128, np.uint32), np.empty(BATCH + 128, np.uint32)
    values = np.empty(BATCH, np.float32)
    draw(Stream(2027, step), 0, 0, BATCH, pointers(low), pointers(high))
    fill_normals(pointers(high), BATCH, pointers(values))
    return values, low[:BATCH], high.size


@pytest.mark.parametrize(("counter", "key", "answer"), KNOWN_ANSWERS)
def test_published_vectors(counter, key, answer):
    found = block(*np.array([*counter, *key], "<u4").view("<i8"))
    assert tuple(np.array(found, "<u8").view("<u4")) == answer
    assert reference.philox(counter, key) == answer


def p_values(batches, distort=lambda x: x):
    """Of six moments, three correlations, and the counts in both tails."""
    sums, beyond = np.zeros(9), np.zeros((2, len(TAILS)), int)
    for step in range(batches):
        values, words, _ = normals(step)
        x = distort(values.astype(float))
        square = x * x
        cube, pairs = square * x, 2**0.5 * (square[::2] - 1) @ (square[1::2] - 1)
        sums[:6] += x.sum(), square.sum(), cube.sum(), square @ square, cube @ square, cube @ cube
        sums[6:] += 2**0.5 * x[::2] @ x[1::2], pairs, x @ (words / 2**32 - 0.5)
        beyond += [[np.count_nonzero(side > tail) for tail in TAILS] for side in (x, -x)]
    n = batches * BATCH
    means, variances = [0, 1, 0, 3, 0, 15, 0, 0, 0], [1, 2, 15, 96, 945, 10170, 1, 4, 1 / 12]
    distances = abs(sums / n - means) / np.sqrt(np.divide(variances, n))
    counts = stats.binom(n, stats.norm.sf(TAILS))
    return [
        *2 * stats.norm.sf(distances),
        *2 * np.minimum(counts.cdf(beyond), counts.sf(beyond - 1)).ravel(),
    ]


def test_moments_and_tails_of_the_normals():
    found = p_values(BATCHES)
    print(f"{BATCHES * BATCH} normals: the least of {len(found)} p-values is {min(found):.3f}")
    assert min(found) > 1e-4


@pytest.mark.parametrize("distort", [lambda x: 1.002 * x, lambda x: np.clip(x, -4.4, 4.4)])
def test_planted_faults_are_caught(distort):
    assert min(p_values(8, distort)) < 1e-4
