"""The default method: v_c from the ratios ξ/L and U, and exponents at fixed values of those."""

import math
from collections import defaultdict
from functools import partial

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import exponents_text
from gmm_mpi.fss.results import MEASURED, Estimate, ModelResult
from gmm_mpi.fss.scaling import fits, universality
from gmm_mpi.fss.scaling.crossings import FIND_IT, Curve, crossings, highest, why_none
from gmm_mpi.fss.scaling.fits import FitData, Law
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.measurements import layers
from gmm_mpi.store.blocksums import span
from gmm_mpi.store.parts import Arrays
from gmm_mpi.study.settings import Settings

BLOCKS_FOR_CONTROLS = 40
VAGUEST = 0.2  # the largest relative error of v_c that still says anything
CLEAR = 3  # errors above zero, for a quantity's logarithm to be taken
# For the prior on corrections. U varies far less than ξ/L does, and |M| is like a root of χ.
UNITS = {"binder": 0.2, "beta_over_nu": 0.5}
RISING = ("gamma_over_nu", "gamma_bar_over_nu", "one_over_nu")  # the other laws fall with L


def reweight(result: ModelResult, by_size: list[list[PointAverages]]) -> None:
    """What can be said of each size by itself."""
    result.sizes = [Size(points) for points in by_size]
    for size in result.sizes:
        found = []
        for low, high in size.intervals:
            grid = np.linspace(low, high, 9 + int(10 * (high - low) / span(size.point)))
            chi = [quantities.susceptibility(size.point, size.moments(v)) for v in grid]
            if (peak := highest(grid, np.transpose(chi))) and _stands_out(peak[1], chi[0], chi[-1]):
                found.append(peak)
        if found:
            result.peaks[size.length] = max(found, key=lambda peak: peak[1][0])


def _stands_out(peak: np.ndarray, *ends: np.ndarray) -> bool:
    return all(peak[0] - end[0] > jackknife.error(peak - end) + 1e-3 * peak[0] for end in ends)


def estimate(result: ModelResult, settings: Settings) -> None:
    """Needs at least two sizes."""
    sizes, model = result.sizes, result.model
    omegas = universality.correction_exponents(model, settings.omega)
    average = partial(fits.average_fits, omegas=omegas, scale=correction_scale(model.sigma2))
    ratios = list(quantities.ratios(sizes[0].point, sizes[0].moments(sizes[0].point.v)))
    for name in ratios:
        result.crossings += crossings(name, [_curve(size, name) for size in sizes])
    found = sorted((c.lengths[::-1], c.v[0]) for c in result.crossings if c.v is not None)
    if not found:
        largest = [(p.point.v, p.means["grid_binder"][0].mean()) for p in sizes[-1].points]
        return result.withhold(why_none(result.crossings, largest))

    # The fit is linear about a trial v_c, which then moves to the fit's result.
    v = found[-1][1]
    for _ in range(3):
        used = [size for size in sizes if size.covers(v)]
        if len(used) < 2:
            break
        law = average(_ratios_at(used, ratios, v))
        v = float(law.parameter(0)[0][0])
    if len(used) < 2 or not all(size.covers(v) for size in used):
        return result.withhold(
            f"the crossings drift towards v = {v:.6g}, beyond the reach of the samples: "
            f"run every size there, {FIND_IT}"
        )
    result.laws["v_c"] = law
    if failure := _failure(law):
        return result.withhold(failure)
    if Estimate(*law.parameter(0)).error > VAGUEST * v:
        length = used[-1].length
        return result.withhold(
            f"these sizes are too small to fix v_c: add L = {2 * length} and {4 * length}"
        )
    result.set_critical_point(*law.parameter(0))
    stars = {name: Estimate(*law.parameter(1 + i)) for i, name in enumerate(ratios)}

    fixed = {name: star.value for name, star in stars.items()}
    for name, measured in _power_laws(used, fixed, v, result).items():
        result.laws[name] = law = average(measured)
        failure = _failure(law)
        result.estimates[name] = (
            Estimate(reason=failure) if failure else Estimate(*law.parameter(0))
        )
    result.estimates |= {f"{name}_star": star for name, star in stars.items()}
    _withhold_the_rest(result, sizes[0])
    result.add_relations()
    _explain(result, used, omegas)
    return None


def correction_scale(sigma2: float) -> float:
    """A generous guess at the size below which corrections are of order one. It grows with the
    range σ of the effective Ising couplings."""
    return 2 + 4 * math.sqrt(sigma2)


def _ratio(size: Size, name: str, moments: Arrays) -> np.ndarray:
    return quantities.ratios(size.point, moments)[name]


def _curve(size: Size, name: str) -> Curve:
    return Curve(size.length, size.intervals, lambda v: _ratio(size, name, size.moments(v)))


def _quietest(size: Size, v: float, values: np.ndarray) -> np.ndarray:
    """Mix in the cluster estimators, as far as that lowers the variance."""
    controls, blocks = size.controls(v), size.blocks(v)
    if controls is None or blocks < BLOCKS_FOR_CONTROLS:
        return values
    return jackknife.with_controls(values, controls, blocks)


def _ratios_at(sizes: list[Size], ratios: list[str], v: float) -> FitData:
    """R_L(v) = R* − (v_c − v) dR_L/dv + corrections: measured slopes stand in for any ν."""
    values, slopes = [], []
    for size in sizes:
        found = quantities.ratios(size.point, size.moments(v))
        values.append(_quietest(size, v, np.transpose([found[name] for name in ratios])))
        slopes.append([size.slope(partial(_ratio, size, name), v)[0] for name in ratios])
    lengths, stacked = np.array([size.length for size in sizes]), np.stack(values, axis=1)
    design = fits.shared_design(-np.array(slopes))
    units = np.array([UNITS.get(name, 1.0) for name in ratios])
    return FitData(lengths, tuple(ratios), stacked, design, fits.covariance_of(stacked), v, units)


def _at_fixed_ratio(size: Size, ratio: str, target: float, near: float) -> Arrays:
    """The logarithms of the quantities that scale as a power of L, by the power's name."""
    quantity = partial(_ratio, size, ratio)
    root = size.solve(quantity, target, near)
    if root is None:
        return {}
    v, offset = root[0], root - root[0]
    x, point = size.moments(v, offset), size.point
    found = {
        "gamma_over_nu": point.sites * x["mz2"],
        "beta_over_nu": x["abs_mz"],
        "one_over_nu": size.slope(quantity, v, offset),
    }
    if point.model.has_random_field:
        found["gamma_over_nu"], found["gamma_bar_over_nu"] = quantities.responses(point, x, "mz")
    for name, _, _ in layers(point):
        if f"{name}_overlap" in x:
            found[f"{name}_exponent"] = x[f"{name}_overlap"] / np.sqrt(x["mz2"])
    clear = {name: y for name, y in found.items() if y[0] > CLEAR * jackknife.error(y)}
    return {name: _quietest(size, v, np.log(y)) for name, y in clear.items()}


def _power_laws(
    sizes: list[Size], fixed: dict[str, float], near: float, result: ModelResult
) -> dict[str, FitData]:
    """Each exponent is fitted at fixed ξ/L and at fixed U together."""
    rows: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    for size in sizes:
        channels = [_at_fixed_ratio(size, ratio, x, near) for ratio, x in fixed.items()]
        if not all(channels):
            result.notes.append(
                f"L = {size.length} does not reach the critical ratios, and is left out of the "
                "exponents: add couplings on both sides of v_c."
            )
        for name in channels[0]:
            if all(name in channel for channel in channels):
                rows[name][size.length] = np.transpose([channel[name] for channel in channels])
    found = {}
    for name, by_length in rows.items():
        if len(by_length) >= 2:
            lengths, values = np.array(list(by_length)), np.stack(list(by_length.values()), axis=1)
            design = fits.power_law_design(lengths, len(fixed), 1 if name in RISING else -1)
            covariance, units = fits.covariance_of(values), UNITS.get(name, 1.0)
            found[name] = FitData(lengths, tuple(fixed), values, design, covariance, units=units)
    return found


def _failure(law: Law) -> str:
    if max(fit.p_value for fit in law.fits) >= fits.FAILED_FIT:
        return ""
    return (
        f"no ansatz describes these sizes (χ²/dof = {law.best.chi2[0]:.0f}/{law.best.dof:.1f} "
        f"at best): add L = {2 * law.measured.lengths[-1]}, or a size in between"
    )


def _withhold_the_rest(result: ModelResult, size: Size) -> None:
    unclear = Estimate(
        reason="fewer than two sizes give a clear signal at the critical ratios: raise `steps`, "
        "or add couplings on both sides of v_c"
    )
    for name in MEASURED:
        result.estimates.setdefault(name, unclear)
    for name, _, _ in layers(size.point):
        unmeasured = Estimate(reason=f'run with "{name.rstrip("0123456789")}" in `measure`')
        measured = f"{name}_overlap" in size.names
        result.estimates.setdefault(f"{name}_exponent", unclear if measured else unmeasured)


def _explain(result: ModelResult, used: list[Size], omegas: tuple[float, ...]) -> None:
    listed = "; ".join(map(exponents_text, fits.ansatzes(omegas)))
    result.notes.append(
        f"Corrections L^−ω are fitted with their exponents fixed, in turn: {listed}."
    )
    if missed := [str(size.length) for size in result.sizes if size not in used]:
        result.notes.append(
            f"The samples of L = {', '.join(missed)} do not reach v_c and are left out: "
            f"run v = {result.estimates['v_c'].value:.6g} there."
        )
    if len(used) == 2:
        result.notes.append(
            "Two sizes cannot measure corrections to scaling, so a generous bound stands in for "
            "them. A third size would shrink the errors."
        )
    if result.model.is_random or not result.model.is_symmetric or result.model.dim == 4:
        result.notes.append(
            "Disorder, fields and four dimensions can make exponents drift logarithmically or "
            "cross over beyond these sizes; the errors cover power-law corrections only."
        )
