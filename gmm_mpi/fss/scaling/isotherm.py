"""The exponent δ, from M ~ h^(1/δ) at v_c in lattices far larger than the correlation length."""

import math

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.results import Estimate, Scan, derive
from gmm_mpi.fss.scaling import fits, universality
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.study.settings import Settings

# ℓ = (hM)^(−1/d) is about 4ξ in 2D and 2.4ξ in 3D, and is known far better. L must be so many ℓ.
LEAST_LENGTHS = 3
FEWEST_FIELDS = 4
FURTHEST = 0.04  # by which v − v_c may change ln M, for a linear term to describe that
CURVATURE = 5  # a generous bound on the next term, over the square of that change
VAGUEST = 0.3  # the largest relative error that still says anything


def estimate(scan: Scan, points: list[PointAverages], v_c: Estimate, settings: Settings) -> None:
    """ln M = ln|h|/δ + c + (v − v_c) d ln M/dv + corrections, with the slope measured. Unless the
    model without h has given `v_c`, that is fitted too, at a cost in precision."""
    model, v = scan.model, points[0].point.v if points else math.nan
    if model.dim == 1 or model.uniform_h is None or not model.is_homogeneous:
        return scan.withhold(
            "it takes two dimensions or more, a uniform h, and no open axis or defect"
        )
    rows = sorted(filter(None, map(_row, points)), key=lambda row: row[0])
    if len({row[1] for row in rows}) < FEWEST_FIELDS:
        return scan.withhold(
            f"it takes {FEWEST_FIELDS} fields with hMN above {LEAST_LENGTHS**model.dim}, so that "
            "ξ is far below L: add larger sizes, or stronger fields"
        )
    lengths, fields, slopes, moments = map(np.array, zip(*rows, strict=True))
    values = np.log(moments.T)[..., None]
    omegas = universality.correction_exponents(model, settings.omega)
    scale, covariance = universality.correction_scale(model.sigma2) / 2, fits.covariance_of(values)

    def fitted(at: float | np.ndarray, *columns: np.ndarray) -> fits.Law:
        """M at that v, or at one for each resample."""
        moved = values + np.multiply.outer(at - v, slopes)[..., None]
        design = np.transpose([np.log(fields), np.ones(len(rows)), *columns])[:, None]
        measured = fits.FitData(lengths, ("",), moved, design, covariance, length="ℓ")
        return fits.average_fits(measured, omegas, scale)

    if v_c.resamples is None:
        law, shift = fitted(v, -slopes), 0.0
        v_c = derive(lambda distance: v + distance, Estimate(*law.parameter(2)))
    else:
        law, moved = fitted(v_c.resamples), fitted(v_c.value + v_c.systematic)
        shift = moved.parameter(0)[0][0] - law.parameter(0)[0][0]
    change = abs(v_c.value - v) * slopes.max()
    # In either phase the slope does not grow as ℓ^(1/ν), and says nothing of v_c.
    growth = np.polyfit(np.log(lengths), np.log(np.maximum(slopes, 1e-30)), 1)[0]
    if change > FURTHEST or growth < 0.5 or law.failure:
        return scan.withhold(
            f"M(h) at v = {v:g} is no critical isotherm, or the weakest fields feel the "
            'distance to v_c: find v_c without h, with `v = "critical"`, and run the fields there'
        )
    resamples, systematic = law.parameter(0)
    curvature = CURVATURE * change**2 / np.ptp(np.log(fields))
    slope = Estimate(resamples, math.hypot(systematic, shift, curvature))
    if slope.error > VAGUEST * slope.value:
        return scan.withhold(
            "these fields are too strong, or too close: add weaker ones, at larger L"
        )
    if small := sum(bool(p.point.model.mean_h) for p in points) - len(rows):
        scan.notes.append(f"{small} point(s) are left out of δ, since L is too small for their h.")
    scan.laws["one_over_delta"] = law
    scan.estimates |= {"delta": derive(np.reciprocal, slope), "one_over_delta": slope}
    if law.measured.design.shape[2] > 2:
        scan.estimates["v_c"] = v_c
        scan.notes.append("v_c is fitted along with δ. Sizes at h = 0 would fix it, and sharpen δ.")
    return None


def _row(p: PointAverages) -> tuple[float, float, float, np.ndarray] | None:
    """ℓ, |h|, d ln M/dv, and M along h."""
    point, size, h = p.point, Size([p]), p.point.model.mean_h
    m = np.sign(h) * size.moments(point.v)["m"]
    if not m[0] > 5 * jackknife.error(m):
        return None
    length = (abs(h) * m[0]) ** (-1 / point.model.dim)
    slope = np.sign(h) * size.slope(lambda x: x["m"], point.v)[0] / m[0]
    return (length, abs(h), slope, m) if size.length >= LEAST_LENGTHS * length else None
