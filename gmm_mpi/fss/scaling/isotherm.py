"""The exponent δ, from M ~ h^(1/δ) at v_c in lattices far larger than the correlation length."""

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


def estimate(scan: Scan, points: list[PointAverages], settings: Settings) -> None:
    """ln M = ln|h|/δ + c + (v − v_c) d ln M/dv + corrections, with the slope measured."""
    model = scan.model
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
    design = np.transpose([np.log(fields), np.ones(len(rows)), slopes])[:, None]
    measured = fits.FitData(lengths, ("",), values, design, fits.covariance_of(values), length="ℓ")
    omegas = universality.correction_exponents(model, settings.omega)
    law = fits.average_fits(measured, omegas, universality.correction_scale(model.sigma2) / 2)

    distance = Estimate(*law.parameter(2))
    change = abs(distance.value) * slopes.max()
    # In either phase the slope does not grow as ℓ^(1/ν), and says nothing of v_c.
    growth = np.polyfit(np.log(lengths), np.log(np.maximum(slopes, 1e-30)), 1)[0]
    if change > FURTHEST or growth < 0.5 or law.failure:
        return scan.withhold(
            f"M(h) at v = {scan.v:g} is no critical isotherm, or the weakest fields feel the "
            'distance to v_c: find v_c without h, with `v = "critical"`, and run the fields there'
        )
    resamples, systematic = law.parameter(0)
    systematic = np.hypot(systematic, CURVATURE * change**2 / np.ptp(np.log(fields)))
    slope = Estimate(resamples, float(systematic))
    if slope.error > VAGUEST * slope.value:
        return scan.withhold(
            "these fields are too strong, or too close: add weaker ones, at larger L"
        )
    scan.laws["one_over_delta"] = law
    scan.estimates |= {"delta": derive(np.reciprocal, slope), "one_over_delta": slope}
    scan.estimates["v_c"] = derive(lambda x: scan.v - x, distance)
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
