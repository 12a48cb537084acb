"""The exponent δ, from M ~ h^(1/δ) at v_c in lattices far larger than the correlation length.

    ln M = ln|h|/δ + c + (v − v_c) d ln M/dv + corrections,

with the slope in v measured.
"""

import math
from typing import NamedTuple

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
FIX_V_C = "add sizes at h = 0, or if you know v_c, give it with `--set v_c=…`"


class Isotherm(NamedTuple):
    """Its points, in ascending order of ℓ."""

    v: float
    lengths: np.ndarray
    fields: np.ndarray  # |h|
    slopes: np.ndarray  # d ln M/dv
    logs: np.ndarray  # resamples of ln M, with a last axis of 1
    omegas: tuple[float, ...]
    scale: float

    def fit(self, v_c: float | np.ndarray | None) -> fits.Law:
        """At one v_c, or one for each resample. With None, v_c − v is a third parameter."""
        columns = [np.log(self.fields), np.ones(len(self.fields))]
        shift = np.multiply.outer(0 if v_c is None else v_c - self.v, self.slopes)[..., None]
        design = np.transpose([*columns, -self.slopes] if v_c is None else columns)[:, None]
        covariance = fits.covariance_of(self.logs)
        measured = fits.FitData(
            self.lengths, ("",), self.logs + shift, design, covariance, length="ℓ"
        )
        return fits.average_fits(measured, self.omegas, self.scale)

    def exponent(self, law: fits.Law, v_c: float, doubt: float = 0.0) -> Estimate | None:
        """1/δ, unless the fit fails, v is too far from v_c, or the result says nothing."""
        change = abs(v_c - self.v) * self.slopes.max()
        resamples, systematic = law.parameter(0)
        curvature = CURVATURE * change**2 / np.ptp(np.log(self.fields))
        found = Estimate(resamples, math.hypot(systematic, doubt, curvature))
        is_sound = not law.failure and change < FURTHEST and found.error < VAGUEST * found.value
        return found if is_sound else None


def estimate(scan: Scan, points: list[PointAverages], v_c: Estimate, settings: Settings) -> None:
    """`v_c` is that of the model without h. If it is withheld or vague, it is fitted too."""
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
    if small := sum(bool(p.point.model.mean_h) for p in points) - len(rows):
        scan.notes.append(f"{small} point(s) are left out of δ, since L is too small for their h.")
    lengths, fields, slopes, moments = map(np.array, zip(*rows, strict=True))
    omegas = universality.correction_exponents(model, settings.omega)
    scale = universality.correction_scale(model.widest_sigma2) / 2
    logs = np.log(moments.T)[..., None]
    if settings.v_c is not None:
        v_c = Estimate(np.full(len(logs), settings.v_c))
        scan.notes.append(f"δ takes v_c = {settings.v_c} as exact.")
    return _fit(
        scan, Isotherm(points[0].point.v, lengths, fields, slopes, logs, omegas, scale), v_c
    )


def _fit(scan: Scan, data: Isotherm, v_c: Estimate) -> None:
    free = data.fit(None)
    own = derive(lambda distance: data.v + distance, Estimate(*free.parameter(2)))
    candidates = [(data.exponent(free, own.value), free)]
    if v_c.resamples is not None:
        law, moved = data.fit(v_c.resamples), data.fit(v_c.value + v_c.systematic)
        doubt = moved.parameter(0)[0][0] - law.parameter(0)[0][0]
        candidates.append((data.exponent(law, v_c.value, doubt), law))
    # In either phase the slope does not grow as ℓ^(1/ν), and says nothing of v_c.
    growth = np.polyfit(np.log(data.lengths), np.log(np.maximum(data.slopes, 1e-30)), 1)[0]
    if growth > 0.5 and (sound := [(x, law) for x, law in candidates if x]):
        slope, scan.laws["one_over_delta"] = min(sound, key=lambda pair: pair[0].error)
        scan.estimates |= {"delta": derive(np.reciprocal, slope), "one_over_delta": slope}
        if scan.laws["one_over_delta"] is free:
            scan.notes.append(f"v_c is fitted along with δ. For a sharper δ, {FIX_V_C}.")
    elif growth < 0.5 or any(abs(x.value - data.v) > 3 * x.error for x in (own, v_c)):
        scan.withhold(
            f'v = {data.v:g} is not critical enough: find v_c without h, with `v = "critical"`, '
            "and run the fields there"
        )
    elif effective := data.exponent(law := data.fit(data.v), data.v):
        scan.withhold(f"these data cannot tell how near v is to v_c: {FIX_V_C}")
        scan.laws["delta_effective"] = law
        scan.estimates["delta_effective"] = derive(np.reciprocal, effective)
    else:
        scan.withhold("no power stands out: raise `steps`, or add weaker fields at a larger L")


def _row(p: PointAverages) -> tuple[float, float, float, np.ndarray] | None:
    """ℓ, |h|, d ln M/dv, and M along h."""
    point, size, h = p.point, Size([p]), p.point.model.mean_h
    m = np.sign(h) * p.moments["m"]
    if not m[0] > 5 * jackknife.error(m):
        return None
    length = (abs(h) * m[0]) ** (-1 / point.model.dim)
    slope = np.sign(h) * size.slope(lambda x: x["m"], point.v)[0] / m[0]
    return (length, abs(h), slope, m) if size.length >= LEAST_LENGTHS * length else None
