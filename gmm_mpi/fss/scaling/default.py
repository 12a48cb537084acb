"""The default method: v_c from the ratios ξ/L and U, and exponents at fixed values of those."""

from collections import defaultdict
from functools import partial
from typing import Any

import numpy as np

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.notation import exponents_text
from gmm_mpi.fss.results import MEASURED, Estimate, ModelResult
from gmm_mpi.fss.scaling import dynamics, fits, universality
from gmm_mpi.fss.scaling.crossings import (
    FIND_IT,
    Curve,
    crossings,
    highest,
    places,
    ratio_unit,
    why_none,
)
from gmm_mpi.fss.scaling.fits import FitData, Law
from gmm_mpi.fss.scaling.transition import (
    Stars,
    Tangent,
    in_known_class,
    ratio_data,
    settled,
    widened,
)
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.measurements import layers
from gmm_mpi.model.classes import expected_class
from gmm_mpi.spec import Point
from gmm_mpi.store.parts import Arrays
from gmm_mpi.study.settings import Settings

VAGUEST = 0.2  # the largest relative error of v_c that still says anything
CLEAR = 3  # errors above zero, for a quantity's logarithm to be taken
UNITS = {"beta_over_nu": 0.5}  # for the prior on corrections: |M| is like a root of χ
RISING = ("gamma_over_nu", "gamma_bar_over_nu", "one_over_nu")  # the other laws fall with L
STRAYED = "the fit for v_c strays to where z is frozen: raise `steps`, or add larger sizes"
LOGARITHMS = (
    "four Potts states in 2D have logarithmic corrections, which these fits do not cover. "
    "To see effective exponents, set `omega`"
)


def reweight(result: ModelResult, by_size: list[list[PointAverages]]) -> None:
    """What can be said of each size by itself."""
    result.sizes = [Size(points) for points in by_size]
    for size in result.sizes:
        found = []
        for low, high in size.intervals:
            grid = np.linspace(low, high, 9 + int(10 * (high - low) / size.span))
            chi = quantities.susceptibility(size.point, size.curves(grid))
            if (peak := highest(grid, chi)) and _stands_out(peak[1], chi[:, 0], chi[:, -1]):
                found.append(peak)
        if found:
            result.peaks[size.length] = max(found, key=lambda peak: peak[1][0])


def _stands_out(peak: np.ndarray, *ends: np.ndarray) -> bool:
    return all(peak[0] - end[0] > jackknife.error(peak - end) + 1e-3 * peak[0] for end in ends)


def estimate(result: ModelResult, settings: Settings) -> None:
    """Needs at least two sizes."""
    sizes, model = result.sizes, result.model
    omegas = universality.correction_exponents(model, settings.omega)
    scale = universality.correction_scale(model.widest_sigma2)
    average = partial(fits.average_fits, omegas=omegas, scale=scale)
    ratios = tuple(quantities.ratios(sizes[0].point, sizes[0].moments(sizes[0].point.v)))
    for name in ratios:
        result.crossings += crossings(name, [_curve(size, name) for size in sizes])
    if not (found := places(result.crossings)):
        unit = ratio_unit("binder", model)
        largest = [(p.point.v, p.means["grid_binder"][0].mean() / unit) for p in sizes[-1].points]
        return result.withhold(why_none(result.crossings, largest))

    known = _known_ratios(result) if settings.known_class else {}

    def fit(*trial: Any) -> Law:
        measured = _ratios_at(ratios, *trial)
        if known:
            measured = in_known_class(measured, known, universality.RATIO_ERRORS[model.dim])
        return average(measured)

    try:
        law, v = settled(sizes, found[-1], fit, known)
    except np.linalg.LinAlgError:  # a trial U* beyond its bound is sought where U has no noise
        return result.withhold(STRAYED)
    if law is None:
        result.sought_v = v
        return result.withhold(
            f"the crossings drift towards v = {v:.6g}, beyond the reach of the samples: "
            f"run every size there, {FIND_IT}"
        )
    result.laws["v_c"], used = law, [x for x in sizes if x.length in law.measured.lengths]
    if law.failure:
        return result.withhold(law.failure + ". Or the class is not the known one" * bool(known))
    if Estimate(*law.parameter(0)).error > VAGUEST * v:
        length = used[-1].length
        return result.withhold(
            f"these sizes are too small to fix v_c: add L = {2 * length} and {4 * length}"
        )
    if not known:
        if _is_beyond_order(law, used[0].point):
            return result.withhold(STRAYED)
        result.laws["v_c"] = law = widened(law, used, fit, partial(_ratios_of, used[-1]))
    result.estimates["v_c"] = result.with_rounding(*law.parameter(0))
    if expected_class(model).order == "logarithmic" and not settings.omega:
        result.why_no_exponents = LOGARITHMS
        return result.withhold(LOGARITHMS)
    stars = {name: Estimate(*law.parameter(1 + i)) for i, name in enumerate(ratios)}
    fixed = {name: known.get(name, star.value) for name, star in stars.items()}
    stars |= {
        name: Estimate(reason="known_class holds them at their known values") for name in known
    }
    for name, measured in _power_laws(used, fixed, v, result).items():
        result.laws[name] = law = average(measured)
        result.estimates[name] = _exponent(name, law)
    result.estimates |= {f"{name}_star": star for name, star in stars.items()}
    _withhold_the_rest(result, sizes[0])
    result.add_relations()
    dynamics.estimate(result, average)
    _explain(result, used, omegas)
    return None


def _is_beyond_order(law: Law, point: Point) -> bool:
    """Whether U* exceeds U of a uniform z. With an h it may rightly lie at that bound."""
    star = Estimate(*law.parameter(1 + law.measured.channels.index("binder")))
    bound = quantities.binder(point, np.ones(()), np.ones(()))
    return bool(star.value > bound + star.error * (1 if point.model.is_symmetric else 3))


def _known_ratios(result: ModelResult) -> dict[str, float]:
    known = universality.known_ratios(result.model, result.shape)
    result.notes.append(
        "v_c takes U*, ξ/L* and ω to be exactly the Ising class's, as known_class asks."
        if known
        else "known_class is not applied: it needs the Ising class, on periodic cubes without "
        "disorder or defects."
    )
    return known


def _exponent(name: str, law: Law) -> Estimate:
    found = Estimate(reason=law.failure) if law.failure else Estimate(*law.parameter(0))
    if name.endswith("_exponent") and found.value < 2 * found.error:
        return Estimate(
            reason=f"it is below {found.value + 2 * found.error:.2g}, and cannot be told from 0. "
            "Either the layer is ordered, or it takes more steps and larger sizes"
        )
    return found


def _curve(size: Size, name: str) -> Curve:
    unit = ratio_unit(name, size.point.model)
    return Curve(size.length, size.intervals, lambda v: size.ratio(name)(size.curves(v)), unit)


def _ratios_of(size: Size, v: float) -> np.ndarray:
    return np.array([x[0] for x in quantities.ratios(size.point, size.moments(v)).values()])


def _ratios_at(ratios: tuple[str, ...], sizes: list[Size], v: float, stars: Stars) -> FitData:
    def tangent(size: Size, name: str) -> Tangent:
        quantity = size.ratio(name)
        x = _curve(size, name).nearest(stars[name], v) if stars else v
        return Tangent(x, size.quietest(x, quantity(size.moments(x))), size.slope(quantity, x)[0])

    return ratio_data({x.length: {name: tangent(x, name) for name in ratios} for x in sizes}, v)


def _at_fixed_ratio(size: Size, ratio: str, target: float, near: float) -> Arrays:
    """The logarithms of the quantities that scale as a power of L, by the power's name."""
    quantity = size.ratio(ratio)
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
    for layer in layers(point):
        if (signal := _signal(point, layer.name)) in x:
            bulk = x["mz2"] if point.model.is_symmetric else x["mz2"] - x["mz_squared"]
            found[f"{layer.name}_exponent"] = x[signal] / np.sqrt(bulk)
    for name, term in universality.pinning(point.model).items():
        if f"{name}_far_z" in x:
            found[f"{name}_profile_exponent"] = np.sign(term.strength) * x[f"{name}_far_z"]
    clear = {name: y for name, y in found.items() if y[0] > CLEAR * jackknife.error(y)}
    return {name: size.quietest(v, np.log(y)) for name, y in clear.items()}


def _signal(point: Point, layer: str) -> str:
    """The layer's correlation with the bulk. With h, their means would swamp it."""
    return f"{layer}_overlap" if point.model.is_symmetric else f"{layer}_connected"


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


def _withhold_the_rest(result: ModelResult, size: Size) -> None:
    unclear = Estimate(
        reason="fewer than two sizes give a clear signal at the critical ratios: raise `steps`, "
        "or add couplings on both sides of v_c"
    )
    for name in MEASURED:
        result.estimates.setdefault(name, unclear)
    wanted = {x.name: (_signal(size.point, x.name), x.name) for x in layers(size.point)}
    wanted |= {f"{x}_profile": (f"{x}_far_z", "radial") for x in universality.pinning(result.model)}
    for name, (moment, extra) in wanted.items():
        extra = extra.rstrip("0123456789")
        advice = f'run in a new directory, with "{extra}" in `measure`'
        if all(extra in p.point.measure for p in size.points):
            advice = "block sums from before release 0.3.0 lack it: run in a new directory"
        missing = unclear if moment in size.names else Estimate(reason=advice)
        result.estimates.setdefault(f"{name}_exponent", missing)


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
    if not expected_class(result.model).name:
        result.notes.append("The class of these wells is not known here, so ω is a guess.")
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
