"""The error that a law's parameter would have with more data, and the cheapest way to a smaller.

A size's covariance falls in proportion to its effort. How the fits' weights and spread would then
change is found by fitting futures: truths drawn from today's fit, with noise. The values that the
fit has found move no decision, but for what they say of the corrections.
"""

from dataclasses import replace

import numpy as np

from gmm_mpi.fss.scaling import fits
from gmm_mpi.fss.scaling.fits import FitData, Law

FUTURES = 48
LIKELY = 0.7  # the share of the futures that end below the error that is forecast
NUDGE = 0.05  # of an error, for the response to noise
LEAST_SHARE = 0.15  # of the mean cost, for every size: without it nothing would test the ansatz
MOST_TRIALS, TOLERANCE = 12, 0.03
MOST_STEPS, ENDLESS = 60, 1e12
PLAUSIBLE = 1e-3  # of a fit's p-value
NOISE_POWERS = (0.1, 1.5)  # the powers of L with which the noise of a measurement may grow


def smallest_described(law: Law) -> float:
    """The least L for which an ansatz may hold. By chance, the best fit often drops more."""
    return min(fit.min_length for fit in law.fits if fit.p_value > PLAUSIBLE or fit is law.best)


class Prospect:
    """Arrays run over `lengths`, which ascend and include the law's. Others have no effort yet."""

    def __init__(self, law: Law, index: int, lengths: np.ndarray, effort: np.ndarray) -> None:
        self.law, self.index, self.effort, old = law, index, effort, law.measured
        known = np.isin(lengths, old.lengths)

        def spread(own: np.ndarray, guess: np.ndarray) -> np.ndarray:
            guess[known] = own
            return guess

        def along(own: np.ndarray, slopes: tuple = (-np.inf, np.inf)) -> np.ndarray:
            """A straight line in ln L."""
            logs = np.log(old.lengths) - (middle := np.log(old.lengths).mean())
            slope = np.clip(logs @ own / (logs @ logs), *slopes)
            return own.mean(axis=0) + np.outer(np.log(lengths) - middle, slope)

        design = np.repeat(old.design[:1], len(lengths), axis=0)
        first = old.design[..., 0]  # a multiple of ln L for an exponent, and a slope for v_c
        design[..., 0] = -np.exp(along(np.log(abs(first)))) if old.origin else along(first)
        single = old.regular_covariance * effort[known, None, None]
        errors = np.sqrt(single.diagonal(axis1=1, axis2=2))
        correlation = (single / errors[:, None] / errors[..., None]).mean(axis=0)
        errors = np.exp(along(np.log(errors), NOISE_POWERS))
        values = spread(old.values[0], np.zeros(errors.shape))
        self.data = replace(  # at an effort of 1
            old,
            lengths=lengths,
            values=values[None],
            design=spread(old.design, design),
            covariance=spread(single, correlation * errors[:, None] * errors[..., None]),
        )
        self._roots = np.linalg.cholesky(self.data.covariance)
        random = np.random.default_rng(0)
        self._noise, doubt = (
            np.einsum("lab,jlb->jla", self._roots, random.normal(size=(FUTURES, *values.shape)))
            for _ in range(2)
        )
        self._truths = self._drawn_truths(random, smallest := smallest_described(law))
        dropped = known & (lengths < smallest)
        self._truths[:, dropped] = values[dropped] + doubt[:, dropped] / _root(effort[dropped])

    def _whitened(self, omegas: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        design, priors = fits.with_corrections(self.data, omegas, self.law.scale)
        return np.linalg.solve(self._roots, design), priors

    def _drawn_truths(self, random: np.random.Generator, smallest: float) -> np.ndarray:
        rows, priors = self._whitened(self.law.fits[-1].omegas)
        weight = _root(self.effort * (self.data.lengths >= smallest))
        data = weight * np.linalg.solve(self._roots, self.data.values[0, ..., None])[..., 0]
        system = np.vstack([*(weight[..., None] * rows), priors])
        drawn = np.append(data, np.zeros(len(priors))) + random.normal(size=(FUTURES, len(system)))
        return np.einsum("lab,lbp,jp->jla", self._roots, rows, drawn @ np.linalg.pinv(system).T)

    def _futures(self, effort: np.ndarray) -> FitData:
        """Each is followed by its response to a nudge along each direction of its noise."""
        used, data = effort > 0, self.data
        had, total = self.effort[used, None], effort[used, None]
        added = (total - had) * self._truths[:, used] + np.sqrt(total - had) * self._noise[:, used]
        values = (had * data.values[0, used] + added) / total
        roots = self._roots[used] / np.sqrt(total[..., None])
        nudges = np.einsum("lm,lab->lbma", np.eye(len(roots)), roots).reshape(-1, *values[0].shape)
        values = values[:, None] + NUDGE * np.vstack([0 * nudges[:1], nudges])
        return replace(
            data,
            lengths=data.lengths[used],
            values=values.reshape(-1, *values.shape[2:]),
            design=data.design[used],
            covariance=data.covariance[used] / total[..., None],
        )

    def _outcome(self, effort: np.ndarray) -> tuple[float, Law]:
        law = fits.average_fits(self._futures(effort), self.law.fits[0].omegas, self.law.scale)
        weights = law.weights.reshape(len(law.fits), FUTURES, -1)
        values = np.reshape([fit.parameters[:, self.index] for fit in law.fits], weights.shape)
        means = (weights * values).sum(axis=0)
        statistical = np.linalg.norm(means - means[:, :1], axis=1) / NUDGE
        errors = np.array([fit.errors[self.index] for fit in law.fits])
        systematic = fits.systematic(values[..., 0], errors, weights[..., 0], statistical)
        return float(np.quantile(np.hypot(statistical, systematic), LIKELY)), law

    def error(self, effort: np.ndarray) -> float:
        return self._outcome(effort)[0]

    def cheapest(self, target: float, costs: np.ndarray, least: np.ndarray) -> np.ndarray:
        """The effort that brings the error to `target`. Sizes whose `least` is 0 stay out.
        It is infinite if these sizes cannot do it."""
        effort, found = least, np.full(len(least), np.inf)
        power, was_enough = 2.0, False
        for _ in range(MOST_TRIALS):
            error, law = self._outcome(effort)
            if (is_enough := error < target * (1 + TOLERANCE)) and effort @ costs < found @ costs:
                found = effort
            if is_enough and (error > target * (1 - TOLERANCE) or effort is least):
                break
            # The error is taken to follow that of the single fits, and less so if it overshoots.
            power, was_enough = power / (1 + (is_enough != was_enough)), is_enough
            information = _Information(self, law)
            wanted = information.variance(effort)[0] * (target / error) ** power
            effort = information.shared_out(wanted, effort, costs, least)
            if np.isinf(effort).any():
                break
        return found


class _Information:
    """The mean variance of a law's fits, with their weights held."""

    def __init__(self, prospect: Prospect, law: Law) -> None:
        self.index, self.weights = prospect.index, law.weights.mean(axis=1)
        whitened = {omegas: prospect._whitened(omegas) for omegas in {x.omegas for x in law.fits}}
        shape = whitened[law.fits[-1].omegas][0].shape  # the widest
        self.rows = np.zeros((len(law.fits), *shape))  # fit, size, channel, parameter
        for rows, fit in zip(self.rows, law.fits, strict=True):
            own, kept = whitened[fit.omegas][0], prospect.data.lengths >= fit.min_length
            rows[kept, :, : own.shape[2]] = own[kept]
        self.priors = whitened[law.fits[-1].omegas][1]

    def variance(self, effort: np.ndarray) -> tuple[float, np.ndarray]:
        """And how fast it falls with each size's effort."""
        rows = self.rows * _root(effort)[..., None]
        rows = rows.reshape(len(rows), -1, rows.shape[-1])
        priors = np.broadcast_to(self.priors, (len(rows), *self.priors.shape))
        inverse = np.linalg.inv(np.linalg.qr(np.hstack([rows, priors]), mode="r"))
        column = inverse @ inverse[:, self.index, :, None]
        gains = np.square(self.rows @ column[:, None]).sum(axis=(2, 3))
        return self.weights @ column[:, self.index, 0], self.weights @ gains

    def shared_out(
        self, wanted: float, effort: np.ndarray, costs: np.ndarray, least: np.ndarray
    ) -> np.ndarray:
        """At the optimum every size gains alike from a second more."""
        budget = effort @ costs
        for _ in range(MOST_STEPS):
            variance, gains = self.variance(effort)
            excess = variance / max(wanted, variance / 10)
            budget = max(budget * excess**1.5, least @ costs / 100)
            if budget > ENDLESS * (least @ costs):
                return np.full(len(effort), np.inf)
            shares = effort * np.sqrt(gains * costs)
            shares = np.maximum(shares, LEAST_SHARE * shares[shares > 0].mean()) * (shares > 0)
            earlier, effort = effort, np.maximum(least, budget * shares / shares.sum() / costs)
            if np.allclose(effort, earlier, rtol=0.01):
                break
        return effort


def _root(effort: np.ndarray) -> np.ndarray:
    return np.sqrt(effort)[:, None]
