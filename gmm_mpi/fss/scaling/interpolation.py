"""The critical value of a parameter that cannot be reweighted, from curves through its points."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit

from gmm_mpi.fss.results import Estimate, Scan
from gmm_mpi.fss.scaling import fits, universality
from gmm_mpi.fss.scaling.crossings import Crossing, Curve, crossings, places, ratio_unit
from gmm_mpi.fss.scaling.fits import FitData
from gmm_mpi.fss.scaling.polynomials import Data, Polynomial
from gmm_mpi.fss.scaling.selection import why_too_few
from gmm_mpi.fss.scaling.transition import Stars, Tangent, ratio_data, settled
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.study.settings import Settings

# Each ratio to a form that is nearly linear across the transition, and back.
STRAIGHTEN: dict[str, Callable] = {"xi_over_L": np.log, "binder": lambda u: logit(1.5 * u)}
RESTORE: dict[str, Callable] = {"xi_over_L": np.exp, "binder": lambda y: expit(y) / 1.5}
CRITICAL_REGION = (0.05, 0.664)  # of U; beyond it a point says nothing of the crossing
DEGREE, GOOD_FIT = 3, 0.05


class Interpolated:
    """The ratios of one size."""

    def __init__(self, scan: Scan, points: list[PointAverages]) -> None:
        self.length = min(points[0].point.shape)
        x = np.array([scan.axis.of(p.point) for p in points])
        rows = [quantities.ratios(p.point, p.moments) for p in points]
        values = {name: np.transpose([row[name] for row in rows]) for name in rows[0]}
        self.units = units = {name: ratio_unit(name, scan.model) for name in values}
        self.data = {
            name: Data(name, self.length, x, np.nan_to_num(y)) for name, y in values.items()
        }
        with np.errstate(all="ignore"):
            straight = {name: STRAIGHTEN[name](y / units[name]) for name, y in values.items()}
        binder = values["binder"][0] / units["binder"]
        near = binder.clip(*CRITICAL_REGION) == binder
        near &= np.isfinite(list(straight.values())).all(axis=(0, 1))
        self._near = {n: Data(n, self.length, x[near], y[:, near]) for n, y in straight.items()}
        self._places = np.unique(x[near])

    def covers(self, x: float) -> bool:
        return len(self._places) >= 3 and self._places[0] <= x <= self._places[-1]

    def _polynomial(self, name: str, x: float, degree: int) -> Polynomial:
        """Through as many of the nearest points as it can describe."""
        data, count = self._near[name], len(self._places)
        while True:
            curve = data.fitted(data.nearest(x, count), degree)
            if curve.p_value >= GOOD_FIT or count == degree + 1:
                return curve
            count = max(degree + 1, 3 * count // 4)

    def curve(self, name: str, x: float, lower: int = 0) -> Curve:
        """About x, of the usual degree or else so much `lower`."""
        found = self._polynomial(name, x, min(DEGREE, len(self._places) - 1) - lower)
        ends = min(found.low, x), max(found.high, x)
        unit = self.units[name]
        return Curve(self.length, [ends], lambda x: unit * RESTORE[name](found.on(x)), unit)


def estimate(scan: Scan, by_size: list[list[PointAverages]], settings: Settings) -> None:
    """As for v_c, but the difference from a polynomial of lower degree is a further error."""
    if reason := why_too_few(scan, by_size, settings):
        return scan.withhold(reason)
    sizes, letter = [Interpolated(scan, points) for points in by_size], scan.axis.text
    sign = 1 if sum(np.diff(size.data["binder"].values[0]).sum() for size in sizes) > 0 else -1
    for name in sizes[0].data:
        scan.crossings += crossings(
            name, [size.data[name].joined(size.units[name]) for size in sizes], sign
        )
    if not (found := places(scan.crossings)):
        return scan.withhold(_why_none(scan.crossings, letter))

    model, start = scan.model, found[-1]
    scale = universality.correction_scale(
        start if scan.axis.field == "sigma2" else model.widest_sigma2
    )
    omegas = universality.correction_exponents(model, settings.omega)
    law, x = settled(sizes, start, lambda *trial: fits.average_fits(_at(*trial), omegas, scale))
    if law is None:
        return scan.withhold(
            f"the curves cross near {letter} = {x:.4g}, where fewer than two sizes have three "
            f"values in the critical region around it: run a finer range of {letter} there"
        )
    if failure := law.failure:
        return scan.withhold(failure)
    scan.laws[scan.axis.critical_name] = law
    scan.estimates[scan.axis.critical_name] = Estimate(*law.parameter(0))
    used = [size for size in sizes if size.length in law.measured.lengths]
    scan.crossings = []  # those of straight lines would mislead
    for i, name in enumerate(law.measured.channels):
        scan.estimates[f"{name}_star"] = Estimate(*law.parameter(1 + i))
        scan.curves[name] = [size.curve(name, x) for size in used]
        scan.crossings += crossings(name, scan.curves[name], sign)
    if missed := [str(size.length) for size in sizes if size not in used]:
        scan.notes.append(
            f"L = {', '.join(missed)} is left out, for want of three values of {letter} in its "
            f"critical region: run a finer range around {x:.4g}."
        )
    return None


def _at(sizes: list[Interpolated], near: float, stars: Stars) -> FitData:
    names, doubts = tuple(sizes[0].data), []

    def tangent(size: Interpolated, name: str) -> Tangent:
        x = size.curve(name, near).nearest(stars[name], near) if stars else near
        step = 1e-5 * np.ptp(size.data[name].v)
        grid = x + step * np.arange(-1, 2)
        (below, here, above), cruder = (size.curve(name, x, n).at(grid).T for n in (0, 1))
        doubts.append(here[0] - cruder[1, 0])
        return Tangent(x, here, (above[0] - below[0]) / (2 * step))

    measured = ratio_data({x.length: {n: tangent(x, n) for n in names} for x in sizes}, near)
    # The two ratios are taken to share half of that variance.
    doubt = np.reshape(doubts, (len(sizes), -1, 1))
    measured.covariance[:] += doubt * doubt.swapaxes(1, 2) * (1 + np.eye(len(names))) / 2
    return measured


def _why_none(pairs: list[Crossing], letter: str) -> str:
    below, above = max(p.below for p in pairs), min(p.above for p in pairs)
    if np.isfinite(below) == np.isfinite(above):
        return (
            f"no crossing stands out from the noise: run every size at the same values of "
            f"{letter}, over a wider range, or raise `steps` and any `realizations`"
        )
    where = f"above {letter} = {below:g}" if np.isfinite(below) else f"below {letter} = {above:g}"
    return (
        f"the curves differ clearly on one side only, so any crossing is {where}. If they meet in "
        "the figure, raise `steps` and any `realizations`; if not, widen the range or change v"
    )
