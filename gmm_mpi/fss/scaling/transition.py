"""The fit that places a transition, in v or in any other parameter, from the ratios ξ/L and U."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmm_mpi.fss.results import Estimate
from gmm_mpi.fss.scaling import fits
from gmm_mpi.fss.scaling.fits import FitData, Law

Stars = dict[str, float] | None  # trial values of the critical ratios
MOST_TRIALS = 8
FIRM_RETURN = 0.7  # as a share of a linear fit's; total errors are generous enough down to this
MOST_WIDENING = 3
UNITS = {"binder": 0.2, "xi_over_L": 1.0}  # for the prior on corrections; U varies far less


class Tangent(NamedTuple):
    """Of one ratio of one size."""

    place: float
    resamples: np.ndarray
    slope: float


def ratio_data(tangents: dict[int, dict[str, Tangent]], v: float) -> FitData:
    """R_L(v) = R* − (v_c − v) dR_L/dv + corrections: measured slopes stand in for any ν."""
    ratios = tuple(next(iter(tangents.values())))
    rows = [list(row.values()) for row in tangents.values()]
    at_v = [[x.resamples + (v - x.place) * x.slope for x in row] for row in rows]
    values, units = np.transpose(at_v, (2, 0, 1)), np.array([UNITS[name] for name in ratios])
    design = fits.shared_design(np.array([[-x.slope for x in row] for row in rows]))
    lengths = np.array(list(tangents))
    return FitData(lengths, ratios, values, design, fits.covariance_of(values), v, units)


def in_known_class(measured: FitData, stars: dict[str, float], errors: dict[str, float]) -> FitData:
    """The ratios' parameters become their distances from the known values, in those errors."""
    known, widths = ([x[name] for name in measured.channels] for x in (stars, errors))
    values, design = measured.values - known, measured.design * [1, *widths]
    return replace(
        measured, values=values, design=design, with_priors=len(known), has_exact_omegas=True
    )


def settled(
    sizes: list, v: float, fit: Callable[[list, float, Stars], Law], known: Stars = None
) -> tuple[Law | None, float]:
    """The fit is linear about a trial, which then moves to its result. There is none if that
    leaves the range that its sizes cover.

    Most noise shifts a size's curves as a whole. At one v they are then at different stages, and
    their slopes would pull the fit towards the trial. So after a first guess, the tangents are
    taken where each curve has the trial's critical ratio.
    """
    stars = known
    for _ in range(MOST_TRIALS):
        if len(used := [size for size in sizes if size.covers(v)]) < 2:
            return None, v
        law, trial = fit(used, v, stars), v
        v, *ratios = (float(law.parameter(i)[0][0]) for i in range(law.measured.design.shape[2]))
        if stars and abs(v - trial) < 0.05 * law.best.errors[0]:
            break
        stars = known or dict(zip(law.measured.channels, ratios, strict=True))
    return law if all(size.covers(v) for size in used) else None, v


def widened(
    law: Law,
    sizes: list,
    fit: Callable[[list, float, Stars], Law],
    ratios_at: Callable[[float], np.ndarray],
) -> Law:
    """A linear fit would reject a trial two errors away by two errors. One that rests on large
    corrections may follow it, or grow vague, and may then have drifted from v_c in the same way.

    The trial's critical ratios move as `ratios_at` does.
    """
    v_c, names, returns = Estimate(*law.parameter(0)), law.measured.channels, []
    offsets = [law.parameter(1 + i)[0][0] for i in range(len(names))] - ratios_at(v_c.value)
    for errors in (-2, 2):
        trial = v_c.value + errors * v_c.error
        if all(size.covers(trial) for size in sizes):
            stars = dict(zip(names, offsets + ratios_at(trial), strict=True))
            with suppress(np.linalg.LinAlgError):  # z may be frozen there
                found = Estimate(*fit(sizes, trial, stars).parameter(0))
                returns.append(np.clip((trial - found.value) / found.error / errors, 0, 2))
    back = max(np.mean(returns or 1), FIRM_RETURN / MOST_WIDENING)
    return replace(law, widening=max(1, FIRM_RETURN / back))
