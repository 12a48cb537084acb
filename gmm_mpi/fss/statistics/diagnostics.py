"""Judge a point as a whole: is it long enough, in equilibrium, and free to move?"""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtri, stdtr

from gmm_mpi.fss.statistics import mobility
from gmm_mpi.fss.statistics.autocorrelation import Autocorrelation, autocorrelation
from gmm_mpi.fss.statistics.loading import Samples, at_simulated_v, measurements
from gmm_mpi.fss.statistics.phases import Phases, two_phases
from gmm_mpi.fss.statistics.quench import start_of
from gmm_mpi.model.rounding import FIRST_ORDER, rounding

FALSE_ALARM = 1e-4  # the chance, at most, that the tests of drift and starts reject a sound point
# The least lengths, in units of the slowest τ.
POINT_LENGTH, REALIZATION_LENGTH, CHAIN_LENGTH = 100, 40, 10
EARLY_FRACTIONS = (1 / 2, 1 / 8, 1 / 32)
SQUARES = {"m": "grid_m2", "abs_m": "grid_m2", "m2": "grid_m4", "energy": "mean_energy2"}


@dataclass(frozen=True)
class Diagnostics:
    """Times are in measurements; `drift` and `starts` are in standard deviations."""

    reason: str = ""  # why the point yields no estimate
    is_short: bool = False  # if so, more steps would mend that
    phases: Phases | None = None  # if its chains stay in two
    tau: float = math.nan  # of M²
    tau_error: float = math.nan
    slowest: float = math.nan
    drift: float = math.nan
    starts: float = math.nan
    energy_variance: float = math.nan  # thermal, of z_force per site
    symmetric_m_error: float = math.nan  # of signed M without h; NaN if it tunnels too rarely
    excited_sites: float = math.nan  # about how many flipped z all the measurements have seen


def diagnose(samples: Samples) -> Diagnostics:
    found = _diagnosed(samples)
    if not found.reason or any(chain.thermalization for chain in samples.chains):
        return found
    if not (start := start_of(samples.chains)):
        return replace(
            found, reason=f'{found.reason}. For a quench, set `start` to "hot" or "cold"'
        )
    advice = "see its averages against time"
    if len(samples.chains) == 1:
        advice = f'to average it against time, set `start = "{start}"` and raise `chains`'
    reason = f"this is a quench from a {start} start: {advice}. For equilibrium, set `thermalize`"
    # A heat-bath can always move z, and few flips then only show that the quench is short.
    moves = any(update.kind == "heatbath" for update in samples.point.update)
    if not moves and (stuck := mobility.why_stuck(samples, samples.chains[0].steps)):
        reason += f". Also, {stuck}"
    return replace(found, reason=reason)


def _diagnosed(samples: Samples) -> Diagnostics:
    point, chains = samples.point, samples.chains
    realizations = int(samples.realization.max()) + 1
    bins = np.bincount(samples.realization, [len(trace) for trace in samples.traces["m"]])
    if bins.min() < 2:
        reason = "too few rows for an error: raise `steps`, or lower `block` in a new directory"
        return Diagnostics(reason, is_short=True)

    symmetric = point.model.is_symmetric
    residuals, binned, times = {}, {}, {}
    for name in samples.traces:
        known_zero = symmetric and name == "m"
        residuals[name] = samples.traces[name] if known_zero else _centred(samples, name)
        means = 0 if known_zero else realizations
        binned[name] = autocorrelation(residuals[name], means)
        times[name] = _unbinned(binned[name], samples, name, means)

    watched = ["abs_m", "energy", *([] if symmetric else filter(_is_component, samples.traces))]
    slowest = max(0.5, *(times[name].tau for name in [*watched, "m2"]))
    drift, starts = (
        [_p_value(residuals[name], binned[name], mask) for mask in masks for name in watched]
        for masks in (_early_parts(samples), _start_classes(samples))
    )
    found = Diagnostics(
        tau=times["m2"].tau,
        tau_error=times["m2"].tau_error,
        slowest=slowest,
        drift=_sigmas(drift),
        starts=_sigmas(starts),
        energy_variance=_thermal_variance(samples, "energy", True),
        excited_sites=mobility.excitation(samples) * point.sites * samples.counts.sum(),
    )
    if symmetric and _shortfall(samples, times["m"].tau) <= 1:
        found = replace(found, symmetric_m_error=times["m"].error)

    threshold = FALSE_ALARM / len(drift + starts)
    steps = int(np.median([chain.steps for chain in chains]))
    settle = f"set `thermalize` to {_rounded_up(max(c.thermalization + c.steps for c in chains))}"
    if not point.has_clusters and point.model.potential.mirrors:
        settle += ' or more, or add "cluster" to `update`'
    settle += ", and run in a new directory"
    if (bias := rounding(point).worst) > FIRST_ORDER:
        reason = f"rounding in {point.precision} could bias this point by {min(bias, 1):.0%}"
        if point.precision == "float32":
            reason += ': set `precision = "float64"`, and run in a new directory'
    elif not point.model.potential.has_signs and (phases := two_phases(samples)):
        found = replace(found, phases=phases)
        reason = (
            "chains stay in different phases, of which one may be only metastable. Near a "
            'first-order transition take a smaller L; deep in order, `start = "cold"`'
        )
    elif stuck := mobility.why_stuck(samples, steps):
        reason = stuck
    elif (shortfall := _shortfall(samples, slowest)) > 1:
        found = replace(found, is_short=True)
        reason = (
            f"the chains are too short for τ_int ≥ {slowest * point.measure_every:.3g} steps, or "
            f"not in equilibrium: raise `steps` to {_rounded_up(4 * shortfall * steps)} or more"
        )
    elif not all(chain.settled for chain in chains):
        reason = f"automatic thermalisation gave up before equilibrium: {settle}"
    elif min(drift) < threshold:
        reason = f"the chains still drift ({found.drift:.1f}σ): {settle}"
    elif min(starts, default=1) < threshold:
        reason = f"chains from different starts disagree ({found.starts:.1f}σ): {settle}"
    else:
        reason = ""
    return replace(found, reason=reason)


def _is_component(name: str) -> bool:
    return name == "m" or name.startswith("m_")


def _centred(samples: Samples, name: str) -> list[np.ndarray]:
    """About the realization's mean, not the chain's: chains that disagree then lengthen τ."""
    traces, realization = samples.traces[name], samples.realization
    totals = np.bincount(realization, [trace.sum() for trace in traces])
    means = totals / np.bincount(realization, [len(trace) for trace in traces])
    return [trace - means[i] for trace, i in zip(traces, realization, strict=True)]


def _thermal_variance(samples: Samples, name: str, centred: bool) -> float:
    group = samples.realization[samples.owner]

    def totals(x: np.ndarray) -> np.ndarray:
        return np.bincount(group, samples.counts * x)

    def at_v(column: str) -> np.ndarray:
        x = samples.cells[column]
        return at_simulated_v(x) if column.startswith("grid_") else x

    column = "mean_energy" if name == "energy" else f"grid_{name}"
    if _is_component(name):  # the variance of all stands for that of each
        name, column = "m", "grid_m_vector" if samples.point.model.potential.shape else "grid_m"
    squares = totals(at_v(SQUARES[name]))
    for x in at_v(column).reshape(len(group), -1).T if centred else ():
        squares -= totals(x) ** 2 / np.bincount(group, samples.counts)
    return max(float(squares.sum() / samples.counts.sum()), np.finfo(float).tiny)


def _unbinned(binned: Autocorrelation, samples: Samples, name: str, means: int) -> Autocorrelation:
    """Binning keeps the error of the mean, and its square is 2τ·variance/n."""
    if samples.bin == 1:
        return binned
    variance = _thermal_variance(samples, name, means > 0) + means * binned.error**2
    rows = samples.bin * sum(map(len, samples.traces[name]))
    tau = rows * binned.error**2 / (2 * variance)
    return replace(binned, tau=tau, tau_error=tau * math.sqrt(2 / binned.dof))


def _shortfall(samples: Samples, tau: float) -> float:
    """By what factor the chains should be longer."""
    lengths = np.array([measurements(chain) for chain in samples.chains])
    return tau * max(
        POINT_LENGTH / lengths.sum(),
        REALIZATION_LENGTH / np.median(np.bincount(samples.realization, lengths)),
        CHAIN_LENGTH / np.median(np.repeat(lengths, np.ceil(lengths / lengths.mean()).astype(int))),
    )


def _early_parts(samples: Samples) -> list[np.ndarray]:
    progress = np.concatenate([np.arange(len(x)) / max(len(x), 1) for x in samples.traces["m"]])
    return [progress < fraction for fraction in EARLY_FRACTIONS]


def _start_classes(samples: Samples) -> list[np.ndarray]:
    starts = [chain.spec.start for chain in samples.chains]
    lengths = list(map(len, samples.traces["m"]))
    kinds = sorted(set(starts))
    return [np.repeat([s == kind for s in starts], lengths) for kind in kinds if len(kinds) > 1]


def _p_value(residuals: list[np.ndarray], time: Autocorrelation, mask: np.ndarray) -> float:
    """That the rows in `mask` have the mean of the rest. Each side counts with its own variance
    where that is larger, so that rare spikes and skewed distributions raise no alarm."""
    rows = np.concatenate(residuals)
    sides = rows[mask], rows[~mask]
    if not time.error or not all(map(len, sides)):
        return 1.0
    widening = sum(max(1, side.var() / rows.var()) * len(rows) / len(side) for side in sides)
    t = abs(sides[0].mean() - sides[1].mean()) / (time.error * math.sqrt(widening))
    return float(2 * stdtr(time.dof, -t))


def _sigmas(p_values: list[float]) -> float:
    """The worst of several tests, allowing for their number."""
    if not p_values:
        return math.nan
    overall = -math.expm1(len(p_values) * math.log1p(-min(*p_values, 1 - 1e-12)))
    return abs(float(ndtri(max(overall, 1e-300) / 2)))


def _rounded_up(steps: float) -> int:
    unit = 10 ** int(math.log10(max(steps, 1)))
    return math.ceil(steps / unit) * unit
