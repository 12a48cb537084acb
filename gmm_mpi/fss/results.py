"""What an analysis finds."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.scaling.crossings import Crossing, Curve
from gmm_mpi.fss.scaling.fits import Law
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.fss.statistics.export import model_keys, point_row
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.model.action import Model
from gmm_mpi.model.rounding import rounding

MEASURED = ("gamma_over_nu", "beta_over_nu", "one_over_nu")  # the other exponents follow
ALWAYS = ("v_c", *MEASURED, "nu", "eta", "hyperscaling", "binder_star")


@dataclass(frozen=True)
class Estimate:
    """Row 0 of `resamples` is the value; see `jackknife`. Without them, `reason` says why."""

    resamples: np.ndarray | None = None
    systematic: float = 0.0
    reason: str = ""

    @property
    def value(self) -> float:
        return math.nan if self.resamples is None else float(self.resamples[0])

    @property
    def statistical(self) -> float:
        return math.nan if self.resamples is None else float(jackknife.error(self.resamples))

    @property
    def error(self) -> float:
        return math.hypot(self.statistical, self.systematic)

    def to_json(self) -> dict[str, Any]:
        names = ("value", "error", "statistical", "systematic")
        if self.reason:
            return dict.fromkeys(names) | {"reason": self.reason}
        return {name: getattr(self, name) for name in names}


def derive(function: Callable[..., np.ndarray], *inputs: Estimate) -> Estimate:
    """A function of estimates, with their correlations. Systematic errors add in quadrature."""
    for estimate in inputs:
        if estimate.reason:
            return estimate
    values = np.array([estimate.value for estimate in inputs])
    steps = np.diag([estimate.systematic for estimate in inputs])
    shifts = [(function(*(values + step / 100)) - function(*values)) * 100 for step in steps]
    return Estimate(function(*(x.resamples for x in inputs)), math.hypot(*shifts))


@dataclass
class ModelResult:
    """The findings for all sizes and couplings of one model. Arrays in it are resamples."""

    model: Model
    method: str
    points: list[PointAverages]
    shape: tuple[int, ...] = ()  # the largest of those that are compared
    estimates: dict[str, Estimate] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sizes: list[Size] = field(default_factory=list)  # the default method's reweighting
    curves: dict[str, list[Curve]] = field(default_factory=dict)  # the paper's polynomials
    crossings: list[Crossing] = field(default_factory=list)
    peaks: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # v and χ, by L
    laws: dict[str, Law] = field(default_factory=dict)  # by the estimate that each yields

    def withhold(self, reason: str) -> None:
        """Whatever has no estimate yet."""
        for name in ALWAYS:
            self.estimates.setdefault(name, Estimate(reason=reason))

    def set_critical_point(self, resamples: np.ndarray, systematic: float) -> None:
        shift = max(rounding(p.point).coupling for p in self.points if not p.diagnostics.reason)
        self.estimates["v_c"] = Estimate(resamples, math.hypot(systematic, shift * resamples[0]))

    def add_relations(self) -> None:
        gamma, beta = self.estimates["gamma_over_nu"], self.estimates["beta_over_nu"]
        self.estimates["nu"] = derive(lambda y: 1 / y, self.estimates["one_over_nu"])
        self.estimates["eta"] = derive(lambda g: 2 - g, gamma)
        self.estimates["hyperscaling"] = derive(lambda b, g: 2 * b + g, beta, gamma)

    def to_json(self) -> dict[str, Any]:
        entry = model_keys(self.model) | {"method": self.method}
        entry |= {name: estimate.to_json() for name, estimate in self.estimates.items()}
        entry["notes"] = self.notes
        found = ((c, Estimate(c.v)) for c in self.crossings if c.v is not None)
        entry["crossings"] = [
            {"ratio": c.ratio, "L": c.lengths, "v": v.value, "v_err": v.error} for c, v in found
        ]
        entry["fits"] = {name: _fit_rows(law) for name, law in self.laws.items()}
        return entry | {"points": [point_row(point) for point in self.points]}


def _fit_rows(law: Law) -> list[dict[str, Any]]:
    return [
        {
            "min_L": fit.min_length,
            "omegas": fit.omegas,
            "value": fit.parameters[0, 0],
            "error": fit.errors[0],
            "chi2": fit.chi2[0],
            "dof": round(max(fit.dof, 0.0), 2),
            "weight": round(weight, 6),
        }
        for fit, weight in zip(law.fits, law.weights[:, 0], strict=True)
    ]
