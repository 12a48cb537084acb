"""What an analysis finds."""

import math
import statistics
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import describe
from gmm_mpi.fss.parameters import COUPLING, Parameter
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


class Distribution(NamedTuple):
    """The density of M/√⟨M²⟩, or without h of its absolute value."""

    shape: tuple[int, ...]
    v: float
    edges: np.ndarray
    density: np.ndarray
    density_err: np.ndarray


@dataclass(eq=False)
class Findings:
    """From points of several sizes, along one parameter. Arrays in it are resamples."""

    always: ClassVar[tuple[str, ...]] = ALWAYS  # estimates, if only with a reason
    model: Model
    method: str
    points: list[PointAverages]
    axis: Parameter = COUPLING
    shape: tuple[int, ...] = ()  # the largest of those that are compared
    estimates: dict[str, Estimate] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    sizes: list[Size] = field(default_factory=list)  # the default method's reweighting
    curves: dict[str, list[Curve]] = field(default_factory=dict)  # polynomials, where it has none
    crossings: list[Crossing] = field(default_factory=list)
    laws: dict[str, Law] = field(default_factory=dict)  # by the estimate that each yields

    @property
    def title(self) -> str:
        return describe(self.model)

    @property
    def critical(self) -> Estimate:
        """The parameter's value at the transition."""
        return self.estimates.get(self.axis.critical_name, Estimate(reason="none is sought"))

    def withhold(self, reason: str) -> None:
        """Whatever has no estimate yet."""
        for name in self.always:
            self.estimates.setdefault(name, Estimate(reason=reason))

    def add_relations(self) -> None:
        gamma, beta = self.estimates["gamma_over_nu"], self.estimates["beta_over_nu"]
        self.estimates["nu"] = derive(lambda y: 1 / y, self.estimates["one_over_nu"])
        self.estimates["eta"] = derive(lambda g: 2 - g, gamma)
        self.estimates["hyperscaling"] = derive(lambda b, g: 2 * b + g, beta, gamma)

    def showcase(self, points: list[PointAverages]) -> list[PointAverages]:
        """For each shape, the sound point nearest to the transition, or else to the median."""
        sound = [(self.axis.of(p.point), p) for p in points if p.means]
        middle = statistics.median_low(x for x, _ in sound) if sound else 0
        target = middle if self.critical.reason else self.critical.value
        nearest = {p.point.shape: p for _, p in sorted(sound, key=lambda x: -abs(x[0] - target))}
        return sorted(nearest.values(), key=lambda p: p.point.sites)

    def to_json(self) -> dict[str, Any]:
        entry = model_keys(self.model) | {"method": self.method}
        entry |= {name: estimate.to_json() for name, estimate in self.estimates.items()}
        entry["notes"] = self.notes
        found = ((c, Estimate(c.v)) for c in self.crossings if c.v is not None)
        x = "v" if self.axis == COUPLING else "value"
        entry["crossings"] = [
            {"ratio": c.ratio, "L": c.lengths, x: v.value, f"{x}_err": v.error} for c, v in found
        ]
        return entry | {"fits": {name: _fit_rows(law) for name, law in self.laws.items()}}


@dataclass(eq=False)
class ModelResult(Findings):
    """For all sizes and couplings of one model."""

    min_L: int = 0  # the setting
    sought_v: float | None = None  # where the fit of v_c ended, if it lacks samples there
    peaks: dict[int, tuple[np.ndarray, np.ndarray]] = field(default_factory=dict)  # v and χ, by L
    heats: dict[int, np.ndarray] = field(default_factory=dict)  # the specific heat at v_c, by L
    distributions: list[Distribution] = field(default_factory=list)
    why_no_exponents: str = ""  # if the transition is known to have none
    is_in_scans: bool = False  # which then stand for it in the report

    def with_rounding(self, resamples: np.ndarray, systematic: float) -> Estimate:
        """An estimate of v_c."""
        shift = max(rounding(p.point).coupling for p in self.points if not p.diagnostics.reason)
        return Estimate(resamples, math.hypot(systematic, shift * resamples[0]))

    def to_json(self) -> dict[str, Any]:
        shapes = [
            {name: np.asarray(x).tolist() for name, x in found._asdict().items()}
            for found in self.distributions
        ]
        return super().to_json() | {
            "distributions": shapes,
            "points": [point_row(p) for p in self.points],
        }


@dataclass(eq=False)
class Scan(Findings):
    """Models that differ in `axis` alone: their points at one v, their estimates, or both."""

    v: float | None = None
    members: list[ModelResult] = field(default_factory=list)  # whose estimates are compared

    @property
    def title(self) -> str:
        at = "" if self.v is None else f", at v = {self.v:.8g}"
        return f"{describe(self.model, self.axis.key)}; against {self.axis.text}{at}"

    def withhold(self, reason: str) -> None:
        name = "delta" if self.axis.is_uniform_field else self.axis.critical_name
        self.estimates[name] = Estimate(reason=reason)

    def compared(self) -> dict[str, list[Estimate]]:
        """The members' estimates, but for those that none has or that follow from others."""
        absent = Estimate(reason="it does not apply")
        names = {n: None for x in self.members for n, y in x.estimates.items() if not y.reason}
        return {
            name: [member.estimates.get(name, absent) for member in self.members]
            for name in names
            if name in ("v_c", *MEASURED) or name.endswith("_exponent")
        }

    def to_json(self) -> dict[str, Any]:
        models = [x.model for x in self.members] + [p.point.model for p in self.points]
        values = sorted(set(map(self.axis.value_in, models)))
        entry: dict[str, Any] = {"parameter": self.axis.key, "values": values, "v": self.v}
        entry |= super().to_json()
        if self.axis.kind:
            del entry[self.axis.field][self.axis.place]["strength"]
        else:
            del entry["sigma2"]
        return entry


class SlowCorrection(NamedTuple):
    omega: Estimate
    exponent: float  # the ω in use, even if the estimate is withheld
    length: int
    amplitudes: list[Estimate]  # of U at that length, for each model; empty if they are unknown


@dataclass(eq=False)
class Joint(Findings):
    """Models that differ in σ², fitted together."""

    always = (*ALWAYS, "omega", "sigma2_star")
    members: list[ModelResult] = field(default_factory=list)
    couplings: list[Estimate] = field(default_factory=list)  # v_c of each
    fixed_ratio: float = math.nan  # ξ/L
    slow: SlowCorrection = SlowCorrection(Estimate(), math.nan, 0, [])

    @property
    def title(self) -> str:
        variances = ", ".join(f"{member.model.sigma2:g}" for member in self.members)
        return f"{self.model.dim}D, joint fit" + (f" of σ² = {variances}" if variances else "")

    def compared(self) -> dict[str, list[Estimate]]:
        """For each member."""
        found = {"v_c": self.couplings, "slow_amplitude": self.slow.amplitudes}
        return {name: own for name, own in found.items() if own and self.laws}

    def to_json(self) -> dict[str, Any]:
        entry: dict[str, Any] = {"joint": True} | super().to_json()
        entry |= {"sigma2": None, "points": [], "models": []}
        if law := self.laws.get(MEASURED[0]):
            entry |= {"fixed_xi_over_L": self.fixed_ratio, "amplitude_L": self.slow.length}
            for i, member in enumerate(self.members):
                own, binder = law.measured.groups == i, law.measured.values[..., 0]
                row = {"sigma2": member.model.sigma2, "L": law.measured.lengths[own].tolist()}
                row["binder"] = binder[0, own].tolist()
                row["binder_err"] = jackknife.error(binder[:, own]).tolist()
                entry["models"].append(
                    row | {n: x[i].to_json() for n, x in self.compared().items()}
                )
        return entry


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
