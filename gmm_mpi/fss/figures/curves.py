"""Observables against v, one curve per size, and their collapse."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gmm_mpi.fss import jackknife
from gmm_mpi.fss.figures import canvas
from gmm_mpi.fss.notation import with_error
from gmm_mpi.fss.results import ModelResult
from gmm_mpi.fss.scaling.crossings import Curve
from gmm_mpi.fss.statistics import quantities
from gmm_mpi.fss.statistics.reweighting import Size
from gmm_mpi.spec import Point
from gmm_mpi.store.parts import Arrays

LABELS = {
    "binder": "$U$",
    "xi_over_L": "$ξ/L$",
    "chi": "$χ$",
    "abs_m": "$|M|$",
    "connected": "connected $χ$",
    "disconnected": "disconnected $χ$",
}
POLYNOMIALS = {"binder": "slope", "chi": "peak", "abs_m": "magnetization"}
Rescale = Callable[[int, np.ndarray], tuple[np.ndarray, float]]  # (L, v) -> x, factor of y


class Series(NamedTuple):
    v: np.ndarray
    values: np.ndarray
    errors: np.ndarray


def _observe(result: ModelResult, point: Point, moments: Arrays) -> Arrays:
    """What the result's own method looks at: ratios of z by default, and U of φ in the paper."""
    found = {"chi": quantities.susceptibility(point, moments), "abs_m": moments["abs_m"]}
    if not point.model.is_symmetric:
        found["connected"], found["disconnected"] = quantities.responses(point, moments)
    if result.method == "paper":
        return found | {"binder": quantities.binder(moments["m2"], moments["m4"])}
    return found | quantities.ratios(point, moments)


def _series(v: np.ndarray, resamples: list[np.ndarray]) -> Series:
    with np.errstate(invalid="ignore"):
        return Series(v, np.array(resamples)[:, 0], jackknife.error(np.transpose(resamples)))


def simulated(result: ModelResult, name: str) -> dict[tuple[int, ...], Series]:
    """The estimates at the simulated couplings, by shape."""
    found = defaultdict(list)
    for p in filter(lambda p: p.means, result.points):
        values = _observe(result, p.point, quantities.unweighted_moments(p.means))
        if name in values:
            found[p.point.shape].append((p.point.v, values[name]))
    return {
        shape: _series(np.array([v for v, _ in rows]), [y for _, y in rows])
        for shape, rows in found.items()
    }


def between(
    result: ModelResult, name: str, length: int, window: tuple[float, float] | None = None
) -> Iterator[Series]:
    """The reweighted or fitted curve of one size, piece by piece."""

    def reweighted(size: Size) -> Curve:
        return Curve(
            length, size.intervals, lambda v: _observe(result, size.point, size.moments(v))[name]
        )

    key = "crossing" if window and name == "binder" else POLYNOMIALS.get(name, "")
    curves = [curve for curve in result.curves.get(key, []) if curve.length == length]
    for curve in curves + [reweighted(size) for size in result.sizes if size.length == length]:
        for low, high in curve.intervals:
            if window:
                low, high = max(low, window[0]), min(high, window[1])
            if low < high:
                grid = np.linspace(low, high, max(7, 60 // len(curve.intervals)))
                yield _series(grid, [curve.at(v) for v in grid])


def _draw(
    ax: Axes,
    result: ModelResult,
    name: str,
    window: tuple[float, float] | None = None,
    rescale: Rescale = lambda _, v: (v, 1.0),
) -> None:
    fitted = {size.point.shape for size in result.sizes}
    for i, (shape, data) in enumerate(simulated(result, name).items()):
        length = min(shape)
        shown = (window[0] <= data.v) & (data.v <= window[1]) if window else np.isfinite(data.v)
        x, factor = rescale(length, data.v[shown])
        label = str(length) if len(set(shape)) == 1 else "×".join(map(str, shape))
        canvas.points(
            ax, x, factor * data.values[shown], factor * data.errors[shown], i, label=label
        )
        for v, y, error in (
            between(result, name, length, window) if shape in fitted or not fitted else ()
        ):
            x, factor = rescale(length, v)
            ax.plot(x, factor * y, color=canvas.colour(i), lw=0.9)
            band = factor * (y - error), factor * (y + error)
            ax.fill_between(x, *band, color=canvas.colour(i), alpha=0.25, lw=0)
    ax.set(xlabel="$v$", ylabel=LABELS[name])


def _mark_critical_point(ax: Axes, result: ModelResult) -> None:
    v_c = result.estimates["v_c"]
    if not v_c.reason:
        ax.axvline(v_c.value, color="k", lw=0.6, ls="--")
        ax.axvspan(v_c.value - v_c.error, v_c.value + v_c.error, color="k", alpha=0.1, lw=0)


def _close_up(result: ModelResult) -> tuple[float, float] | None:
    """A window that holds v_c and the crossings of the largest sizes."""
    v_c = result.estimates["v_c"]
    if v_c.reason:
        return None
    if polynomials := result.curves.get("crossing"):
        return polynomials[-1].intervals[0]
    largest = next(size for size in reversed(result.sizes) if size.covers(v_c.value))
    pairs = sorted((c.lengths[::-1], c.v[0]) for c in result.crossings if c.v is not None)
    shown = [v_c.value, *(v for _, v in pairs[-4:])]
    margin = max(3 * v_c.error, 0.15 * min(p.reach for p in largest.points))
    return min(shown) - margin, max(shown) + margin


def _against_v(result: ModelResult, name: str, close_up: bool = False) -> Figure | None:
    if not simulated(result, name):
        return None
    window = _close_up(result) if close_up else None
    figure, axes = canvas.panels(2 if window else 1)
    for ax, limits in zip(axes, (None, window), strict=False):
        _draw(ax, result, name, limits)
        _mark_critical_point(ax, result)
    if name == "chi" or (name == "xi_over_L" and axes[0].get_ylim()[1] > 4):
        canvas.log_y(axes[0])
    canvas.legend(axes[0], "$L$")
    if window:
        v_c = result.estimates["v_c"]
        axes[1].set_xlim(window)
        axes[1].set_title(f"$v_c$ = {with_error(v_c.value, v_c.error)}", fontsize=9)
    return figure


def binder(result: ModelResult) -> Figure | None:
    """The Binder cumulant: of Σz in the default method, and of Σφ in the paper's. Marks are
    simulated points, and bands the curves between them with their errors. Where there is a
    transition, they cross near v_c (dashed)."""
    return _against_v(result, "binder", close_up=True)


def correlation_length(result: ModelResult) -> Figure | None:
    """The second-moment correlation length over L, from the signs z."""
    return _against_v(result, "xi_over_L", close_up=True)


def susceptibility(result: ModelResult) -> Figure | None:
    """The susceptibility χ = N(⟨M²⟩ − ⟨|M|⟩²). At a transition its peak moves towards v_c."""
    return _against_v(result, "chi")


def response(result: ModelResult) -> Figure | None:
    """With a field h: the response N[⟨M²⟩ − ⟨M⟩²], and the disconnected N[⟨M⟩²]."""
    if not simulated(result, "connected"):
        return None
    figure, axes = canvas.panels(2)
    for ax, name in zip(axes, ("connected", "disconnected"), strict=True):
        _draw(ax, result, name)
        _mark_critical_point(ax, result)
    canvas.legend(axes[0], "$L$")
    return figure


def magnetization(result: ModelResult) -> Figure | None:
    """The mean absolute magnetisation."""
    return _against_v(result, "abs_m")


def collapse(result: ModelResult) -> Figure | None:
    """Data collapse with the measured v_c and exponents. What still separates the sizes is
    the corrections to scaling."""
    names = ("v_c", "one_over_nu", "gamma_over_nu", "beta_over_nu")
    if any(result.estimates[name].reason for name in names):
        return None
    v_c, y, gamma, beta = (result.estimates[name].value for name in names)
    powers = {
        "binder": (0.0, ""),
        "xi_over_L": (0.0, ""),
        "chi": (-gamma, " $L^{-γ/ν}$"),
        "abs_m": (beta, " $L^{β/ν}$"),
    }
    shown = [name for name in powers if simulated(result, name)]
    figure, axes = canvas.panels(len(shown))

    def rescale(power: float) -> Rescale:
        return lambda length, v: ((v - v_c) * length**y, length**power)

    for ax, name in zip(axes, shown, strict=True):
        _draw(ax, result, name, rescale=rescale(powers[name][0]))
        ax.set(xlabel="$(v - v_c)$ $L^{1/ν}$", ylabel=LABELS[name] + powers[name][1])
    canvas.legend(axes[0], "$L$")
    return figure
