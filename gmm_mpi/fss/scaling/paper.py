"""The paper's method: polynomials through the simulated points, then straight lines in log-log.

Arrays here hold the estimate, its resamples over blocks, and its resamples over chains. The blocks
give the fits their weights, which a few chains know poorly. The chains give the quoted errors.
"""

from dataclasses import replace
from itertools import combinations

import numpy as np

from gmm_mpi.fss.jackknife import RESAMPLES
from gmm_mpi.fss.results import Estimate, ModelResult, derive
from gmm_mpi.fss.scaling import fits
from gmm_mpi.fss.scaling.crossings import Curve, crossings, highest, ratio_unit, why_none
from gmm_mpi.fss.scaling.polynomials import Data, Polynomial, over_blocks
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.averages import PointAverages
from gmm_mpi.model.action import Model
from gmm_mpi.study.settings import Settings, Window

PAPER_MODEL = Model(0.2, ("periodic", "periodic"))
CROSSING_WINDOW, SLOPE_WINDOW = [0.8400, 0.8416], [0.8200, 0.8420]
STRAIGHT = 0.01  # unless `min_L` is set, small sizes are dropped until a line has this p-value
GRID = 801


def over_chains(x: np.ndarray) -> np.ndarray:
    return np.concatenate([x[:1], x[1 + RESAMPLES :]])


def estimate(result: ModelResult, by_size: list[list[PointAverages]], settings: Settings) -> None:
    """Needs at least two sizes."""
    if not all(p.by_chain for points in by_size for p in points):
        return result.withhold(
            "the paper's jackknife leaves out one chain: set `chains` to 8 or so"
        )
    degree = settings.crossing_degree
    if sum(len({p.point.v for p in points}) > degree for points in by_size) < 2:
        return result.withhold(
            f"the paper's polynomials need over {degree} couplings for each size: run more, "
            "or use the default method, which needs one"
        )
    binder, chi, magnetization = (
        [_data(name, points) for points in by_size] for name in ("binder", "chi", "abs_m")
    )
    result.notes.append("The paper's method ignores corrections to scaling; its errors omit them.")
    for data in chi:
        _find_peak(result, data, settings)
    heights = {length: height for length, (_, height) in result.peaks.items()}
    _power_law(result, "gamma_over_nu", heights, 1, settings)

    unit = ratio_unit("binder", result.model)
    result.crossings = crossings("binder", [data.joined(unit) for data in binder])
    rough = [crossing.v[0] for crossing in result.crossings if crossing.v is not None]
    if not rough:
        largest = list(zip(binder[-1].v, binder[-1].values[0] / unit, strict=True))
        return _finish(result, why_none(result.crossings, largest))

    def polynomials(key: str, series: list[Data], paper: Window) -> dict[int, Polynomial]:
        window, degree = getattr(settings, f"{key}_window"), getattr(settings, f"{key}_degree")
        if key == "magnetization":
            window = window or settings.crossing_window
        enough = sum(len(set(data.v[data.within(paper)])) > degree for data in series) >= 2
        if not window and result.model == PAPER_MODEL and enough:
            window = paper
        where = f"v in [{window[0]:g}, {window[1]:g}]" if window else f"the {degree + 3} nearest v"
        result.notes.append(f"The {key} is fitted with degree {degree} on {where}.")
        masks = [x.within(window) if window else x.nearest(rough[-1], degree + 3) for x in series]
        found = (_fit(result, key, *pair, degree) for pair in zip(series, masks, strict=True))
        return {data.length: curve for data, curve in zip(series, found, strict=True) if curve}

    curves = polynomials("crossing", binder, CROSSING_WINDOW)
    v_c = _crossing(result, curves)
    if v_c is None:
        return _finish(
            result,
            "no two Binder polynomials cross inside their window: run "
            f"{degree + 3} couplings close to v = {rough[-1]:.6g}, "
            "and put `crossing_window` around them",
        )

    def at_critical(curves: dict[int, Polynomial], order: int = 0) -> dict[int, np.ndarray]:
        return {n: abs(f(v_c, order)) for n, f in curves.items() if f.low <= v_c[0] <= f.high}

    result.estimates["v_c"] = result.with_rounding(over_chains(v_c), 0.0)
    star = np.mean([curve(v_c) for curve in curves.values()], axis=0)
    result.estimates["binder_star"] = Estimate(over_chains(star))
    moments = at_critical(polynomials("magnetization", magnetization, CROSSING_WINDOW))
    _power_law(result, "beta_over_nu", moments, -1, settings)
    slopes = at_critical(polynomials("slope", binder, SLOPE_WINDOW), order=1)
    _power_law(result, "one_over_nu", slopes, 1, settings)
    shifts = {length: abs(place - v_c) for length, (place, _) in result.peaks.items()}
    _power_law(result, "one_over_nu_from_peak", shifts, -1, settings)
    result.estimates["nu_from_peak"] = derive(
        np.reciprocal, result.estimates["one_over_nu_from_peak"]
    )
    return _finish(result, "")


def _finish(result: ModelResult, reason: str) -> None:
    result.peaks = {n: (over_chains(v), over_chains(chi)) for n, (v, chi) in result.peaks.items()}
    result.withhold(reason)
    result.add_relations()


def _data(name: str, points: list[PointAverages]) -> Data:
    def resamples(p: PointAverages) -> np.ndarray:
        blocks, chains = (quantities.of_point(p.point, x)[name] for x in (p.means, p.by_chain))
        return np.concatenate([blocks, chains[1:]])

    couplings = np.array([p.point.v for p in points])
    return Data(
        name, min(points[0].point.shape), couplings, np.transpose(list(map(resamples, points)))
    )


def _fit(
    result: ModelResult, key: str, data: Data, mask: np.ndarray, degree: int
) -> Polynomial | None:
    left_out = f"L = {data.length} is left out of the {key} fit"
    if (count := len(set(data.v[mask]))) <= degree:
        result.notes.append(f"{left_out}: degree {degree} needs more than its {count} couplings.")
        return None
    curve = data.fitted(mask, degree)
    if curve.p_value < fits.FAILED_FIT:
        result.notes.append(
            f"{left_out}: χ²/dof = {curve.chi2:.0f}/{curve.dof}. Narrow its window."
        )
        return None
    drawn = Curve(data.length, [(curve.low, curve.high)], lambda v: over_chains(curve.on(v)))
    result.curves.setdefault(key, []).append(drawn)
    return curve


def _find_peak(result: ModelResult, data: Data, settings: Settings) -> None:
    chi = data.values[0]
    near = data.nearest(data.v[np.argmax(chi)], settings.peak_degree + 1)
    mask = near | (chi >= settings.peak_fraction * chi.max())
    if curve := _fit(result, "peak", data, mask, settings.peak_degree):
        grid = np.linspace(curve.low, curve.high, GRID)
        if peak := highest(grid, curve.on(grid)):
            result.peaks[data.length] = peak
        else:
            result.notes.append(f"χ of L = {data.length} peaks outside its couplings.")


def _crossing(result: ModelResult, curves: dict[int, Polynomial]) -> np.ndarray | None:
    """The v that minimises Σ (U_i − U_j)². Drops from `curves` the small sizes that would push
    that minimum out of the window."""
    while len(curves) >= 2:
        low, high = max(f.low for f in curves.values()), min(f.high for f in curves.values())
        grid = np.linspace(low, high, GRID)
        values = [curve.on(grid) for curve in curves.values()]
        objective = np.sum([(a - b) ** 2 for a, b in combinations(values, 2)], axis=0)
        if low < high and (best := highest(grid, -objective)):
            result.notes.append(f"v_c is the crossing of L = {', '.join(map(str, curves))}.")
            return best[0]
        del curves[min(curves)]
    return None


def _power_law(
    result: ModelResult, name: str, by_length: dict[int, np.ndarray], sign: int, settings: Settings
) -> None:
    if len(by_length) < 2:
        reason = "fewer than two sizes have a sound polynomial for it; the notes say why"
        result.estimates[name] = Estimate(reason=reason)
        return
    lengths = np.array(list(by_length))
    values = np.log(np.transpose(list(by_length.values())))[..., None]
    design = fits.power_law_design(lengths, 1, sign)
    measured = fits.FitData(lengths, ("",), values, design, fits.covariance_of(over_blocks(values)))
    measured = replace(measured, values=over_chains(values))
    lines = [fits.fit(measured, int(length)) for length in lengths[: max(len(lengths) - 2, 1)]]
    straight = [i for i, line in enumerate(lines) if settings.min_L or line.p_value >= STRAIGHT]
    chosen = straight[0] if straight else len(lines) - 1
    result.laws[name] = fits.Law(measured, lines, np.eye(len(lines))[:, [chosen]])
    line = lines[chosen]
    if line.p_value < fits.FAILED_FIT and not settings.min_L:
        reason = (
            f"no straight line fits (χ²/dof = {line.chi2[0]:.0f}/{line.dof:.0f}): add larger "
            "sizes, use the default method, or set `min_L` to accept the line"
        )
        result.estimates[name] = Estimate(reason=reason)
    else:
        result.estimates[name] = Estimate(line.parameters[:, 0])
