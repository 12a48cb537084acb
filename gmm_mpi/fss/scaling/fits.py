"""Correlated fits of scaling laws across sizes, and their average over ansätze and smallest L.

Every law is linear in its parameters once the correction exponents are fixed:

    y(L, channel) = design(L, channel) · parameters + Σ_ω a(channel, ω) ½ω² (ℓ/L)^ω

Channels are different observables that share parameters. The amplitudes a have the weak prior
N(0, 1), which matters only where there are too few sizes to measure them. The factor ½ω² reflects
that a slow correction of order one would be a crossover, which no fit can extrapolate.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import chdtrc

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.scaling.universality import LATTICE_OMEGA

FAILED_FIT = 1e-4  # a fit with a smaller p-value yields no estimate
MOST_CUTS = 16
# Below this many ℓ the terms that are left out matter, and a fit may be good and yet wrong.
CONVERGENT = 2


@dataclass(frozen=True)
class FitData:
    lengths: np.ndarray
    channels: tuple[str, ...]
    values: np.ndarray  # resample, size, channel
    design: np.ndarray  # size, channel, parameter
    covariance: np.ndarray  # size, channel, channel; sizes are independent
    origin: float = 0.0  # of the first parameter
    units: float | np.ndarray = 1.0  # in which each channel's amplitudes are of order one
    length: str = "L"  # the symbol of `lengths`, which ascend
    groups: np.ndarray | int = 0  # of each size; every group has its own corrections
    with_priors: int = 0  # so many of the last parameters are N(0, 1) too
    has_exact_omegas: bool = False

    @property
    def group_count(self) -> int:
        return int(np.max(self.groups)) + 1

    @property
    def is_finite_size(self) -> bool:
        return self.length == "L"

    @property
    def regular_covariance(self) -> np.ndarray:
        return self.covariance * (1 + 1e-9 * np.eye(len(self.channels)))

    @property
    def errors(self) -> np.ndarray:
        return np.sqrt(self.covariance.diagonal(axis1=1, axis2=2))


@dataclass(frozen=True)
class Fit:
    min_length: float
    omegas: tuple[float, ...]
    parameters: np.ndarray  # resample, parameter
    errors: np.ndarray  # including what the data leave to the prior
    chi2: np.ndarray  # of each resample
    dof: float
    fitted: np.ndarray  # size, channel
    residuals: np.ndarray  # likewise
    amplitudes: np.ndarray  # ω, channel; of L^−ω, in the first group

    def corrections(self, lengths: np.ndarray) -> np.ndarray:
        """By length and channel."""
        return np.power.outer(lengths, -np.array(self.omegas)) @ self.amplitudes

    @property
    def p_value(self) -> float:
        return float(chdtrc(max(self.dof, 1), self.chi2[0]))


@dataclass(frozen=True)
class Law:
    """All fits to the same data, and how much each counts."""

    measured: FitData
    fits: list[Fit]
    weights: np.ndarray  # fit, resample
    scale: float = 1.0  # ℓ
    widening: float = 1.0  # of its total errors, for what a linear fit does not see

    @property
    def best(self) -> Fit:
        return self.fits[int(np.argmax(self.weights[:, 0]))]

    @property
    def failure(self) -> str:
        """Empty if some fit describes the data."""
        if max(fit.p_value for fit in self.fits) >= FAILED_FIT:
            return ""
        best = self.best
        return (
            f"no ansatz describes these sizes (χ²/dof = {best.chi2[0]:.0f}/{best.dof:.1f} "
            f"at best): add L = {2 * self.measured.lengths[-1]}, or a size in between"
        )

    def parameter(self, index: int) -> tuple[np.ndarray, float]:
        """Its resamples, through which the weights vary too, and its systematic error."""
        values = np.array([fit.parameters[:, index] for fit in self.fits])
        resamples = (self.weights * values).sum(axis=0)
        errors = np.array([fit.errors[index] for fit in self.fits])
        statistical = jackknife.error(resamples)
        own = systematic(values[:, 0], errors, self.weights[:, 0], statistical)
        added = np.hypot(own, statistical) * np.sqrt(self.widening**2 - 1)
        return resamples, float(np.hypot(own, added))


def systematic(
    values: np.ndarray, errors: np.ndarray, weights: np.ndarray, statistical: np.ndarray
) -> np.ndarray:
    """The fits' spread, and what the noise of their mean leaves of their errors. They lie along
    the first axis."""
    spread = (weights * (values - (weights * values).sum(axis=0)) ** 2).sum(axis=0)
    return np.sqrt(spread + np.maximum(0, errors**2 @ weights - statistical**2))


Averager = Callable[[FitData], Law]


def covariance_of(values: np.ndarray) -> np.ndarray:
    noise = jackknife.deviations(values)
    return np.einsum("jla,jlb->lab", noise, noise)


def power_law_design(lengths: np.ndarray, channels: int, sign: int) -> np.ndarray:
    """ln y = sign · exponent · ln L + a constant for each channel."""
    return shared_design(np.outer(sign * np.log(lengths), np.ones(channels)))


def shared_design(first: np.ndarray) -> np.ndarray:
    """One parameter shared by the channels, with coefficients `first`, then each one's constant."""
    sizes, channels = first.shape
    return np.dstack([first, np.broadcast_to(np.eye(channels), (sizes, channels, channels))])


def correction_terms(measured: FitData, omegas: tuple[float, ...], scale: float) -> np.ndarray:
    """Each row is a term with a prior of 1, as multiples of the powers L^−ω.

    In 2D the background's L^−1.75 and the lattice's L^−2 are large and nearly cancel. Separate
    priors would shrink that pair, and bias the fit. So L^−2 enters as its divided difference from
    a power that lies close below it.
    """
    powers = np.diag([scale**omega for omega in omegas])
    for i, (below, omega) in enumerate(pairwise(omegas), 1):
        if measured.is_finite_size and omega == LATTICE_OMEGA and omega - below < 1:
            powers[i] = (powers[i] - powers[i - 1]) / (omega - below)
    return np.square(omegas)[:, None] / 2 * powers


def with_corrections(
    measured: FitData, omegas: tuple[float, ...], scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """The design with the amplitudes as further parameters, and a row for each prior."""
    channels, leading = measured.design.shape[1:]
    powers = (
        correction_terms(measured, omegas, scale)
        @ measured.lengths ** -np.array(omegas, float)[:, None]
    )
    units = measured.units * np.eye(channels)
    own = [(measured.groups == group) * x for group in range(measured.group_count) for x in powers]
    design = np.dstack([measured.design, *(np.multiply.outer(x, units) for x in own)])
    return design, np.eye(design.shape[2])[leading - measured.with_priors :]


def fit(
    measured: FitData, min_length: float, omegas: tuple[float, ...] = (), scale: float = 1.0
) -> Fit:
    """`scale` is ℓ, the size below which corrections might rival the leading term."""
    kept = measured.lengths >= min_length
    channels, leading = measured.design.shape[1:]
    design, priors = with_corrections(measured, omegas, scale)
    whiten = np.linalg.inv(np.linalg.cholesky(measured.regular_covariance[kept]))
    rows = (whiten @ design[kept]).reshape(-1, design.shape[2])
    data = np.einsum("lab,jlb->jla", whiten, measured.values[:, kept]).reshape(-1, len(rows))

    solver = np.linalg.pinv(np.vstack([rows, priors]))
    parameters = data @ solver[:, : len(rows)].T
    chi2 = np.square(data - parameters @ rows.T).sum(axis=1)
    dof = len(rows) - np.trace(rows @ solver[:, : len(rows)])
    fitted = design @ parameters[0]
    parameters[:, 0] += measured.origin
    errors = np.linalg.norm(solver, axis=1)
    first_group = parameters[0, leading:].reshape(-1, channels)[: len(omegas)]
    amplitudes = correction_terms(measured, omegas, scale).T @ first_group * measured.units
    found = parameters[:, :leading], errors[:leading], chi2, dof, fitted
    return Fit(min_length, omegas, *found, measured.values[0] - fitted, amplitudes)


def ansatzes(omegas: tuple[float, ...], exact: bool = False) -> list[tuple[float, ...]]:
    """The expected corrections; those with a slower leading term; those with one term more."""
    first, *rest = omegas
    slower = [] if exact else [(round(0.85 * first, 2), *rest)]
    return [omegas, *slower, (*omegas, round(first + omegas[-1], 2))]


def average_fits(
    measured: FitData, omegas: tuple[float, ...], scale: float, fit: Callable[..., Fit] = fit
) -> Law:
    """Weigh each ansatz and smallest L by Akaike's criterion, counting each datum left out as a
    parameter (W. I. Jay and E. T. Neil, 2021). That is exp(dof − χ²/2)."""
    parameters = measured.design.shape[2] // (len(measured.channels) * measured.group_count)
    least = max(4, 2 + parameters)  # sizes that a fit keeps of every group
    groups = np.broadcast_to(measured.groups, measured.lengths.shape)
    ladders = [np.unique(measured.lengths[groups == group]) for group in np.unique(groups)]
    last = min(x[max(len(x) - least, 1)] if len(x) >= least else x[0] for x in ladders)
    convergent = CONVERGENT * scale if measured.is_finite_size else 0
    first = min(convergent, *(x[max(len(x) - least, 0)] for x in ladders))
    smallest = [n for n in np.unique(measured.lengths).tolist() if first <= n <= last]
    smallest = smallest[:: 1 + len(smallest) // MOST_CUTS]
    forms = ansatzes(omegas, measured.has_exact_omegas)
    fits = [fit(measured, n, terms, scale) for terms in forms for n in smallest]
    # Groups change their ansatz all at once. Counted in full, one fit would take all the weight,
    # and a term just too small to be seen in any of them would go into no error.
    score = np.array([fit.dof - fit.chi2 / 2 for fit in fits]) / measured.group_count
    weights = np.exp(score - score.max(axis=0))
    return Law(measured, fits, weights / weights.sum(axis=0), scale)
