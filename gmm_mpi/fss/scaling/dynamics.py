"""The dynamic exponent z of each step, from τ ~ L^z at v_c."""

from collections import defaultdict

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import step_text
from gmm_mpi.fss.results import Estimate, ModelResult
from gmm_mpi.fss.scaling import fits
from gmm_mpi.fss.scaling.fits import Averager
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.spec import digest

NEAR = 0.1  # by which ln⟨M²⟩ may differ from its critical value
RESOLVED = 2  # measurements in τ, if steps go unmeasured
LOGARITHMIC = 0.4  # a smaller exponent cannot be told from a logarithm


def estimate(result: ModelResult, average: Averager) -> None:
    """τ cannot be reweighted, so each size needs a point at v_c. Its distance adds an error."""
    v_c = result.estimates["v_c"]
    nearest: dict[str, dict[int, tuple[float, PointAverages]]] = defaultdict(dict)
    for size in result.sizes:
        slope = _slope(size, v_c)
        for p in sorted(size.points, key=lambda p: -abs(p.point.v - v_c.value)):
            nearest[step_text(p.point)][size.length] = slope, p
    for step, by_length in nearest.items():
        usable = {
            length: (slope * np.hypot(p.point.v - v_c.value, v_c.error), p)
            for length, (slope, p) in by_length.items()
            if np.isfinite(slope)
            and slope * max(abs(p.point.v - v_c.value) - 2 * v_c.error, 0) < NEAR
            and (p.point.measure_every == 1 or p.diagnostics.tau > RESOLVED)
        }
        if len(usable) >= 3:
            _fit(result, f"z_{step}", usable, average)
        elif len(nearest) > 1 or not result.sizes[0].point.has_clusters:
            result.estimates[f"z_{step}"] = Estimate(
                reason="run three sizes or more at v_c, with `measure_every = 1`"
            )


def _slope(size: Size, v_c: Estimate) -> float:
    if not size.covers(v_c.value):
        return np.inf
    return abs(size.slope(lambda x: np.log(x["mz2"]), v_c.value)[0])


def _fit(
    result: ModelResult,
    name: str,
    usable: dict[int, tuple[float, PointAverages]],
    average: Averager,
) -> None:
    lengths, (distances, points) = np.array(list(usable)), zip(*usable.values(), strict=True)
    values = np.transpose([np.log(p.point.measure_every * _tau(p)) for p in points])[..., None]
    design = fits.power_law_design(lengths, 1, 1)
    law = average(fits.FitData(lengths, ("",), values, design, fits.covariance_of(values)))
    if law.failure:
        result.estimates[name] = Estimate(reason=law.failure)
        return
    resamples, systematic = law.parameter(0)
    # τ goes with about the same power of ξ as ⟨M²⟩ does, or a lower one.
    off_critical = min(resamples[0] / 2, 1) * max(distances) / np.ptp(np.log(lengths))
    result.laws[name] = law
    result.estimates[name] = Estimate(resamples, float(np.hypot(systematic, off_critical)))
    if resamples[0] < LOGARITHMIC:
        result.notes.append(f"τ of {name[2:]} grows so slowly that it may be a logarithm of L.")


def _tau(p: PointAverages) -> np.ndarray:
    seed = int(digest([p.point.identity, p.samples]), 16)
    return jackknife.drawn(p.diagnostics.tau, p.diagnostics.tau_error, seed)
