"""Resamples: arrays whose row 0 is an estimate and whose other rows each leave some data out.

Any function of such arrays, applied row by row, is again one. So a single jackknife runs from the
samples to the exponents, and on into whatever users compute from those.
"""

from collections.abc import Callable

import numpy as np

from gmm_mpi.store.parts import Arrays

RESAMPLES = 200
Estimator = Callable[[Arrays], Arrays]


def error(resamples: np.ndarray) -> np.ndarray:
    """The statistical error of `resamples[0]`."""
    return np.sqrt(np.square(deviations(resamples)).sum(axis=0))


def deviations(resamples: np.ndarray) -> np.ndarray:
    """Rows whose summed products are the covariances of `resamples[0]`."""
    count = len(resamples) - 1
    return (resamples[1:] - resamples[0]) * np.sqrt((count - 1) / count)


def covariance(resamples: np.ndarray) -> np.ndarray:
    """Of the elements of `resamples[0]` with one another."""
    noise = deviations(resamples)
    return np.tensordot(noise, noise, (0, 0))


def drawn(value: float, size: float, seed: int) -> np.ndarray:
    """Resamples for a number whose error was found in another way, independent of all others."""
    resamples = np.concatenate([[0], np.random.default_rng(seed).normal(size=RESAMPLES)])
    return value + resamples * size / error(resamples)


def add_up(sums: Arrays, labels: np.ndarray) -> Arrays:
    """Add the rows that share a label. The result has one row per label, in ascending order."""
    order = np.argsort(labels, kind="stable")
    _, starts = np.unique(labels[order], return_index=True)
    return {name: np.add.reduceat(x[order], starts) for name, x in sums.items()}


def along_rows(factors: np.ndarray, like: np.ndarray) -> np.ndarray:
    """`factors`, one per row, shaped to multiply `like`."""
    return factors.reshape(-1, *[1] * (like.ndim - 1))


def per_count(sums: Arrays) -> Arrays:
    return {n: x / along_rows(sums["count"], x) for n, x in sums.items() if n != "count"}


def resample(estimator: Estimator, sums: Arrays, slots: np.ndarray, count: int) -> Arrays:
    """`count` resamples of an estimator of additive `sums`, which include their "count".

    Resample j leaves out the rows whose slot is j. Slots may be unequal or empty: deviations are
    scaled so that `error` is that of the delete-m jackknife over the slots in use. That lets
    points with different numbers of blocks share one set of resamples.
    """
    blocks = add_up(sums, slots)
    total = {name: x.sum(axis=0, keepdims=True) for name, x in blocks.items()}
    left_out = estimator({name: total[name] - x for name, x in blocks.items()})
    used = np.unique(slots)
    scale = np.sqrt((total["count"] / blocks["count"] - 1) / len(used) * count / (count - 1))
    resamples = {}
    for name, value in estimator(total).items():
        resamples[name] = np.repeat(value, count + 1, axis=0)
        resamples[name][1 + used] += along_rows(scale, value) * (left_out[name] - value)
    return resamples


def unbiased(estimator: Estimator, sums: Arrays, parts: np.ndarray, groups: np.ndarray) -> Arrays:
    """The estimator for each group of rows, rid of its bias of order 1/n.

    `parts` cuts each group (numbered from 0) into at least two independent pieces. For a product
    of two means this leaves exactly the products of means from different pieces.
    """
    pieces, totals = add_up(sums, parts), add_up(sums, groups)
    owner = groups[np.unique(parts, return_index=True)[1]]
    left_out = estimator({name: totals[name][owner] - x for name, x in pieces.items()})
    share = 1 - pieces["count"] / totals["count"][owner]
    pulled = add_up({name: along_rows(share, x) * x for name, x in left_out.items()}, owner)
    number = np.bincount(owner)
    return {name: along_rows(number, x) * x - pulled[name] for name, x in estimator(totals).items()}


def with_controls(resamples: np.ndarray, controls: np.ndarray, blocks: int) -> np.ndarray:
    """Subtract the combination of `controls`, whose true means vanish, that lowers the variance
    most. Deviations are widened by what fitting that combination to `blocks` blocks hides."""
    noise = deviations(controls)
    size = np.linalg.norm(noise, axis=0)
    controls, noise = (x[:, size > 0] / size[size > 0] for x in (controls, noise))
    improved = resamples - controls @ np.linalg.lstsq(noise, deviations(resamples))[0]
    return improved[0] + (improved - improved[0]) * blocks / (blocks - controls.shape[1])
