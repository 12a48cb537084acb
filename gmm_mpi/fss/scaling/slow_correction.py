"""The leading correction of a joint fit, which is one function of σ² in every observable.

    x = a(σ²) (L₀/L)^ω        y(channel) = … + k(channel) x + q(channel) x²

k is 1 for U, so a is the correction of U at L₀, to first order. The model with a = 0 is improved.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.polynomial import Polynomial

from gmm_mpi.fss.results import Estimate, SlowCorrection, derive
from gmm_mpi.fss.scaling import fits, universality
from gmm_mpi.fss.scaling.fits import Fit, FitData, Law
from gmm_mpi.model.action import Model

# The widths of the priors: of a, of k and q in their channel's units, and of ω.
AMPLITUDE, FIRST, SECOND = 0.1, 20.0, 100.0
SECOND_OF_U = 3.0  # with more room, its x² would pass for the fast correction
FREE_OMEGA, TRUSTED_OMEGA = 0.5, 0.15  # relative to its expected value
FAST_OMEGA = 0.3  # absolute
RESOLVED = 4  # errors, by which the models' amplitudes must differ for their ratios to be known
MOST_STEPS = 200
WIDEST_GAP = 0.12  # in σ², across which a may be interpolated
UNSEEN = Estimate(
    reason="no slow correction tells the models apart, as is usual in 2D. In 3D, widen the range "
    "of sigma2, add sizes, or raise `steps`"
)


def fitted(measured: FitData, model: Model, omega: float | None) -> tuple[Law, SlowCorrection]:
    """ω is free if the data fix it, and is held at the user's `omega` if there is one. If they
    cannot tell this correction from the fast ones, each channel has an amplitude of its own."""
    scale, expected = (
        universality.correction_scale(model.widest_sigma2),
        omega or universality.leading_omega(model),
    )
    middle = round(np.exp(np.log(np.unique(measured.lengths)).mean()))
    first = measured.design.shape[2]

    def tied(width: float) -> tuple[Law, SlowCorrection]:
        fit = partial(_fit, Tie(expected, width * expected, middle))
        law = fits.average_fits(measured, (universality.LATTICE_OMEGA,), scale, fit)
        change, systematic = law.parameter(first)
        found = Estimate(expected * (1 + width * change), expected * width * systematic)
        own = (law.parameter(first + 1 + group) for group in range(measured.group_count))
        amplitudes = [Estimate(AMPLITUDE * a, AMPLITUDE * error) for a, error in own]
        return law, SlowCorrection(found, found.value, middle, amplitudes)

    law, slow = tied(1e-6 if omega else FREE_OMEGA)
    if omega:
        slow = slow._replace(omega=Estimate(reason=f"the setting holds it at {omega:g}"))
    elif not slow.omega.error < TRUSTED_OMEGA * expected:
        law, slow = tied(TRUSTED_OMEGA)
        reason = f"the data do not fix it, so it is held within {TRUSTED_OMEGA:.0%} of {expected}"
        slow = slow._replace(omega=Estimate(reason=reason))
    low, high = (pick(slow.amplitudes, key=lambda a: a.value) for pick in (min, max))
    spread = derive(np.subtract, high, low)  # of which U's limit, and its error, drop out
    if spread.value > RESOLVED * spread.statistical:
        return law, slow
    law = fits.average_fits(measured, universality.correction_exponents(model, omega), scale)
    return law, SlowCorrection(UNSEEN, expected, middle, [])


class Tie(NamedTuple):
    omega: float
    width: float  # of its prior
    length: float  # L₀

    def linearized(self, measured: FitData, unknowns: np.ndarray, fast: np.ndarray) -> FitData:
        """About `unknowns`, in units of their priors: ω, each a, each k but U's, each q.
        Last come changes of each channel's fast exponent, to first order in its `fast` terms."""
        count, units = measured.group_count, np.asarray(measured.units)
        change, a, k, q = np.split(unknowns, np.cumsum([1, count, len(units) - 1]))
        second = np.append(SECOND_OF_U, SECOND * units[1:])
        k, q = np.append(1, FIRST * units[1:] * k), second * q
        logs = np.log(self.length / measured.lengths)[:, None]
        decay = AMPLITUDE * np.exp((self.omega + self.width * change) * logs)
        x = a[measured.groups, None] * decay
        rise, own = k + 2 * q * x, np.eye(count)[measured.groups, None]
        slopes = np.dstack([
            rise * x * logs * self.width,
            (rise * decay)[..., None] * own,
            x[..., None] * FIRST * np.diag(units)[:, 1:],
            x[..., None] ** 2 * np.diag(second),
        ])  # fmt: skip
        values = measured.values - (k * x + q * x * x - slopes @ unknowns)
        bends = FAST_OMEGA * (fast * logs)[..., None] * np.eye(len(units))
        design = np.dstack([measured.design, slopes, bends])
        return replace(
            measured, values=values, design=design, with_priors=len(unknowns) + len(units)
        )


def _fit(tie: Tie, measured: FitData, *ansatz: Any) -> Fit:
    """By the method of Gauss and Newton. The resamples go through its last step."""
    first = measured.design.shape[2]
    unknowns = np.zeros(measured.group_count + 2 * len(measured.channels))
    central, fast = replace(measured, values=measured.values[:1]), 0 * measured.values[0]
    own = slice(first, first + len(unknowns))
    for step in range(MOST_STEPS):
        found = fits.fit(linear := tie.linearized(central, unknowns, fast), *ansatz)
        move = found.parameters[0, own] - unknowns
        if step > 1 and (abs(move) < 0.02 * found.errors[own]).all():
            break
        damping = max(1 + step / 10, abs(move[0]) / 0.5)
        unknowns = unknowns + move / damping
        fast = fast + (found.fitted - linear.design @ found.parameters[0] - fast) / damping
    return fits.fit(tie.linearized(measured, unknowns, fast), *ansatz)


def zero(variances: np.ndarray, amplitudes: list[Estimate]) -> Estimate:
    """Of a polynomial through the four nearest, or fewer if that would amplify the noise."""
    if not amplitudes:
        return UNSEEN
    values = np.transpose([a.resamples for a in amplitudes])
    changes = np.flatnonzero(values[0, :-1] * values[0, 1:] <= 0)
    if not len(changes):
        nearest = variances[np.argmin(abs(values[0]))]
        side = "smaller" if nearest < variances.mean() else "larger"
        return Estimate(reason=f"the slow correction keeps its sign: add {side} values of sigma2")
    clear = np.sign([a.value for a in amplitudes if abs(a.value) > 2 * a.error])
    if np.count_nonzero(np.diff(clear)) != 1:
        return Estimate(
            reason="the slow correction is not clearly seen to change its sign once: raise "
            "`steps`, or add larger sizes"
        )
    ends = variances[changes[len(changes) // 2] :][:2]
    if np.ptp(ends) > WIDEST_GAP:
        return Estimate(
            reason=f"it lies between σ² = {ends[0]:g} and {ends[1]:g}: add values of sigma2 there"
        )

    def through(count: int) -> tuple[float, np.ndarray]:
        """The zero, and how it moves with each amplitude."""
        used = np.argsort(np.maximum(variances - ends[1], ends[0] - variances))[:count]
        basis = [Polynomial.fit(variances[used], unit, count - 1) for unit in np.eye(count)]
        curve = Polynomial.fit(variances[used], values[0, used], count - 1)
        roots = np.asarray(curve.roots(), complex)
        place = float(roots[np.argmin(abs(roots - ends.mean()))].real)
        moves = np.zeros(len(variances))
        moves[used] = [-own(place) / curve.deriv()(place) for own in basis]
        return place, moves

    found = [through(count) for count in range(2, min(4, len(variances)) + 1)]
    found = [x for x in found if abs(x[1]).sum() < 2 * abs(found[0][1]).sum()]
    place, moves = found[-1]
    # The error of interpolating is at least that of a straight line through a square root.
    least = np.prod(ends - place) / (2 * ends.sum())
    bend = max(abs(least), abs(place - found[-2][0]) if found[1:] else 0)
    together = abs(moves) @ [a.systematic for a in amplitudes]
    return Estimate(place + (values - values[0]) @ moves, math.hypot(bend, together))
